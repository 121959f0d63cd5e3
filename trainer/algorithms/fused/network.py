"""A torch network's inference and training steps, done by the compiled library on the same parameters."""

import ctypes
import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....native import CompilerError, address, thread_team
from ....policies import MLP, Mirrored, PolicyModel, SimBa
from ...config import PPOConfig
from ..network import Model, Network
from ..rollout import Rollout
from . import library
from .library import C
from .packing import Blender, Layout, round_up
from .plan import Plan

_TILE_ROWS = 128  # at most csrc/interface.h's kMostSamples


def why_not_fused(actor: PolicyModel, critic: PolicyModel, config: PPOConfig, device: str = "cpu") -> str | None:
    """The reason why these networks need autograd, or None. It builds the library, if the cache lacks it."""
    if torch.device(device).type != "cpu":
        return f"the device is {device}, not the CPU"
    if config.lipschitz:
        return "the Lipschitz penalty needs second derivatives"
    for name, model in (("actor", actor), ("critic", critic)):
        network = model.mlp.network if isinstance(model.mlp, Mirrored) else model.mlp
        if type(network) not in (MLP, SimBa):
            return f"the {name} is a {type(network).__name__}, not the shipped MLP or SimBa"
        if isinstance(model.mlp, Mirrored) and len(list(network.children())) == 1:
            return f"the {name} is mirrored and has no hidden layer"
        if not all(parameter.requires_grad and parameter.dtype == torch.float32 for parameter in model.parameters()):
            return f"the {name} has parameters that are frozen or not float32"
    bfloat16 = config.precision == "bfloat16"
    try:
        library.load(bfloat16, library.target(bfloat16))
    except CompilerError as error:
        return " ".join(str(error).split())
    return None


