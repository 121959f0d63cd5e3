"""The shipped GRU in the compiled library: it acts, and backpropagates through time. csrc/gru.h runs it."""

import ctypes
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ....native import address, zeros
from ..recurrent import Past, RecurrentNetwork
from ..rollout import Rollout
from .library import C
from .network import FusedNetwork
from .packing import round_up
from .plan import Plan

_ROWS = 8  # of one step in a tile: enough for the product with the state, and all its steps stay in the cache
_CHUNKS = 8


class GruPlan(Plan):
    """All layers work on a whole tile as usual, except for the product with the state, which `cell` has."""

    def _add_steps(self, network: Any) -> None:
        width = network.state_size
        gates = self._first(network.from_input, C.kSet)
        before, recalled, after, carried = (self._reserve(size * width) for size in (1, 3, 1, 1))
        first = len(self._backward)
        self._linear(before, recalled, *self._weights(network.from_state), C.kSet, C.kAdd)
        recall, back = self._forward.pop(), self._backward.pop(first)
        back.target = carried  # the weights' gradient still needs `before`
        places = gates, before, recalled, after, carried
        self.cell = C.Cell(width, *places, len(self._forward), len(self._backward), recall, back)

        *layers, last = list(network.head)[::2]
        place, through = after, C.kSet
        for layer in layers:
            source, place = place, self._reserve(layer.out_features)
            self._linear(source, place, *self._weights(layer), C.kElu, through)
            through = C.kThroughElu
        self._head(last, place, through)


class FusedGru(RecurrentNetwork, FusedNetwork):
    """No result depends on the number of threads."""

    plan_type = GruPlan

    @cached_property
    def _chunks(self) -> Tensor:
        return zeros(_CHUNKS, self._kernel.plan.slots)

    def step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        obs, states, means = obs.contiguous(), torch.stack([state, state]), torch.empty(len(obs), self.outputs)
        job = self._job(obs, states, None, C.Objective(C.kInfer, outputs=address(means)))
        job.count = len(obs)
        self._run_job(job)
        return means, states[1]

    def acting_jobs(self, rollout: Rollout, groups: Sequence[slice]) -> tuple[int, Any]:
        steps, robots, _ = rollout.done.shape
        objective = C.Objective(C.kInfer, 0, 0, *map(address, (rollout.means, rollout.actions, rollout.noise)))
        job = self._job(rollout.actor_rows, rollout.states, rollout.done, objective)
        jobs = (C.Runs * (steps * len(groups)))(*[job] * (steps * len(groups)))
        for job, (step, rows) in zip(jobs, product(range(steps), groups), strict=True):
            job.first, job.count = step * robots + rows.start, rows.stop - rows.start
        return ctypes.cast(self._library.run_recurrent, ctypes.c_void_p).value or 0, jobs

    def imitate(self, obs: Tensor, targets: Tensor, past: Past, rows: Tensor) -> float:
        objective = C.Objective(C.kSmoothL1, targets=address(targets, len(obs), self.outputs))
        return self._backpropagate(self._job(obs, *past, objective), rows)[C.kLossSlot]

    def _differentiate(self, rollout: Rollout, rows: Tensor, objective: Any) -> list[float]:
        return self._backpropagate(self._job(rollout.actor_rows, rollout.states, rollout.done, objective), rows)

    def _job(self, obs: Tensor, states: Tensor, ended: Tensor | None, objective: Any) -> Any:
        """One that acts for a single step, until its rows say otherwise."""
        cell, tile = self._kernel.plan.cell, self._kernel.network.tile  # pyright: ignore[reportAttributeAccessIssue]
        job = C.Runs(ctypes.addressof(self._kernel.network), cell, objective, length=1, tile=tile, chunk=tile)
        job.obs, job.robots = address(obs, len(obs), self.inputs), states.shape[1]
        job.states = address(states, *states.shape[:2], self._kernel.plan.rows * cell.width)
        job.ended = None if ended is None else address(ended)
        return job

    def _backpropagate(self, job: Any, rows: Tensor) -> list[float]:
        starts = rows[0].contiguous()
        job.starts, (job.length, job.count), job.tile = address(starts), rows.shape, _ROWS // self._kernel.plan.rows
        job.chunk = round_up(-(-job.count // _CHUNKS), job.tile)
        job.gradients, job.gradient = address(self._chunks), address(self.gradient)
        job.packing = ctypes.addressof(self._kernel.packing)
        self._run_job(job)
        return self._chunks[0, : C.kLogStdSlot].tolist()

    def _run_job(self, job: Any) -> None:
        self.refresh()
        if self._library.run_recurrent(job, self._team):
            raise MemoryError("The fused GRU could not allocate its working memory.")
