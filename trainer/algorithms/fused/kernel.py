"""A plan, bound to the library and to a model's parameters."""

import ctypes
import math
from typing import Any

import numpy as np
import torch
from rsl_rl.modules import EmpiricalNormalization
from torch import Tensor

from ....native import address, zeros
from .library import C
from .packing import LineTable, round_up
from .plan import Plan

_TILE_ROWS = 128  # at most csrc/interface.h's kMostSamples


class Kernel:
    """Runs jobs on a plan's steps. Each job first takes over what has changed in `weights` and the `normalizer`."""

    def __init__(
        self,
        plan: Plan,
        weights: Tensor,
        normalizer: EmpiricalNormalization | None,
        library: ctypes.CDLL,
        team: Any,
    ) -> None:
        self.plan, self.library, self.team, inputs = plan, library, team, plan.input.size
        self._folds = [np.concatenate(folds) for folds in plan.folds or ()]
        for port, folds in zip((plan.input, plan.output), self._folds, strict=False):
            port.folds = address(folds)
        self._tables = [LineTable(*plan.matrices), LineTable(plan.vectors), LineTable(plan.gradient)]
        matrices, vectors, _ = tables = [table.struct for table in self._tables]
        # These are tensors because torch aligns them to cache lines.
        self._arrays = torch.zeros(matrices.size), torch.zeros(vectors.size), torch.zeros(inputs), torch.ones(inputs)
        sizes = plan.rows, plan.row_size, _TILE_ROWS // plan.rows, plan.forward, len(plan.steps), plan.slots
        self.network = C.Network(plan.input, plan.output, *sizes, address(plan.steps), *map(address, self._arrays))
        self.network.cosine = 0 if plan.clock is None else plan.clock + 1
        self._weights, self._packed, self._chunks = weights, torch.zeros_like(weights), zeros(1, plan.slots).numpy()
        self.packing = packing = C.Packing(*tables, address(weights), address(self._packed), len(weights))
        if normalizer:
            self._statistics = mean, deviation = [normalizer.get_buffer(name) for name in ("_mean", "_std")]
            packing.mean, packing.deviation = address(mean), address(deviation)
            packing.statistics, packing.epsilon = mean.numel(), normalizer.eps

    def refresh(self) -> None:
        """For a native caller, whose jobs do not."""
        self.library.pack(self.packing, self.network, self.team)

    def infer(self, obs: Tensor, objective: Any, *records: Any) -> None:
        self._run(obs, C.Job(count=len(obs), chunk=self.network.tile, objective=objective, records=records))

    def differentiate(self, obs: Tensor, rows: Tensor, objective: Any, gradient: Tensor) -> list[float]:
        """Set `gradient` to that of the mean loss on `rows`. Returns the sums in the first slots."""
        if not len(rows):
            raise ValueError("a minibatch is empty: use fewer ppo.minibatches.")
        indices = np.ascontiguousarray(rows.numpy(), np.int64)
        job = C.Job(rows=address(indices), count=len(indices), limit=len(obs), objective=objective)
        # Each chunk has a gradient to clear and to add: 4 chunks for 256 rows, 16 for 6,144.
        chunks = min(64, 2 ** max(0, int(math.log2(job.count)) // 2 - 2))
        job.chunk, job.by_tile = round_up(-(-job.count // chunks), 8), self.team.size > chunks and not self.plan.sparse
        pieces = chunks * (-(-job.chunk // self.network.tile) if job.by_tile else 1)
        if len(self._chunks) < pieces:
            self._chunks = zeros(pieces, self.plan.slots).numpy()
        job.gradients, job.gradient = address(self._chunks), address(gradient)
        self._run(obs, job)
        return self._chunks[0, : C.kLogStdSlot].tolist()

    def _run(self, obs: Tensor, job: Any) -> None:
        job.network, job.packing = ctypes.addressof(self.network), ctypes.addressof(self.packing)
        job.obs = address(obs, len(obs), self.plan.input.size)
        if (status := self.library.run(job, self.team)) == C.kRefused:
            raise IndexError(f"rows must be from 0 to {len(obs) - 1}.")
        if status:
            raise MemoryError("The fused update could not allocate its working memory.")
