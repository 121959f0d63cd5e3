"""Labels for states: the support phase, and the place in the gait cycle."""

from functools import reduce

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def as_array(values: Tensor | ArrayLike) -> np.ndarray:
    """A tensor from any device, or anything array-like, as a numpy array. It may share memory."""
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)


def as_flags(values: Tensor | ArrayLike, name: str) -> np.ndarray:
    """Booleans, or zeros and ones, as a boolean array. Forces passed by mistake are refused."""
    array = as_array(values)
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise ValueError(f"{name} must be boolean. For foot contacts, pass `vertical_force > 1.0`.")
    return array.astype(bool, copy=False)


def phase_masks(contacts: np.ndarray, landed: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """(B,) membership of each support phase, from (B, feet) contacts and (B,) flags that a foot has just landed.

    With four feet or an odd number, swing has fewer than half of them down and stance more than half. A biped's swing
    is single support. Six feet or more walk as two sets that take turns, like a biped's two feet, so half of them
    down is swing too, except as a set lands: one that takes over the load between two steps would have no stance.
    """
    feet = contacts.shape[-1]
    down = np.zeros(len(contacts), np.int16)
    for foot in contacts.T:  # Far faster than a sum along so short an axis.
        down += foot
    if feet == 2:
        return {"swing": down == 1, "stance": down == 2, "flight": down == 0}
    stance, half = 2 * down > feet, 2 * down == feet
    if feet % 2:
        return {"swing": ~stance, "stance": stance}
    if feet == 4:
        return {"swing": down < 2, "stance": stance, "double": half}
    if landed is not None:
        stance |= half & landed
    return {"swing": ~stance, "stance": stance, "half": half}


def landings(contacts: np.ndarray, before: np.ndarray) -> np.ndarray:
    """(T, N) whether any foot has just landed, from (T, N, feet) contacts and the (N, feet) of the step before."""
    new = contacts & ~np.concatenate([before[None], contacts[:-1]])
    return reduce(np.logical_or, np.moveaxis(new, -1, 0))  # Again faster than `any` along the short axis.


NO_SWING = (
    "The gait has no swing: the feet stay on the ground while the robot is told to move, as wheels do. Figures of the "
    "swing phase and the gap say nothing about it, while the global rank, feature health and jitter still hold."
)


def starved_message(phase: str, count: int, needed: int) -> str:
    """Says why a phase has no rank."""
    states = "1 state" if count == 1 else f"{count} states"
    return f"The {phase} phase is starved: it has {states} and needs {needed}, so its rank is NaN."


class GaitPhaseEstimator:
    """The gait phase as one foot shows it: steps since its touchdown, over the length of its previous stride."""

    _NEVER = -(10**6)

    def __init__(self) -> None:
        # Per environment: contact at the last two steps, then the last two touchdowns, in steps before now.
        self.memory = np.zeros((4, 0), np.int32)

    def advance(self, contact: np.ndarray) -> np.ndarray:
        """(T, N) contact of the foot -> (T, N) phase in [0, 1); NaN before a whole stride, or when one is overdue."""
        phase = np.full(contact.shape, np.nan, np.float32)
        contact = np.ascontiguousarray(contact)
        steps, envs = contact.shape
        if self.memory.shape[1] != envs:
            self.memory = np.tile(np.array([[1], [1], [self._NEVER], [self._NEVER]], np.int32), (1, envs))
        down = np.concatenate([self.memory[:2] > 0, contact])
        touchdown = down[2:] & ~(down[1:-1] | down[:-2])  # A bounce of one step starts no stride.
        time = np.arange(steps, dtype=np.int32)[:, None]
        last, previous = np.empty((2, steps, envs), np.int32)
        recent, older = self.memory[2:]
        for step, lands in enumerate(touchdown):
            older = previous[step] = np.where(lands, recent, older)
            recent = last[step] = np.where(lands, step, recent)
        age, stride = time - last, last - previous
        np.divide(age, stride, out=phase, where=(age < stride) & (previous > self._NEVER))
        touchdowns = np.maximum(np.stack([last[-1], previous[-1]]) - steps, self._NEVER)
        self.memory = np.concatenate([down[-2:], touchdowns], dtype=np.int32)
        return phase
