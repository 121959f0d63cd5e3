"""A bounded sample of recent states that is uniform within every phase, however rare."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .phases import as_array, phase_masks

POOLED_ITERATIONS = 10

States = dict[str, np.ndarray]
"""Columns of equal length: `obs`, `contacts`, `moving`, `cycle`, `env` and `key`."""


def group_masks(contacts: np.ndarray, moving: np.ndarray, foot_names: Sequence[str]) -> dict[str, np.ndarray]:
    """(B,) membership of every group that gets a rank."""
    masks = phase_masks(contacts)
    masks |= {f"moving/{phase}": masks[phase] & moving for phase in ("swing", "stance")}
    for name, down in zip(foot_names, np.ascontiguousarray(contacts.T), strict=True):
        masks |= {f"foot/{name}/swing": ~down, f"foot/{name}/stance": down}
    return masks


class StatePool:
    """States of the last iterations. Each draws a random key, and each group keeps those with the lowest keys.

    The lowest keys of the merged iterations are then a uniform sample of the group over all of them. Groups share the
    keys, so their samples overlap as far as they can, and one Jacobian serves several groups.
    """

    def __init__(self, foot_names: Sequence[str], per_group: int, overall: int) -> None:
        self.foot_names = foot_names
        self.per_group = per_group
        self.overall = overall
        self.batches: deque[States] = deque(maxlen=POOLED_ITERATIONS)
        self.tallies: deque[dict[str, int]] = deque(maxlen=POOLED_ITERATIONS)

    def add(
        self, obs: Tensor, contacts: np.ndarray, moving: np.ndarray, cycle: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Take in one rollout: obs (T, N, D), contacts (T, N, feet), moving and cycle (T, N)."""
        keys = rng.random(moving.size)
        order = keys.argsort()
        batch, tally = self._pick(obs, contacts, moving, order)
        if not np.isfinite(batch["obs"]).all():  # Rare, so the whole rollout is searched only now.
            batch, tally = self._pick(obs, contacts, moving, order[as_array(obs.isfinite().all(-1)).ravel()[order]])
        rows = batch.pop("row")
        self.batches.append(batch | {"cycle": cycle.ravel()[rows], "env": rows % obs.shape[1], "key": keys[rows]})
        self.tallies.append(tally | {"dropped": len(keys) - tally["global"]})

    def counts(self) -> dict[str, int]:
        """How many states each group had in the pooled iterations, kept or not."""
        return {group: sum(tally[group] for tally in self.tallies) for group in self.tallies[-1]}

    def sample(self) -> States:
        """The pooled sample, by rising key: the first rows of any group, or of all, are a uniform sample of it."""
        rows = self._select(list(self.batches))
        parts = [_take(batch, kept) for batch, kept in zip(self.batches, rows, strict=True)]
        merged = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
        return _take(merged, merged["key"].argsort())

    def state_dict(self) -> dict[str, Any]:
        """Only the states that can still be sampled: one that loses to newer ones now will always lose to them."""
        batches = list(self.batches)
        alive = [_take(batch, self._select(batches[age:])[0]) for age, batch in enumerate(batches)]
        return {
            "batches": [{column: torch.from_numpy(values) for column, values in batch.items()} for batch in alive],
            "tallies": [dict(tally) for tally in self.tallies],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Undo `state_dict`."""
        self.batches.clear()
        self.tallies.clear()
        self.batches.extend({name: values.cpu().numpy() for name, values in b.items()} for b in state["batches"])
        self.tallies.extend(state["tallies"])

    def _pick(
        self, obs: Tensor, contacts: np.ndarray, moving: np.ndarray, order: np.ndarray
    ) -> tuple[States, dict[str, int]]:
        """Copies of the leading states among a rollout's flat rows `order`, and the size of every group."""
        contacts, moving = contacts.reshape(moving.size, -1).take(order, axis=0), moving.ravel().take(order)
        masks = group_masks(contacts, moving, self.foot_names)
        kept = self._leading(masks)
        rows = order[kept]
        picked = obs.detach().flatten(0, 1).index_select(0, torch.from_numpy(rows).to(obs.device))
        batch = _take({"contacts": contacts, "moving": moving}, kept) | {"obs": as_array(picked.float()), "row": rows}
        tally = {group: int(np.count_nonzero(mask)) for group, mask in (masks | {"moving": moving}).items()}
        return batch, tally | {"global": len(order)}

    def _leading(self, masks: dict[str, np.ndarray]) -> np.ndarray:
        """Among states sorted by key, the rows that lead overall or in a group."""
        keep = np.zeros(len(masks["swing"]), bool)
        keep[: self.overall] = True
        for mask in masks.values():
            if np.count_nonzero(mask[: self.overall]) < self.per_group:
                keep[mask.nonzero()[0][: self.per_group]] = True
        return keep.nonzero()[0]

    def _select(self, batches: list[States]) -> list[np.ndarray]:
        """For each batch, its rows that lead once the batches are merged."""
        keys, contacts, moving = (np.concatenate([b[name] for b in batches]) for name in ("key", "contacts", "moving"))
        order = keys.argsort()
        keep = np.zeros(len(keys), bool)
        keep[order[self._leading(group_masks(contacts[order], moving[order], self.foot_names))]] = True
        return [part.nonzero()[0] for part in np.split(keep, np.cumsum([len(b["key"]) for b in batches])[:-1])]


def _take(states: States, rows: np.ndarray) -> States:
    return {column: values.take(rows, axis=0) for column, values in states.items()}
