"""A log at the instants at which its controller stepped, and what a check of it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..logs import Log

_MOST_STEPS = 3000
_ANSWERS = ("action", "target")  # may be stamped a little after the observation that they answer


@dataclass(frozen=True)
class Finding:
    """One thing that a port got wrong."""

    kind: str  # joint order, axis order, term order, sign, scale, offset, history order, rate, delay, state or mismatch
    message: str


@dataclass(frozen=True)
class Steps:
    """The signals as they were recorded, each (n, k), with NaN where a step was dropped."""

    period: float
    signals: dict[str, np.ndarray]

    @staticmethod
    def of(log: Log, dt: float) -> "Steps | None":
        """The liveliest stretch of a long log. `dt` is the period at which to take targets that are sent faster."""
        source = next((name for name in ("obs", "action", "target") if name in log.recorded), None)
        if source is None or not np.isfinite((clock := log.recorded[source]).period):
            return None
        every = max(1, round(dt / clock.period)) if source == "target" else 1
        numbers = clock.step_numbers()
        time, numbers = clock.time[numbers % every == 0], numbers[numbers % every == 0] // every
        first = liveliest(log.pos[(time / log.dt).astype(int).clip(0, len(log.pos) - 1)], _MOST_STEPS).start
        kept = (numbers >= numbers[first]) & (numbers < numbers[first] + _MOST_STEPS)
        time, rows, signals = time[kept], numbers[kept] - numbers[first], {}
        for name, channel in log.recorded.items():
            found = channel.rows_at(time + clock.period * (0.25 if name in _ANSWERS else 0.01))
            values = channel.values[found].astype(np.float64)
            if name != "command":  # it holds until the next one
                values[np.abs(channel.time[found] - time) > max(0.75 * clock.period, channel.period)] = np.nan
            signals[name] = np.full((rows[-1] + 1, values.shape[1]), np.nan)
            signals[name][rows] = values
        return Steps(every * clock.period, signals)


def liveliest(pos: np.ndarray, count: int) -> slice:
    """The `count` consecutive rows of (n, J) angles in which the joints move most, or all of them."""
    motion = np.nancumsum(np.abs(np.diff(pos, axis=0)).sum(1))
    first = int((motion[count:] - motion[:-count]).argmax()) if len(motion) > count else 0
    return slice(first, min(first + count, len(pos)))


def earlier(values: np.ndarray, steps: int) -> np.ndarray:
    """Each row's values of so many steps before, or after if negative; NaN beyond the ends."""
    shifted = np.roll(values, steps, axis=0)
    shifted[slice(None, steps) if steps >= 0 else slice(steps, None)] = np.nan
    return shifted


def listing(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
