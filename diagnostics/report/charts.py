"""The report's charts: each seed's final figures, and the training curves."""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from html import escape

import numpy as np

from ..chart import COLORS, chart_style
from ..jitter import PLAIN_TAG, TAPERED_TAG
from ..stats import estimate
from .comparison import FEW_ARMS, Comparison, gap_and_jitter
from .figures import SECONDS, figure
from .record import RunRecord, by_arm, measured
from .tables import main_figures

# Where several tags are named, the later ones serve runs that did not log the first.
_LEARNING = (
    ("trial/tracking_error", "train/tracking_error"),
    ("train/reward",),
    ("trial/falls", "train/episode_seconds"),
)
_HEALTH = (
    *(("shake/margin",), ("chatter/overall", TAPERED_TAG, PLAIN_TAG), ("sensitivity/all_sensors",)),
    *(("rank_moving/gap", "rank/gap"), ("rank_moving/legs_gap",), ("features/actor_rank",)),
    *(("features/actor_dormant",), ("amp/style_reward",)),
)
_CURVE_POINTS = 120
_WIDTH, _HEIGHT, _LINE, _LETTERS = 4.2, 2.8, 0.16, 52  # inches of a chart and of a line of text; letters in a line
_METADATA = {"svg": dict.fromkeys(("Creator", "Date", "Format", "Type")), "pdf": {"CreationDate": None}}


