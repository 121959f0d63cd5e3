"""Every rank figure of one moment in training, from one batch of Jacobians."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .gap import compare_phases
from .probe import Probe
from .spectra import entropy_rank, gram_rank, singular_values

CYCLE_BINS = 8
CYCLE_STATES = (8, 24)
"""The fewest and the most states averaged in each bin of the gait cycle."""


@dataclass
class Measurement:
    """What `RankTracker.measure` found. The arrays feed `pictures`, and leave out starved phases."""

    scalars: dict[str, float] = field(default_factory=dict)
    """By TensorBoard tag; NaN where a phase is starved."""
    messages: list[str] = field(default_factory=list)
    foot_names: Sequence[str] = ()
    singular_values: dict[str, np.ndarray] = field(default_factory=dict)
    """By phase: those of the mean Jacobian, largest first."""
    cycle_ranks: np.ndarray | None = None
    """(bins,) rank over the gait cycle; NaN in a bin with too few states."""
    input_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    """By phase and input group: its share of the squared Jacobian, per standard deviation of each input."""
    message_families: dict[str, str] = field(default_factory=dict)
    """For each message that is about one family of tags, that family, such as `rank_moving/`."""

    def add_messages(self, family: str, messages: Sequence[str]) -> None:
        """Add messages about one family of tags."""
        self.messages += messages
        self.message_families |= dict.fromkeys(messages, family)


def cycle_rows(cycle: np.ndarray, moving: np.ndarray) -> dict[str, np.ndarray]:
    """Equally many rows for each bin of the gait cycle that has enough, from (B,) phases in [0, 1) or NaN."""
    fewest, most = CYCLE_STATES
    bins = np.floor(cycle % 1 * CYCLE_BINS)
    rows = {f"cycle/{index}": np.flatnonzero((bins == index) & moving) for index in range(CYCLE_BINS)}
    rows = {group: members for group, members in rows.items() if len(members) >= fewest}
    states = min([most, *map(len, rows.values())])
    return {group: members[:states] for group, members in rows.items()}


class GroupJacobians:
    """(n, A, D) Jacobians, the rows that each group averages, and those means. A starved group has no rows."""

    def __init__(self, jacobians: Tensor, rows: dict[str, np.ndarray]) -> None:
        self.jacobians = jacobians
        self.rows = rows
        weights = np.zeros((len(rows), len(jacobians)))
        for weight, members in zip(weights, rows.values(), strict=True):
            weight[members] = 1 / len(members)
        self._weights = torch.from_numpy(weights).to(jacobians.dtype)
        means = (self._weights @ jacobians.flatten(1)).unflatten(1, jacobians.shape[1:])
        values = singular_values(means)
        self.means = dict(zip(rows, means, strict=True))
        self.values = dict(zip(rows, values.numpy(), strict=True))
        self.ranks: dict[str, float] = dict(zip(rows, entropy_rank(values).tolist(), strict=True))

    def rank(self, group: str) -> float:
        """Effective rank of the group's mean Jacobian."""
        return self.ranks.get(group, math.nan)

    def gap(
        self, prefix: str, envs: np.ndarray, resamples: int, rng: np.random.Generator, columns: Tensor | None = None
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """Swing, stance and gap with its interval and null, for the groups named `prefix` + phase; and messages.

        With `columns`, only those inputs count.
        """
        groups = prefix + "swing", prefix + "stance"
        figures = _with_gap(*map(self.rank, groups)) if columns is None else self._part(groups, 1, columns)
        if math.isnan(figures["gap"]):
            return figures | dict.fromkeys(("gap_low", "gap_high", "gap_null"), math.nan), ()
        rows = np.concatenate([self.rows[prefix + "swing"], self.rows[prefix + "stance"]])
        jacobians = self._take(rows) if columns is None else self._take(rows).index_select(2, columns)
        result = compare_phases(jacobians, envs[rows], resamples, rng)
        low, high = result.gap_interval
        figures = _with_gap(result.swing, result.stance)
        return figures | {"gap_low": low, "gap_high": high, "gap_null": result.gap_null}, result.messages

    def foot(self, name: str, actions: Sequence[int] | None = None) -> dict[str, float]:
        """Ranks with one foot up and down, of the whole Jacobian or of the rows `actions`."""
        groups = f"foot/{name}/swing", f"foot/{name}/stance"
        return _with_gap(*map(self.rank, groups)) if actions is None else self._part(groups, 0, torch.tensor(actions))

    def moving_legs(self, legs: Mapping[str, Sequence[int]]) -> dict[str, float]:
        """Of moving robots: the rank of a leg's rows with its own foot up and down, as a mean over the `legs`."""
        each = [
            self._part((f"moving/{foot}/swing", f"moving/{foot}/stance"), 0, torch.tensor(actions))
            for foot, actions in legs.items()
        ]
        return _with_gap(*(float(np.mean([leg[phase] for leg in each])) for phase in ("swing", "stance")))

    def scaled(self, scale: Tensor) -> dict[str, float]:
        """Ranks in other units of the inputs: after each column is multiplied by its (D,) `scale`."""
        return _by_phase({g: _rank(self.means[g] * scale) for g in ("swing", "stance", "global") if g in self.rows})

    def through(self, probe: Probe, obs: Tensor) -> dict[str, float]:
        """Swing, stance and gap under another probe, at the same states, whose (n, D) raw observations are `obs`."""
        ranks = {"swing": math.nan, "stance": math.nan}
        if fed := [phase for phase in ranks if phase in self.rows]:
            jacobians = probe.jacobians(obs[np.concatenate([self.rows[phase] for phase in fed])])
            ranks.update(zip(fed, gram_rank(jacobians.unflatten(0, (len(fed), -1)).mean(1)).tolist(), strict=True))
        return _with_gap(**ranks)

    def per_state(self) -> dict[str, float]:
        """The mean of each state's own rank."""
        groups = [group for group in ("swing", "stance", "global") if group in self.rows]
        return _by_phase({group: float(gram_rank(self._take(self.rows[group])).mean()) for group in groups})

    def input_shares(self, scale: Tensor, inputs: Mapping[str, Sequence[int]]) -> dict[str, dict[str, float]]:
        """For each group, the share of the mean squared Jacobian, scaled by (D,) `scale`, on each set of inputs."""
        energy = (self._weights @ self.jacobians.square().sum(1) * scale.square()).numpy()
        energy = energy / energy.sum(1, keepdims=True).clip(min=1e-30)
        shares = {name: energy[:, list(columns)].sum(1).tolist() for name, columns in inputs.items()}
        return {group: {name: shares[name][index] for name in inputs} for index, group in enumerate(self.rows)}

    def _part(self, groups: tuple[str, str], axis: int, indices: Tensor) -> dict[str, float]:
        """Swing, stance and gap of some rows or columns of two groups' means."""
        return _with_gap(
            *(_rank(self.means[g].index_select(axis, indices)) if g in self.rows else math.nan for g in groups)
        )

    def _take(self, rows: np.ndarray) -> Tensor:
        return self.jacobians.index_select(0, torch.from_numpy(rows))


def _rank(matrix: Tensor) -> float:
    return float(gram_rank(matrix))


def _with_gap(swing: float, stance: float) -> dict[str, float]:
    return {"swing": swing, "stance": stance, "gap": swing - stance}


def _by_phase(ranks: dict[str, float]) -> dict[str, float]:
    swing, stance, overall = (ranks.get(group, math.nan) for group in ("swing", "stance", "global"))
    return _with_gap(swing, stance) | {"global": overall}
