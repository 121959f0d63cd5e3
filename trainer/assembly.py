"""The parts that a config describes: clock, reference clips and networks."""

import dataclasses
import inspect

import numpy as np
from torch import nn

from ..policies import NETWORKS, PolicyModel, Reflection
from ..tasks.env import draw_commands
from ..tasks.errors import InputError, unknown
from ..tasks.fleet import Fleet
from ..tasks.motion import Clip, Gait, MotionLibrary, find_gait, generate_clips
from ..tasks.observations import Observer
from ..tasks.robots import Robot
from .config import Config, NetworkConfig

_SHAPE_KEYS = ("hidden", "width", "blocks", "layer_norm", "residual")


def clock_gait(config: Config, robot: Robot) -> Gait | None:
    """The gait that the policy's clock keeps, if it has one."""
    on = not config.amp.clips if config.task.clock is None else config.task.clock
    return find_gait(robot, config.amp.gaits[0], config.amp.lift) if on else None


def reference_library(config: Config, robot: Robot, clips: list[Clip]) -> MotionLibrary | None:
    """The user's `clips` or generated ones, with their mirror images; None if nothing would use them."""
    amp, rate = config.amp, config.task.physics.control_rate
    if not amp.weight and not config.task.commands.from_clips:
        return None
    if not clips:
        moving = dataclasses.replace(config.task.commands, standing=0.0)
        commands = draw_commands(moving, amp.generated, np.random.default_rng(0))
        commands[: round(config.task.commands.standing * amp.generated)] = 0
        clips = [clip for gait in amp.gaits for clip in generate_clips(robot, gait, commands, rate, lift=amp.lift)]
    if amp.mirror and robot.mirror is not None:
        clips = [*clips, *(clip.mirrored(robot) for clip in clips)]
    return MotionLibrary(robot, clips, rate)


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