class ReportChart:
    """A chart with a `name` for its file, whose dots tell their run under the pointer."""

    def __init__(self, name: str, title: str, x_label: str, height: float = _HEIGHT) -> None:
        from matplotlib.figure import Figure

        self.name, self.title = name.replace("/", "_"), title
        self.figure = Figure((_WIDTH, height), layout="constrained")
        self.figure.suptitle(title, x=0.01, ha="left", size=10, weight="bold")
        self.axes = self.figure.add_subplot(xlabel=_wrapped(x_label))
        self.axes.locator_params(nbins=5)
        self._hints: list[str] = []
        self._files: dict[str, bytes] = {}

    def dot(self, x: float, y: float, color: str, run: RunRecord, hint: str = "") -> None:
        """Mark one run: with a cross if it failed its test, and with a ring if it was not tested."""
        marker, face = {"passed": ("o", color), "failed": ("x", color), "not tested": ("o", "none")}[run.verdict()]
        self.axes.plot(x, y, marker, color=color, markerfacecolor=face, markersize=5, gid=f"hint{len(self._hints)}")
        self._hints.append(f"{run.name} ({run.verdict()}){hint}")

    def name_arms(self, colors: dict[str, str]) -> None:
        """A legend under the axes, so that the file stands alone. Many arms do not fit, and rely on the page's."""
        from matplotlib.patches import Patch

        if len(colors) <= FEW_ARMS:
            labels = [_wrapped(arm) for arm in colors]
            columns = max(1, _LETTERS // (6 + max(map(len, labels))))
            lines = math.ceil(sum(label.count("\n") + 1.2 for label in labels) / columns)
            self.figure.set_figheight(_HEIGHT + _LINE * lines)
            legend = self.figure.legend(
                [Patch(color=color) for color in colors.values()],
                [" " + label for label in labels],  # or matplotlib would hide a name that starts with an underscore
                loc="outside lower left",
                ncols=columns,
                handlelength=1,
            )
            legend.set_frame_on(False)

    @chart_style()
    def file(self, kind: str) -> bytes:
        """The content of an "svg" or a "pdf" file."""
        if kind not in self._files:
            self.figure.savefig(content := io.BytesIO(), format=kind, metadata=_METADATA[kind])
            self._files[kind] = content.getvalue()
        return self._files[kind]

    def element(self) -> str:
        """The SVG, to put inline in a page. Matplotlib has escaped its text."""

        def group(match: re.Match) -> str:  # Ids go, since every chart has the same ones.
            return "<g>" if match[1] is None else f"<g><title>{escape(self._hints[int(match[1])])}</title>"

        box, content = re.split(r'(viewBox="[^"]*")[^>]*>', self.file("svg").decode(), maxsplit=1)[1:]
        content = re.sub(r'<g id="(?:hint(\d+)|[^"]*)">', group, content)
        return f'<svg {box} role="img" aria-label="{escape(self.title)}">{content}'


def _wrapped(text: str, letters: int = _LETTERS) -> str:
    """On as many lines as it needs. Names are never cut, since any part may be the one that tells two apart."""
    return textwrap.fill("".join(c if c.isprintable() else " " for c in text), letters, break_on_hyphens=False)


def arm_colors(arms: Sequence[str]) -> dict[str, str]:
    if len(arms) <= len(COLORS):
        return dict(zip(arms, COLORS, strict=False))
    from matplotlib import colormaps, colors

    return {arm: colors.to_hex(colormaps["turbo"]((index + 0.5) / len(arms))) for index, arm in enumerate(arms)}


@chart_style()
def report_charts(runs: Sequence[RunRecord], comparison: Comparison) -> dict[str, list[ReportChart]]:
    """The charts by section of the page. One that has nothing to show is left out."""
    colors = arm_colors(list(comparison.arms))
    learning, health = ([_shared_tag(runs, tags) for tags in group] for group in (_LEARNING, _HEALTH))
    begun = [run for run in runs if run.steps()]
    timed = begun if all(SECONDS in run.figures and SECONDS in run.curves for run in begun) else []
    charts = {
        "finals": [_final(name, runs, colors) for name in main_figures(runs, comparison)],
        "by_steps": [_curve(tag, runs, colors) for tag in learning],
        "by_time": [_curve(tag, timed, colors, by_time=True) for tag in learning],
        "health": [*(_curve(tag, runs, colors) for tag in health), _scatter(runs, *comparison.headlines[1:], colors)],
    }
    return {section: list(filter(None, own)) for section, own in charts.items()}


def _shared_tag(runs: Sequence[RunRecord], tags: Sequence[str]) -> str:
    """The first of those that the most runs have."""
    return max(tags, key=lambda tag: sum(tag in run.curves for run in runs))


def _final(name: str, runs: Sequence[RunRecord], colors: dict[str, str]) -> ReportChart:
    """A strip of dots for each arm, under its name. The y axis counts lines of text, downwards."""
    chart, y = ReportChart(f"final_{name}", figure(name).name, figure(name).scale), 0.0
    axes = chart.axes
    for arm, own in by_arm(runs).items():
        mean, color = estimate(measured(own, name)), colors[arm]
        label = _wrapped(arm + ("" if mean.seeds == len(own) else f" ({mean.seeds} of {len(own)})"))
        axes.text(0.01, y + 0.2, label, va="top", transform=axes.get_yaxis_transform(), in_layout=False)
        y += label.count("\n") + 2.7
        if mean.seeds > 1:
            axes.fill_between((mean.low, mean.high), y - 1.3, y - 0.3, color=color, alpha=0.2, lw=0)
            axes.plot((mean.mean,) * 2, (y - 1.4, y - 0.2), color=color)
        for slot, run in enumerate(own):
            for value in measured([run], name):
                chart.dot(value, y - 1.2 + 0.8 * (slot + 0.5) / len(own), color, run, f": {value:.3g}")
        y += 0.5
    axes.set(ylim=(y - 0.3, 0), yticks=[])
    chart.figure.set_figheight(0.95 + _LINE * y)
    return chart


def _scatter(runs: Sequence[RunRecord], gap: str, jitter: str, colors: dict[str, str]) -> ReportChart | None:
    if not (points := [(point, run) for run in runs if (point := gap_and_jitter(run, gap, jitter))]):
        return None
    chart = ReportChart("jitter_against_gap", f"{figure(jitter).name} against gap", figure(gap).label)
    chart.axes.set_ylabel(_wrapped(figure(jitter).scale, 30))
    for point, run in points:
        chart.dot(*point, colors[run.arm], run)
    chart.name_arms(colors)
    return chart


def _curve(tag: str, runs: Sequence[RunRecord], colors: dict[str, str], by_time: bool = False) -> ReportChart | None:
    from matplotlib.ticker import EngFormatter

    curves = []
    for run in runs:
        if tag in run.curves and len(run.curves[tag][0]):
            steps, values = _thinned(*run.curves[tag])
            curves.append((run.arm, np.interp(steps, *run.curves[SECONDS]) if by_time else steps, values))
    if not any(np.nan_to_num(values).any() for _, _, values in curves):  # nothing but holes and zeros
        return None
    name, x_label = (f"time_{tag}", "wall time, s") if by_time else (f"curve_{tag}", "environment steps")
    chart, bands = ReportChart(name, figure(tag).name, x_label), []
    for arm, color in colors.items():
        if not (own := [(steps, values) for name, steps, values in curves if name == arm]):
            continue
        grid = np.unique(np.concatenate([steps for steps, _ in own]))
        if by_time:  # No two seeds share their times, and the mean would jump wherever one begins or ends.
            grid = np.linspace(max(x[0] for x, _ in own), min(x[-1] for x, _ in own), max(len(x) for x, _ in own))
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
    chart.axes.set_xlim(0, 1.03 * max(steps[-1] for _, steps, _ in curves) or 1.0)
    chart.axes.set_ylim(chart.axes.get_ylim())  # Before the bands, which from two seeds would dwarf the curves.
    for grid, low, high, color in bands:
        chart.axes.fill_between(grid, low, high, color=color, alpha=0.13, lw=0)
    if not by_time:
        chart.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    chart.axes.set_ylabel(_wrapped(figure(tag).scale, 30))
    chart.name_arms(colors)
    return chart


def _thinned(steps: Sequence[float], values: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """A long curve as means of neighbouring points, which keeps the page small. An all-NaN stretch stays a hole."""
    x, y = np.array(steps, float), np.array(values, float)
    bins, finite = np.arange(len(x)) // math.ceil(len(x) / _CURVE_POINTS), np.isfinite(y)
    with np.errstate(invalid="ignore"):
        means = np.bincount(bins, np.where(finite, y, 0)) / np.bincount(bins, finite)
    return np.bincount(bins, x) / np.bincount(bins), means
