"""The report as one HTML page, without scripts or outside files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .charts import ReportChart, arm_colors
from .comparison import FEW_ARMS, Comparison
from .record import RunRecord
from .tables import contrast_table, main_table, run_table, settings_tables, summary_table


def render_page(
    title: str, runs: Sequence[RunRecord], comparison: Comparison, charts: Mapping[str, Sequence[ReportChart]]
) -> str:
    """The whole document. The template escapes all text."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    differing, shared = settings_tables(runs)
    return templates.get_template("report.html").render(
        title=title,
        runs=runs,
        comparison=comparison,
        colors=arm_colors(list(comparison.arms)),
        many_arms=len(comparison.arms) > FEW_ARMS,
        sections=charts,
        main=main_table(runs, comparison),
        summary=summary_table(runs),
        contrasts=contrast_table(comparison),
        differing=differing,
        shared=shared,
        by_run=run_table(runs, comparison),
    )
