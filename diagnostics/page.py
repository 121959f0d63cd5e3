"""The report as one HTML page, without scripts or outside files."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from .chart import COLORS, Chart, span
from .seeds import Estimate, estimate
from .verdict import HEADLINES, Comparison, RunRecord

_CURVES = {
    "train/reward": "Reward per step",
    "rank/gap": "Swing-stance gap",
    "rank_moving/gap": "Gap, moving robots only",
    "jitter/joint": "Jitter (share of power above 10 Hz)",
    "rank/swing": "Rank in swing",
    "rank/stance": "Rank in stance",
    "features/actor_rank": "Actor's feature rank",
    "features/actor_dormant": "Actor's dormant share",
    "amp/style_reward": "Style reward",
}
_LABELS = _CURVES | {
    "velocity_rmse": "Tracking error (m/s)",
    "jitter/joint": "Jitter",
    "walks": "Walks",
    "fall_rate": "Fall rate",
    "yaw_rate_rmse": "Yaw rate error (rad/s)",
    "rank_per_std/gap": "Gap, per standard deviation",
    "features/critic_rank": "Critic's feature rank",
    "jitter/joint_hann": "Jitter, Hann taper",
    "jitter/power": "Power above 10 Hz (rad²)",
    "jitter/fast": "Jitter at the physics rate",
    "jitter/jerk": "RMS jerk (rad/s³)",
    "jitter/action_second_difference": "RMS second difference of actions",
    "jitter/torque_rate": "RMS torque rate (N m/s)",
}
_CURVE_POINTS = 120
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:1100px;margin:2em auto;padding:0 1em;
overflow-wrap:anywhere}
h2{margin:1.8em 0 .3em}p{margin:.4em 0}.note{color:#555}
.verdict{background:#f1f6fa;border-left:4px solid #0072b2;padding:.6em 1.2em}.verdict>p{font-size:1.2em;font-weight:600}
.charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:1em}svg{width:100%}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:14px}
td,th{padding:.3em .8em;border-bottom:1px solid #ddd;text-align:left;overflow-wrap:normal}td{white-space:nowrap}
.legend{position:sticky;top:0;background:#fff;padding:.4em 0}.legend span{margin-right:1.5em;display:inline-block}
"""


def render_page(title: str, runs: Sequence[RunRecord], comparison: Comparison) -> str:
    """The whole document. All text from the records is escaped."""
    colors: dict[str, str] = dict(zip(comparison.arms, COLORS, strict=False))
    names = list(next(iter(comparison.arms.values())))
    headlines = [name for name in HEADLINES if name in names]
    figures = [run.figures() for run in runs]
    legend = "".join(f'<span><b style="color:{color}">●</b> {escape(arm)}</span>' for arm, color in colors.items())
    summary = [["Seeds", *(str(sum(run.arm == arm for run in runs)) for arm in colors)]]
    for network in dict.fromkeys(network for run in runs for network in run.parameters):
        summary.append([f"Parameters, {network}", *(_parameters(runs, arm, network) for arm in colors)])
    for name in dict.fromkeys(headlines + names):
        show = _tally if name == "walks" else _interval
        summary.append([_LABELS.get(name, name), *(show(arm[name]) for arm in comparison.arms.values())])
    contrasts = [
        [
            f"{c.arm} − {c.baseline}",
            _LABELS[c.figure],
            _interval(c.difference),
            *map(_number, (c.p_value, c.p_adjusted)),
        ]
        for c in comparison.contrasts
    ]
    each_run = [
        [run.name, run.arm, str(run.seed), f"{run.steps():,.0f}", *(_number(row.get(n, math.nan)) for n in headlines)]
        for run, row in zip(runs, figures, strict=True)
    ]
    alarms = [f"{run.name}: {alarm}" for run in runs for alarm in run.alarms]
    charted = [name for name in (*HEADLINES, "features/actor_rank") if name in names]
    finals = [_final_chart(name, runs, comparison, colors) for name in charted]
    body = [
        f"<h1>{escape(title)}</h1>",
        f'<section class="verdict"><p>{escape(comparison.verdict[0])}</p>',
        _items(comparison.verdict[1:] + comparison.caveats) + "</section>",
        "<h2>Final figures</h2>",
        _note("Means over seeds, with 95% Student t intervals. Each dot is one seed."),
        _table(["", *colors], summary),
        f'<div><p class="legend">{legend}</p>',
        _charts([*finals, _scatter(runs, figures, colors)]),
        f"<p>{escape(comparison.gap_and_jitter)}</p>",
        "<h2>Training curves</h2>",
        _note("Thin lines are seeds and thick ones their mean. Bands are 95% intervals, cut off at the chart's edge."),
        _charts(_curve_chart(tag, runs, colors) for tag in _CURVES) + "</div>",
    ]
    if contrasts:
        body += [
            "<h2>Differences between arms</h2>",
            _note("Welch's 95% intervals. The verdict rests on p after Holm's correction for the number of rows."),
            _table(["Arms", "Figure", "Difference", "p", "p, corrected"], contrasts),
        ]
    body += ["<h2>Runs</h2>", _table(["Run", "Arm", "Seed", "Steps", *(_LABELS[n] for n in headlines)], each_run)]
    body += ["<h2>Alarms</h2>", _items(alarms)] if alarms else []
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    return "\n".join(
        [f'<!doctype html><html lang="en"><head>{head}<style>{_STYLE}</style></head><body>', *body, "</body></html>"]
    )


