"""The task's reward: its terms, weighted and summed."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError, unknown
from .settings import NEEDS_CLOCK, TaskSettings
from .state import State
from .terms.rewards import REWARDS
from .terms.user_terms import instantiate


class RewardSum:
    """The weighted sum of reward terms, and their running means for the log.

    The sum never goes under `floor`, unless no weight is positive: costs alone would always lie there.
    """

    def __init__(self, settings: TaskSettings, state: State, floor: float | None, modules: Sequence[str]) -> None:
        weights, self._ramped = settings.rewards, settings.ramped if settings.ramp else []
        if strangers := [name for name in weights if name not in REWARDS]:
            raise unknown("key", f"task.rewards.{strangers[0]}", [f"task.rewards.{name}" for name in REWARDS])
        if strangers := [name for name in self._ramped if name not in REWARDS]:
            raise unknown("reward in task.ramped", strangers[0], REWARDS)
        names = [name for name, weight in weights.items() if weight and (state.gait or name not in NEEDS_CLOCK)]
        self.readers = {name: instantiate(REWARDS.find(name, modules), state) for name in names}
        for name, read in self.readers.items():
            if (shape := np.shape(read(state))) != (len(state.qpos),):
                raise InputError(f"reward '{name}' must return one number per environment, not shape {shape}.")
        self._weights = np.array([weights[name] for name in names], np.float32)
        self._floor = floor if (self._weights > 0).any() else None
        self._totals, self._floored, self._counted = np.zeros(len(names)), 0, 0

    def __call__(self, state: State, ignored: np.ndarray, grown: np.ndarray | float) -> np.ndarray:
        """(N,) rewards; 0 for the robots of the bool mask `ignored`. The ramped terms count by the share `grown`."""
        terms = np.empty_like(ignored, np.float32, shape=(len(self.readers), len(ignored)))
        for row, (name, read) in zip(terms, self.readers.items(), strict=True):
            row[:] = read(state) * grown if name in self._ramped else read(state)
        terms[:, ignored] = 0
        reward = np.einsum("t,tn->n", self._weights, terms)
        floor = -np.inf if self._floor is None else self._floor
        self.tally(terms, reward < floor)
        return np.maximum(reward, floor)

    def tally(self, terms: np.ndarray, floored: np.ndarray, steps: int = 1) -> None:
        """Count (terms, N) values, and how often each robot lay under the floor, in so many steps."""
        self._totals += terms.sum(axis=1)
        self._floored += int(floored.sum())
        self._counted += steps * len(floored)

    def take_means(self) -> tuple[dict[str, float], float]:
        """Since the last call: each term's weighted mean per step, and the share of steps that lay under the floor."""
        count, weighted = max(self._counted, 1), self._totals * self._weights
        means, floored = dict(zip(self.readers, (weighted / count).tolist(), strict=True)), self._floored / count
        self._totals, self._floored, self._counted = np.zeros_like(self._totals), 0, 0
        return means, float(floored)
