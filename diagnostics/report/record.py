"""One training run as the plain data that a report takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..jitter import PLAIN_TAG, TAPERED_TAG
from ..stats import estimate
from .figures import SECONDS

_FROM_CURVES = (
    *("rank/gap", "rank/swing", "rank/stance", "rank_moving/gap", "rank_per_std/gap", PLAIN_TAG, TAPERED_TAG),
    *("rank_sensors/gap", "rank_raw/gap", "rank_no_normalizer/gap", "sensitivity/all_sensors"),
    *("features/actor_rank", "features/actor_rank_share", "features/actor_dormant", "features/critic_rank"),
    *("train/reward", "train/tracking_error", "train/episode_seconds", "amp/style_reward"),
    *("rank_moving/legs_gap", "chatter/overall", "shake/margin", "trial/tracking_error", "trial/falls"),
)
_FINAL_SHARE, _FINAL_POINTS = 0.2, 3
_LEAST_SUCCESS = 0.9


@dataclass(frozen=True)
class RunRecord:
    """One training run as plain data."""

    name: str
    arm: str
    seed: int
    parameters: Mapping[str, int] = field(default_factory=dict)
    """Counts by network, such as {"actor": 36108, "critic": 24449}."""
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    """By tag: rising environment steps, and the values at them. `train/seconds` is the wall time so far."""
    final: Mapping[str, float | None] = field(default_factory=dict)
    """Figures of the finished policy, by the keys of `FIGURES`, such as `velocity_rmse`, `roadworthy`, `push_margin`
    and `chatter`. `jitter` is short for `jitter/joint`."""
    alarms: Sequence[str] = ()
    robot: str = ""
    control_hz: float | None = None
    """Policy steps a second."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Plain values by name, such as {"ppo.epochs": 5}, for the page to list."""
    iteration: int | None = None
    """Of the checkpoint that `final` describes."""
    failures: Sequence[str] | None = None
    """Every reason why the policy fails its test; empty if it passes. If None, `roadworthy`, `walks` and
    `success_rate` of `final` decide, and where they cannot, the run counts as not tested."""
    test_command: str = ""
    """What tests the policy, for the report to show if it has not been tested."""

    def faults(self) -> Sequence[str] | None:
        """Why the policy fails its test: empty if it passes, and None if it was not tested."""
        if self.failures is not None:
            return self.failures
        known = {name: value for name, value in self._final().items() if math.isfinite(value)}
        faults = {
            "it does not walk": known.get("walks") == 0,
            "it is not roadworthy": known.get("roadworthy") == 0,
            f"it succeeds in under {_LEAST_SUCCESS:.0%} of its tries": known.get("success_rate", 1) < _LEAST_SUCCESS,
        }
        found = [fault for fault, holds in faults.items() if holds]
        return found if found or known.keys() & {"roadworthy", "success_rate"} else None

    def verdict(self) -> str:
        """One of "passed", "failed" and "not tested"."""
        return "not tested" if (faults := self.faults()) is None else "failed" if faults else "passed"

    def steps(self) -> float:
        """The last environment step on any curve."""
        return max((float(steps[-1]) for steps, _ in self.curves.values() if len(steps)), default=0.0)

    @cached_property
    def figures(self) -> dict[str, float]:
        """`final`, `passed` if it was tested, and for the main curves their mean over the last fifth of the run.

        One measurement is noisy, so the last three count too, as far as they lie in the run's second half.
        """
        figures, end = self._final(), self.steps()
        if (faults := self.faults()) is not None:
            figures["passed"] = float(not faults)
        # Jitter of the finished policy, plain or tapered, is not to be outranked by that of its training.
        given = {*figures, TAPERED_TAG} if PLAIN_TAG in figures else set(figures)
        for tag in _FROM_CURVES:
            if tag in self.curves and tag not in given:
                steps, values = np.array(self.curves[tag], float)
                late = steps >= (1 - _FINAL_SHARE) * end
                late[-_FINAL_POINTS:] |= steps[-_FINAL_POINTS:] > end / 2
                figures[tag] = estimate(values[late].tolist()).mean
        if len(seconds := self.curves.get(SECONDS, ((), ()))[1]):
            figures.setdefault(SECONDS, float(seconds[-1]))
        return figures

    def _final(self) -> dict[str, float]:
        figures = {}
        for name, value in self.final.items():
            try:
                figures[PLAIN_TAG if name == "jitter" else name] = math.nan if value is None else float(value)
            except (TypeError, ValueError):
                raise ValueError(f"Run {self.name!r}: the final figure {name!r} must be one number.") from None
        return figures


def by_arm(runs: Sequence[RunRecord]) -> dict[str, list[RunRecord]]:
    return {arm: [run for run in runs if run.arm == arm] for arm in dict.fromkeys(run.arm for run in runs)}


def measured(runs: Sequence[RunRecord], figure: str) -> list[float]:
    """A figure's values in the runs that have it. Tables, tests and the recommendation all count just these."""
    return [value for run in runs if math.isfinite(value := run.figures.get(figure, math.nan))]
