"""From samples as they were recorded to an even time grid."""

from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from .log import MAX_SAMPLES, Channel

_BRIDGED_PERIODS, _BRIDGED_SECONDS = 3.5, 0.02  # a longer silence than both is a gap
_REORDERED_SECONDS = 0.1  # samples may arrive so much out of order
_LONGEST_HOLD = 0.1  # s; what stays the same for longer is at rest, and not merely logged faster than it is made
_CUBIC_ABOVE = 0.004  # s between samples; straight lines between slower ones would flatten a tremor


def tidy(channel: Channel, signal: str) -> Channel | None:
    """The channel with rising stamps and no missing values; None if it has no sample."""
    time, values = channel.time, channel.values
    finite = np.isfinite(values) & np.isfinite(time)[:, None]
    if not finite.any(axis=0).all():
        return None
    if not (rows := finite.any(axis=1)).all():
        time, values, finite = time[rows], values[rows], finite[rows]
    if len(time) > 1 and (back := -np.diff(time)).max() > 0:
        if back.max() > _REORDERED_SECONDS:
            raise InputError(
                f"its time jumps back by {back.max():.3g} s after sample {back.argmax() + 1}; keep one recording in a "
                "file, in the order of time."
            )
        order = time.argsort(kind="stable")
        time, values, finite = time[order], values[order], finite[order]
    if not finite.all():
        time, values = _join_columns(time, values, finite, signal in ("pos", "vel", "torque"))
    if not (last := np.diff(time, append=np.inf) > 0).all():
        if signal == "pos" and ((np.diff(values, axis=0) != 0).any(axis=1) & ~last[:-1]).mean() > 0.2:
            raise InputError("many of its samples share a time stamp; write the time with more digits, or give rate=.")
        time, values = time[last], values[last]
    return replace(channel, time=time, values=values)


def _join_columns(
    time: np.ndarray, values: np.ndarray, finite: np.ndarray, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Columns that have samples of their own, at the stamps of the fullest. A gap in one becomes a gap in all."""
    stamps = time[finite[:, finite.sum(axis=0).argmax()]]
    columns = [Channel(time[known], column[known]) for column, known in zip(values.T, finite.T, strict=True)]
    stamps = stamps[np.all([covered(column, stamps) for column in columns], axis=0)]
    parts = [np.interp(stamps, c.time, c.values) if smooth else c.values[c.rows_at(stamps)] for c in columns]
    return stamps, np.stack(parts, axis=1).astype(np.float32)


def without_repeats(channel: Channel) -> Channel:
    """A signal that was logged faster than it was made, at its own rate."""
    changed = np.append(True, (channel.values[1:] != channel.values[:-1]).any(axis=1))
    changes = np.flatnonzero(changed)
    if len(holds := np.diff(changes)) < 10 or (hold := np.median(holds)) < 2:
        return channel
    if hold * channel.period > 1.05 * _LONGEST_HOLD or np.mean(np.abs(holds - hold) <= max(1, hold / 4)) < 0.8:
        return channel  # it has no steady rate
    # Where it stays the same for longer, it was made again with the same value.
    run = np.cumsum(changed) - 1
    age, left = np.arange(len(run)) - changes[run], np.append(changes[1:], 2 * len(run))[run] - np.arange(len(run))
    kept = changed | ((age % round(hold) == 0) & (left > 0.75 * hold))
    return replace(channel, time=channel.time[kept], values=channel.values[kept])


def covered(channel: Channel, time: np.ndarray) -> np.ndarray:
    """(T,) bool: the instants that lie in no gap of the channel, and not before or after it."""
    period, rows = channel.period, channel.rows_at(time)
    if not np.isfinite(period):
        return np.ones(len(time), bool)
    age, silence = time - channel.time[rows], np.diff(channel.time, append=np.inf)[rows]
    return (age > -period / 2) & ((silence <= max(_BRIDGED_PERIODS * period, _BRIDGED_SECONDS)) | (age < 0.99 * period))


def even_grid(channel: Channel) -> tuple[float, int]:
    """The step and the length of a grid from the channel's first sample to its last."""
    span, steps = channel.time[-1] - channel.time[0], np.diff(channel.time)
    places = np.append(0, np.rint(steps / channel.period).cumsum())
    if places[-1] > MAX_SAMPLES:
        raise InputError(
            f"it spans more than the limit of {MAX_SAMPLES:,} samples, with a pause of {steps.max():.3g} s "
            f"after sample {steps.argmax() + 1}; cut it there."
        )
    # Stamps that were even, but for dropped samples, keep their places.
    on_grid = np.abs(channel.time - channel.time[0] - places * span / places[-1]).max() < 0.25 * channel.period
    count = int(places[-1]) if on_grid else round(span / channel.period)
    return float(span / count), count + 1


def interpolated(channel: Channel, grid: np.ndarray) -> np.ndarray:
    """(T, k) readings at the grid's instants."""
    time, values, period = channel.time, channel.values, channel.period
    if len(time) == len(grid) and np.abs(time - grid).max() < 0.01 * period:
        return values
    result = np.stack([np.interp(grid, time, column).astype(np.float32) for column in values.T], axis=1)
    if len(time) > 3 and period > _CUBIC_ABOVE:
        from scipy.interpolate import CubicSpline

        apart = np.diff(time, prepend=-np.inf) > period / 4  # a spline through a burst would overshoot
        inside = covered(channel, grid) & (grid >= time[0]) & (grid <= time[-1])
        result[inside] = CubicSpline(time[apart], values[apart])(grid[inside])
    return result


def held(channel: Channel, grid: np.ndarray) -> np.ndarray:
    """(T, k) the values that are in force for most of each step of the grid."""
    rows = channel.rows_at(grid + 0.499 * (grid[1] - grid[0]))
    return channel.values if len(rows) == len(channel.time) and (np.diff(rows) == 1).all() else channel.values[rows]
