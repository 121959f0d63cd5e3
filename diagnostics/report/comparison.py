"""The comparison of a study's arms, with what the seeds can and cannot show in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ..jitter import PLAIN_TAG, TAPERED_TAG
from ..stats import Estimate, correlation, difference, estimate, holm
from .recommendation import Recommendation, recommend
from .record import RunRecord, by_arm, measured
from .wording import listed, to_uncertainty

MAX_ARMS = 64
FEW_ARMS = 8
"""Up to this many, every pair of arms is compared. More are each compared with the first."""
_GAP, _MOVING_GAP = "rank/gap", "rank_moving/gap"
_WORDS = {"velocity_rmse": "tracking error", _GAP: "swing-stance gap", _MOVING_GAP: "swing-stance gap while moving"}
_WORDS |= {TAPERED_TAG: "jitter", PLAIN_TAG: "jitter"}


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
    headlines: tuple[str, str, str] = ("velocity_rmse", _GAP, PLAIN_TAG)
    """The figures on which the arms were judged: tracking error, gap and jitter."""
    recommendation: Recommendation = field(default_factory=Recommendation)


def compare_runs(runs: Sequence[RunRecord]) -> Comparison:
    """Means over seeds for each arm, and differences between arms.

    Jitter is the tapered figure, unless some run has only the plain one. Likewise the gap is that of moving robots,
    since the gap of all states may only compare standing with moving.
    """
    _check(runs)
    seeds, names = by_arm(runs), list(dict.fromkeys(name for run in runs for name in run.figures))
    values = {arm: {name: measured(own, name) for name in names} for arm, own in seeds.items()}
    arms = {arm: {name: estimate(values[arm][name]) for name in names} for arm in seeds}
    tapered = TAPERED_TAG in names and all(TAPERED_TAG in run.figures for run in runs if PLAIN_TAG in run.figures)
    gap = _MOVING_GAP if len(measured(runs, _MOVING_GAP)) >= max(len(measured(runs, _GAP)), 1) else _GAP
    headlines = ("velocity_rmse", gap, TAPERED_TAG if tapered else PLAIN_TAG)
    judged = [name for name in headlines if measured(runs, name)]
    matches = list(combinations(arms, 2))[: None if len(arms) <= FEW_ARMS else len(arms) - 1]
    pairs = [(name, first, second) for first, second in matches for name in judged]
    tests = [difference(values[first][name], values[second][name]) for name, first, second in pairs]
    adjusted = holm([p for _, p in tests])
    contrasts = [Contrast(*pair, *test, p) for pair, test, p in zip(pairs, tests, adjusted, strict=True)]
    main = {arm: {name: figures[name] for name in judged} for arm, figures in arms.items()}
    caveats = _untested(runs) + _unequal_conditions(runs) + _weak_evidence(seeds, judged)
    relation = _relation(seeds, *headlines[1:])
    return Comparison(_verdict(main, contrasts), caveats, arms, contrasts, relation, headlines, recommend(runs))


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


def _verdict(arms: dict[str, dict[str, Estimate]], contrasts: list[Contrast]) -> list[str]:
    if len(arms) == 1:
        ((arm, figures),) = arms.items()
        means = {name: to_uncertainty(v.mean, v.high - v.mean) for name, v in figures.items() if v.seeds}
        found = [f"a {_WORDS[name]} of {mean}" for name, mean in means.items()]
        return [f"There is one arm, {arm}, so nothing is compared.", *([f"It has {listed(found)}."] if found else [])]
    tested = [contrast for contrast in contrasts if math.isfinite(contrast.p_value)]
    if not tested:
        return ["The seeds cannot tell the arms apart: that takes at least two per arm, each with final figures."]
    clear = [contrast for contrast in tested if contrast.p_adjusted < 0.05]

    def labels(chosen: list[Contrast]) -> list[str]:
        return [label for name, label in _WORDS.items() if any(contrast.figure == name for contrast in chosen)]

    def sentence(contrast: Contrast) -> str:
        ours, theirs = (arms[arm][contrast.figure].mean for arm in (contrast.arm, contrast.baseline))
        uncertainty = contrast.difference.high - contrast.difference.mean
        return (
            f"{contrast.arm} has a {'higher' if ours > theirs else 'lower'} {_WORDS[contrast.figure]} than "
            f"{contrast.baseline}: {to_uncertainty(ours, uncertainty)} against {to_uncertainty(theirs, uncertainty)}."
        )

    rest = listed([label for label in labels(tested) if label not in labels(clear)], "or")
    if clear:
        lines = [f"The arms differ in {listed(labels(clear))}.", *map(sentence, clear)]
        lines += [f"The seeds cannot tell the arms apart in {rest}."] if rest else []
    else:
        lines = [f"The seeds cannot tell the arms apart in {rest}.", "That does not show them to be equal."]
    hints = [contrast for contrast in tested if contrast.p_value < 0.05 <= contrast.p_adjusted]
    return lines + [f"Perhaps chance, among {len(tested)} comparisons: {sentence(c)}" for c in hints]


def _untested(runs: Sequence[RunRecord]) -> list[str]:
    return [
        f"{run.name} is not tested" + (f"; to test it: {run.test_command}" if run.test_command else ".")
        for run in runs
        if run.faults() is None and (run.test_command or measured(runs, "passed"))
    ]


def _unequal_conditions(runs: Sequence[RunRecord]) -> list[str]:
    caveats = []
    budgets = [run.steps() for run in runs if run.steps()]
    if budgets and min(budgets) < 0.95 * max(budgets):
        caveats.append(f"Budgets are unequal: runs lasted from {min(budgets):,.0f} to {max(budgets):,.0f} steps.")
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
    if len(arms) > FEW_ARMS:
        caveats.append(f"With over {FEW_ARMS} arms, each is compared with the first, {next(iter(arms))}, alone.")
    for count, words in ((1, "one seed"), (2, "two seeds")):
        if few := [arm for arm, own in arms.items() if len(own) == count]:
            who = "Each arm" if len(few) == len(arms) > 1 else listed(few)
            caveats.append(f"{who} {'have' if 1 < len(few) < len(arms) else 'has'} only {words}.")
    for arm, own in arms.items():
        if failed := measured(own, "walks").count(0):
            caveats.append(f"{arm} does not walk in {failed} of {len(own)} seeds.")
        missing = {name: len(own) - len(measured(own, name)) for name in judged}
        if missing.get("velocity_rmse") == sum(bool(run.test_command) and run.faults() is None for run in own):
            del missing["velocity_rmse"]  # these runs have a caveat of their own
        for count in sorted({*missing.values()} - {0}):
            names = [_WORDS[name] for name in missing if missing[name] == count]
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

    def describe(where: str, r: float, p: float) -> str:
        trend = f"a larger gap goes with {'more' if r > 0 else 'less'} jitter" if p < 0.05 else "no relation shows"
        return f"{where}, {trend} (r = {r:+.2f}, p = {p:.2g})."

    overall, within = correlation([everything]), correlation(groups)
    if math.isnan(overall[0]):
        return "Relating gap to jitter takes at least four runs that have both, with some spread."
    text = describe(f"Over all {len(everything)} runs", *overall)
    if len(arms) > 1:
        text += " Any other difference between the arms can cause a trend there."
        text += "" if math.isnan(within[0]) else " " + describe("Among seeds of the same arm", *within)
    return text
