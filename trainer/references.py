"""The gait clock and the reference clips that a config describes, and so the `Setup` of its environments."""

import glob
import os
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import motion  # its readers and its fitting load on first use, which a run without clips is spared
from ..core.errors import InputError
from ..core.files import PICTURES, VIDEOS
from ..core.text import printable
from ..motion import Clip, Gait, MotionLibrary, find_gait, generate_clips
from ..robots import Robot
from ..tasks.task import Setup
from ..tasks.tracking.config import TrackingConfig
from ..tasks.velocity.config import StrideConfig, TaskConfig
from ..tasks.velocity.task import draw_commands
from .config import AmpConfig, Config
from .machine import cores_per_process
from .settings import module_name, with_values

_ON_THE_SPOT = np.array([[1e-6, 0, 0]])  # steps under a command that says stand, for the warm start to teach stops with


def make_setup(config: Config, robot: Robot, clips: Sequence[Clip] | None = None) -> Setup:
    """Training needs the user's `clips`, if only an empty list. Without them there is no library, as for a test."""
    amp, task, gait, library = config.amp, config.task, None, None
    if isinstance(task, TaskConfig):
        clocked = not amp.clips if task.clock is None else task.clock
        gait = _first_gait(amp, task, robot) if clocked else None
        library = None if clips is None else _library(amp, task, robot, list(clips))
        task = task if amp.weight else replace(task, reference_starts=0.0)
    modules, followed = tuple(map(module_name, config.modules)), clips[0] if clips and follows_clip(config) else None
    return Setup(robot, task, gait, library, modules, config.threads or cores_per_process(), followed)


def follows_clip(config: Config) -> TrackingConfig | None:
    """The task's settings, if it is the tracking task."""
    return config.task if isinstance(config.task, TrackingConfig) else None


def _first_gait(amp: AmpConfig, task: TaskConfig, robot: Robot) -> Gait:
    """The first of `amp.gaits`, with what `task.stride` changes in it."""
    gait, stride = find_gait(robot, amp.gaits[0]), task.stride
    touchdown = gait.touchdown
    if stride.rear_lag is not None:
        if len(robot.legs) != 4:
            raise InputError(f"'task.stride.rear_lag' has no effect on a {robot.kind}; leave it out.")
        touchdown = (0.0, 0.5, stride.rear_lag, (stride.rear_lag + 0.5) % 1)
    return Gait(
        touchdown,
        stride.duty or gait.duty,
        1 / (stride.period * robot.stride_frequency) if stride.period else gait.tempo,
        amp.lift * (stride.height / robot.step_height if stride.height else 1),
    )


def fit_clock(config: Config, robot: Robot, clips: list[Clip]) -> tuple[Config, list[Clip], str]:
    """The config with the rhythm of the user's clips, the clips with their phases, and a note on the outcome."""
    task = config.task
    if not clips or not config.amp.weight or not isinstance(task, TaskConfig) or task.clock is False:
        return config, clips, ""
    if (fit := motion.fit_gait(robot, clips)) is None:
        cause = "The clips share no steady left-right rhythm"
        if task.clock or task.stride != StrideConfig():
            raise InputError(f"{cause}, so no gait clock fits them; leave out 'task.clock' and 'task.stride'.")
        note = f"{cause}, so there is no gait clock. That takes longer, and the clips must cover the commands."
        return with_values(config, {"task.clock": False}), clips, note
    (gait, clips), stride = fit, task.stride
    period, duty = (
        stride.period or round(1 / (gait.tempo * robot.stride_frequency), 4),
        stride.duty or round(gait.duty, 3),
    )
    fitted = {"period": period, "duty": duty, "height": stride.height or round(gait.lift * robot.step_height, 3)}
    if len(robot.legs) == 4 and stride.rear_lag is None:
        fitted["rear_lag"] = gait.touchdown[2]
    try:
        config = with_values(config, {"task.clock": True, "task.stride": fitted})
    except InputError as error:
        raise InputError(f"the clips' stride fits no gait clock ({error}); check their fps and units.") from None
    return config, clips, f"The gait clock follows the clips: a stride of {period:.2f} s, feet down {duty:.0%}."


def _library(amp: AmpConfig, task: TaskConfig, robot: Robot, clips: list[Clip]) -> MotionLibrary | None:
    """The user's `clips` or generated ones, with their mirror images; None if nothing would use them."""
    if not amp.weight and not task.commands.from_clips:
        return None
    # A policy keeps to the velocities that it starts from, and the user's clips seldom show all that are commanded.
    fillers = _generated(amp, task, robot) if clips and task.clock and not task.commands.from_clips else []
    if task.commands.standing and (fillers or not clips):
        fillers += generate_clips(robot, _first_gait(amp, task, robot), _ON_THE_SPOT, task.physics.control_rate)
    clips = clips or _generated(amp, task, robot)
    if amp.mirror and robot.mirror is not None:
        clips, fillers = ([*group, *(clip.mirrored(robot) for clip in group)] for group in (clips, fillers))
    return MotionLibrary(robot, clips, task.physics.control_rate, fillers)


def _generated(amp: AmpConfig, task: TaskConfig, robot: Robot) -> list[Clip]:
    """A stride of each gait for each of a fixed draw of commands."""
    commands = draw_commands(replace(task.commands, standing=0.0), amp.generated, np.random.default_rng(0))
    commands[: round(task.commands.standing * amp.generated)] = 0
    gaits = [_first_gait(amp, task, robot), *(find_gait(robot, name, amp.lift) for name in amp.gaits[1:])]
    return [clip for gait in gaits for clip in generate_clips(robot, gait, commands, task.physics.control_rate)]


def read_clips(config: Config, robot: Robot, quiet: bool) -> list[Clip]:
    """Those of `amp.clips` or `task.clip`. Unless `quiet`, what loading assumed or changed is printed."""
    clips, task = [], follows_clip(config)
    styles = (file for entry in config.amp.clips for file in _clip_files(os.path.expanduser(entry)))
    for file in [str(task.clip)] if task else styles:
        clips.append(motion.load_clip(file, robot, task.read if task else config.amp.read, notes := []))
        if task and clips[0].duration * task.physics.control_rate < 3:
            raise InputError(f"{file} is too short to track: it needs 4 frames at {task.physics.control_rate:g} Hz.")
        if notes and not quiet:
            print(printable(f"{file}: {' '.join(notes)}"), file=sys.stderr)
    return clips


def _clip_files(entry: str) -> list[str]:
    """A file, or those of a folder or a pattern without notes and previews, which `motion convert` puts beside them."""
    if os.path.isfile(entry):
        return [entry]
    found = sorted(glob.glob(os.path.join(glob.escape(entry), "*") if os.path.isdir(entry) else entry))
    files = [file for file in found if os.path.isfile(file) and not file.lower().endswith((".md", *PICTURES, *VIDEOS))]
    if not files and (found or os.path.isdir(entry)):
        raise InputError(f"'amp.clips' finds no clip in {entry}; folders inside it are not searched, so name those.")
    return files or [entry]
