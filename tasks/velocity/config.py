"""The settings of the velocity task."""

from dataclasses import dataclass, make_dataclass
from typing import Any

from ...core.options import Group, Idle, option, section
from ...robots.physics import PhysicsConfig
from ..settings import (
    PRIVILEGED,
    SENSORS,
    RandomizationConfig,
    Range,
    TaskSettings,
    TerrainConfig,
    reward_weights,
)

__all__ = ["CommandConfig", "PhysicsConfig", "RandomizationConfig", "StrideConfig", "TaskConfig", "TerrainConfig"]


def _no_clock(c: Any) -> bool:
    return c.task.clock is False or (c.task.clock is None and bool(c.amp.clips) and not c.amp.weight)


NO_STYLE = Idle("with amp.weight=0", lambda c: not c.amp.weight)
NO_GAIT = Idle("without generated clips or a gait clock", lambda c: _no_clock(c) and (c.amp.clips or not c.amp.weight))
_FROM_CLIPS = [Idle("with task.commands.from_clips=true", lambda c: c.amp.clips and c.task.commands.from_clips)]


@dataclass
class CommandConfig(Group):
    forward: Range = option((-1.1, 1.1), "Forward velocity commands, m/s.", -10, 10, idle=_FROM_CLIPS)
    sideways: Range = option((-0.6, 0.6), "Sideways velocity commands, m/s.", -10, 10, idle=_FROM_CLIPS)
    yaw: Range = option((-1.1, 1.1), "Yaw rate commands, rad/s.", -10, 10, idle=_FROM_CLIPS)
    standing: float = option(0.2, "Share of commands that say stand still.", 0, 1, idle=_FROM_CLIPS, was=0.05)
    hold: Range = option((1.0, 3.0), "How long a command lasts, s.", 0.1, 1e4, was=(2, 6))
    from_clips: bool = option(False, "Draw commands from the reference clips' own velocities, not from the ranges.")
    ends: float = option(
        0.3, "Share of each axis's commands that lie at an end of its range.", 0, 0.9, idle=_FROM_CLIPS, was=0
    )


@dataclass
class StrideConfig(Group):
    period: float | None = option(None, "The gait clock's stride, s. Null: that of the clips or of the gait.", 0.1, 10)
    duty: float | None = option(None, "Share of a stride that a foot is down. Null: the same.", 0.05, 0.95)
    height: float | None = option(None, "How high a foot lifts, m, before `amp.lift`. Null: the same.", 0.001, 2)
    rear_lag: float | None = option(
        None, "A rear foot lands this much of a stride after the one before it; a trot has 0.5. Null: the same.", 0, 1
    )


# A dataclass keeps the order of its last base, and programs may give these arguments by position.
_RELEASED = (
    *("episode_seconds", "action", "clock", "history", "actor_obs", "critic_obs", "rewards", "fall_penalty"),
    *("reference_starts", "stride", "physics", "commands", "randomization", "terrain"),
)
_ReleasedOrder = make_dataclass("_ReleasedOrder", [(name, object) for name in _RELEASED])


@dataclass
class TaskConfig(TaskSettings, _ReleasedOrder):  # pyright: ignore[reportGeneralTypeIssues]
    clock: bool | None = option(
        None, "Give the policy a gait clock and reward keeping to it. Null: on, unless `amp.clips` share no rhythm."
    )
    actor_obs = ["command", "clock", *SENSORS]
    critic_obs = ["command", "clock", *SENSORS, *PRIVILEGED]
    rewards: dict[str, float] = reward_weights(
        {
            "track_linear": 1.5,
            "track_yaw": 0.6,
            "gait_contact": -0.4,
            "gait_height": -0.6,
            "upright": -2.0,
            "base_height": -3.0,
            "base_wobble": -0.01,
            "foot_slip": -0.02,
            "posture": -0.1,
            "joint_limits": -1.0,
            "action_rate": -0.01,
            "torque": -0.2,
            "inertial_power": -0.05,
        },
        Idle("without a gait clock (see task.clock)", _no_clock, entries=("gait_contact", "gait_height")),
        was={
            "track_linear": 0.7,
            "track_yaw": 0.3,
            "gait_contact": -0.3,
            "gait_height": -0.3,
            "foot_slip": -0.05,
            "action_rate": -0.02,
        },
    )
    reference_starts: float = option(
        0.8, "Share of episodes that start from a frame of a reference clip.", 0, 1, idle=[NO_STYLE]
    )
    stride: StrideConfig = section(StrideConfig, idle=[NO_GAIT])
    commands: CommandConfig = section(CommandConfig)
