"""The report's charts: each seed's final figures, and the training curves."""

import math
import re
from collections.abc import Sequence
from html import escape

import numpy as np

from ..chart import COLORS, Chart, chart_style, short_label
from ..jitter import PLAIN_TAG, TAPERED_TAG
from ..stats import estimate
from .comparison import FEW_ARMS, Comparison
from .record import RunRecord
from .tables import LABELS, headlines

_CURVES = (
    *("train/tracking_error", "train/reward", "train/episode_seconds", TAPERED_TAG, PLAIN_TAG),
    *("rank/gap", "rank_moving/gap", "rank_sensors/gap", "sensitivity/all_sensors", "rank/swing", "rank/stance"),
    *("features/actor_rank", "features/actor_dormant", "amp/style_reward"),
)
_CURVE_POINTS = 120


class ReportChart(Chart):
    """A chart with a `name` for its file, whose dots tell their run under the pointer."""

    def __init__(self, name: str, title: str, x_label: str, rows: Sequence[str] = ()) -> None:
        super().__init__(title, x_label, rows)
        self.name = name.replace("/", "_")
        self._hints: list[str] = []
        self._files: dict[str, bytes] = {}

    def dot(self, x: float, y: float, color: str, hint: str) -> None:
        """Mark one run, if it has both figures."""
        if math.isfinite(x + y):
            self.axes.plot(x, y, "o", color=color, markersize=5, gid=f"hint{len(self._hints)}")
            self._hints.append(hint)

    def name_arms(self, colors: dict[str, str]) -> None:
        """A legend, so that the file stands alone. Many arms do not fit, and rely on the page's."""
        from matplotlib.patches import Patch

        if len(colors) <= FEW_ARMS:
            columns = min(len(colors), 4)
            labels = [short_label(arm, 52 // columns) for arm in colors]
            # The space keeps matplotlib from hiding a name that starts with an underscore.
            self.legend([Patch(color=color) for color in colors.values()], [f" {x}" for x in labels], columns=columns)
            box = self.axes.get_position()
            self.axes.set_position((box.x0, box.y0, box.width, box.height - 0.06 * (len(colors) > columns)))

    def file(self, kind: str) -> bytes:
        if kind not in self._files:
            self._files[kind] = super().file(kind)
        return self._files[kind]

    def element(self) -> str:
        """The SVG, to put inline in a page."""

        def group(match: re.Match) -> str:  # Ids go, since every chart has the same ones.
            return "<g>" if match[1] is None else f"<g><title>{escape(self._hints[int(match[1])])}</title>"

        box, content = re.split(r'(viewBox="[^"]*")[^>]*>', self.file("svg").decode(), maxsplit=1)[1:]
        content = re.sub(r'<g id="(?:hint(\d+)|[^"]*)">', group, content)
        return f'<svg {box} role="img" aria-label="{escape(self.title)}">{content}'


def arm_colors(arms: Sequence[str]) -> dict[str, str]:
    """A colour for each arm."""
    if len(arms) <= len(COLORS):
        return dict(zip(arms, COLORS, strict=False))
    from matplotlib import colormaps, colors

    return {arm: colors.to_hex(colormaps["turbo"]((index + 0.5) / len(arms))) for index, arm in enumerate(arms)}


@chart_style()
def report_charts(runs: Sequence[RunRecord], comparison: Comparison) -> tuple[list[ReportChart], list[ReportChart]]:
    """Charts of the final figures, and of training. One that has nothing to show is left out."""
    colors, figures = arm_colors(list(comparison.arms)), [run.figures() for run in runs]
    names = [*headlines(comparison), *{"features/actor_rank"}.intersection(next(iter(comparison.arms.values())))]
    finals = [_final(name, runs, figures, comparison, colors) for name in names]
    scatter = _scatter(runs, figures, comparison.headlines[2], colors)
    tapered = all(TAPERED_TAG in run.curves for run in runs if PLAIN_TAG in run.curves)
    curves = [_curve(tag, runs, colors) for tag in _CURVES if tag != (PLAIN_TAG if tapered else TAPERED_TAG)]
    return [*finals, *filter(None, [scatter])], list(filter(None, curves))


def _final(
    name: str,
    runs: Sequence[RunRecord],
    figures: list[dict[str, float]],
    comparison: Comparison,
    colors: dict[str, str],
) -> ReportChart:
    chart = ReportChart(f"final_{name}", LABELS[name], "", list(colors))
    for row, (arm, color) in enumerate(colors.items()):
        if (mean := comparison.arms[arm][name]).seeds > 1:
            chart.axes.fill_between((mean.low, mean.high), row - 0.2, row + 0.2, color=color, alpha=0.2, lw=0)
            chart.axes.plot((mean.mean,) * 2, (row - 0.25, row + 0.25), color=color)
        own = [(run, found.get(name, math.nan)) for run, found in zip(runs, figures, strict=True) if run.arm == arm]
        for slot, (run, value) in enumerate(own):
            chart.dot(value, row + 0.36 * ((slot + 0.5) / len(own) - 0.5), color, f"{run.name}: {value:.3g}")
    return chart


def _scatter(
    runs: Sequence[RunRecord], figures: list[dict[str, float]], jitter: str, colors: dict[str, str]
) -> ReportChart | None:
    points = [(row.get("rank/gap", math.nan), row.get(jitter, math.nan)) for row in figures]
    if not np.isfinite(points).all(1).any():
        return None
    chart = ReportChart("jitter_against_gap", "Jitter against gap", "swing-stance gap")
    for run, point in zip(runs, points, strict=True):
        chart.dot(*point, colors[run.arm], run.name)
    chart.name_arms(colors)
    return chart


def _curve(tag: str, runs: Sequence[RunRecord], colors: dict[str, str]) -> ReportChart | None:
    from matplotlib.ticker import EngFormatter

    curves = [(run.arm, *_thinned(*run.curves[tag])) for run in runs if tag in run.curves and len(run.curves[tag][0])]
    if not any(np.isfinite(values).any() for _, _, values in curves):
        return None
    chart, bands = ReportChart(f"curve_{tag}", LABELS[tag], "environment steps"), []
    for arm, color in colors.items():
        if not (own := [(steps, values) for name, steps, values in curves if name == arm]):
            continue
        grid = max((steps for steps, _ in own), key=lambda steps: steps[-1])
        seeds = np.array([np.interp(grid, steps, values, math.nan, math.nan) for steps, values in own])
        means = [estimate(column) for column in seeds.T.tolist()]
        if len(own) > 1 and len(colors) <= FEW_ARMS:
            bands.append((grid, [mean.low for mean in means], [mean.high for mean in means], color))
            for steps, values in own:
                chart.axes.plot(steps, values, color=color, linewidth=0.7, alpha=0.45)
        line = np.array([mean.mean for mean in means])
        known = np.pad(np.isfinite(line), 1)
        alone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()  # A line cannot show these.
        chart.axes.plot(grid, line, color=color, marker="." if alone else "", markevery=alone)
    chart.axes.set_xlim(0, max(steps[-1] for _, steps, _ in curves) or 1.0)
    chart.axes.set_ylim(chart.axes.get_ylim())  # Before the bands, which from two seeds would dwarf the curves.
    for grid, low, high, color in bands:
        chart.axes.fill_between(grid, low, high, color=color, alpha=0.13, lw=0)
    chart.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    chart.name_arms(colors)
    return chart


def _thinned(steps: Sequence[float], values: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """A long curve as means of neighbouring points, which keeps the page small. An all-NaN stretch stays a hole."""
    x, y = np.array(steps, float), np.array(values, float)
    bins, finite = np.arange(len(x)) // math.ceil(len(x) / _CURVE_POINTS), np.isfinite(y)
    with np.errstate(invalid="ignore"):
        means = np.bincount(bins, np.where(finite, y, 0)) / np.bincount(bins, finite)
    return np.bincount(bins, x) / np.bincount(bins), means
