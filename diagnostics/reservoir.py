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
"""Columns of equal length: `obs`, `contacts`, `landed`, `moving`, `cycle`, `env` and `key`."""


def group_masks(states: States, foot_names: Sequence[str]) -> dict[str, np.ndarray]:
    """(B,) membership of every group that gets a rank."""
    feet = np.ascontiguousarray(states["contacts"].T)
    masks = phase_masks(feet.T, states["landed"])
    masks |= {f"moving/{phase}": masks[phase] & states["moving"] for phase in ("swing", "stance")}
    for name, down in zip(foot_names, feet, strict=True):
        masks |= {f"foot/{name}/swing": ~down, f"foot/{name}/stance": down}
        masks |= {f"moving/{name}/swing": ~down & states["moving"], f"moving/{name}/stance": down & states["moving"]}
    return masks


class StateReservoir:
    """Reservoir sampling over the last iterations: each state draws a random key, and each group keeps the lowest.

    The lowest keys of the merged iterations are then a uniform sample of the group over all of them. Groups share the
    keys, so their samples overlap as far as they can, and one Jacobian serves several groups.
    """

    def __init__(self, foot_names: Sequence[str], per_group: int, overall: int) -> None:
        self.foot_names = foot_names
        self.per_group = per_group
        self.overall = overall
        self.batches: deque[States] = deque(maxlen=POOLED_ITERATIONS)
        self.tallies: deque[dict[str, int]] = deque(maxlen=POOLED_ITERATIONS)

    def add(self, obs: Tensor, labels: States, rng: np.random.Generator) -> None:
        """Take in one rollout: (T, N, D) obs, and the (T, N, ...) `contacts`, `landed`, `moving` and `cycle`."""
        flat, envs = obs.detach().flatten(0, 1), obs.shape[1]
        states = {name: values.reshape(len(flat), *values.shape[2:]) for name, values in labels.items()}
        states |= {"key": rng.random(len(flat)), "row": np.arange(len(flat))}
        batch, tally = self._pick(flat, states)
        if not np.isfinite(batch["obs"]).all():  # Rare, so the whole rollout is searched only now.
            batch, tally = self._pick(flat, _take(states, as_array(flat.isfinite().all(1)).nonzero()[0]))
        batch["env"] = batch.pop("row") % envs
        self.batches.append(batch)
        self.tallies.append(tally | {"dropped": len(flat) - tally["global"]})

    def counts(self) -> dict[str, int]:
        """How many states each group had in the pooled iterations, kept or not."""
        return {group: sum(tally.get(group, 0) for tally in self.tallies) for group in self.tallies[-1]}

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
        self.batches.extend({name: as_array(values) for name, values in batch.items()} for batch in state["batches"])
        self.tallies.extend(state["tallies"])

    def _pick(self, obs: Tensor, states: States) -> tuple[States, dict[str, int]]:
        """Copies of the states to keep, with their rows of (B, D) `obs`; and the size of every group."""
        masks = group_masks(states, self.foot_names)
        batch = _take(states, self._kept(states["key"], masks))
        batch["obs"] = as_array(obs.index_select(0, torch.from_numpy(batch["row"]).to(obs.device)).float())
        tally = {group: int(np.count_nonzero(mask)) for group, mask in (masks | {"moving": states["moving"]}).items()}
        return batch, tally | {"global": len(states["key"])}

    def _kept(self, keys: np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
        """The rows whose keys are among the lowest, overall or in a group."""
        keep, overall = np.zeros(len(keys), bool), _lowest(keys, self.overall)
        keep[overall] = True
        for mask in masks.values():
            if np.count_nonzero(mask[overall]) < self.per_group:
                members = mask.nonzero()[0]
                keep[members[_lowest(keys[members], self.per_group)]] = True
        return keep.nonzero()[0]

    def _select(self, batches: list[States]) -> list[np.ndarray]:
        """For each batch, its rows that are kept once the batches are merged."""
        merged = {name: np.concatenate([b[name] for b in batches]) for name in ("key", "contacts", "landed", "moving")}
        keep = np.zeros(len(merged["key"]), bool)
        keep[self._kept(merged["key"], group_masks(merged, self.foot_names))] = True
        return [part.nonzero()[0] for part in np.split(keep, np.cumsum([len(b["key"]) for b in batches])[:-1])]


def _lowest(keys: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` lowest keys are, in no order."""
    return np.argpartition(keys, count)[:count] if len(keys) > count else np.arange(len(keys))


def _take(states: States, rows: np.ndarray) -> States:
    return {column: values.take(rows, axis=0) for column, values in states.items()}
