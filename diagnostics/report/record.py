"""One training run as the plain data that a report takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..jitter import PLAIN_TAG, TAPERED_TAG
from ..stats import estimate

_FROM_CURVES = (
    *("rank/gap", "rank/swing", "rank/stance", "rank_moving/gap", "rank_per_std/gap", PLAIN_TAG, TAPERED_TAG),
    *("rank_sensors/gap", "rank_raw/gap", "rank_no_normalizer/gap", "sensitivity/all_sensors"),
    *("features/actor_rank", "features/actor_rank_share", "features/actor_dormant", "features/critic_rank"),
    *("train/reward", "train/tracking_error", "train/episode_seconds"),
)
_FINAL_SHARE, _FINAL_POINTS = 0.2, 3


@dataclass(frozen=True)
class RunRecord:
    """One training run as plain data."""

    name: str
    arm: str
    seed: int
    parameters: Mapping[str, int] = field(default_factory=dict)
    """Counts by network, such as {"actor": 36108, "critic": 24449}."""
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    """By tag: rising environment steps, and the values at them."""
    final: Mapping[str, float | None] = field(default_factory=dict)
    """Figures of the finished policy, such as `velocity_rmse`, `walks`, `jitter` (or `jitter/joint`) and
    `jitter/joint_hann`. The recommendation reads `roadworthy`, the margins and `success_rate`."""
    alarms: Sequence[str] = ()
    robot: str = ""
    control_hz: float | None = None
    """Policy steps a second."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Plain values by name, such as {"ppo.epochs": 5}, for the page to list."""
    iteration: int | None = None
    """Of the checkpoint that `final` describes."""

    def steps(self) -> float:
        """The last environment step on any curve."""
        return max((float(steps[-1]) for steps, _ in self.curves.values() if len(steps)), default=0.0)

    def figures(self) -> dict[str, float]:
        """`final`, and for the main curves that it lacks, their mean over the last fifth of the run.

        One measurement is noisy, so the last three count too, as far as they lie in the run's second half.
        """
        figures = {}
        for name, value in self.final.items():
            try:
                figures[PLAIN_TAG if name == "jitter" else name] = math.nan if value is None else float(value)
            except (TypeError, ValueError):
                raise ValueError(f"Run {self.name!r}: the final figure {name!r} must be one number.") from None
        end = self.steps()
        # Jitter of the finished policy, plain or tapered, is not to be outranked by that of its training.
        given = {*figures, TAPERED_TAG} if PLAIN_TAG in figures else set(figures)
        for tag in _FROM_CURVES:
            if tag in self.curves and tag not in given:
                steps, values = np.array(self.curves[tag], float)
                late = steps >= (1 - _FINAL_SHARE) * end
                late[-_FINAL_POINTS:] |= steps[-_FINAL_POINTS:] > end / 2
                figures[tag] = estimate(values[late].tolist()).mean
        return figures
