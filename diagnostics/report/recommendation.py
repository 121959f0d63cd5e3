"""Which arm of a study to deploy, by tests of the finished policies. docs/comparing.md has the rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..stats import difference
from .record import RunRecord
from .rounding import to_uncertainty

_LEVEL, _POWER, _MANY_SEEDS = 0.05, 0.8, 100


@dataclass(frozen=True)
class _Criterion:
    figure: str
    words: str
    sign: int = 1  # 1 if more is better
    passed: bool = False  # whether each run has 0 or 1

    def of(self, runs: Sequence[RunRecord]) -> list[float]:
        """Signed so that more is better. A policy that was too poor to be tested for a margin has none."""
        values = [run.figures().get(self.figure, math.nan) for run in runs]
        return [0.0 if math.isnan(value) and "margin" in self.figure else self.sign * value for value in values]


_CRITERIA = (
    _Criterion("roadworthy", "share of roadworthy seeds", passed=True),
    _Criterion("success_rate", "success rate"),
    _Criterion("transfer_margin", "transfer margin, a simulated proxy"),
    _Criterion("push_margin", "push margin (m/s)"),
    _Criterion("latency_margin", "latency margin (s)"),
    _Criterion("velocity_rmse", "tracking error (m/s)", -1),
    _Criterion("body_error", "bodies' error (m)", -1),
)


@dataclass(frozen=True)
class Recommendation:
    """What to deploy."""

    text: str = "Nothing was tested, so no arm can be recommended."
    arm: str | None = None
    """None unless the seeds single one out."""
    candidates: tuple[str, ...] = ()
    """The arms that the seeds do not rule out."""
    run: str | None = None
    """The best run among those, if it passes its test."""
    checkpoint: int | None = None
    seeds_needed: int | None = None
    """For each arm, to tell the best two candidates apart if they differ as much as they seem to."""


def recommend(runs: Sequence[RunRecord]) -> Recommendation:
    """Criterion by criterion, an arm drops out if it is clearly worse than the best that is left."""
    criteria = [c for c in _CRITERIA if any(c.figure in run.final for run in runs) and np.isfinite(c.of(runs)).all()]
    if not criteria:
        return Recommendation("Not every run has been tested, so no arm can be recommended.")
    arms = {arm: [run for run in runs if run.arm == arm] for arm in dict.fromkeys(run.arm for run in runs)}
    level, reasons = _LEVEL / (len(criteria) * max(len(arms) - 1, 1)), []
    for criterion in criteria:
        values = {arm: criterion.of(own) for arm, own in arms.items()}
        best = max(values, key=lambda arm: float(np.mean(values[arm])))
        for arm in [arm for arm in arms if arm != best and _p(criterion, values[arm], values[best]) < level]:
            spread = difference(values[arm], values[best])[0]
            ours, theirs = (
                to_uncertainty(abs(float(np.mean(values[a]))), spread.high - spread.mean) for a in (best, arm)
            )
            reasons.append(f"{best} beats {arm} on the {criterion.words}: {ours} against {theirs}.")
            del arms[arm]
    left = sorted(arms, key=lambda arm: [-np.mean(c.of(arms[arm])) for c in criteria])
    run = max((run for arm in left for run in arms[arm]), key=lambda run: [c.of([run]) for c in criteria])
    needed = _seeds_needed(criteria, arms[left[0]], arms[left[1]], level) if len(left) > 1 else None
    if fault := _fault(run):
        text = f"Deploy none yet: the best run, {run.name}, {fault}."
        return Recommendation(" ".join([text, *reasons]), None, tuple(left), seeds_needed=needed)
    which = f"{run.name}{'' if run.iteration is None else f', checkpoint {run.iteration}'}"
    if len(left) == 1:
        lines = [f"Deploy {left[0]}: {which}.", *(reasons or ["It is the only arm."])]
    else:
        more = f"About {needed} seeds of each might." if needed else f"Even {_MANY_SEEDS} seeds of each might not."
        more = more if min(len(arms[arm]) for arm in left[:2]) > 1 else "That takes two seeds of each at the least."
        lines = [f"The seeds cannot tell which of {', '.join(left)} to deploy.", more, *reasons]
        lines.append(f"The best single run is {which}.")
    return Recommendation(
        " ".join(lines), left[0] if len(left) == 1 else None, tuple(left), run.name, run.iteration, needed
    )


def _fault(run: RunRecord) -> str | None:
    figures = run.figures()
    if "roadworthy" in figures:
        return None if figures["roadworthy"] == 1 else "is not roadworthy"
    if "success_rate" in figures:
        return None if figures["success_rate"] >= 0.9 else "succeeds in under 90% of its tries"
    return "has had no road test"


def _p(criterion: _Criterion, first: list[float], second: list[float]) -> float:
    if criterion.passed:
        from scipy.stats import fisher_exact

        return float(fisher_exact([[side.count(1), side.count(0)] for side in (first, second)]).pvalue)  # pyright: ignore[reportAttributeAccessIssue]
    if np.ptp(first) or np.ptp(second):
        return difference(first, second)[1]
    # Margins come in steps, so all of an arm's seeds may agree. This is the chance of so clean a split.
    return 1.0 if first[0] == second[0] else 2 / math.comb(len(first) + len(second), len(first))


def _seeds_needed(criteria: list[_Criterion], a: list[RunRecord], b: list[RunRecord], level: float) -> int | None:
    """By the normal approximation to a two-sample test, with Guenther's correction, on the clearest criterion."""
    if min(len(a), len(b)) < 2:
        return None
    critical, power, counts = NormalDist().inv_cdf(1 - level / 2), NormalDist().inv_cdf(_POWER), []
    for first, second in ((c.of(a), c.of(b)) for c in criteria):
        if gap := np.mean(first) - np.mean(second):
            variance = np.var(first, ddof=1) + np.var(second, ddof=1)
            counts.append(math.ceil(variance * ((critical + power) / gap) ** 2 + critical**2 / 4))
    return max(min(counts), min(len(a), len(b)) + 1) if counts and min(counts) <= _MANY_SEEDS else None
