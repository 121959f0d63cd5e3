"""Which arm of a study to deploy, by tests of the finished policies. docs/comparing.md has the rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from ..stats import difference, varies
from .contrasts import LEVEL, Contrast, contrast_test, strictest_level
from .figures import COST, SECONDS, TALLIES, figure
from .measures import CRITERIA
from .record import RunRecord, by_arm, measured
from .wording import listed, number, to_uncertainty

_POWER, _MANY_SEEDS = 0.8, 100
_TIE_BREAKS = (  # the figure, the share of the best within which arms stay tied, and its words
    ("passed", 0.0, "the share of seeds that pass their test"),
    ("walks", 0.0, "the share of seeds that walk"),
    (COST, 0.05, "the cost of inference, in multiply-adds an action"),
    ("parameters", 0.05, "the cost of inference, in the actor's parameters"),
    (SECONDS, 0.2, "the training time, in seconds"),
)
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
    """The best run of `choice`, if it passes its test."""
    checkpoint: int | None = None
    seeds_needed: int | None = None
    """For each arm, to tell the best two candidates apart if they differ as much as they seem to."""
    choice: str | None = None
    """The arm to go on with, by the seeds or else by a tie-break. None while an arm is not tested."""
    tie_break: str | None = None
    """The figure that chose among the candidates, or "order" if none did."""
    headline: str = text
    """The first sentence of `text`."""


def recommend(runs: Runs, criteria: Sequence[str], contrasts: Sequence[Contrast]) -> Recommendation:
    """An arm drops out if it is clearly worse than the best that is left: in passing, then criterion by criterion.

    A tie-break chooses among the rest. Only tested runs count, and an arm without any is never ruled out.
    """
    if not (tested := [run for run in runs if run.faults() is not None]):
        return Recommendation()
    arms = by_arm(tested)
    untested, criteria, reasons = [arm for arm in by_arm(runs) if arm not in arms], ["passed", *criteria], []
    for criterion in criteria:
        best = max(arms, key=lambda arm: _score(arms[arm], criterion))
        others = [arm for arm in arms if arm != best]
        if losers := [arm for arm in others if _beats(arms[best], arms[arm], criterion, contrasts, len(others))]:
            reasons.append(_reason(arms[best], [arms.pop(arm) for arm in losers], criterion))
    left = sorted(arms, key=lambda arm: [-_score(arms[arm], criterion) for criterion in criteria])
    choice, tie_break, needed = left[0], None, None
    if len(left) > 1:
        choice, tie_break, why = _break_tie(arms, criteria[1:])
        needed = _seeds_needed(criteria[1:], arms[left[0]], arms[left[1]], strictest_level(contrasts))
        reasons.append(f"The seeds cannot tell which of {listed(list(arms))} is better. The tie is broken {why}.")
        if min(len(arms[arm]) for arm in left[:2]) < 2:
            reasons.append("Telling them apart takes at least two tested seeds of each.")
        elif criteria[1:]:
            count = f"About {needed}" if needed else f"Even {_MANY_SEEDS}"
            reasons.append(f"{count} seeds of each might {'' if needed else 'not '}tell {listed(left[:2])} apart.")
    run = max(arms[choice], key=lambda run: _merit(run, criteria))
    which = f"{run.name}{'' if run.iteration is None else f', checkpoint {run.iteration}'}"
    found = Recommendation(candidates=(*left, *untested), seeds_needed=needed)
    found = found if untested else replace(found, choice=choice, tie_break=tie_break)
    if faults := run.faults():
        more = f", and in {len(faults) - 1} more ways" if len(faults) > 2 else ""
        why = (faults[0] if more else "; ".join(faults)).rstrip(".")
        onward = f", and go on with {choice}" if found.choice and len(by_arm(runs)) > 1 else ""
        lines = [f"No tested run passes, so deploy none yet{onward}.", *reasons]
        lines.append(f"The best run of {choice}, {run.name}, fails its test: {why}{more}.")
        return replace(found, text=" ".join(lines), headline=lines[0])
    if untested:
        lines = [f"No arm can be recommended yet, since no run of {listed(untested, 'or')} has been tested.", *reasons]
        lines.append(f"Of the others, {which} passes its test.")
    else:
        lines = [f"Deploy {choice}{', by a tie-break' if tie_break else ''}: {which}."]
        lines += reasons or ["It is the only arm."]
        if failed := measured(arms[choice], "passed").count(0):
            lines.append(f"This run passes its test, but {failed} of {len(arms[choice])} seeds of {choice} did not.")
    found = replace(found, arm=None if tie_break else found.choice, run=run.name, checkpoint=run.iteration)
    return replace(found, text=" ".join(lines), headline=lines[0])


def _values(runs: Runs, name: str) -> list[float]:
    counts = [float(run.parameters["actor"]) for run in runs if "actor" in run.parameters]
    return counts if name == "parameters" else measured(runs, name)


def _score(runs: Runs, name: str) -> float:
    """The mean, signed so that more is better. It only orders: without the figure, the runs come last."""
    sign = -1 if name == "parameters" else figure(name).better or 1
    return sign * float(np.mean(values)) if (values := _values(runs, name)) else -math.inf


def _merit(run: RunRecord, criteria: Sequence[str]) -> list[float]:
    """What orders the runs of one arm."""
    stage = [not run.faults(), _score([run], "walks"), -len(run.faults() or ())]
    return [*stage, *(_score([run], name) for name in (*criteria, *CRITERIA))]


def _beats(winner: Runs, loser: Runs, criterion: str, contrasts: Sequence[Contrast], rivals: int) -> bool:
    ours, theirs = measured(winner, criterion), measured(loser, criterion)
    # A policy that does not walk has no margins, and is calm. Its arm must not gain by either, nor win if none of its
    # runs passes.
    if not theirs or len(ours) / len(winner) < len(theirs) / len(loser):
        return False
    if criterion != "passed" and -math.inf < _score(winner, "walks") < _score(loser, "walks"):
        return False
    if any(measured(loser, "passed")) and not any(measured(winner, "passed")):
        return False
    if criterion == "passed":
        from scipy.stats import fisher_exact

        test: Any = fisher_exact([[side.count(1), side.count(0)] for side in (ours, theirs)])
        return test.pvalue < LEVEL / rivals
    for contrast in contrasts:
        if contrast.figure == criterion and {contrast.baseline, contrast.arm} == {winner[0].arm, loser[0].arm}:
            return contrast.p_adjusted < LEVEL
    return contrast_test(ours, theirs)[1] < strictest_level(contrasts)  # neither is the baseline


def _reason(winner: Runs, losers: Sequence[Runs], criterion: str) -> str:
    sides = [measured(runs, criterion) for runs in (winner, *losers)]
    if criterion == "passed":
        what, values = "seeds that pass their test", [_mean_text(side, criterion) for side in sides]
    else:
        own, spread = figure(criterion), difference(sides[1], sides[0])[0]
        what = f"the {own.words}"
        values = [to_uncertainty(float(np.mean(side)), spread.high - spread.mean) for side in sides]
        values[-1] = own.with_unit(values[-1])
    beaten = listed([runs[0].arm for runs in losers])
    return f"{winner[0].arm} beats {beaten} on {what}: {values[0]} against {listed(values[1:])}."


def _mean_text(values: list[float], name: str) -> str:
    return f"{values.count(1)} of {len(values)}" if name in TALLIES else number(float(np.mean(values)))


def _break_tie(arms: Mapping[str, Runs], criteria: Sequence[str]) -> tuple[str, str, str]:
    """The arm, the figure that singled it out, and both in words. A figure that some arm lacks is passed over."""
    means = [(name, 0.0, f"the mean {figure(name).words}, though that may be chance") for name in criteria]
    tied, steps, counted = list(arms), [], all(measured(runs, COST) for runs in arms.values())
    for name, tolerance, words in (*_TIE_BREAKS, *means):
        scores = {arm: _score(arms[arm], name) for arm in tied}
        if -math.inf in scores.values() or (name == "parameters" and counted):
            continue
        best = max(tied, key=scores.__getitem__)
        if worse := [arm for arm in tied if not math.isclose(scores[arm], scores[best], rel_tol=tolerance + 1e-9)]:
            ours, *theirs = (f"{arm} {_mean_text(_values(arms[arm], name), name)}" for arm in (best, *worse))
            steps.append(f"by {words} ({ours}, against {listed(theirs)})")
            tied = [arm for arm in tied if arm not in worse]
        if len(tied) == 1:
            return best, name, ", then ".join(steps)
    return tied[0], "order", ", then ".join([*steps, "by their order, since they are alike in all else"])


def _seeds_needed(criteria: Sequence[str], a: Runs, b: Runs, level: float) -> int | None:
    """By the normal approximation to a two-sample test, with Guenther's correction, on the clearest criterion."""
    critical, power, counts = NormalDist().inv_cdf(1 - level / 2), NormalDist().inv_cdf(_POWER), []
    for first, second in ((measured(a, criterion), measured(b, criterion)) for criterion in criteria):
        if min(len(first), len(second)) > 1 and varies(means := [float(np.mean(first)), float(np.mean(second))]):
            variance = np.var(first, ddof=1) + np.var(second, ddof=1)
            counts.append(math.ceil(variance * ((critical + power) / np.ptp(means)) ** 2 + critical**2 / 4))
    return max(min(counts), min(len(a), len(b)) + 1) if counts and min(counts) <= _MANY_SEEDS else None
