"""Which arm of a study to deploy, by tests of the finished policies. docs/comparing.md has the rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from ..stats import difference, varies
from .figures import FIGURES
from .record import RunRecord, by_arm, measured
from .wording import listed, to_uncertainty

CRITERIA = ("passed", "success_rate", "transfer_margin", "push_margin", "latency_margin", "velocity_rmse", "body_error")
"""The figures that decide, the weightiest first."""
_LEVEL, _POWER, _MANY_SEEDS = 0.05, 0.8, 100
Runs = Sequence[RunRecord]


@dataclass(frozen=True)
class Recommendation:
    """What to deploy."""

    text: str = "No run has been tested, so none can be recommended."
    arm: str | None = None
    """None unless the seeds single one out."""
    candidates: tuple[str, ...] = ()
    """The arms that the seeds do not rule out."""
    run: str | None = None
    """The best run among those, if it passes its test."""
    checkpoint: int | None = None
    seeds_needed: int | None = None
    """For each arm, to tell the best two candidates apart if they differ as much as they seem to."""


def recommend(runs: Runs) -> Recommendation:
    """Criterion by criterion, an arm drops out if it is clearly worse than the best that is left.

    Only tested runs count, and an arm without any is never ruled out.
    """
    if not (tested := [run for run in runs if run.faults() is not None]):
        return Recommendation()
    arms, criteria = by_arm(tested), [name for name in CRITERIA if measured(tested, name)]
    untested = [arm for arm in by_arm(runs) if arm not in arms]
    level, reasons = _LEVEL / (len(criteria) * max(len(arms) - 1, 1)), []
    for criterion in criteria:
        best = max(arms, key=lambda arm: _score(arms[arm], criterion))
        if losers := [arm for arm in arms if arm != best and _beats(arms[best], arms[arm], criterion, level)]:
            reasons.append(_reason(arms[best], [arms.pop(arm) for arm in losers], criterion))
    left = sorted(arms, key=lambda arm: [-_score(arms[arm], criterion) for criterion in criteria])
    run = max((run for arm in left for run in arms[arm]), key=lambda run: [_score([run], c) for c in criteria])
    needed = _seeds_needed(criteria, arms[left[0]], arms[left[1]], level) if len(left) > 1 else None
    candidates = (*left, *untested)
    if faults := run.faults():
        more = f", and in {len(faults) - 1} more ways" if len(faults) > 2 else ""
        why = (faults[0] if more else "; ".join(faults)).rstrip(".")
        text = f"No tested run passes, so deploy none yet. The best, {run.name}, fails its test: {why}{more}."
        return Recommendation(" ".join([text, *reasons]), None, candidates, seeds_needed=needed)
    which = f"{run.name}{'' if run.iteration is None else f', checkpoint {run.iteration}'}"
    if len(candidates) == 1:
        text = " ".join([f"Deploy {run.arm}: {which}.", *(reasons or ["It is the only arm."])])
        return Recommendation(text, run.arm, candidates, run.name, run.iteration)
    if untested:
        lines = [f"No arm can be recommended yet, since no run of {listed(untested, 'or')} has been tested."]
    else:
        more = f"About {needed} seeds of each might." if needed else f"Even {_MANY_SEEDS} seeds of each might not."
        enough = min(len(arms[arm]) for arm in left[:2]) > 1
        lines = [f"The seeds cannot tell which of {listed(left)} to deploy."]
        lines.append(more if enough else "That takes at least two tested seeds of each.")
    text = " ".join([*lines, *reasons, f"The best run that passes its test is {which}."])
    return Recommendation(text, None, candidates, run.name, run.iteration, needed)


def _score(runs: Runs, criterion: str) -> float:
    """The mean, signed so that more is better. It only orders: without the figure, the runs come last."""
    values = measured(runs, criterion)
    return (FIGURES[criterion].better or 1) * float(np.mean(values)) if values else -math.inf


def _beats(winner: Runs, loser: Runs, criterion: str, level: float) -> bool:
    ours, theirs = measured(winner, criterion), measured(loser, criterion)
    # A policy that does not walk has no margins. Its arm must not gain by that, nor win if none of its runs passes.
    if not theirs or len(ours) / len(winner) < len(theirs) / len(loser):
        return False
    if any(measured(loser, "passed")) and not any(measured(winner, "passed")):
        return False
    if criterion == "passed":
        from scipy.stats import fisher_exact

        test: Any = fisher_exact([[side.count(1), side.count(0)] for side in (ours, theirs)])
        return test.pvalue < level
    if varies(ours) or varies(theirs):
        return difference(ours, theirs)[1] < level
    # Margins come in steps, so all of an arm's seeds may agree. This is the chance of so clean a split.
    return varies([ours[0], theirs[0]]) and 2 / math.comb(len(ours) + len(theirs), len(ours)) < level


def _reason(winner: Runs, losers: Sequence[Runs], criterion: str) -> str:
    sides = [measured(runs, criterion) for runs in (winner, *losers)]
    if criterion == "passed":
        what, values = "seeds that pass their test", [f"{side.count(1)} of {len(side)}" for side in sides]
    else:
        figure, spread = FIGURES[criterion], difference(sides[1], sides[0])[0]
        what = f"the {figure.name.lower()} ({figure.unit})"
        values = [to_uncertainty(float(np.mean(side)), spread.high - spread.mean) for side in sides]
    beaten = listed([runs[0].arm for runs in losers])
    return f"{winner[0].arm} beats {beaten} on {what}: {values[0]} against {listed(values[1:])}."


def _seeds_needed(criteria: list[str], a: Runs, b: Runs, level: float) -> int | None:
    """By the normal approximation to a two-sample test, with Guenther's correction, on the clearest criterion."""
    critical, power, counts = NormalDist().inv_cdf(1 - level / 2), NormalDist().inv_cdf(_POWER), []
    for first, second in ((measured(a, criterion), measured(b, criterion)) for criterion in criteria):
        if min(len(first), len(second)) > 1 and varies(means := [float(np.mean(first)), float(np.mean(second))]):
            variance = np.var(first, ddof=1) + np.var(second, ddof=1)
            counts.append(math.ceil(variance * ((critical + power) / np.ptp(means)) ** 2 + critical**2 / 4))
    return max(min(counts), min(len(a), len(b)) + 1) if counts and min(counts) <= _MANY_SEEDS else None
