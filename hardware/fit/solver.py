"""Least squares on a replay."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import least_squares

from .intervals import half_widths, noise_level
from .replay import Replay
from .values import MAX_DELAY, MAX_OFFSET, file_values, typical_sizes, vector

_LEAST_NOISE = 2e-5  # rad: about what the engine's float32 and its solver leave
_MOST_STEPS = 25


@dataclass(frozen=True)
class Prior:
    """What is known of each value without the angles."""

    mean: np.ndarray
    deviation: np.ndarray

    @staticmethod
    def vague(replay: Replay) -> "Prior":
        """It only keeps a value on which the angles do not depend from drifting."""
        robot = replay.recording.robot
        return Prior(file_values(robot), typical_sizes(robot) * vector(len(robot.pose), 50, 50, 50, 5, 10, 5))


@dataclass(frozen=True)
class Solution:
    values: np.ndarray
    errors: np.ndarray  # (scored bins, logged joints), rad
    jacobian: np.ndarray  # of the errors, by each value that was free
    prior: Prior
    period: float  # of a bin, s

    @cached_property
    def width(self) -> np.ndarray:
        """The half-width of each value's 95% interval. For a value that was held, it is the prior's."""
        noise = _noise(self.errors, self.period)
        return half_widths(self.jacobian / noise[:, None], self.errors / noise, self.prior.deviation, self.period)


def misfit(errors: np.ndarray) -> np.ndarray:
    """The sum over the joints of the log of their RMS error: it falls by 0.7 when one joint's error halves."""
    return np.log(np.sqrt((errors**2).mean(axis=-2)) + _LEAST_NOISE).sum(axis=-1)


def _noise(errors: np.ndarray, period: float) -> np.ndarray:
    """A joint that lies still can have almost no error, and must not outweigh the others."""
    noise = noise_level(errors, period)
    return np.maximum(noise, max(_LEAST_NOISE, 0.5 * float(np.median(noise))))


def solve(
    replay: Replay, start: np.ndarray, free: np.ndarray, prior: Prior, leaders: np.ndarray | None = None
) -> Solution:
    """The best values from `start`, of which only the `free` ones move. Each equals its leader, by default itself.

    Joints are weighted by their errors at the start. Damping and the delay may go under 0, where wrong gains or
    clocks would put them.
    """
    robot, joints = replay.recording.robot, len(replay.signs)
    leaders = np.arange(len(start)) if leaders is None else leaders
    own, size = np.unique(leaders[free]), typical_sizes(robot)
    spread = (leaders[:, None] == own) * (free * size[leaders])[:, None]  # from the optimiser's variables to values
    offset = file_values(robot) * vector(joints, 0, 0, 0, 1, 0, 0)
    early = 0.03 + replay.recording.log.dt
    low = offset + vector(joints, -replay.kd.max(axis=0) - 1e-6, 0, 0, -MAX_OFFSET, 0.05, -early)
    high = offset + vector(joints, np.inf, np.inf, np.inf, MAX_OFFSET, 20, MAX_DELAY)
    start = np.where(free, start.clip(low + 0.01 * size, high - 0.01 * size)[leaders], start)

    @lru_cache(maxsize=2)
    def replayed(*steps: float) -> Solution:
        """Few steps are rejected, so each is simulated together with its finite differences."""
        values = start + spread @ np.subtract(steps, 1)
        return Solution(values, *replay.linearised(values, free), prior, replay.bin_seconds)

    first = np.ones(len(own))  # not 0, since SciPy takes the first trust region from their size
    noise = _noise(replayed(*first).errors, replay.bin_seconds)

    def residuals(steps: np.ndarray) -> np.ndarray:
        trial = replayed(*steps)
        return np.r_[(trial.errors / noise).ravel(), (trial.values - prior.mean) / prior.deviation]

    def jacobian(steps: np.ndarray) -> np.ndarray:
        weighted = (replayed(*steps).jacobian / noise[:, None]).reshape(-1, len(start))
        return np.vstack([weighted @ spread, spread / prior.deviation[:, None]])

    bounds = 1 + ((low - start) / size)[own], 1 + ((high - start) / size)[own]
    limits = {"ftol": 5e-3, "xtol": 1e-4, "max_nfev": _MOST_STEPS}
    return replayed(*least_squares(residuals, first, jacobian, bounds, **limits).x)  # pyright: ignore[reportArgumentType]
