"""The report's tables as rows of text, and as LaTeX."""

import math
from collections.abc import Sequence

from ..stats import Estimate
from .comparison import FEW_ARMS, Comparison
from .record import RunRecord
from .rounding import number, to_uncertainty

Table = list[list[str]]
"""The header, then the rows."""

LABELS = {
    "velocity_rmse": "Tracking error (m/s)",
    "yaw_rate_rmse": "Yaw rate error (rad/s)",
    "walks": "Walks",
    "roadworthy": "Roadworthy",
    "push_margin": "Push margin (m/s)",
    "latency_margin": "Latency margin (s)",
    "transfer_margin": "Transfer margin (a simulated proxy)",
    "success_rate": "Success rate",
    "body_error": "Bodies' error (m)",
    "fall_rate": "Fall rate",
    "train/reward": "Reward per step",
    "train/tracking_error": "Tracking error in training (m/s)",
    "train/episode_seconds": "Episode length (s)",
    "amp/style_reward": "Style reward",
    "rank/gap": "Swing-stance gap",
    "rank/swing": "Rank in swing",
    "rank/stance": "Rank in stance",
    "rank_moving/gap": "Gap, moving robots only",
    "rank_sensors/gap": "Gap, sensor inputs only",
    "rank_per_std/gap": "Gap, per standard deviation",
    "rank_raw/gap": "Gap, by raw input",
    "rank_no_normalizer/gap": "Gap, normaliser left out",
    "sensitivity/all_sensors": "Sensors' share of the sensitivity",
    "features/actor_rank": "Actor's feature rank",
    "features/actor_rank_share": "Actor's feature rank, share of width",
    "features/actor_dormant": "Actor's dormant share",
    "features/critic_rank": "Critic's feature rank",
    "jitter/joint_hann": "Jitter, Hann taper",
    "jitter/joint": "Jitter, untapered",
    "jitter/segment_standing": "Untapered jitter, standing",
    "jitter/segment_forward": "Untapered jitter, forward",
    "jitter/segment_backward": "Untapered jitter, backward",
    "jitter/power": "Power above 10 Hz (rad²)",
    "jitter/fast": "Jitter at the physics rate",
    "jitter/jerk": "RMS jerk (rad/s³)",
    "jitter/action_second_difference": "RMS second difference of actions",
    "jitter/torque_rate": "RMS torque rate (N m/s)",
}
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
    | {letter: f"${letter}$" for letter in "<>|"}
    | {"[": "{[}", "*": "{*}"}  # At the start of a row, the previous row's \\ would take them as its options.
    | {"±": r"$\pm$", "–": "--", "²": "$^2$", "³": "$^3$"}
)


def summary_table(runs: Sequence[RunRecord], comparison: Comparison) -> Table:
    """Each arm's final figures: a column for each arm, or a row if they are many."""
    arms = comparison.arms
    names = list(next(iter(arms.values())))
    table = [["", *arms], ["Seeds", *(str(sum(run.arm == arm for run in runs)) for arm in arms)]]
    for network in dict.fromkeys(network for run in runs for network in run.parameters):
        table.append([f"Parameters, {network}", *(_parameters(runs, arm, network) for arm in arms)])
    for name in dict.fromkeys([*headlines(comparison), *names]):
        show = _tally if name in ("walks", "roadworthy") else interval_text
        table.append([LABELS.get(name, name), *(show(figures[name]) for figures in arms.values())])
    return _upright(table)


def contrast_table(comparison: Comparison) -> Table:
    """A row for each test between two arms."""
    rows = [
        [
            f"{c.arm} − {c.baseline}",
            LABELS[c.figure],
            interval_text(c.difference),
            *map(number, (c.p_value, c.p_adjusted)),
        ]
        for c in comparison.contrasts
    ]
    return [["Arms", "Figure", "Difference", "p", "p, corrected"], *rows]


def run_table(runs: Sequence[RunRecord], comparison: Comparison) -> Table:
    """A row for each run."""
    names = headlines(comparison)
    table = [["Run", "Arm", "Seed", "Steps", *(LABELS[name] for name in names)]]
    for run in runs:
        figures = run.figures()
        values = [number(figures.get(name, math.nan)) for name in names]
        table.append([run.name, run.arm, str(run.seed), f"{run.steps():,.0f}", *values])
    return table


def settings_tables(runs: Sequence[RunRecord]) -> tuple[Table, Table]:
    """The settings that differ, by arm, and those that all runs share. A table without rows is empty."""
    arms = list(dict.fromkeys(run.arm for run in runs))
    differing, shared = [], []
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [dict.fromkeys(str(run.settings.get(key, "–")) for run in runs if run.arm == arm) for arm in arms]
        cells = [" or ".join(own) for own in values]
        if len({value for own in values for value in own}) > 1:
            differing.append([key, *cells])
        else:
            shared.append([key, cells[0]])
    return differing and _upright([["", *arms], *differing]), shared and [["Setting", "Value"], *shared]


def headlines(comparison: Comparison) -> list[str]:
    """The judged figures that some run has."""
    return [name for name in comparison.headlines if name in next(iter(comparison.arms.values()))]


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


def _parameters(runs: Sequence[RunRecord], arm: str, network: str) -> str:
    counts = sorted({run.parameters[network] for run in runs if run.arm == arm and network in run.parameters})
    return " or ".join(f"{count:,}" for count in counts) or "–"


def interval_text(value: Estimate) -> str:
    """Such as `3.6 ± 0.4`, or the mean alone where there is no interval."""
    half = value.high - value.mean
    return to_uncertainty(value.mean, half) + (f" ± {to_uncertainty(half, half)}" if math.isfinite(half) else "")


def _tally(value: Estimate) -> str:
    return f"{value.mean * value.seeds:.0f} of {value.seeds}" if value.seeds else "–"
