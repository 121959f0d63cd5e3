"""The pictures that TensorBoard gets."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .chart import COLORS, Chart, span, true_runs
from .jitter import CUTOFF_HZ, power_spectrum, windows
from .measurement import Measurement
from .phases import as_array, as_flags

_FOOTFALL_SECONDS, _FOOTFALL_STEPS = 4.0, 200


def pictures(
    measurement: Measurement, contacts: Tensor | None = None, joint_pos: Tensor | None = None, dt: float | None = None
) -> dict[str, np.ndarray]:
    """(H, W, 3) uint8 images by tag. One that has nothing to show is left out.

    Args:
        measurement: From `Watcher.measure`.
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
    shares = {phase: sigma / (sigma.sum() or 1.0) for phase, sigma in values.items()}
    index = np.arange(len(next(iter(shares.values())))) + 1
    ticks = [(float(value), str(value)) for value in index[:: math.ceil(len(index) / 16)]]
    top = span(np.concatenate(list(shares.values())), 0)[1]
    title = "Singular values of the mean Jacobian, as shares of their sum"
    chart = Chart(title, "index (flatter means higher rank)", (0.5, len(index) + 0.5), (0, top), ticks)
    for phase, share in shares.items():
        chart.line(index, share, _phase_color(phase))
        chart.legend(phase, _phase_color(phase))
    return chart


def _cycle(ranks: np.ndarray) -> Chart:
    centres = (np.arange(len(ranks)) + 0.5) / len(ranks)
    middle = float(np.nanmean(ranks))
    # At least one unit of rank is shown, so that noise does not look like structure.
    chart = Chart("Rank over the gait cycle", "gait phase", (0, 1), span(ranks, middle - 0.5, middle + 0.5))
    chart.line(centres, ranks, COLORS[2])
    for centre, rank in zip(centres, ranks, strict=True):
        chart.dot(centre, rank, COLORS[2])
    return chart


def _inputs(shares: dict[str, dict[str, float]]) -> Chart:
    names = list(next(iter(shares.values())))
    widest = span((share for phase in shares.values() for share in phase.values()), 0)[1]
    chart = Chart(
        "Which inputs each phase depends on",
        "share of the squared Jacobian, per standard deviation of input",
        (0, widest),
        (len(names) - 0.5, -0.5),
        y_ticks=[(row, name[:20]) for row, name in enumerate(names)],
        size=(520, max(320, 90 + 24 * len(names))),
    )
    height = 0.8 / len(shares)
    for slot, (phase, values) in enumerate(shares.items()):
        chart.legend(phase, _phase_color(phase))
        for row, name in enumerate(names):
            edge = row - 0.4 + slot * height
            chart.band((0, values[name]), (edge, edge), (edge + height, edge + height), _phase_color(phase))
    return chart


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
    unit, label = (dt, "time (s)") if dt else (1.0, "step")
    ticks = [(row, f"{name[:16]} {contacts[:, row].mean():.0%}") for row, name in enumerate(names)]
    limits = (0, len(contacts) * unit), (len(names) - 0.5, -0.5)
    chart = Chart(title, label, *limits, y_ticks=ticks)
    for row, down in enumerate(contacts.T):
        for run in true_runs(down):
            chart.band((run.start * unit, run.stop * unit), (row - 0.3,) * 2, (row + 0.3,) * 2, COLORS[0])
    return chart


def _spectrum(positions: np.ndarray, dt: float) -> Chart:
    frequencies, power = power_spectrum(windows(positions, dt), dt, hann=True)
    frequencies, power = frequencies[1:], power[1:]
    each, mean = (np.log10(values.clip(min=1e-12)) for values in (power, power.mean(1)))
    low, high = span(each.ravel())
    ticks = [(level, f"1e{level}") for level in range(math.ceil(low), math.floor(high) + 1)]
    limits = (0, frequencies[-1]), (low, high)
    chart = Chart("Power of the joint angles (rad^2 per bin)", "frequency (Hz)", *limits, y_ticks=ticks)
    if frequencies[-1] > CUTOFF_HZ:
        chart.band((CUTOFF_HZ, frequencies[-1]), (low, low), (high, high), COLORS[1], 0.1)
    for joint in each.T:
        chart.line(frequencies, joint, COLORS[-1], 1, 0.6)
    chart.line(frequencies, mean, COLORS[0])
    for label, color in (("mean", COLORS[0]), ("each joint", COLORS[-1]), ("counts as jitter", "#f3cfb2")):
        chart.legend(label, color)
    return chart
