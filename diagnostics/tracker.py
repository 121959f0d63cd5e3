"""The ranks of a training run: today's networks, measured on its recent states."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .confounds import gap_confounds
from .features import network_health
from .measurement import CYCLE_BINS, GroupJacobians, Measurement, cycle_rows
from .phases import NO_SWING, GaitPhaseEstimator, as_array, as_flags, landings, phase_masks, starved_message
from .probe import Probe
from .reservoir import StateReservoir, group_masks

NON_SENSORS = ("command", "clock", "last_action")
"""Input groups that tell the policy nothing about the robot's state."""
_STATE_VERSION = 1
_NO_SWING = 0.02  # a foot that is up for a smaller share of the time only bounces

Families = dict[str, dict[str, float]]
"""Figures by the start of their tag, such as `rank/`, and then by its rest."""


class RankTracker:
    """A sample of recent states, and the ranks of a network on them.

    Call `record` at every iteration, and `measure` now and then. Neither touches a network or a global RNG.

    Args:
        foot_names: In the order of the contacts' last axis.
        leg_actions: For each foot, the indices of its leg's actions; adds the `rank_leg/` tags.
        input_groups: Observation columns by name, for the `sensitivity/` tags and the picture of inputs.
        seed: Of the private random numbers.
        states: How many states each phase averages. Ranks compare only at equal values.
        min_states: A phase with fewer states in the pooled iterations is starved.
        feature_states: How many states the feature ranks see. Keep it above the width of the last hidden layer.
        resamples: Bootstrap draws.
        non_sensors: The input groups that are not sensors; by default those of `NON_SENSORS`. If there are any, all
            other columns get the `rank_sensors/` tags and `sensitivity/all_sensors`.
    """

    def __init__(
        self,
        foot_names: Sequence[str],
        leg_actions: Sequence[Sequence[int]] | None = None,
        input_groups: Mapping[str, Sequence[int]] | None = None,
        seed: int = 0,
        *,
        states: int = 64,
        min_states: int = 128,
        feature_states: int = 512,
        resamples: int = 48,
        non_sensors: Sequence[str] | None = None,
    ) -> None:
        if not foot_names or len(set(foot_names)) != len(foot_names):
            raise ValueError(f"foot_names must name each foot once, got {list(foot_names)}.")
        if leg_actions is not None and len(leg_actions) != len(foot_names):
            raise ValueError(f"leg_actions needs one list per foot: {len(foot_names)}, not {len(leg_actions)}.")
        if states < 2 or resamples < 8 or seed < 0:
            raise ValueError("states must be at least 2, resamples at least 8, and seed at least 0.")
        self._feet = list(foot_names)
        self._legs = {} if leg_actions is None else dict(zip(foot_names, map(_indices, leg_actions), strict=True))
        self._inputs = {name: _indices(columns) for name, columns in (input_groups or {}).items()}
        if non_sensors is None:
            non_sensors = [name for name in NON_SENSORS if name in self._inputs]
        elif strangers := [name for name in non_sensors if name not in self._inputs]:
            raise ValueError(f"non_sensors has {strangers[0]!r}, but the input groups are {list(self._inputs)}.")
        self._non_sensors = {column for name in non_sensors for column in self._inputs[name]}
        self._seed, self._states, self._resamples = seed, states, resamples
        self._min_states = max(min_states, states)
        self._reservoir = StateReservoir(self._feet, states, max(feature_states, states))
        self._gait_phase = GaitPhaseEstimator()
        self._last_contacts = np.zeros((0, len(self._feet)), bool)
        self._records = 0

    def record(self, obs: Tensor, contacts: Tensor, moving: Tensor | None = None, cycle: Tensor | None = None) -> None:
        """Take in one iteration's rollout. What is kept is copied, and forgotten ten calls later.

        Args:
            obs: (T, N, D) raw observations of the actor; of a recurrent one, with its states, as `Probe` takes them.
            contacts: (T, N, feet) bool, at the instant of each observation.
            moving: (T, N) bool: upright, under a command to move. By default every state is.
            cycle: (T, N) gait phase in [0, 1). By default it is estimated from the first foot's touchdowns.
        """
        obs, down = torch.as_tensor(obs), as_flags(contacts, "contacts")
        shape = tuple(obs.shape[:2])
        if obs.ndim != 3 or not obs.numel() or down.shape != (*shape, len(self._feet)):
            raise ValueError(
                f"record needs obs (T, N, D) and contacts (T, N, {len(self._feet)}); "
                f"got {tuple(obs.shape)} and {down.shape}."
            )
        active = np.ones(shape, bool) if moving is None else as_flags(moving, "moving")
        phase = self._gait_phase.advance(down[..., 0]) if cycle is None else as_array(cycle)
        if active.shape != shape or phase.shape != shape:
            raise ValueError(f"moving and cycle must have shape {shape}; got {active.shape} and {phase.shape}.")
        landed = np.zeros(shape, bool)
        if len(self._feet) > 4:  # Fewer feet have phases without it.
            landed = landings(down, self._last_contacts if len(self._last_contacts) == shape[1] else down[0])
            self._last_contacts = down[-1].copy()
        self._records += 1
        self._reservoir.add(obs, {"contacts": down, "landed": landed, "moving": active, "cycle": phase}, self._rng(0))

    def measure(
        self, actor_probe: Probe, critic_probe: Probe | None = None, critic_obs: Tensor | None = None
    ) -> Measurement:
        """Ranks and feature health of the networks as they are now, on the recorded states.

        `critic_obs` is (..., D) raw observations of the critic, such as the last rollout's; by default the actor's.
        """
        if not self._records:
            raise RuntimeError("There are no states to measure on. Call record first.")
        states, counts, rng = self._reservoir.sample(), self._reservoir.counts(), self._rng(1)
        result = Measurement(foot_names=self._feet)
        if counts["dropped"]:
            result.messages.append(
                f"{counts['dropped']} states were left out because their observations are not finite."
            )
        if not counts["global"]:
            return result
        obs, overall = torch.from_numpy(states["obs"]), slice(self._reservoir.overall)

        masks = group_masks(states, self._feet) | {"global": np.ones(len(obs), bool)}
        fed = [group for group in masks if counts[group] >= self._min_states]
        rows = {group: masks[group].nonzero()[0][: self._states] for group in fed}
        rows |= cycle_rows(states["cycle"][overall], states["moving"][overall])
        used = np.unique(np.concatenate([np.arange(min(self._states, len(obs))), *rows.values()]))
        jacobians = actor_probe.jacobians(obs[used])
        self._check_indices(*jacobians.shape[1:])
        groups = GroupJacobians(jacobians, {group: np.searchsorted(used, members) for group, members in rows.items()})
        if any(map(math.isnan, groups.ranks.values())):
            result.messages.append("The policy's Jacobian is not finite: check its weights.")

        phases, envs = list(phase_masks(states["contacts"][:0])), states["env"][used]
        scale = actor_probe.input_scale(obs[overall])
        sensors = sorted(set(range(len(scale))) - self._non_sensors) if self._non_sensors else []
        tags = self._gaps(groups, envs, counts, rng, result)
        tags["rank/"] |= {group: groups.rank(group) for group in (*phases[2:], "global")}
        tags["rank/"] |= {f"count_{phase}": counts[phase] for phase in phases} | {"max": min(jacobians.shape[1:])}
        tags |= _other_conventions(
            groups, actor_probe, obs[used], scale, actor_probe.input_slope(obs[overall]), tags["rank/"]
        )
        if sensors:
            tags["rank_sensors/"] = groups.gap("", envs, self._resamples, self._rng(2), torch.tensor(sensors))[0]
        tags |= {f"rank_foot/{foot}_": groups.foot(foot) for foot in self._feet}
        tags |= {f"rank_leg/{foot}_": groups.foot(foot, actions) for foot, actions in self._legs.items() if actions}
        if legs := {foot: actions for foot, actions in self._legs.items() if actions}:
            tags["rank_moving/legs_"] = groups.moving_legs(legs)
        inputs = self._inputs or _column_blocks(len(scale))
        logged = self._inputs | ({"all_sensors": sensors} if sensors else {})
        shares = groups.input_shares(scale, inputs | logged)
        tags["sensitivity/"] = {name: shares["global"][name] if "global" in shares else math.nan for name in logged}
        result.scalars = {tag + name: float(value) for tag, values in tags.items() for name, value in values.items()}
        result.add_messages("rank/", gap_confounds(result.scalars))

        result.scalars |= network_health("actor", actor_probe, obs[overall], jacobians[: self._states])
        if critic_probe is not None:
            seen = obs[overall] if critic_obs is None else self._subsample(critic_obs, rng)
            result.scalars |= network_health("critic", critic_probe, seen, critic_probe.jacobians(seen[: self._states]))

        shown = [phase for phase in phases if math.isfinite(groups.rank(phase))]
        result.singular_values = {phase: groups.values[phase] for phase in shown}
        result.input_shares = {phase: {name: shares[phase][name] for name in inputs} for phase in shown}
        result.cycle_ranks = np.array([groups.rank(f"cycle/{index}") for index in range(CYCLE_BINS)])
        return result

    def snapshot(self) -> "RankTracker":
        """A cheap copy that later calls of `record` do not change, so that another thread can measure on it."""
        other, reservoir = copy.copy(self), copy.copy(self._reservoir)
        reservoir.batches, reservoir.tallies = reservoir.batches.copy(), reservoir.tallies.copy()
        other._reservoir, other._gait_phase = reservoir, copy.deepcopy(self._gait_phase)
        return other

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values from which a tracker with the same arguments goes on exactly."""
        memory = {"clock": torch.tensor(self._gait_phase.memory), "contacts": torch.tensor(self._last_contacts)}
        return {"version": _STATE_VERSION, "records": self._records, **memory, **self._reservoir.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Undo `state_dict`."""
        state = _migrated(state)
        self._records = state["records"]
        self._gait_phase.memory, self._last_contacts = as_array(state["clock"]), as_array(state["contacts"])
        self._reservoir.load_state_dict(state)

    def _gaps(
        self,
        groups: GroupJacobians,
        envs: np.ndarray,
        counts: dict[str, int],
        rng: np.random.Generator,
        result: Measurement,
    ) -> Families:
        """The gap of all robots and of moving ones. Messages about them go to `result`."""
        tags, said = {}, set()
        lifted = [counts[f"moving/{foot}/swing"] / (counts["moving"] or math.nan) for foot in self._feet]
        if rolls := counts["moving"] >= self._min_states and max(lifted) < _NO_SWING:
            result.add_messages("rank/", [NO_SWING])
        for prefix, family in (("", "rank/"), ("moving/", "rank_moving/")):
            tags[family], messages = groups.gap(prefix, envs, self._resamples, rng)
            subject = "The gap of moving robots" if prefix else "The gap"
            result.add_messages(family, [text.replace("The gap", subject) for text in messages if text not in said])
            said.update(messages)
            for phase in ("swing", "stance"):
                telling = not prefix or (phase in groups.rows and counts["moving"] > 0)
                if (group := prefix + phase) not in groups.rows and telling and not rolls:
                    result.add_messages(
                        family, [starved_message(group.replace("/", " "), counts[group], self._min_states)]
                    )
        tags["rank_moving/"] |= {f"count_{phase}": counts[f"moving/{phase}"] for phase in ("swing", "stance")}
        tags["rank_moving/"]["share"] = counts["moving"] / counts["global"]
        tags["rank_moving/"]["least_lift_share"] = min(lifted)
        tags["rank/"]["stance_standing_share"] = 1 - counts["moving/stance"] / (counts["stance"] or math.nan)
        return tags

    def _rng(self, stream: int) -> np.random.Generator:
        # Derived from the iteration, so that how often one measures changes no later figure.
        return np.random.default_rng([self._seed, self._records, stream])

    def _subsample(self, obs: Tensor, rng: np.random.Generator) -> Tensor:
        flat = obs.detach().flatten(0, -2)
        return flat[rng.choice(len(flat), min(len(flat), self._reservoir.overall), replace=False)]

    def _check_indices(self, actions: int, inputs: int) -> None:
        for argument, sets, size in (("leg_actions", self._legs, actions), ("input_groups", self._inputs, inputs)):
            for name, indices in sets.items():
                if not all(0 <= index < size for index in indices):
                    raise ValueError(f"{argument} for {name!r} must lie in 0 to {size - 1}, got {indices}.")


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A stored state as `state_dict` gives it today. The earliest ones lack what the phases of six feet need."""
    if state["version"] > _STATE_VERSION:
        raise ValueError(f"The tracker's state has version {state['version']}: upgrade gaitscope to read it.")
    batches = [{"landed": torch.zeros(len(batch["key"]), dtype=torch.bool)} | batch for batch in state["batches"]]
    return {"contacts": torch.zeros(0, 0, dtype=torch.bool)} | state | {"batches": batches}


def _other_conventions(
    groups: GroupJacobians, probe: Probe, obs: Tensor, scale: Tensor, slope: Tensor, main: dict[str, float]
) -> Families:
    """The ranks under other definitions. Without a normaliser, two of them are the `main` ones."""
    tags = {"rank_per_std/": groups.scaled(scale), "rank_per_state/": groups.per_state()}
    if probe.normalizer is None:
        same = {name: main[name] for name in ("swing", "stance", "gap")}
        return tags | {"rank_raw/": same | {"global": main["global"]}, "rank_no_normalizer/": same}
    return tags | {
        "rank_raw/": groups.scaled(slope),
        "rank_no_normalizer/": groups.through(probe.without_normalizer(), obs),
    }


def _indices(values: Sequence[int]) -> list[int]:
    return [int(value) for value in values]


def _column_blocks(width: int) -> dict[str, list[int]]:
    """Stand-ins for named input groups: up to twelve runs of neighbouring columns."""
    return {f"{part[0]}-{part[-1]}": part.tolist() for part in np.array_split(np.arange(width), min(width, 12))}
