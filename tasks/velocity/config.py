"""The settings of the velocity task."""

from dataclasses import dataclass
from typing import Any

from ...core.options import Group, NoEffect, option, section
from ..settings import NEEDS_CLOCK, PRIVILEGED, SENSORS, Range, TaskSettings, reward_weights


def _no_clock(c: Any) -> bool:
    return c.task.clock is False or (c.task.clock is None and bool(c.amp.clips) and not c.amp.weight)


NO_STYLE = NoEffect("with amp.weight=0", lambda c: not c.amp.weight)
NO_GAIT = NoEffect(
    "without generated clips or a gait clock", lambda c: _no_clock(c) and (c.amp.clips or not c.amp.weight)
)
_TIMED = NoEffect(
    "with task.stride.period, or a clock that clips set",
    lambda c: c.task.stride.period or (c.amp.clips and c.amp.weight),
)
_FROM_CLIPS = [NoEffect("with task.commands.from_clips=true", lambda c: c.amp.clips and c.task.commands.from_clips)]


@dataclass
class CommandConfig(Group):
    forward: Range = option((-1.1, 1.1), "Forward velocity commands, m/s.", -10, 10, no_effect=_FROM_CLIPS)
    sideways: Range = option((-0.6, 0.6), "Sideways velocity commands, m/s.", -10, 10, no_effect=_FROM_CLIPS)
    yaw: Range = option((-1.1, 1.1), "Yaw rate commands, rad/s.", -10, 10, no_effect=_FROM_CLIPS)
    standing: float = option(0.2, "Share of commands that say stand still.", 0, 1, no_effect=_FROM_CLIPS)
    no_sideways: float = option(
        0.0, "Share of commands without sideways speed, so that wheels can roll.", 0, 1, no_effect=_FROM_CLIPS
    )
    hold: Range = option((1.0, 3.0), "How long a command lasts, s.", 0.1, 1e4)
    from_clips: bool = option(False, "Draw commands from the reference clips' own velocities, not from the ranges.")
    ends: float = option(
        0.3, "Share of each axis's commands that lie at an end of its range.", 0, 0.9, no_effect=_FROM_CLIPS
    )
    one_axis: float = option(0.0, "Share of commands that move along one axis alone.", 0, 1, no_effect=_FROM_CLIPS)
    first_speed: float | None = option(
        None,
        "A robot's commands begin no faster than this, m/s, and grow as it meets them. Null: they do not adapt.",
        0.01,
        10,
        no_effect=_FROM_CLIPS,
    )


@dataclass
class StrideConfig(Group):
    period: float | None = option(None, "The gait clock's stride, s. Null: that of the clips or of the gait.", 0.1, 10)
    tempo: float = option(
        1.0, "Factor on a generated gait's frequency, unless the period is known.", 0.2, 5, no_effect=[_TIMED]
    )
    duty: float | None = option(None, "Share of a stride that a foot is down. Null: the same.", 0.05, 0.95)
    height: float | None = option(None, "How high a foot lifts, m, before `amp.lift`. Null: the same.", 0.001, 2)
    rear_lag: float | None = option(
        None, "A rear foot lands this much of a stride after the one before it; a trot has 0.5. Null: the same.", 0, 1
    )


@dataclass
class TaskConfig(TaskSettings):
    generates_gaits = True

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
        NoEffect("without a gait clock (see task.clock)", _no_clock, entries=NEEDS_CLOCK),
    )
    reference_starts: float = option(
        0.8, "Share of episodes that start from a frame of a reference clip.", 0, 1, no_effect=[NO_STYLE]
    )
    stride: StrideConfig = section(StrideConfig, no_effect=[NO_GAIT])
    commands: CommandConfig = section(CommandConfig)

    def commands_from_clips(self) -> bool:
        return self.commands.from_clips