class FusedNetwork(Network):
    """A shipped MLP or SimBa, or the discriminator, computed by the C++ library. No result depends on `threads`."""

    def __init__(self, model: Model, bfloat16: bool = False, threads: int = 1) -> None:
        super().__init__(model, bfloat16)
        self._library = library.load(bfloat16, target := library.target(bfloat16))
        self._team, normalizer = thread_team(threads), model.normalizer
        layout = Layout(target.vector_bytes // 4, self._library.panel_width(), self._library.strip_width(), bfloat16)
        plan = Plan(model.mlp, self.parameters, self.log_std, layout)
        self._plan, self.inputs, self.outputs = plan, plan.input.size, plan.output.size
        self._folds = [np.concatenate(folds) for folds in plan.folds or ()]
        for port, folds in zip((plan.input, plan.output), self._folds, strict=False):
            port.folds = address(folds)
        self._statistics = [normalizer.get_buffer(name).numpy() for name in ("_mean", "_std")] if normalizer else []
        self._mean, self._scale = np.zeros(self.inputs, np.float32), np.ones(self.inputs, np.float32)
        # These are tensors because torch aligns them to cache lines.
        self._matrices, self._vectors = torch.zeros(len(plan.matrices) >> bfloat16), torch.zeros(len(plan.vectors))
        self._halves = torch.zeros(len(plan.matrices)) if bfloat16 else None
        self._pack_matrices, self._pack_vectors, self._unpack_gradient = (
            Blender(self._library, table, self._team) for table in (plan.matrices, plan.vectors, plan.gradient)
        )
        self._chunks, self._packed = torch.zeros(0, plan.slots), torch.zeros_like(self.weights)
        sizes = plan.rows, plan.row_size, _TILE_ROWS // plan.rows, plan.forward, len(plan.steps), plan.slots
        arrays = address(self._matrices), address(self._vectors), address(self._mean), address(self._scale)
        self._network = C.Network(plan.input, plan.output, *sizes, address(plan.steps), *arrays)

    def __call__(self, obs: Tensor) -> Tensor:
        outputs = torch.empty(len(obs), self.outputs)
        self._infer(obs.contiguous(), C.Objective(C.kInfer, outputs=address(outputs)))
        return outputs

    def act(self, rollout: Rollout, index: int, actor_obs: Tensor, critic_obs: Tensor) -> None:
        count, sources = len(actor_obs), (actor_obs.contiguous(), critic_obs.contiguous())
        places = (address(x[index], count, self.outputs) for x in (rollout.means, rollout.actions, rollout.noise))
        records = [
            C.Record(address(source, count, to.shape[1]), address(to, count, to.shape[1]), to.shape[1])
            for source, to in zip(sources, (rollout.actor_obs[index], rollout.critic_obs[index]), strict=True)
        ]
        self._infer(sources[0], C.Objective(C.kInfer, 0, 0, *places), *records)

    def acting_jobs(self, rollout: Rollout, groups: Sequence[slice]) -> tuple[int, Any]:
        """For a native caller: the address of the library's `run`, and its job for each step and group of robots.

        A job fills the means and actions of its rows of `actor_obs`. Call `refresh` before running any.
        """
        jobs = (C.Job * (len(rollout.actions) * len(groups)))()
        arrays = [values.numpy() for values in (rollout.actor_obs, rollout.means, rollout.actions, rollout.noise)]
        for job, (step, rows) in zip(jobs, product(range(len(rollout.actions)), groups), strict=True):
            job.obs, *places = (address(values[step, rows]) for values in arrays)
            job.network, job.objective = ctypes.addressof(self._network), C.Objective(C.kInfer, 0, 0, *places)
            job.count, job.chunk = rows.stop - rows.start, self._network.tile
        return ctypes.cast(self._library.run, ctypes.c_void_p).value or 0, jobs

    def regress(self, obs: Tensor, targets: Tensor, rows: Tensor, smooth_l1: bool = False) -> float:
        goal = C.kSmoothL1 if smooth_l1 else C.kSquaredError
        objective = C.Objective(goal, targets=address(targets, len(obs), self.outputs))
        return self._differentiate(obs, rows, objective)[C.kLossSlot]

    def surrogate(self, rollout: Rollout, rows: Tensor, clip: float, entropy: float) -> tuple[float, float]:
        obs, shape, objective = (
            rollout.actor_obs.flatten(0, 1),
            rollout.done.shape[:2],
            C.Objective(C.kSurrogate, clip, entropy),
        )
        objective.targets, objective.old_means = (
            address(x, *shape, self.outputs) for x in (rollout.actions, rollout.means)
        )
        objective.old_log_probs, objective.advantages = address(rollout.log_probs), address(rollout.advantages)
        objective.log_std, objective.old_log_std = (address(x, self.outputs) for x in (self.log_std, rollout.log_std))
        sums = self._differentiate(obs, rows, objective)
        return sums[C.kLossSlot], sums[C.kDivergenceSlot]

    def orthogonalize(self, matrices: list[Tensor]) -> None:
        listed = (C.Matrix * len(matrices))(*[(address(x, *x.shape), *x.shape) for x in matrices])
        if self._library.orthogonalize(listed, len(matrices), self._team):
            raise MemoryError("Muon could not allocate its working memory.")

    def _infer(self, obs: Tensor, objective: Any, *records: Any) -> None:
        self._run(obs, C.Job(count=len(obs), chunk=self._network.tile, objective=objective, records=records))

    def _differentiate(self, obs: Tensor, rows: Tensor, objective: Any) -> list[float]:
        if not len(indices := np.ascontiguousarray(rows.numpy(), np.int64)):
            raise ValueError("a minibatch is empty: use fewer ppo.minibatches.")
        if indices.view(np.uint64).max() >= len(obs):
            raise IndexError(f"rows must be from 0 to {len(obs) - 1}.")
        job = C.Job(rows=address(indices), count=len(indices), objective=objective)
        # Each chunk has a gradient to clear and to add: 4 chunks for 256 rows, 16 for 6,144.
        chunks = min(64, 2 ** max(0, int(math.log2(job.count)) // 2 - 2))
        job.chunk, job.by_tile = (
            round_up(-(-job.count // chunks), 8),
            self._team.size > chunks and not self._plan.sparse,
        )
        pieces = chunks * (-(-job.chunk // self._network.tile) if job.by_tile else 1)
        if len(self._chunks) < pieces:
            self._chunks = torch.zeros(pieces, self._plan.slots)
        job.gradients = address(self._chunks)
        self._run(obs, job)
        self._unpack_gradient(self._chunks, self.gradient)
        return self._chunks[0, : C.kDivergenceSlot + 1].tolist()

    def _run(self, obs: Tensor, job: Any) -> None:
        self.refresh()
        job.network, job.obs = ctypes.addressof(self._network), address(obs, len(obs), self.inputs)
        if self._library.run(job, self._team):
            raise MemoryError("The fused update could not allocate its working memory.")

    def refresh(self) -> None:
        """Take over the normaliser's statistics, and pack the weights again if they have changed."""
        if normalizer := self.model.normalizer:
            mean, deviation = self._statistics
            self._mean.reshape(-1, mean.size)[:] = mean
            self._scale.reshape(-1, mean.size)[:] = 1 / (deviation + normalizer.eps)
        if not self._library.changed(address(self.weights), address(self._packed), len(self._packed)):
            return
        self._pack_vectors(self.weights, self._vectors)
        self._pack_matrices(self.weights, self._matrices if self._halves is None else self._halves)
        if self._halves is not None:
            self._library.pair_halves(address(self._halves), len(self._matrices), address(self._matrices))
