"""The report as one HTML page, without scripts or outside files."""

from collections.abc import Sequence
from html import escape

from .charts import ReportChart, arm_colors
from .comparison import FEW_ARMS, Comparison
from .record import RunRecord
from .tables import Table, contrast_table, run_table, settings_tables, summary_table

_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:1100px;margin:2em auto;padding:0 1em;
overflow-wrap:anywhere}
h2{margin:1.8em 0 .3em}p{margin:.4em 0}.note{color:#555}
.verdict{background:#f1f6fa;border-left:4px solid #0072b2;padding:.6em 1.2em}.verdict>p{font-size:1.2em;font-weight:600}
.charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:1em}svg{width:100%}
svg text{font-family:'DejaVu Sans',Verdana,sans-serif!important}summary{cursor:pointer;margin:.6em 0}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:14px}
td,th{padding:.3em .8em;border-bottom:1px solid #ddd;text-align:left;overflow-wrap:normal}td{white-space:nowrap}
.legend{position:sticky;top:0;background:#fff;padding:.4em 0;max-height:20vh;overflow:auto}
.legend span{margin-right:1.5em;display:inline-block}
"""


def render_page(
    title: str,
    runs: Sequence[RunRecord],
    comparison: Comparison,
    finals: Sequence[ReportChart],
    curves: Sequence[ReportChart],
) -> str:
    """The whole document. All text from the records is escaped."""
    colors = arm_colors(list(comparison.arms))
    legend = "".join(f'<span><b style="color:{color}">●</b> {escape(arm)}</span>' for arm, color in colors.items())
    robots = dict.fromkeys(run.robot for run in runs if run.robot)
    rates = dict.fromkeys(f"{run.control_hz:.4g} Hz" for run in runs if run.control_hz)
    setup = " ".join(f"{name}: {', '.join(found)}." for name, found in (("Robot", robots), ("Control", rates)) if found)
    lines = "Thin lines are seeds and thick ones their mean. Bands are 95% intervals, cut off at the chart's edge."
    body = [
        f"<h1>{escape(title)}</h1>",
        _note(setup) if setup else "",
        f'<section class="verdict"><p>{escape(comparison.recommendation.text)}</p>',
        _items(comparison.verdict + comparison.caveats) + "</section>",
        "<h2>Final figures</h2>",
        _note("Means over seeds, rounded to their 95% Student t intervals. Each dot is one seed."),
        _table(summary_table(runs, comparison)),
        f'<div><p class="legend">{legend}</p>',
        _charts(finals),
        f"<p>{escape(comparison.gap_and_jitter)}</p>",
        "<h2>Training curves</h2>",
        _note(lines if len(colors) <= FEW_ARMS else "Each line is the mean of an arm's seeds."),
        _charts(curves) + "</div>",
    ]
    if comparison.contrasts:
        body += [
            "<h2>Differences between arms</h2>",
            _note("Welch's 95% intervals. The verdict rests on p after Holm's correction for the number of rows."),
            _table(contrast_table(comparison)),
        ]
    differing, shared = settings_tables(runs)
    body += ["<h2>Settings</h2>"] if differing or shared else []
    body += [_table(differing)] if differing else []
    body += [f"<details><summary>Shared by all runs</summary>{_table(shared)}</details>"] if shared else []
    body += ["<h2>Runs</h2>", _table(run_table(runs, comparison))]
    alarms = [f"{run.name}: {alarm}" for run in runs for alarm in run.alarms]
    body += ["<h2>Alarms</h2>", _items(alarms)] if alarms else []
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    return "\n".join(
        [f'<!doctype html><html lang="en"><head>{head}<style>{_STYLE}</style></head><body>', *body, "</body></html>"]
    )


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _items(lines: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>" if lines else ""


def _charts(charts: Sequence[ReportChart]) -> str:
    return '<div class="charts">' + "".join(chart.element() for chart in charts) + "</div>"


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *rows = table
    return f'<div class="scroll"><table>{row(header, "th")}{"".join(row(cells, "td") for cells in rows)}</table></div>'
