"""Jitter: the share of the joints' motion that lies above 10 Hz, and figures like it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from .phases import as_array, as_flags

CUTOFF_HZ = 10.0
WINDOW_SECONDS = 2.0
PLAIN_TAG, TAPERED_TAG = "jitter/joint", "jitter/joint_hann"
"""On a smooth gait the plain share is mostly leakage, so alarms and verdicts read the tapered one."""


def power_spectrum(positions: np.ndarray, dt: float, hann: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """(F,) frequencies in Hz, and the (F, J) power of mean-removed (T, N, J) signals, averaged over environments.

    A joint's power sums to its variance.
    """
    steps = len(positions)
    signal = positions.astype(np.float64) - positions[0]  # Makes a constant exactly 0, which its mean may not.
    signal -= signal.mean(0)
    if hann:
        taper = np.sin(np.pi * np.arange(steps) / steps) ** 2
        signal *= (taper / math.sqrt(np.mean(taper**2)))[:, None, None]
    spectrum = np.fft.rfft(signal, axis=0, norm="forward")
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    power[1 : (steps + 1) // 2] *= 2  # These bins stand for their negative frequencies too.
    return np.fft.rfftfreq(steps, dt), power


def joint_jitter(
    positions: Tensor | ArrayLike, dt: float, *, cutoff_hz: float = CUTOFF_HZ, hann: bool = False
) -> float:
    """Share of the power above `cutoff_hz` in (T, N, joints) positions, sampled every `dt` seconds.

    Power is pooled over joints and environments, and the whole record is one window, which must hold no reset.
    A constant signal scores 0.
    """
    high, total = _band_power(as_signal(positions, "positions", dt), dt, hann, cutoff_hz)
    return float(_share(high.sum(), total.sum()))


def jitter_scalars(
    joint_pos: Tensor | ArrayLike,
    actions: Tensor | ArrayLike | None,
    torque: Tensor | ArrayLike | None,
    dt: float,
    joint_names: Sequence[str],
    valid: Tensor | ArrayLike | None = None,
    fast_joint_pos: Tensor | ArrayLike | None = None,
    fast_dt: float | None = None,
    *,
    window_seconds: float = WINDOW_SECONDS,
) -> dict[str, float]:
    """Every `jitter/` tag, overall and per joint, from a rollout of the deterministic policy.

    Args:
        joint_pos: (T, N, J) in rad, every `dt` seconds.
        actions: (T, N, J), or None.
        torque: (T, N, J) in N m, or None.
        dt: The control period in seconds.
        joint_names: J names.
        valid: (N,) bool: the environments that were not reset. With none, every figure is NaN.
        fast_joint_pos: (T', N, J) at the physics rate, every `fast_dt` seconds.
        fast_dt: The physics step in seconds.
        window_seconds: Leakage depends on the window's length, so a longer record is cut into windows of this length,
            counted from its end. A shorter one is used whole.
    """
    positions = as_signal(joint_pos, "joint_pos", dt)
    envs, joints = positions.shape[1:]
    keep = np.ones(envs, bool) if valid is None else as_flags(valid, "valid")
    if len(joint_names) != joints or keep.shape != (envs,):
        raise ValueError(
            f"joint_pos {positions.shape} needs {joints} joint_names and valid of shape ({envs},); "
            f"got {len(joint_names)} and {keep.shape}."
        )
    scalars = {"jitter/valid_share": float(keep.mean())}

    def select(values: Tensor | ArrayLike, name: str, period: float) -> np.ndarray:
        signal = as_signal(values, name, period)
        if signal.shape[1] != envs:
            raise ValueError(f"{name} has {signal.shape[1]} environments, but joint_pos has {envs}.")
        return signal[:, keep].astype(np.float64) if keep.any() else np.full(signal[:, :1].shape, np.nan)

    def put(name: str, overall: float | np.ndarray, each: np.ndarray) -> None:
        scalars[f"jitter/{name}"] = float(overall)
        if len(each) == joints:
            scalars.update({f"jitter_{name}/{joint}": float(v) for joint, v in zip(joint_names, each, strict=True)})

    positions = select(positions, "joint_pos", dt)
    rates = [("joint", "power", positions, dt)]
    if fast_joint_pos is not None:
        if fast_dt is None:
            raise ValueError("fast_joint_pos needs fast_dt, its sampling period in seconds.")
        rates.append(("fast", "fast_power", select(fast_joint_pos, "fast_joint_pos", fast_dt), fast_dt))
    for name, power_name, signal, period in rates:
        cut = windows(signal, period, window_seconds)
        high, total = _band_power(cut, period, hann=False)
        put(name, _share(high.sum(), total.sum()), _share(high, total))
        if name == "joint":
            scalars["jitter/motion_rms"] = math.sqrt(total.mean())
            scalars["jitter/window_seconds"] = len(cut) * period
        high, total = _band_power(cut, period, hann=True)
        put(f"{name}_hann", _share(high.sum(), total.sum()), _share(high, total))
        put(power_name, high.sum(), high)

    differences = (("jerk", positions, 3, dt**3), ("action_second_difference", actions, 2, 1.0))
    for name, values, order, unit in (*differences, ("torque_rate", torque, 1, dt)):
        if values is not None:
            signal = positions if values is positions else select(values, "actions" if order == 2 else "torque", dt)
            squares = np.mean(np.diff(signal, order, axis=0) ** 2, axis=(0, 1)) / unit**2
            put(name, math.sqrt(squares.mean()), np.sqrt(squares))
    return scalars


def segment_jitter(
    joint_pos: Tensor | ArrayLike,
    forward_command: Tensor | ArrayLike,
    dt: float,
    resets: Tensor | ArrayLike | None = None,
) -> dict[str, float]:
    """The jitter test of *Mind the Phase* as its authors do it: `jitter/segment_standing`, `_forward`, `_backward`.

    Their robots stand for 2 s, then walk for 5 s each at +0.5 and −0.5 m/s. Each robot's steps of a segment get one
    untapered FFT, in which the Nyquist bin weighs as much as any other. A tag is the mean of the robots' shares, and
    has their standard deviation as `_std`. A robot that does not move at all is left out; with none left, it is NaN.

    Args:
        joint_pos: (T, N, J) in rad, after each step.
        forward_command: (T,) or (T, N) in m/s. Within ±0.1 is standing.
        dt: The control period in seconds.
        resets: (T, N) bool: steps to cut out. As in the original, those around them are joined.
    """
    positions = as_signal(joint_pos, "joint_pos", dt).astype(np.float64)
    shape, command = positions.shape[:2], as_array(forward_command)
    kept = np.ones(shape, bool) if resets is None else ~as_flags(resets, "resets")
    if command.shape not in (shape, shape[:1]) or kept.shape != shape:
        raise ValueError(
            f"joint_pos {positions.shape} needs forward_command of shape {shape[:1]} or {shape}, and resets of shape "
            f"{shape}; got {command.shape} and {kept.shape}."
        )
    command, scalars = command.reshape(len(command), -1), {}
    for name, steps in {"standing": abs(command) <= 0.1, "forward": command > 0.1, "backward": command < -0.1}.items():
        each = [_segment_share(positions[own, robot], dt) for robot, own in enumerate((steps & kept).T)]
        shares = [share for share in each if math.isfinite(share)] or [math.nan]
        scalars |= {
            f"jitter/segment_{name}": float(np.mean(shares)),
            f"jitter/segment_{name}_std": float(np.std(shares)),
        }
    return scalars


def _segment_share(positions: np.ndarray, dt: float) -> float:
    if len(positions) < 4:
        return math.nan
    frequencies, power = power_spectrum(positions[:, None], dt)
    if len(positions) % 2 == 0:
        power[-1] *= 2  # Every other bin has been doubled.
    above = _above(frequencies, CUTOFF_HZ)
    return float(power[above].sum() / power.sum()) if above.any() and power.any() else math.nan


def windows(signal: np.ndarray, dt: float, seconds: float = WINDOW_SECONDS) -> np.ndarray:
    """(T, N, J) -> (L, windows × N, J): as many whole windows as fit before the record's end."""
    length = min(len(signal), max(round(seconds / dt), 4))
    return np.concatenate(np.split(signal[len(signal) % length :], len(signal) // length), axis=1)


def as_signal(values: Tensor | ArrayLike, name: str, dt: float) -> np.ndarray:
    signal = as_array(values)
    if signal.ndim != 3 or len(signal) < 4 or not signal.size:
        raise ValueError(f"{name} must have shape (T, N, joints) with T at least 4, got {signal.shape}.")
    if not 0 < dt < math.inf:
        raise ValueError(f"The sampling period of {name} must be a positive number of seconds, got {dt}.")
    return signal


def _band_power(
    signal: np.ndarray, dt: float, hann: bool, cutoff_hz: float = CUTOFF_HZ
) -> tuple[np.ndarray, np.ndarray]:
    """(J,) power above the cutoff, and in all. The first is NaN where the samples are too slow to show any."""
    frequencies, power = power_spectrum(signal, dt, hann)
    above = _above(frequencies, cutoff_hz)
    return power[above].sum(0) if above.any() else np.full(power.shape[1], np.nan), power.sum(0)


def _above(frequencies: np.ndarray, cutoff_hz: float) -> np.ndarray:
    return frequencies > cutoff_hz * (1 + 1e-6)  # A bin on the cutoff must not cross it by rounding.


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, 1.0, whole)
