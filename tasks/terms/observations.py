"""Observation terms. Each maps the state to k numbers per environment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

import numpy as np

from ...core.registry import Registry
from ..state import State
from ..terrain import SCAN_MIRROR
from .base import Reader, Stateful

T = TypeVar("T", bound=Reader | type[Stateful])
Mirror = tuple[np.ndarray, np.ndarray]  # mirrored[i] = sign[i] * values[source[i]], as (source, sign)
MirrorOf = Callable[["Mirrors"], Mirror | None]
_SINE_AND_COSINE = np.array([[0], [np.pi / 2]], np.float32)  # as shifts of a sine


@dataclass(frozen=True)
class Mirrors:
    """How a robot's joints, feet, actions and command mirror."""

    joints: Mirror
    feet: Mirror
    actions: Mirror
    command: Mirror | None  # None if the task does not say
    motors: Mirror  # among `Robot.motor_joints`
    servos: Mirror  # among `Robot.servo_joints`


def mirror_among(joints: Mirror, chosen: np.ndarray) -> Mirror:
    """The mirror of the columns `chosen`, which rise and hold each one's partner, from that of all joints."""
    return np.searchsorted(chosen, joints[0][chosen]), joints[1][chosen]


@dataclass(frozen=True)
class Term:
    read: Reader | type[Stateful]
    scale: float
    noise: float
    history: bool
    mirror: MirrorOf | None


OBSERVATIONS = Registry[Term]("observation")


@overload
def observation(
    scale: float = 1.0, noise: float = 0.0, history: bool = False, mirror: MirrorOf | None = None
) -> Callable[[T], T]: ...
@overload
def observation(scale: T) -> T: ...
def observation(scale: Any = 1.0, noise: float = 0.0, history: bool = False, mirror: MirrorOf | None = None) -> Any:
    """Register a function `State -> (N, k)` or a `Stateful` class, for `task.actor_obs` and `task.critic_obs`.

    The actor sees `scale * (value + uniform(-noise, noise))`, over the last `task.history` steps if `history`.
    Without `mirror`, the term rules out mirror symmetry. A bare `@observation` takes the defaults.
    """
    if callable(scale):
        return observation()(cast(Reader, scale))

    def register(read: T) -> T:
        OBSERVATIONS.add(read, Term(read, scale, noise, history, mirror))
        return read

    return register


def signs(*values: float) -> MirrorOf:
    """The mirror of a term whose entries stay in place and keep (1) or change (-1) their sign."""
    return lambda _: (np.arange(len(values)), np.array(values))


@observation(mirror=lambda m: m.command)
def command(s: State) -> np.ndarray:
    """The task's command; absent if it has none."""
    return s.command


@observation(mirror=signs(-1, -1))
def clock(s: State) -> np.ndarray:
    """Sine and cosine of the gait clock; zeros while the command needs no steps. Absent without a clock."""
    if s.gait is None:
        return s.command[:, :0]
    return (np.sin(2 * np.pi * s.phase + _SINE_AND_COSINE) * s.stepping).T


@observation(scale=0.25, noise=0.2, history=True, mirror=signs(-1, 1, -1))
def gyro(s: State) -> np.ndarray:
    return s.qvel[:, 3:6]


@observation(noise=0.05, history=True, mirror=signs(1, -1, 1))
def gravity(s: State) -> np.ndarray:
    return s.gravity


@observation(noise=0.01, history=True, mirror=lambda m: m.servos)
def joint_pos(s: State) -> np.ndarray:
    return s.joint_offset


@observation(scale=0.05, noise=1.0, history=True, mirror=lambda m: m.motors)
def joint_vel(s: State) -> np.ndarray:
    return s.qvel[:, 6 + s.robot.motor_joints]


@observation(scale=0.25, history=True, mirror=lambda m: m.actions)
def last_action(s: State) -> np.ndarray:
    return s.action


@observation(noise=0.1, mirror=signs(1, -1, 1))
def base_velocity(s: State) -> np.ndarray:
    return s.kinematics.linear


@observation(mirror=signs(1))
def base_height(s: State) -> np.ndarray:
    return s.height[:, None] / s.robot.height - 1


@observation(mirror=lambda m: m.feet)
def foot_contact(s: State) -> np.ndarray:
    return s.contact


@observation(scale=10.0, mirror=lambda m: m.feet)
def foot_height(s: State) -> np.ndarray:
    return s.foot_height


class _MeanError(Stateful):
    """A velocity less the commanded one, through a low-pass filter with a time constant of 0.3 s."""

    present: Callable[[State], np.ndarray]  # the error before the filter

    def __init__(self, s: State) -> None:
        self.error = np.zeros(self.present(s).shape, np.float32, order="F")

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.error[ids] = 0

    def update(self, s: State) -> None:
        self.error += (self.present(s) - self.error) * min(s.dt / 0.3, 1)

    def __call__(self, s: State) -> np.ndarray:
        return self.error.reshape(len(self.error), -1)


@observation(mirror=signs(-1))
class mean_yaw_error(_MeanError):
    """The yaw rate less the commanded one, in rad/s, averaged over about 0.3 s."""

    present = staticmethod(lambda s: s.qvel[:, 5] - s.command[:, 2])


@observation(mirror=signs(1, -1))
class mean_linear_error(_MeanError):
    """The planar velocity less the commanded one, in m/s, averaged over about 0.3 s.

    An error counts up to 0.3 m/s. A larger one would linger in the mean, and to overshoot would clear it sooner.
    """

    present = staticmethod(lambda s: np.clip(s.kinematics.linear[:, :2] - s.command[:, :2], -0.3, 0.3))


@observation(mirror=signs(1, 1, 1))
def physics(s: State) -> np.ndarray:
    return s.physics


@observation(scale=5.0, noise=0.01, mirror=lambda _: (SCAN_MIRROR, np.ones(len(SCAN_MIRROR))))
def height_scan(s: State) -> np.ndarray:
    """Absent on a flat floor."""
    return s.scan
