"""The velocity task's gait clock and reference clips, generated or fitted to the user's."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import motion
from ...core.errors import InputError
from ...motion import Clip, Gait, MotionLibrary, find_gait, generate_clips
from ...motion.options import STRIDE_RANGES
from ...robots import Robot
from ..clips import library_bytes_per_second, style_library
from .commands import draw_commands
from .config import StrideConfig

log = logging.getLogger(__name__)

_ON_THE_SPOT = np.array([[1e-6, 0, 0]])  # steps under a command that says stand, for the warm start to teach stops with


def clock_gait(config: Any, robot: Robot) -> Gait:
    """The first of `amp.gaits`, with what `task.stride` changes in it."""
    gait, stride = find_gait(robot, config.amp.gaits[0]), config.task.stride
    touchdown = gait.touchdown
    if stride.rear_lag is not None:
        if len(robot.legs) != 4:
            raise InputError(f"'task.stride.rear_lag' has no effect on a {robot.kind}; leave it out.")
        touchdown = (0.0, 0.5, stride.rear_lag, (stride.rear_lag + 0.5) % 1)
    return Gait(
        touchdown,
        stride.duty or gait.duty,
        1 / (stride.period * robot.stride_frequency) if stride.period else gait.tempo * stride.tempo,
        config.amp.lift * (stride.height / robot.step_height if stride.height else 1),
    )


def fit_clock(config: Any, robot: Robot, clips: list[Clip]) -> tuple[dict[str, Any], list[Clip]]:
    """The settings that give the clock the rhythm of the user's clips, and the clips with their phases."""
    task, stride = config.task, config.task.stride
    if not clips or not config.amp.weight or task.clock is False:
        return {}, clips
    if (fit := motion.fit_gait(robot, clips)) is None:
        cause = "The clips share no steady left-right rhythm"
        if task.clock or stride != StrideConfig(tempo=stride.tempo):
            raise InputError(f"{cause}, so no gait clock fits them; leave out 'task.clock' and 'task.stride'.")
        log.info("%s, so there is no gait clock. That takes longer, and the clips must cover the commands.", cause)
        return {"task.clock": False}, clips
    gait, clips = fit
    fitted = {
        "period": stride.period or round(1 / (gait.tempo * robot.stride_frequency), 4),
        "duty": stride.duty or round(gait.duty, 3),
        "height": stride.height or round(gait.lift * robot.step_height, 3),
    }
    for name, (low, high) in STRIDE_RANGES.items():
        if not low <= fitted[name] <= high:
            raise InputError(
                f"the clips' stride fits no gait clock (its {name} is {fitted[name]:g}, outside {low:g} to {high:g}); "
                "check their fps and units."
            )
    if len(robot.legs) == 4 and stride.rear_lag is None:
        fitted["rear_lag"] = gait.touchdown[2]
    log.info(f"The gait clock follows the clips: a stride of {fitted['period']:.2f} s, feet down {fitted['duty']:.0%}.")
    return {"task.clock": True} | {f"task.stride.{name}": value for name, value in fitted.items()}, clips


def velocity_library(config: Any, robot: Robot, clips: Sequence[Clip]) -> MotionLibrary:
    """The user's `clips`, or else generated ones."""
    task = config.task
    # A policy keeps to the velocities that it starts from, and the user's clips seldom show all that are commanded.
    fillers = _generated(config, robot) if clips and _generates(config, clips) else []
    if task.commands.standing and _generates(config, clips):
        fillers += generate_clips(robot, clock_gait(config, robot), _ON_THE_SPOT, task.physics.control_rate)
    return style_library(config, robot, clips or _generated(config, robot), fillers)


def generator_memory(config: Any, robot: Robot, clips: Sequence[Clip]) -> dict[str, float]:
    """Bytes that generating clips takes, by the keys that decide them."""
    if not _generates(config, clips):
        return {}
    amp, task, stride = config.amp, config.task, 1 / robot.stride_frequency
    first, others = task.stride.period or stride / task.stride.tempo, stride * (len(amp.gaits) - 1)
    # Inverse kinematics takes all of a gait's frames at once, and holds two Jacobians of each foot.
    solving = task.physics.control_rate * len(robot.legs) * (48 * (len(robot.pose) + 6) + 400)
    each = max(solving * first, library_bytes_per_second(config, robot) * (first + others))
    return {"amp.generated, task.stride.period or task.physics.control_rate": amp.generated * each}


def _generates(config: Any, clips: Sequence[Clip]) -> bool:
    return not clips or (config.task.clock and not config.task.commands.from_clips)


def _generated(config: Any, robot: Robot) -> list[Clip]:
    """A stride of each gait for each of a fixed draw of commands."""
    amp, task = config.amp, config.task
    commands = draw_commands(replace(task.commands, standing=0.0), amp.generated, np.random.default_rng(0))
    commands[: round(task.commands.standing * amp.generated)] = 0
    gaits = [clock_gait(config, robot), *(find_gait(robot, name, amp.lift) for name in amp.gaits[1:])]
    return [clip for gait in gaits for clip in generate_clips(robot, gait, commands, task.physics.control_rate)]
