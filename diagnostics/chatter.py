"""Chatter: how roughly a policy moves its joint targets, apart from the stride itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from .jitter import as_signal, power_spectrum, windows

RATE = 50.0
STRIDE_HZ = (0.6, 4.5)
"""Where a stride is looked for. A rhythm above this is shaking."""
_OWN_SIZES = np.array([4.0] * 3 + [2.0] * 9)
"""Each of twelve harmonics is the stride's own up to so many times the largest joint's fundamental, in second
differences. Trained gaits reach 3.3 in the first three, and 2.2 in the others."""
_STRIDE_SHARE = 0.25
"""Of the targets' power. A weaker peak is no stride."""
_PADDING = 16
_BLOCK = 256


@dataclass(frozen=True)
class Chatter:
    """The RMS second difference of the joint targets at 50 Hz, in rad, without the stride's own part."""

    overall: float
    by_joint: np.ndarray
    """(J,)"""
    strongest_hz: np.ndarray
    """(J,) the frequency that adds most to each joint's chatter; NaN for a joint that has none."""
    stride_hz: float
    """The median over the windows that have a stride, or NaN."""


def joint_chatter(targets: Tensor | ArrayLike, dt: float, *, stride_hz: tuple[float, float] = STRIDE_HZ) -> Chatter:
    """The chatter of (T, N, J) joint targets in rad, one for each step of a controller whose period is `dt` seconds.

    The record must hold no reset, and a step that was not recorded is NaN. In each window of 2 s, the strongest
    rhythm within `stride_hz` is the stride. Second differences grow with the square of a frequency, so what repeats
    with the stride counts only as it would at 1 Hz. All else counts in full, also below 10 Hz.
    """
    signal, known = _at_50_hz(as_signal(targets, "targets", dt).astype(np.float64), dt)
    signal, known = windows(signal, 1 / RATE), windows(known, 1 / RATE)
    known, parts, strides = known[2:] & known[1:-1] & known[:-2], [], []
    for start in range(0, signal.shape[1], _BLOCK):  # bounds the memory for a log of hours
        block = slice(start, start + _BLOCK)
        strides.append(_stride(signal[:, block], *stride_hz))
        parts.append(_without_stride(np.diff(signal[:, block], 2, axis=0), known[:, block], strides[-1]))
    rest, found = np.concatenate(parts, axis=1), np.concatenate(strides)
    squares = np.mean(rest**2, axis=(0, 1)) / (known.mean() or np.nan)
    frequencies, power = power_spectrum(rest, 1 / RATE, hann=True)
    strongest = np.where(squares > 0, frequencies[power.argmax(0)], np.nan)
    stride = float(np.median(found[found > 0])) if found.any() else np.nan
    return Chatter(float(np.sqrt(squares.mean())), np.sqrt(squares), strongest, stride)


def chatter_scalars(targets: Tensor | ArrayLike, dt: float, joint_names: Sequence[str]) -> dict[str, float]:
    """`joint_chatter` as tags: `chatter/overall`, `chatter_joint/NAME`, and the worst joint's `chatter/frequency`."""
    found = joint_chatter(targets, dt)
    each = {f"chatter_joint/{name}": float(value) for name, value in zip(joint_names, found.by_joint, strict=True)}
    frequency = float(found.strongest_hz[found.by_joint.argmax()])
    return {"chatter/overall": found.overall, "chatter/frequency": frequency, **each}


def _at_50_hz(signal: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """The (T', N, J) targets at 50 Hz, and (T', N, 1) flags of those that rest on recorded steps."""
    signal, dt = signal[:: (skip := max(1, int(0.005 / dt)))], dt * skip
    time, known = np.arange(len(signal)) * dt, np.isfinite(signal.sum(2))
    # Near 50 Hz the steps are taken as they are: between them, a spline would smooth the fastest shaking away.
    grid = time if abs(dt * RATE - 1) < 0.05 else np.arange(0, time[-1] + 1e-9, 1 / RATE)
    if len(grid) < 8 or known.sum(0).min() < 4:
        raise ValueError(f"targets must have 4 finite steps of each robot, and span {8 / RATE} s.")
    if grid is time and known.all():
        return signal, known[..., None]
    from scipy.interpolate import CubicSpline

    robots = [CubicSpline(time[rows], signal[rows, robot])(grid) for robot, rows in enumerate(known.T)]
    return np.stack(robots, axis=1), np.stack([np.interp(grid, time, rows) > 0.999 for rows in known.T], 1)[..., None]


def _stride(targets: np.ndarray, low: float, high: float) -> np.ndarray:
    """(N,) the stride's frequency in each of (L, N, J) windows, or 0 where there is none."""
    length = len(targets)
    tapered = (targets - targets.mean(0)) * np.hanning(length)[:, None, None]
    power = (np.abs(np.fft.rfft(tapered, _PADDING * length, axis=0)) ** 2).sum(2)
    frequencies, each = np.fft.rfftfreq(_PADDING * length, 1 / RATE), np.arange(power.shape[1])
    peaks = (power > np.roll(power, 1, 0)) & (power > np.roll(power, -1, 0))
    candidates = power * (peaks & ((frequencies >= low) & (frequencies <= high))[:, None])
    best = candidates.argmax(0)
    # A knee bends twice in a stride, so the strongest peak may be the second harmonic.
    near_half = candidates * (np.abs(np.arange(len(power))[:, None] - best / 2) <= _PADDING / 4)
    first = np.where(near_half.max(0) > 0.25 * candidates[best, each], near_half.argmax(0), best)
    share = 1.5 * _PADDING * candidates[best, each] / power.sum(0).clip(min=1e-30)  # a Hann peak is 1.5 bins wide
    below, top, above = (np.log(power[(first + side) % len(power), each] + 1e-300) for side in (-1, 0, 1))
    offset = 0.5 * (above - below) / np.maximum(2 * top - below - above, 1e-9)  # the top of a parabola through the peak
    return np.where(share >= _STRIDE_SHARE, (first + offset) * frequencies[1], 0.0)


def _without_stride(second: np.ndarray, known: np.ndarray, stride: np.ndarray) -> np.ndarray:
    """(L, N, J) second differences, with the own part of the (N,) strides slowed to 1 Hz; 0 where not `known`."""
    second, stride = (second * known).swapaxes(0, 1), stride[:, None, None]
    time = (np.arange(second.shape[1]) - second.shape[1] / 2)[:, None] / RATE
    waves = np.exp(2j * np.pi * stride * np.arange(1, len(_OWN_SIZES) + 1) * time) * known.swapaxes(0, 1)
    waves = np.concatenate([waves, waves[..., :1] * time], axis=2)  # the stride may grow or drift within the window
    basis = np.concatenate([np.real(waves), np.imag(waves)], axis=2)
    across = basis.swapaxes(1, 2)
    gram = across @ basis + 0.1 * np.eye(basis.shape[2])  # the ridge keeps apart harmonics that alias onto each other
    cos, sin = np.split(np.linalg.solve(gram, across @ second), 2, axis=1)
    size = np.hypot(cos, sin)
    most = np.append(_OWN_SIZES, _OWN_SIZES[0])[:, None] * size[:, :1].max(axis=2, keepdims=True)
    own = np.minimum(1, most / size.clip(min=1e-30))
    periodic = (waves @ (own * (cos - 1j * sin))).real
    return (second - periodic * (1 - 1 / stride.clip(min=1) ** 2)).swapaxes(0, 1)
