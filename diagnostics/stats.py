"""Statistics whose unit is the seed: one training run, one number. SciPy is imported on first use."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% Student t interval, which is NaN below two seeds."""

    mean: float
    low: float
    high: float
    seeds: int


def t_quantile(freedom: float) -> float:
    """The 97.5% quantile of Student's t."""
    from scipy.special import stdtrit  # Training calls this, and scipy.stats takes four times as long to import.

    return float(stdtrit(freedom, 0.975))


def varies(values: Sequence[float]) -> bool:
    """Whether the values differ by more than rounding."""
    return len(values) > 1 and not math.isclose(min(values), max(values))


def estimate(values: Sequence[float]) -> Estimate:
    """The mean of the finite values."""
    finite = _finite(values)
    count, mean = len(finite), float(np.mean(finite)) if finite else math.nan
    spread = float(np.std(finite, ddof=1)) if varies(finite) else 0.0
    half = t_quantile(count - 1) * spread / math.sqrt(count) if count > 1 else math.nan
    return Estimate(mean, mean - half, mean + half, count)


def difference(first: Sequence[float], second: Sequence[float]) -> tuple[Estimate, float]:
    """Second minus first with Welch's interval, and the two-sided p-value; NaN where a side has under two seeds."""
    sides = _finite(second), _finite(first)
    mean, seeds = estimate(second).mean - estimate(first).mean, min(map(len, sides))
    if seeds < 2 or not any(map(varies, sides)):  # Seeds that all gave one number are no measure of their spread.
        return Estimate(mean, math.nan, math.nan, seeds), math.nan
    from scipy.stats import ttest_ind

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # One side may well be constant.
        test: Any = ttest_ind(*sides, equal_var=False)
    low, high = test.confidence_interval()
    return Estimate(mean, float(low), float(high), seeds), float(test.pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making several comparisons. NaNs stay, and do not count."""
    order = sorted((index for index, p in enumerate(p_values) if math.isfinite(p)), key=lambda index: p_values[index])
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for place, index in enumerate(order):
        adjusted[index] = highest = max(highest, min(1.0, p_values[index] * (len(order) - place)))
    return adjusted


def correlation(groups: Sequence[Sequence[tuple[float, float]]]) -> tuple[float, float]:
    """Pearson's r of (x, y) pairs after each group's own mean is removed, and its p-value. NaN with too few."""
    points = [np.array(group) - np.mean(group, axis=0) for group in groups if group]
    freedom = sum(map(len, points)) - len(points) - 1
    if freedom < 2:
        return math.nan, math.nan
    x, y = np.concatenate(points).T
    if not (x.any() and y.any()):
        return math.nan, math.nan
    from scipy.stats import beta

    r = float(np.corrcoef(x, y)[0, 1])
    # Not `pearsonr`, which cannot know that each group's mean has cost a degree of freedom.
    return r, float(beta.sf(r * r, 0.5, freedom / 2))


def _finite(values: Sequence[float]) -> list[float]:
    return [value for value in values if math.isfinite(value)]
