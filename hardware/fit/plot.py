"""The picture of a fit."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...core.files import buffered
from ...diagnostics.chart import COLORS, chart_style, short_label
from .payload import Payload
from .result import Fit, Trace

_COLUMNS, _SECONDS = 3, 4.0


@chart_style()
def plot_fit(fit: Fit, file: Path) -> None:
    """Measured against simulated angles, or for a standing robot its weight by the torques against the model's."""
    if fit.trace:
        figure = _angles(fit.trace)
    else:
        assert fit.payload
        figure = _weight(fit.payload, fit.robot.mass)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper right", ncols=4, frameon=False)
    with buffered(file) as content:
        figure.savefig(content, format=file.suffix[1:].lower(), dpi=100)


def _angles(trace: Trace) -> Figure:
    """The seconds of the held-out part in which the joints move most."""
    travel = np.cumsum(np.abs(np.diff(trace.target, axis=0, prepend=trace.target[:1])).sum(axis=1))
    ends = np.searchsorted(trace.time, trace.time + _SECONDS) - 1
    start = int((travel[ends] - travel).argmax())
    shown, rows = slice(start, ends[start] + 1), -(-len(trace.joint_names) // _COLUMNS)
    time = trace.time[shown].copy()
    time[1:][np.diff(time) > 1.5 * np.median(np.diff(time))] = np.nan  # no line crosses a gap
    figure = Figure((13, height := 0.8 + 2.1 * rows))
    margins = {"left": 0.07, "right": 0.99, "top": 1 - 0.6 / height, "bottom": 0.6 / height, "hspace": 0.35}
    grid = figure.subplots(rows, _COLUMNS, squeeze=False, gridspec_kw=margins).ravel()
    for joint, (axes, name) in enumerate(zip(grid, trace.joint_names, strict=False)):
        measured, errors = trace.measured[shown, joint], (trace.error_before[:, joint], trace.error_after[:, joint])
        axes.plot(time, trace.target[shown, joint], color="0.75", lw=0.7, label="target")
        axes.plot(time, measured, color="black", lw=2, label="measured")
        for error, color, label in zip(errors, (COLORS[1], COLORS[0]), ("before", "after"), strict=True):
            axes.plot(time, measured + error[shown], color=color, lw=1, label=f"simulated, {label} the fit")
        before, after = (np.sqrt((error**2).mean()) for error in errors)
        axes.set_title(f"{short_label(name)}: {before:.4f} to {after:.4f} rad")
    for axes in grid[len(trace.joint_names) :]:
        axes.set_visible(False)
    figure.supxlabel("time in the log (s), from the part held out; titles give the RMS error of all that part", size=9)
    figure.supylabel("angle (rad)", size=9)
    return figure


def _weight(payload: Payload, mass: float) -> Figure:
    figure = Figure((8, 4.5))
    axes = figure.subplots()
    axes.plot(payload.time, payload.weighed, ".", color="black", ms=2, label="by the torques")
    axes.axhline(mass, color=COLORS[1], label="the model, before the fit")
    axes.axhline(mass + payload.mass, color=COLORS[0], label="after the fit")
    axes.set(xlabel="time in the log (s)", ylabel="mass of the whole robot (kg)")
    return figure
