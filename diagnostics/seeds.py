"""Statistics whose unit is the seed: one training run, one number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% Student t interval, which is NaN below two seeds."""

    mean: float
    low: float
    high: float
    seeds: int


def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def _p_value(t: float, freedom: float) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(freedom, -abs(t)))


def estimate(values: Sequence[float]) -> Estimate:
    """The mean of the finite values."""
    finite = [value for value in values if math.isfinite(value)]
    count, mean = len(finite), float(np.mean(finite)) if finite else math.nan
    half = _t_quantile(count - 1) * float(np.std(finite, ddof=1)) / math.sqrt(count) if count > 1 else math.nan
    return Estimate(mean, mean - half, mean + half, count)


def difference(first: Sequence[float], second: Sequence[float]) -> tuple[Estimate, float]:
    """Second minus first with Welch's interval, and the two-sided p-value; NaN where a side has under two seeds."""
    sides = [np.array([value for value in side if math.isfinite(value)]) for side in (first, second)]
    mean, seeds = estimate(second).mean - estimate(first).mean, min(map(len, sides))
    variances = [float(side.var(ddof=1)) / len(side) for side in sides] if seeds > 1 else []
    if not sum(variances):  # Also where every seed gave the same number: that is no measure of their spread.
        return Estimate(mean, math.nan, math.nan, seeds), math.nan
    freedom = 1 / sum((v / sum(variances)) ** 2 / (len(side) - 1) for v, side in zip(variances, sides, strict=True))
    error = math.sqrt(sum(variances))
    half = _t_quantile(freedom) * error
    return Estimate(mean, mean - half, mean + half, seeds), _p_value(mean / error, freedom)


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
    if not (scale := math.sqrt((x @ x) * (y @ y))):
        return math.nan, math.nan
    r = float(x @ y) / scale
    return r, _p_value(r * math.sqrt(freedom / max(1 - r * r, 1e-15)), freedom)