def _final_chart(name: str, runs: Sequence[RunRecord], comparison: Comparison, colors: dict[str, str]) -> Chart:
    means = [arm[name] for arm in comparison.arms.values()]
    values = [run.figures().get(name, math.nan) for run in runs]
    limits = span([*values, *(end for mean in means for end in (mean.low, mean.high))])
    ticks = [(row, arm if len(arm) <= 22 else arm[:21] + "…") for row, arm in enumerate(colors)]
    chart = Chart(_LABELS[name], "", limits, (len(colors) - 0.5, -0.5), y_ticks=ticks)
    for row, ((arm, color), mean) in enumerate(zip(colors.items(), means, strict=True)):
        if mean.seeds > 1:
            chart.band((mean.low, mean.high), (row - 0.2,) * 2, (row + 0.2,) * 2, color, 0.2)
            chart.line((mean.mean,) * 2, (row - 0.25, row + 0.25), color)
        own = [(run, value) for run, value in zip(runs, values, strict=True) if run.arm == arm]
        for slot, (run, value) in enumerate(own):
            chart.dot(value, row + 0.36 * ((slot + 0.5) / len(own) - 0.5), color, f"{run.name}: {value:.3g}")
    return chart


def _scatter(runs: Sequence[RunRecord], figures: list[dict[str, float]], colors: dict[str, str]) -> Chart | None:
    gaps, jitters = (np.array([row.get(name, math.nan) for row in figures]) for name in ("rank/gap", "jitter/joint"))
    if not np.isfinite(gaps + jitters).any():
        return None
    chart = Chart("Jitter against gap", "swing-stance gap", span(gaps), span(jitters))
    for run, gap, jitter in zip(runs, gaps, jitters, strict=True):
        chart.dot(gap, jitter, colors[run.arm], run.name)
    return chart


def _curve_chart(tag: str, runs: Sequence[RunRecord], colors: dict[str, str]) -> Chart | None:
    curves = [(run.arm, *_thinned(*run.curves[tag])) for run in runs if tag in run.curves and len(run.curves[tag][0])]
    if not any(np.isfinite(values).any() for _, _, values in curves):
        return None
    last = max(steps[-1] for _, steps, _ in curves) or 1.0
    chart = Chart(_CURVES[tag], "environment steps", (0, last), span(np.concatenate([c[2] for c in curves])))
    for arm, color in colors.items():
        own = [(steps, values) for name, steps, values in curves if name == arm]
        for steps, values in own:
            chart.line(steps, values, color, *((1, 0.45) if len(own) > 1 else (2, 1)))
        if len(own) > 1:
            grid = max((steps for steps, _ in own), key=lambda steps: steps[-1])
            seeds = np.array([np.interp(grid, steps, values, math.nan, math.nan) for steps, values in own])
            means = [estimate(column) for column in seeds.T.tolist()]
            chart.band(grid, [mean.low for mean in means], [mean.high for mean in means], color, 0.13)
            chart.line(grid, [mean.mean for mean in means], color, 2.2)
    return chart


def _thinned(steps: Sequence[float], values: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """A long curve as means of neighbouring points, which keeps the page small. An all-NaN stretch stays a hole."""
    x, y = np.array(steps, float), np.array(values, float)
    bins, finite = np.arange(len(x)) // math.ceil(len(x) / _CURVE_POINTS), np.isfinite(y)
    with np.errstate(invalid="ignore"):
        return np.bincount(bins, x) / np.bincount(bins), np.bincount(bins, np.where(finite, y, 0)) / np.bincount(
            bins, finite
        )


def _parameters(runs: Sequence[RunRecord], arm: str, network: str) -> str:
    counts = sorted({run.parameters[network] for run in runs if run.arm == arm and network in run.parameters})
    return " or ".join(f"{count:,}" for count in counts) or "–"


def _number(value: float) -> str:
    return "–" if not math.isfinite(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _interval(value: Estimate) -> str:
    return _number(value.mean) + (f" ± {_number(value.high - value.mean)}" if math.isfinite(value.high) else "")


def _tally(value: Estimate) -> str:
    return f"{value.mean * value.seeds:.0f} of {value.seeds}" if value.seeds else "–"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _items(lines: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>" if lines else ""


def _charts(charts: Iterable[Chart | None]) -> str:
    return '<div class="charts">' + "".join(chart.svg() for chart in charts if chart) + "</div>"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f'<div class="scroll"><table>{row(header, "th")}{"".join(row(cells, "td") for cells in rows)}</table></div>'
