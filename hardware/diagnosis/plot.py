"""The picture of a log's spectra."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import buffered
from ...diagnostics.chart import COLORS, chart_style, short_label
from ...diagnostics.jitter import CUTOFF_HZ

_COLUMNS = 3


@chart_style()
def plot_spectra(result: dict[str, Any], file: Path) -> None:
    """Each joint's power by frequency, in the log and, if there is one, in the simulation."""
    from matplotlib.figure import Figure

    sides = {
        label: side for label, key in (("log", "measured"), ("simulation", "simulated")) if (side := result.get(key))
    }
    names = list(sides["log"]["joints"])
    rows = -(-len(names) // _COLUMNS)
    figure = Figure((10, 0.8 + 1.7 * rows), layout="constrained")
    grid = figure.subplots(rows, _COLUMNS, sharex=True, sharey=True, squeeze=False).ravel()
    top = min(sides["log"]["frequencies"][-1], 100.0)
    for axes, name in zip(grid, names, strict=False):
        for (label, side), color in zip(sides.items(), COLORS, strict=False):
            axes.semilogy(
                side["frequencies"][1:], np.maximum(side["joints"][name]["power"][1:], 1e-12), color=color, label=label
            )
        axes.axvspan(CUTOFF_HZ, max(top, CUTOFF_HZ), color=COLORS[-1], alpha=0.12, lw=0, label="counts as jitter")
        axes.set(title=short_label(name), xlim=(0, top))
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:.0e}")
    for axes in grid[len(names) :]:
        axes.set_visible(False)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.supxlabel("frequency (Hz)", size=9)
    figure.supylabel("power of the joint's angle (rad² per 0.5 Hz)", size=9)
    with buffered(file) as content:
        figure.savefig(content, format=file.suffix[1:].lower(), dpi=100)
