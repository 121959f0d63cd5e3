"""Observation terms, and the vector with noise and history that they make up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError, unknown
from ..state import State
from ..terrain import SCAN_MIRROR

Mirror = tuple[np.ndarray, np.ndarray]  # mirrored[i] = sign[i] * values[source[i]], as (source, sign)
MirrorOf = Callable[["Mirrors"], Mirror]


@dataclass(frozen=True)
class Mirrors:
    """How a robot's joints, feet and actions mirror."""

    joints: Mirror
    feet: Mirror
    actions: Mirror


@dataclass(frozen=True)
class Term:
    read: Callable[[State], np.ndarray]
    scale: float
    noise: float
    history: bool
    mirror: MirrorOf | None


OBSERVATIONS: dict[str, Term] = {}


def observation(
    scale: float = 1.0, noise: float = 0.0, history: bool = False, mirror: MirrorOf | None = None
) -> Callable[[Callable[[State], np.ndarray]], Callable[[State], np.ndarray]]:
    """Register a function `State -> (N, k)` under its name, for `task.actor_obs` and `task.critic_obs`.

    The actor sees `scale * (value + uniform(-noise, noise))`, over the last `task.history` steps if `history`.
    Without `mirror`, the term rules out mirror symmetry.
    """

    def register(read: Callable[[State], np.ndarray]) -> Callable[[State], np.ndarray]:
        OBSERVATIONS[read.__name__] = Term(read, scale, noise, history, mirror)
        return read

    return register


def signs(*values: float) -> MirrorOf:
    """The mirror of a term whose entries stay in place and keep (1) or change (-1) their sign."""
    return lambda _: (np.arange(len(values)), np.array(values))


@observation(mirror=signs(1, -1, -1))
def command(s: State) -> np.ndarray:
    return s.command


@observation(mirror=signs(-1, -1))
def clock(s: State) -> np.ndarray:
    """Sine and cosine of the gait clock; zeros while told to stand. Absent without a clock."""
    if s.gait is None:
        return s.command[:, :0]
    return np.sin(2 * np.pi * s.phase[:, None] + np.array([0, np.pi / 2], np.float32)) * s.moving[:, None]


@observation(scale=0.25, noise=0.2, history=True, mirror=signs(-1, 1, -1))
def gyro(s: State) -> np.ndarray:
    return s.qvel[:, 3:6]


@observation(noise=0.05, history=True, mirror=signs(1, -1, 1))
def gravity(s: State) -> np.ndarray:
    return s.gravity


@observation(noise=0.01, history=True, mirror=lambda m: m.joints)
def joint_pos(s: State) -> np.ndarray:
    return s.joint_offset


@observation(scale=0.05, noise=1.0, history=True, mirror=lambda m: m.joints)
def joint_vel(s: State) -> np.ndarray:
    return s.qvel[:, 6:]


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


@observation(mirror=signs(1, 1, 1))
def physics(s: State) -> np.ndarray:
    return s.physics


@observation(scale=5.0, noise=0.01, mirror=lambda _: (SCAN_MIRROR, np.ones(len(SCAN_MIRROR))))
def height_scan(s: State) -> np.ndarray:
    """Absent on a flat floor."""
    return s.scan


class Observer:
    """Makes the vector: the terms without history, then a frame of the other terms per step, newest first."""

    def __init__(self, names: list[str], state: State, history: int = 1, noise: float = 0.0) -> None:
        if strangers := [name for name in names if name not in OBSERVATIONS]:
            raise unknown("observation", strangers[0], OBSERVATIONS)
        values = {name: OBSERVATIONS[name].read(state) for name in names}
        for name, value in values.items():
            if np.ndim(value) != 2 or len(value) != len(state.qpos):
                raise InputError(f"observation '{name}' must return an (environments, k) array, not {np.shape(value)}.")
        present = sorted((name for name in values if values[name].shape[1]), key=lambda n: OBSERVATIONS[n].history)
        if not present:
            raise InputError(f"the observations {names} are empty; list at least one that is present.")
        self.terms = {name: OBSERVATIONS[name] for name in present}
        self.sizes = {name: values[name].shape[1] for name in present}
        self.history = history
        repeats = list(self.sizes.values())
        self._scale = np.repeat([term.scale for term in self.terms.values()], repeats).astype(np.float32)
        self._noise = np.repeat([2 * noise * t.noise * t.scale for t in self.terms.values()], repeats).astype(
            np.float32
        )
        self._noisy = bool(self._noise.any())
        self._frame = sum(size for name, size in self.sizes.items() if self.terms[name].history)
        self._fixed = len(self._scale) - self._frame
        self.size = self._fixed + history * self._frame

    def read(self, state: State, rng: np.random.Generator | None = None) -> np.ndarray:
        """(N, k) every term once, with noise if there is an `rng`."""
        values = np.concatenate([term.read(state) for term in self.terms.values()], axis=1, dtype=np.float32)
        values *= self._scale
        if rng is not None and self._noisy:
            values += (rng.random(values.shape, np.float32) - 0.5) * self._noise
        return values

    def advance(self, previous: np.ndarray, values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """A new (N, size) vector after `previous`. The rows `fresh` start over: their history repeats the present."""
        stacked = np.concatenate([values, previous[:, self._fixed : self.size - self._frame]], axis=1)
        if len(fresh):
            stacked[fresh, self._fixed :] = np.tile(values[fresh, self._fixed :], self.history)
        return stacked

    def columns(self) -> dict[str, np.ndarray]:
        """Per term, its (frames, k) columns in the vector, newest frame first."""
        columns, start = {}, 0
        for name, size in self.sizes.items():
            frames = np.arange(self.history if self.terms[name].history else 1)
            columns[name] = start + np.arange(size) + self._frame * frames[:, None]
            start += size
        return columns

    def mirror(self, mirrors: Mirrors) -> Mirror:
        source, sign = np.zeros(self.size, np.int64), np.zeros(self.size, np.float32)
        for name, columns in self.columns().items():
            if (mirror := self.terms[name].mirror) is None:
                raise InputError(f"observation '{name}' has no `mirror`; give it one, or set network.mirror=false.")
            own_source, own_sign = mirror(mirrors)
            source[columns], sign[columns] = columns[:, own_source], own_sign
        return source, sign
