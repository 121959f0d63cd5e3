"""What a log is, whatever file it came from."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from ...core.errors import InputError
from ...core.options import option

MAX_BYTES = 8 * 2**30  # of a table or of unpacked arrays; a bag may be larger, since only its joints are read
MAX_SAMPLES = 10_000_000  # 2.7 hours at 1 kHz
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@dataclass
class LogOptions:
    """What a log's file may leave unsaid. Each is a `key=value` word on the command line."""

    joints: list[str] | None = option(None, "The log's joints in its own order, or only its legs: [FR,FL,RR,RL].")
    angles: Literal["rad", "deg"] | None = option(None, "The unit of angles; by default their size tells it.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = option(None, "The unit of the time stamps.")
    rate: float | None = option(None, "Samples a second, for a log without time stamps.", 1, 1e5)
    topic: str | None = option(None, "A bag's JointState topic of readings.")
    target_topic: str | None = option(None, "A bag's JointState topic of targets.")


@dataclass(frozen=True)
class Channel:
    """One signal at its own time stamps."""

    time: np.ndarray  # (n,) in s
    values: np.ndarray  # (n, k); a reader leaves NaN where a sample is missing
    names: list[str] | None = None  # of the columns, if they are joints or feet and the file names them
    degrees: bool | None = None  # if the file says

    @cached_property
    def period(self) -> float:
        """The mean time between samples, not counting those that were dropped."""
        steps = np.diff(self.time)
        return float(steps[steps < 1.75 * np.median(steps)].mean()) if len(steps) else np.inf

    def step_numbers(self) -> np.ndarray:
        """(n,) each sample's number, counting those that were dropped. One may be 0.75 periods late."""
        return np.append(0, np.maximum(1, np.floor(np.diff(self.time) / self.period + 0.25)).astype(int).cumsum())

    def rows_at(self, time: np.ndarray) -> np.ndarray:
        """The latest sample at each of these instants; before the first sample, the first."""
        return (np.searchsorted(self.time, time, side="right") - 1).clip(min=0)


@dataclass(frozen=True)
class Log:
    """A robot's signals on an even time grid, in SI units: row t is at t × dt. A signal that it lacks is None.

    Readings are interpolated. Targets, gains, commands and contacts are those in force from row t to row t + 1.
    """

    file: Path
    dt: float
    joint_names: list[str]
    valid: np.ndarray  # (T,) bool: False in a gap of the readings or targets, where the values are only filled in
    pos: np.ndarray  # (T, J), as are the next five
    target: np.ndarray | None = None
    vel: np.ndarray | None = None
    torque: np.ndarray | None = None
    kp: np.ndarray | None = None
    kd: np.ndarray | None = None
    base_pos: np.ndarray | None = None  # (T, 3) in the world
    base_quat: np.ndarray | None = None  # (T, 4) w, x, y, z
    gyro: np.ndarray | None = None  # (T, 3) in the base's frame, as are the next two
    accel: np.ndarray | None = None
    gravity: np.ndarray | None = None
    command: np.ndarray | None = None  # (T, k)
    contact: np.ndarray | None = None  # (T, feet) bool
    recorded: dict[str, Channel] = field(default_factory=dict)  # those signals, `obs` and `action`, not resampled
    notes: list[str] = field(default_factory=list)  # what was inferred or left out, in words

    @property
    def seconds(self) -> float:
        return (len(self.pos) - 1) * self.dt

    def stretches(self, seconds: float = 0.0) -> list[slice]:
        """The runs of rows without a gap that last at least `seconds`."""
        edges = np.flatnonzero(np.diff(self.valid, prepend=False, append=False)).reshape(-1, 2).tolist()
        return [slice(start, stop) for start, stop in edges if stop - start >= round(seconds / self.dt)]


def check_samples(count: float) -> None:
    if count > MAX_SAMPLES:
        raise InputError(f"it has more than the limit of {MAX_SAMPLES:,} samples; cut it into parts.")


def in_seconds(stamps: np.ndarray | None, count: int, unit: str | None, options: LogOptions) -> np.ndarray:
    """A file's time stamps, or with `rate` those of `count` samples. `unit` is what the file says."""
    if options.rate:
        return np.arange(count) / options.rate
    if stamps is None:
        raise InputError("it has no 'time'; add that in seconds, or give its samples a second, as in rate=200.")
    stamps = stamps.astype(np.float64)
    if not (unit := options.time_unit or unit) and len(known := stamps[np.isfinite(stamps)]) > 1:
        # Time since 1970 shows its unit by its size.
        unit = next((name for name, size in SECONDS.items() if 1e9 < np.median(known) * size < 4e9), None)
        step = np.ptp(known) / (len(known) - 1)
        if step * SECONDS[unit or "s"] > 0.2 and np.median(np.diff(np.unique(known))) * SECONDS[unit or "s"] > 0.2:
            raise InputError(
                f"its time stamps are {step:.3g} apart, too far for seconds; add time_unit=ms, us or ns, "
                "or rate= if they count samples."
            )
    return stamps * SECONDS[unit or "s"]
