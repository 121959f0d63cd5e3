"""Compares the arms of a study, and says in words what the seeds can and cannot show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from .seeds import Estimate, correlation, difference, estimate, holm

MAX_ARMS = 8
HEADLINES = {"velocity_rmse": "tracking error", "rank/gap": "swing-stance gap", "jitter/joint": "jitter"}
"""The figures on which arms are judged."""
_FROM_CURVES = (
    *("rank/gap", "rank/swing", "rank/stance", "rank_moving/gap", "rank_per_std/gap", "jitter/joint"),
    *("features/actor_rank", "features/actor_dormant", "features/critic_rank", "train/reward"),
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
    """Figures of the finished policy, such as `velocity_rmse`, `walks` and `jitter` (or `jitter/joint`)."""
    alarms: Sequence[str] = ()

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
                figures["jitter/joint" if name == "jitter" else name] = math.nan if value is None else float(value)
            except (TypeError, ValueError):
                raise ValueError(f"Run {self.name!r}: the final figure {name!r} must be one number.") from None
        end = self.steps()
        for tag in _FROM_CURVES:
            if tag in self.curves and tag not in figures:
                steps, values = np.array(self.curves[tag], float)
                late = steps >= (1 - _FINAL_SHARE) * end
                late[-_FINAL_POINTS:] |= steps[-_FINAL_POINTS:] > end / 2
                figures[tag] = estimate(values[late].tolist()).mean
        return figures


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


def compare_runs(runs: Sequence[RunRecord]) -> Comparison:
    """Means over seeds for each arm, and differences between each pair of arms."""
    _check(runs)
    rows: dict[str, list[dict[str, float]]] = {}
    for run in runs:
        rows.setdefault(run.arm, []).append(run.figures())
    names = list(dict.fromkeys(name for figures in rows.values() for row in figures for name in row))
    values = {arm: {name: [row.get(name, math.nan) for row in rows[arm]] for name in names} for arm in rows}
    arms = {arm: {name: estimate(values[arm][name]) for name in names} for arm in rows}
    pairs = [(name, first, second) for first, second in combinations(rows, 2) for name in HEADLINES if name in names]
    tests = [difference(values[first][name], values[second][name]) for name, first, second in pairs]
    adjusted = holm([p for _, p in tests])
    contrasts = [Contrast(*pair, *test, p) for pair, test, p in zip(pairs, tests, adjusted, strict=True)]
    return Comparison(_verdict(arms, contrasts), _caveats(runs, arms), arms, contrasts, _relation(rows))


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
        means = {HEADLINES[name]: value.mean for name, value in figures.items() if name in HEADLINES and value.seeds}
        found = [f"a {label} of {mean:.3g}" for label, mean in means.items()]
        return [f"There is one arm, {arm}, so nothing is compared.", *([f"It has {_listed(found)}."] if found else [])]
    tested = [contrast for contrast in contrasts if math.isfinite(contrast.p_value)]
    if not tested:
        return ["The seeds cannot tell the arms apart: that takes at least two per arm, each with final figures."]
    clear = [contrast for contrast in tested if contrast.p_adjusted < 0.05]

    def labels(chosen: list[Contrast]) -> list[str]:
        return [label for name, label in HEADLINES.items() if any(contrast.figure == name for contrast in chosen)]

    def sentence(contrast: Contrast) -> str:
        ours, theirs = (arms[arm][contrast.figure].mean for arm in (contrast.arm, contrast.baseline))
        return (
            f"{contrast.arm} has a {'higher' if ours > theirs else 'lower'} {HEADLINES[contrast.figure]} than "
            f"{contrast.baseline}: {ours:.3g} against {theirs:.3g}."
        )

    rest = _listed([label for label in labels(tested) if label not in labels(clear)], "or")
    if clear:
        lines = [f"The arms differ in {_listed(labels(clear))}.", *map(sentence, clear)]
        lines += [f"The seeds cannot tell the arms apart in {rest}."] if rest else []
    else:
        lines = [f"The seeds cannot tell the arms apart in {rest}.", "That does not show them to be equal."]
    hints = [contrast for contrast in tested if contrast.p_value < 0.05 <= contrast.p_adjusted]
    return lines + [f"Perhaps chance, among {len(tested)} comparisons: {sentence(c)}" for c in hints]


def _caveats(runs: Sequence[RunRecord], arms: dict[str, dict[str, Estimate]]) -> list[str]:
    caveats = []
    budgets = [run.steps() for run in runs if run.steps()]
    if budgets and min(budgets) < 0.95 * max(budgets):
        caveats.append(f"Budgets are unequal: runs lasted from {min(budgets):,.0f} to {max(budgets):,.0f} steps.")
    for arm, figures in arms.items():
        own = [run for run in runs if run.arm == arm]
        if len(own) < 3:
            caveats.append(f"{arm} has only {'one seed' if len(own) == 1 else 'two seeds'}.")
        if failed := sum(run.figures().get("walks") == 0 for run in own):
            caveats.append(f"{arm} does not walk in {failed} of {len(own)} seeds, which count in its figures.")
        for name, label in HEADLINES.items():
            if name in figures and (missing := len(own) - figures[name].seeds):
                caveats.append(f"{arm} has no {label} in {missing} of {len(own)} seeds.")
    return caveats


def _relation(rows: dict[str, list[dict[str, float]]]) -> str:
    pairs = [[(row.get("rank/gap", math.nan), row.get("jitter/joint", math.nan)) for row in r] for r in rows.values()]
    groups = [[pair for pair in group if math.isfinite(sum(pair))] for group in pairs]
    everything = [pair for group in groups for pair in group]

    def describe(where: str, r: float, p: float) -> str:
        trend = f"a larger gap goes with {'more' if r > 0 else 'less'} jitter" if p < 0.05 else "no relation shows"
        return f"{where}, {trend} (r = {r:+.2f}, p = {p:.2g})."

    overall, within = correlation([everything]), correlation(groups)
    if math.isnan(overall[0]):
        return "Relating gap to jitter takes at least four runs that have both, with some spread."
    text = describe(f"Over all {len(everything)} runs", *overall)
    if len(rows) > 1:
        text += " Any other difference between the arms can cause a trend there."
        text += "" if math.isnan(within[0]) else " " + describe("Among seeds of the same arm", *within)
    return text


def _listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)
