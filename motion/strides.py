"""Stride period and duty factor from foot contacts, by one rule for clips and for rollouts."""

import math
from dataclasses import dataclass

import numpy as np

_FLICKER = 0.05  # a contact or a swing shorter than this is noise, s


@dataclass(frozen=True)
class StrideTiming:
    """A gait's period and duty factor. They are NaN where the contacts hold too little of a stride."""

    period: float  # s
    duty_factor: float  # share of a stride that a foot is down
    strides: int  # whole strides of single feet behind the figures; 0 when they are pieced together


def _runs(down: np.ndarray, shortest: float) -> tuple[np.ndarray, np.ndarray]:
    """Length and state of each swing and contact that both starts and ends in `down` (T,), without flickers."""
    changes = (np.flatnonzero(down[1:] != down[:-1]) + 1).tolist()
    kept: list[int] = []
    for change in changes:
        if kept and change - kept[-1] < shortest:
            kept.pop()
        else:
            kept.append(change)
    return np.diff(kept).astype(float), down[kept[:-1]]


def stride_timing(contacts: np.ndarray, fps: float) -> StrideTiming:
    """The stride's timing in (T, feet) or (T, N, feet) boolean contacts at `fps`, with no reset inside.

    A stride is one foot's contact and the swing next to it. Those over 1.5 times the median, which hold a pause, or
    under 1 / 1.5 of it are left out of the means. A clip about one stride long may show no foot's whole stride; then
    the whole contacts of some feet and the whole swings of the others make one.
    """
    contacts = np.asarray(contacts, dtype=bool)
    feet = [_runs(down, _FLICKER * fps) for down in contacts.reshape(len(contacts), math.prod(contacts.shape[1:])).T]
    period = np.concatenate([runs[:-1] + runs[1:] for runs, _ in feet])
    stance = np.concatenate([np.where(down[:-1], runs[:-1], runs[1:]) for runs, down in feet])
    if len(period):
        median = np.quantile(period, 0.5, method="lower")
        usual = (period <= 1.5 * median) & (period >= median / 1.5)
        strides = sum(len(runs) // 2 for runs, _ in feet)
        return StrideTiming(
            float(period[usual].mean() / fps), float(stance[usual].sum() / period[usual].sum()), strides
        )
    runs, down = (np.concatenate(parts) for parts in zip(*feet, strict=True))
    if down.all() or not down.any():
        return StrideTiming(math.nan, math.nan, 0)
    stride = runs[down].mean() + runs[~down].mean()
    return StrideTiming(float(stride / fps), float(runs[down].mean() / stride), 0)
