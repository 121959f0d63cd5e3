"""The pictures that TensorBoard gets."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .chart import COLORS, Chart, chart_style, short_label
from .jitter import CUTOFF_HZ, power_spectrum, windows
from .measurement import Measurement
from .phases import as_array, as_flags

_FOOTFALL_SECONDS, _FOOTFALL_STEPS = 4.0, 200


@chart_style()
def pictures(
    measurement: Measurement, contacts: Tensor | None = None, joint_pos: Tensor | None = None, dt: float | None = None
) -> dict[str, np.ndarray]:
    """(H, W, 3) uint8 images by tag. One that has nothing to show is left out.

    Args:
        measurement: From `RankTracker.measure`.
        contacts: (T, feet) bool for the footfall diagram; of (T, N, feet), the first environment is drawn.
        joint_pos: (T, N, J) in rad, without resets, for the spectrum.
        dt: Seconds between the steps of both.
    """
    charts = {}
    if measurement.singular_values:
        charts["singular_values"] = _singular_values(measurement.singular_values)
        charts["inputs"] = _inputs(measurement.input_shares)
    if measurement.cycle_ranks is not None and np.isfinite(measurement.cycle_ranks).any():
        charts["rank_over_cycle"] = _cycle(measurement.cycle_ranks)
    if contacts is not None and (down := as_flags(contacts, "contacts")).size:
        charts["footfall"] = footfall_chart(down[:, 0] if down.ndim == 3 else down, measurement.foot_names, dt)
    if joint_pos is not None and (positions := as_array(joint_pos)).size:
        if dt is None:
            raise ValueError("The spectrum of joint_pos needs dt, its sampling period in seconds.")
        charts["joint_spectrum"] = _spectrum(positions.reshape(len(positions), -1, positions.shape[-1]), dt)
    return {f"pictures/{name}": chart.pixels() for name, chart in charts.items()}


def _phase_color(phase: str) -> str:
    return {"swing": COLORS[1], "stance": COLORS[0]}.get(phase, COLORS[-1])


def _singular_values(values: dict[str, np.ndarray]) -> Chart:
    chart = Chart("Singular values of the mean Jacobian, as shares of their sum", "index (flatter means higher rank)")
    for phase, sigma in values.items():
        chart.axes.plot(np.arange(len(sigma)) + 1, sigma / (sigma.sum() or 1.0), color=_phase_color(phase), label=phase)
    chart.axes.locator_params("x", integer=True)
    chart.axes.set_ylim(bottom=0)
    chart.legend()
    return chart


def _cycle(ranks: np.ndarray) -> Chart:
    chart, middle = Chart("Rank over the gait cycle", "gait phase"), float(np.nanmean(ranks))
    chart.axes.plot((np.arange(len(ranks)) + 0.5) / len(ranks), ranks, "o-", color=COLORS[2])
    # At least one unit of rank is shown, so that noise does not look like structure.
    chart.axes.update_datalim([(0, middle - 0.5), (1, middle + 0.5)])
    chart.axes.set_xlim(0, 1)
    return chart


def _inputs(shares: dict[str, dict[str, float]]) -> Chart:
    names, height = list(next(iter(shares.values()))), 0.8 / len(shares)
    x_label = "share of the squared Jacobian, per standard deviation of input"
    chart = Chart("Which inputs each phase depends on", x_label, names)
    for slot, (phase, values) in enumerate(shares.items()):
        rows = np.arange(len(names)) - 0.4 + slot * height
        chart.axes.barh(rows, list(values.values()), height, align="edge", color=_phase_color(phase), label=phase)
    chart.legend()
    return chart


@chart_style()
def footfall_chart(
    contacts: np.ndarray,
    names: Sequence[str],
    dt: float | None,
    title: str = "Footfalls, with each foot's share of time on the ground",
) -> Chart:
    """The last seconds of one robot's (T, feet) contacts."""
    if contacts.ndim != 2 or contacts.shape[1] != len(names):
        raise ValueError(f"contacts must have shape (T, {len(names)}) or (T, N, {len(names)}), got {contacts.shape}.")
    contacts = contacts[-(round(_FOOTFALL_SECONDS / dt) if dt else _FOOTFALL_STEPS) :]
    unit, x_label = (dt, "time (s)") if dt else (1.0, "step")
    rows = [f"{short_label(name, 16)} {share:.0%}" for name, share in zip(names, contacts.mean(0), strict=True)]
    chart = Chart(title, x_label, rows)
    for row, down in enumerate(contacts.T):
        edges = unit * np.flatnonzero(np.diff(down, prepend=False, append=False)).reshape(-1, 2)
        chart.axes.broken_barh([(start, stop - start) for start, stop in edges], (row - 0.3, 0.6), facecolor=COLORS[0])
    chart.axes.set_xlim(0, len(contacts) * unit)
    return chart


def _spectrum(positions: np.ndarray, dt: float) -> Chart:
    frequencies, power = power_spectrum(windows(positions, dt), dt, hann=True)
    frequencies, power = frequencies[1:], power[1:].clip(min=1e-12)
    chart = Chart("Power of the joint angles (rad² per bin)", "frequency (Hz)")
    # Logarithms on a linear axis: a log axis would spend longer on its minor ticks than on all the rest.
    joints = chart.axes.plot(frequencies, np.log10(power), color=COLORS[-1], linewidth=0.7, alpha=0.6)
    joints[0].set_label("each joint")
    chart.axes.plot(frequencies, np.log10(power.mean(1)), color=COLORS[0], label="mean")
    if frequencies[-1] > CUTOFF_HZ:
        chart.axes.axvspan(CUTOFF_HZ, frequencies[-1], color=COLORS[1], alpha=0.1, lw=0, label="counts as jitter")
    chart.axes.locator_params("y", integer=True, min_n_ticks=1)
    chart.axes.yaxis.set_major_formatter("1e{x:.0f}")
    chart.axes.set_xlim(0, frequencies[-1])
    chart.legend()
    return chart
