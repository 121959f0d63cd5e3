"""The parts that a config describes: clock, reference clips and networks."""

import dataclasses
import inspect

import numpy as np
from torch import nn

from ..core.errors import InputError, unknown
from ..motion import Clip, Gait, MotionLibrary, find_gait, fit_gait, generate_clips
from ..policies import NETWORKS, PolicyModel, Reflection
from ..robots import Robot
from ..tasks.config import StrideConfig
from ..tasks.env import draw_commands
from ..tasks.fleet import Fleet
from ..tasks.terms.observations import Observer
from .config import Config, NetworkConfig

_SHAPE_KEYS = ("hidden", "width", "blocks", "layer_norm", "residual")


def clock_gait(config: Config, robot: Robot) -> Gait | None:
    """The gait that the policy's clock keeps, if it has one."""
    on = not config.amp.clips if config.task.clock is None else config.task.clock
    return _first_gait(config, robot) if on else None


def _first_gait(config: Config, robot: Robot) -> Gait:
    """The first of `amp.gaits`, with what `task.stride` changes in it."""
    gait, stride = find_gait(robot, config.amp.gaits[0]), config.task.stride
    touchdown = gait.touchdown
    if stride.rear_lag is not None:
        if robot.kind != "quadruped":
            raise InputError("'task.stride.rear_lag' has no effect on a biped; leave it out.")
        touchdown = (0.0, 0.5, stride.rear_lag, (stride.rear_lag + 0.5) % 1)
    return Gait(
        touchdown,
        stride.duty or gait.duty,
        1 / (stride.period * robot.stride_frequency) if stride.period else gait.tempo,
        config.amp.lift * (stride.height / robot.step_height if stride.height else 1),
    )


def settle_clock(config: Config, robot: Robot, clips: list[Clip]) -> tuple[list[Clip], str]:
    """Write the rhythm of the user's clips into `config`. Returns them with their phases, and a note on the outcome."""
    task, stride = config.task, config.task.stride
    if not clips or not config.amp.weight or task.clock is False:
        return clips, ""
    if (fit := fit_gait(robot, clips)) is None:
        cause = "The clips share no steady left-right rhythm"
        if task.clock or stride != StrideConfig():
            raise InputError(f"{cause}, so no gait clock fits them; leave out 'task.clock' and 'task.stride'.")
        task.clock = False
        return clips, f"{cause}, so there is no gait clock. That takes longer, and the clips must cover the commands."
    gait, clips = fit
    task.clock = True
    stride.period = stride.period or round(1 / (gait.tempo * robot.stride_frequency), 4)
    stride.duty = stride.duty or round(gait.duty, 3)
    stride.height = stride.height or round(gait.lift * robot.step_height, 3)
    if robot.kind == "quadruped" and stride.rear_lag is None:
        stride.rear_lag = gait.touchdown[2]
    return clips, f"The gait clock follows the clips: a stride of {stride.period:.2f} s, feet down {stride.duty:.0%}."


def reference_library(config: Config, robot: Robot, clips: list[Clip]) -> MotionLibrary | None:
    """The user's `clips` or generated ones, with their mirror images; None if nothing would use them."""
    amp, rate = config.amp, config.task.physics.control_rate
    if not amp.weight and not config.task.commands.from_clips:
        return None
    # A policy keeps to the velocities that it starts from, and the user's clips seldom show all that are commanded.
    fillers = _generated(config, robot) if clips and config.task.clock and not config.task.commands.from_clips else []
    clips = clips or _generated(config, robot)
    if amp.mirror and robot.mirror is not None:
        clips, fillers = ([*group, *(clip.mirrored(robot) for clip in group)] for group in (clips, fillers))
    return MotionLibrary(robot, clips, rate, fillers)


def _generated(config: Config, robot: Robot) -> list[Clip]:
    """A stride of each gait for each of a fixed draw of commands."""
    amp, ranges = config.amp, config.task.commands
    commands = draw_commands(dataclasses.replace(ranges, standing=0.0), amp.generated, np.random.default_rng(0))
    commands[: round(ranges.standing * amp.generated)] = 0
    gaits = [_first_gait(config, robot), *(find_gait(robot, name, amp.lift) for name in amp.gaits[1:])]
    return [clip for gait in gaits for clip in generate_clips(robot, gait, commands, config.task.physics.control_rate)]


def _network(config: NetworkConfig, inputs: int, outputs: int, head_gain: float) -> nn.Module:
    if config.kind not in NETWORKS:
        raise unknown("value of 'network.kind':", config.kind, NETWORKS)
    builder = NETWORKS[config.kind]
    accepted, default = list(inspect.signature(builder).parameters)[2:], NetworkConfig()
    for key in _SHAPE_KEYS:
        if key not in accepted and getattr(config, key) != getattr(default, key):
            raise InputError(f"'network.{key}' has no effect on a network of kind {config.kind}; leave it out.")
    if strangers := [name for name in config.options if name not in accepted]:
        raise unknown(f"argument of {config.kind} under 'network.options':", strangers[0], accepted)
    offered = {key: getattr(config, key) for key in _SHAPE_KEYS} | {"head_gain": head_gain} | config.options
    return builder(inputs, outputs, **{name: value for name, value in offered.items() if name in accepted})


def build_actor(config: Config, fleet: Fleet) -> PolicyModel:
    network, mirrors, mirror = config.network, fleet.mirrors(), None
    if network.mirror and mirrors:
        mirror = Reflection(*fleet.observer.mirror(mirrors)), Reflection(*mirrors.actions)
    sizes = fleet.observer.size, fleet.actions.size
    return PolicyModel(
        "actor", *sizes, lambda i, o: _network(network, i, o, 0.01), network.normalize, config.ppo.noise, mirror
    )


def build_critic(config: Config, fleet: Fleet, observer: Observer) -> PolicyModel:
    network, mirrors, mirror = config.network, fleet.mirrors(), None
    if network.mirror_critic and mirrors:
        mirror = Reflection(*observer.mirror(mirrors)), Reflection([0], [1])
    return PolicyModel(
        "critic", observer.size, 1, lambda i, o: _network(network, i, o, 0.1), network.normalize, None, mirror
    )
