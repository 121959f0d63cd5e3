"""The report's tables as rows of text, and as LaTeX."""

import math
from collections.abc import Sequence

from ..stats import estimate
from .comparison import FEW_ARMS, Comparison
from .figures import COST, FIGURES, SECONDS, TALLIES, figure
from .measures import default_measures
from .record import RunRecord, by_arm, measured
from .wording import interval_text, number

Table = list[list[str]]
"""The header, then the rows."""

_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
    | {letter: f"${letter}$" for letter in "<>|"}
    | {"[": "{[}", "*": "{*}"}  # At the start of a row, the previous row's \\ would take them as its options.
    | {"±": r"$\pm$", "–": "--", "−": "$-$", "²": "$^2$", "³": "$^3$"}
)


def main_figures(runs: Sequence[RunRecord], comparison: Comparison) -> list[str]:
    """The figures that were tested, and then those that would have been if none had been named."""
    return list(dict.fromkeys([*comparison.measures, *default_measures(runs)]))


def main_table(runs: Sequence[RunRecord], comparison: Comparison) -> Table:
    """The part of `summary_table` on which the recommendation and the verdict rest."""
    return _upright(_by_figure(runs, ["passed", *main_figures(runs, comparison), COST, SECONDS]))


def _by_figure(runs: Sequence[RunRecord], names: Sequence[str]) -> Table:
    arms = by_arm(runs)
    table = [["", *arms], ["Seeds", *(str(len(own)) for own in arms.values())]]
    for name in dict.fromkeys(names):
        if measured(runs, name):
            table.append([figure(name).label, *(_summary(own, name) for own in arms.values())])
    return table


def summary_table(runs: Sequence[RunRecord]) -> Table:
    """Each arm's final figures: a column for each arm, or a row if they are many."""
    arms, table = by_arm(runs), _by_figure(runs, [*FIGURES, *(name for run in runs for name in run.figures)])
    for network in dict.fromkeys(network for run in runs for network in run.parameters):
        counts = (sorted({run.parameters.get(network, 0) for run in own} - {0}) for own in arms.values())
        table.append([f"Parameters, {network}", *(" or ".join(f"{n:,}" for n in own) or "–" for own in counts)])
    return _upright(table)


def _summary(runs: Sequence[RunRecord], name: str) -> str:
    if not (values := measured(runs, name)):
        return _absent(runs, name)
    missing = len(runs) - len(values)
    if name in TALLIES:
        return f"{values.count(1)} of {len(values)}" + (f" ({missing} not tested)" if missing else "")
    return interval_text(estimate(values)) + (f" ({len(values)} of {len(runs)})" if missing else "")


def _absent(runs: Sequence[RunRecord], name: str) -> str:
    of_test = "/" not in name  # the others are tags of the training log
    return "not tested" if of_test and all(run.faults() is None for run in runs) else "not measured"


def contrast_table(comparison: Comparison) -> Table:
    """A row for each test between two arms that the seeds allow; empty if they allow none."""
    rows = [
        [f"{c.arm} − {c.baseline}", figure(c.figure).label, interval_text(c.difference)]
        + [number(p) for p in (c.p_value, c.p_adjusted)]
        for c in comparison.contrasts
        if math.isfinite(c.p_value)
    ]
    return rows and [["Arms", "Figure", "Difference", "p", "p, corrected"], *rows]


def run_table(runs: Sequence[RunRecord], comparison: Comparison) -> Table:
    """A row for each run, with the main figures that can be better or worse."""
    names = [name for name in main_figures(runs, comparison) if figure(name).better]
    with_arm = not all(run.name.startswith(run.arm) for run in runs)
    labels = [f"{own.name}, {own.symbol}" if own.symbol else own.name for own in map(figure, names)]
    table = [["Run", *["Arm"] * with_arm, "Seed", "Steps", "Test", *labels]]
    for run in runs:
        values = [number(run.figures[name]) if measured([run], name) else _absent([run], name) for name in names]
        table.append([run.name, *[run.arm] * with_arm, str(run.seed), f"{run.steps():,.0f}", run.verdict(), *values])
    return table


def settings_tables(runs: Sequence[RunRecord]) -> tuple[Table, Table]:
    """The settings that differ, by arm, and those that all runs share. A table without rows is empty."""
    arms, differing, shared = by_arm(runs), [], []
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [dict.fromkeys(str(run.settings.get(key, "not set")) for run in own) for own in arms.values()]
        cells = [" or ".join(own) for own in values]
        if len({value for own in values for value in own}) > 1:
            differing.append([key, *cells])
        else:
            shared.append([key, cells[0]])
    return differing and _upright([["", *arms], *differing]), shared and [["Setting", "Value"], *shared]


def latex(table: Table) -> str:
    """A tabular for \\input, which needs no package."""
    header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in table)
    columns = "l" + "r" * (len(table[0]) - 1)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, "\\hline\n\\end{tabular}\n"]
    )


def _latex_cell(text: str) -> str:
    escaped = text.translate(_LATEX)
    return f"$-${escaped[1:]}" if text[:1] == "-" and text[1:2].isdigit() else escaped


def _upright(table: Table) -> Table:
    """A table with a column for each arm, turned if they would not fit a page."""
    return table if len(table[0]) - 1 <= FEW_ARMS else [list(column) for column in zip(*table, strict=True)]
