"""Tests between arms, as one family under Holm's correction. The verdict and the recommendation both rest on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..stats import Estimate, difference, holm, varies
from .record import RunRecord, measured

LEVEL = 0.05


@dataclass(frozen=True)
class Contrast:
    """`arm` minus `baseline` on one figure."""

    figure: str
    baseline: str
    arm: str
    difference: Estimate
    p_value: float
    p_adjusted: float
    """After Holm's correction over all contrasts of the comparison."""


def contrast_test(first: Sequence[float], second: Sequence[float]) -> tuple[Estimate, float]:
    """Second minus first and the two-sided p-value, by Welch's test where the seeds have any spread.

    Margins come in steps, so each arm's seeds may all agree. Then there is no interval, and p is the greatest chance
    that a figure with two values splits so cleanly between equal arms.
    """
    found, p = difference(first, second)
    if math.isnan(p) and found.seeds > 1 and varies([first[0], second[0]]):
        share = len(first) / (len(first) + len(second))
        p = 2 * share ** len(first) * (1 - share) ** len(second)
    return found, p


def find_contrasts(
    arms: Mapping[str, Sequence[RunRecord]], pairs: Sequence[tuple[str, str]], measures: Sequence[str]
) -> list[Contrast]:
    """One for each (baseline, arm) pair and measure."""
    names = [(name, first, second) for first, second in pairs for name in measures]
    tests = [contrast_test(measured(arms[first], name), measured(arms[second], name)) for name, first, second in names]
    adjusted = holm([p for _, p in tests])
    return [Contrast(*name, *test, p) for name, test, p in zip(names, tests, adjusted, strict=True)]


def strictest_level(contrasts: Sequence[Contrast]) -> float:
    """The p-value under which a contrast is clear whatever the others show."""
    return LEVEL / max(sum(math.isfinite(contrast.p_value) for contrast in contrasts), 1)


def excluded_differences(contrasts: Sequence[Contrast]) -> dict[str, float]:
    """By measure, the farthest end of the 95% intervals between arms that are not told apart."""
    bounds: dict[str, float] = {}
    for contrast in contrasts:
        if contrast.p_adjusted >= LEVEL and math.isfinite(contrast.difference.low):
            ends = -contrast.difference.low, contrast.difference.high
            bounds[contrast.figure] = max(bounds.get(contrast.figure, 0), *ends)
    return bounds
