"""The comparison of a study's arms, with what the seeds can and cannot show in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..stats import Estimate, correlation, estimate
from .contrasts import Contrast, excluded_differences, find_contrasts
from .figures import SECONDS, figure
from .measures import CRITERIA, check_measures, default_measures, find_headlines
from .recommendation import Recommendation, recommend
from .record import RunRecord, by_arm, measured
from .verdict import state_verdict
from .wording import listed, number

MAX_ARMS = 64
FEW_ARMS = 8
"""Up to this many, every pair of arms is compared. More are each compared with the first."""
_EQUAL_STEPS, _EQUAL_TIME = 0.95, 0.9  # the least budget, as a share of the greatest


@dataclass(frozen=True)
class Comparison:
    """What `compare_runs` found."""

    verdict: list[str]
    """Sentences, the conclusion first."""
    caveats: list[str]
    arms: dict[str, dict[str, Estimate]]
    """By arm and figure."""
    contrasts: list[Contrast]
    gap_and_jitter: str
    headlines: tuple[str, str, str]
    """The figures that stand for tracking error, gap, and chatter or jitter."""
    recommendation: Recommendation
    measures: list[str]
    """The figures that were tested."""
    excluded: dict[str, float]
    """By measure: between arms that are not told apart, the 95% intervals exclude any larger difference."""


def compare_runs(runs: Sequence[RunRecord], measures: Sequence[str] = (), baseline: str | None = None) -> Comparison:
    """Means over seeds for each arm, differences between arms, and the one to deploy.

    `measures` names the figures to test, the weightiest first. With a `baseline`, each arm is compared with that one
    alone. Either makes for fewer tests, and so for a milder correction.
    """
    _check(runs)
    seeds, names = by_arm(runs), list(dict.fromkeys(name for run in runs for name in run.figures))
    check_measures(measures, names)
    if baseline is not None and baseline not in seeds:
        raise ValueError(f"The baseline {baseline!r} is no arm; choose among {listed(list(seeds))}.")
    arms = {arm: {name: estimate(measured(own, name)) for name in names} for arm, own in seeds.items()}
    headlines, judged = find_headlines(runs), [n for n in measures or default_measures(runs) if measured(runs, n)]
    baseline = next(iter(arms)) if baseline is None and len(arms) > FEW_ARMS else baseline
    pairs = list(combinations(arms, 2)) if baseline is None else [(baseline, arm) for arm in arms if arm != baseline]
    contrasts = find_contrasts(seeds, pairs, judged)
    caveats = _untested(runs) + _unequal_budgets(runs) + _unequal_conditions(runs) + _weak_evidence(seeds, judged)
    caveats += [f"No run has the measure {name}, so it was not tested." for name in measures if name not in judged]
    if baseline is not None and len(arms) > 2:
        caveats.append(f"Each arm is compared with {baseline}, and not with the others.")
    criteria = [name for name in judged if (figure(name).better if measures else name in CRITERIA)]
    return Comparison(
        state_verdict({arm: {name: own[name] for name in judged} for arm, own in arms.items()}, contrasts),
        caveats,
        arms,
        contrasts,
        _relation(seeds, *headlines[1:]),
        headlines,
        recommend(runs, criteria, contrasts),
        judged,
        excluded_differences(contrasts),
    )


def _check(runs: Sequence[RunRecord]) -> None:
    if not runs:
        raise ValueError("A report needs at least one run.")
    if (count := len({run.arm for run in runs})) > MAX_ARMS:
        raise ValueError(f"A report shows at most {MAX_ARMS} arms, not {count}. Split the runs over several reports.")
    seen: dict[tuple[str, int], str] = {}
    for run in runs:
        if (run.arm, run.seed) in seen:
            raise ValueError(
                f"Runs {seen[run.arm, run.seed]!r} and {run.name!r} are both seed {run.seed} of arm {run.arm!r}, and "
                "would count twice. Leave one out, or give them different arms."
            )
        seen[run.arm, run.seed] = run.name
        for tag, (steps, values) in run.curves.items():
            if len(steps) != len(values) or not (np.diff(steps) > 0).all():
                raise ValueError(f"Run {run.name!r}: the curve {tag!r} needs rising steps, and one value for each.")


def _untested(runs: Sequence[RunRecord]) -> list[str]:
    return [
        f"{run.name} is not tested" + (f"; to test it: {run.test_command}" if run.test_command else ".")
        for run in runs
        if run.faults() is None and (run.test_command or measured(runs, "passed"))
    ]


def _unequal_budgets(runs: Sequence[RunRecord]) -> list[str]:
    """Runs of equal steps need no word. Others are fairly matched only if their arms had equal time."""
    steps = [run.steps() for run in runs if run.steps()]
    if not steps or min(steps) >= _EQUAL_STEPS * max(steps):
        return []
    lasted = f"runs lasted from {min(steps):,.0f} to {max(steps):,.0f} steps"
    if len(arms := by_arm(runs)) == 1 or len(measured(runs, SECONDS)) < len(runs):
        return [f"Budgets are unequal: {lasted}."]
    times = [estimate(measured(own, SECONDS)).mean for own in arms.values()]
    took = f"from {number(min(times))} to {number(max(times))} s"
    if min(times) >= _EQUAL_TIME * max(times):
        return [f"The arms had about equal training time, {took} on average, and not equal steps: {lasted}."]
    return [f"Budgets are unequal: {lasted}, and the arms' mean training times are {took}."]


def _unequal_conditions(runs: Sequence[RunRecord]) -> list[str]:
    caveats = []
    if len(rates := sorted({float(f"{run.control_hz:.4g}") for run in runs if run.control_hz})) > 1:
        caveats.append(
            f"The runs mix control rates of {listed([f'{rate:g}' for rate in rates])} Hz. Jitter sees only up to half "
            "the rate, and a step is not the same time, so jitter, rewards and budgets do not compare between them."
        )
    if len(robots := list(dict.fromkeys(run.robot for run in runs if run.robot))) > 1:
        caveats.append(f"The runs are of different robots: {listed(robots)}.")
    if len(tasks := list(dict.fromkeys(run.settings["task.name"] for run in runs if "task.name" in run.settings))) > 1:
        caveats.append(f"The runs are of different tasks, whose tests do not compare: {listed(tasks)}.")
    return caveats


def _weak_evidence(arms: dict[str, list[RunRecord]], judged: list[str]) -> list[str]:
    caveats = []
    for count, words in ((1, "one seed"), (2, "two seeds")):
        if few := [arm for arm, own in arms.items() if len(own) == count]:
            who = "Each arm" if len(few) == len(arms) > 1 else listed(few)
            caveats.append(f"{who} {'have' if 1 < len(few) < len(arms) else 'has'} only {words}.")
    for arm, own in arms.items():
        if failed := measured(own, "walks").count(0):
            caveats.append(f"{arm} does not walk in {failed} of {len(own)} seeds.")
        # Runs that were not tested, or do not walk, have a caveat of their own for the figures of a test.
        untested = [run for run in own if run.test_command and run.faults() is None]
        excused = [*untested, *(run for run in own if run.figures.get("walks") == 0)]
        lacking = {name: [run for run in own if not measured([run], name)] for name in judged}
        missing = {
            name: len(runs)
            for name, runs in lacking.items()
            if "/" in name or not all(any(run is other for other in excused) for run in runs)
        }
        for count in sorted({*missing.values()} - {0}):
            names = [figure(name).words for name in missing if missing[name] == count]
            verb = "were" if names[1:] else "was"
            caveats.append(f"The {listed(names)} of {arm} {verb} not measured in {count} of {len(own)} seeds.")
    return caveats


def gap_and_jitter(run: RunRecord, gap: str, jitter: str) -> tuple[float, float] | None:
    """None unless the run has both."""
    pair = run.figures.get(gap, math.nan), run.figures.get(jitter, math.nan)
    return pair if math.isfinite(sum(pair)) else None


def _relation(arms: dict[str, list[RunRecord]], gap: str, jitter: str) -> str:
    groups = [[pair for run in own if (pair := gap_and_jitter(run, gap, jitter))] for own in arms.values()]
    everything = [pair for group in groups for pair in group]
    rough = figure(jitter).words

    def describe(where: str, r: float, p: float) -> str:
        trend = f"a larger gap goes with {'more' if r > 0 else 'less'} {rough}" if p < 0.05 else "no relation shows"
        return f"{where}, {trend} (r = {r:+.2f}, p = {p:.2g})."

    overall, within = correlation([everything]), correlation(groups)
    if math.isnan(overall[0]):
        return f"Relating gap to {rough} takes at least four runs that have both, with some spread."
    text = describe(f"Over all {len(everything)} runs", *overall)
    if len(arms) > 1:
        text += " Any other difference between the arms can cause a trend there."
        text += "" if math.isnan(within[0]) else " " + describe("Among seeds of the same arm", *within)
    return text
