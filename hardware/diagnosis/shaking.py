"""The jitter, chatter and spectrum of each joint in a log."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...diagnostics import joint_chatter
from ...diagnostics.chatter import STRIDE_HZ
from ...diagnostics.jitter import CUTOFF_HZ, WINDOW_SECONDS, power_spectrum
from ..logs import Channel, Log

_BLOCK = 64  # windows at a time, which bounds the memory


def window_starts(log: Log) -> np.ndarray:
    """The first rows of the log's windows of 2 s, none of which holds a gap."""
    length = round(WINDOW_SECONDS / log.dt)
    starts = [row for part in log.stretches() for row in range(part.start, part.stop - length + 1, length)]
    if not starts:
        raise InputError(
            f"log {log.file} has no {WINDOW_SECONDS:g} s without a gap, which jitter needs; record longer."
        )
    return np.array(starts)


def log_shaking(log: Log, starts: np.ndarray, stride_hz: tuple[float, float] = STRIDE_HZ) -> dict[str, Any]:
    """`shaking` of the windows that begin at these rows."""
    rows = np.arange(round(WINDOW_SECONDS / log.dt))[:, None]
    blocks = (log.pos[rows + starts[at : at + _BLOCK]] for at in range(0, len(starts), _BLOCK))
    sent = log.recorded.get("target")
    targets = _target_windows(sent, starts * log.dt) if sent and sent.period < 0.1 else None
    return shaking(log.joint_names, blocks, log.dt, targets, sent.period if sent else 0.0, stride_hz)


def _target_windows(sent: Channel, times: np.ndarray) -> np.ndarray | None:
    """(L, windows, J) the controller's own steps, NaN where one is missing. Resampling them would add chatter."""
    steps, length = sent.step_numbers(), round(WINDOW_SECONDS / sent.period)
    if steps[-1] < length // 2:
        return None
    wanted = steps[sent.rows_at(times + sent.period / 2)] + np.arange(length)[:, None]
    rows = np.searchsorted(steps, wanted).clip(max=len(steps) - 1)
    found = steps[rows] == wanted
    return np.where(found[..., None], sent.values[rows], np.nan)[:, found.mean(0) > 0.5]


def shaking(
    names: list[str],
    angles: Iterable[np.ndarray],
    dt: float,
    targets: np.ndarray | None,
    period: float,
    stride_hz: tuple[float, float],
) -> dict[str, Any]:
    """Plain figures of blocks of (L, windows, J) angles every `dt` seconds, and of such targets every `period`."""
    spectra = [(*power_spectrum(block, dt, hann=True), block.shape[1]) for block in angles]
    frequencies = spectra[0][0]
    power = np.average([each[1] for each in spectra], axis=0, weights=[each[2] for each in spectra])
    above, total = frequencies > CUTOFF_HZ * (1 + 1e-6), power.sum(0)
    high = power[above].sum(0) if above.any() else np.nan * total
    chatter = joint_chatter(targets, period, stride_hz=stride_hz) if targets is not None and targets.size else None
    by_joint = {
        "motion_rms": np.sqrt(total),
        "jitter": high / np.where(total > 0, total, 1),
        "chatter": chatter.by_joint if chatter else np.nan * total,
        "chatter_hz": chatter.strongest_hz if chatter else np.nan * total,
        "power": power.T,
    }
    return {
        "seconds": WINDOW_SECONDS * sum(each[2] for each in spectra),
        "motion_rms": float(np.sqrt(total.mean())),
        "jitter": float(high.sum() / (total.sum() or 1)),
        "chatter": chatter.overall if chatter else np.nan,
        "stride_hz": chatter.stride_hz if chatter else np.nan,
        "frequencies": frequencies.tolist(),
        "joints": {name: {key: by_joint[key][j].tolist() for key in by_joint} for j, name in enumerate(names)},
    }
