"""A torch network's inference and training steps, done by the compiled library on the same parameters."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from rsl_rl.modules import EmpiricalNormalization
from torch import Tensor, nn

from ....native import CompilerError, address, thread_team
from ....policies import MLP, Mirrored, PolicyModel, SimBa
from ...config import PPOConfig
from ..optim import FlatAdam, average_across_ranks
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


class FusedNetwork:
    """`network` behind `normalizer`, with its parameters in `adam`. It follows every change to either of them.

    Observations are raw, (B, D) float32. An input wider than the normaliser is several vectors side by side.
    No result depends on `threads`.
    """

    def __init__(
        self,
        network: nn.Module,
        normalizer: EmpiricalNormalization | None,
        adam: FlatAdam,
        log_std: Tensor | None = None,
        bfloat16: bool = False,
        threads: int = 1,
    ) -> None:
        self._library = library.load(bfloat16, target := library.target(bfloat16))
        self._normalizer, self._weights, self._log_std, self.threads = normalizer, adam.weights, log_std, threads
        self._mirror = network.inputs if isinstance(network, Mirrored) else None
        layout = Layout(target.vector_bytes // 4, self._library.panel_width(), self._library.strip_width(), bfloat16)
        plan = Plan(network, adam.parameters, log_std, layout)
        self._plan, self.inputs, self.outputs = plan, plan.input.size, plan.output.size
        self._folds = [np.concatenate(folds) for folds in plan.folds or ()]
        for port, folds in zip((plan.input, plan.output), self._folds, strict=False):
            port.folds = folds.ctypes.data
        self._statistics = [normalizer.get_buffer(name).numpy() for name in ("_mean", "_std")] if normalizer else []
        self._mean, self._scale = np.zeros(self.inputs, np.float32), np.ones(self.inputs, np.float32)
        # These are tensors because torch aligns them to cache lines.
        self._matrices, self._vectors = torch.zeros(len(plan.matrices) >> bfloat16), torch.zeros(len(plan.vectors))
        self._halves = torch.zeros(len(plan.matrices)) if bfloat16 else None
        self._pack_matrices, self._pack_vectors, self._unpack_gradient = (
            Blender(self._library, table) for table in (plan.matrices, plan.vectors, plan.gradient)
        )
        self._chunks, self._packed = torch.zeros(0, plan.slots), torch.zeros_like(self._weights)
        self.gradient = torch.zeros_like(self._weights)  # of the last loss, in the order of `adam.weights`
        sizes = plan.rows, plan.row_size, _TILE_ROWS // plan.rows, plan.forward, len(plan.steps), plan.slots
        arrays = self._matrices.data_ptr(), self._vectors.data_ptr(), self._mean.ctypes.data, self._scale.ctypes.data
        self._network = C.Network(plan.input, plan.output, *sizes, address(plan.steps), *arrays)

    @classmethod
    def of(cls, model: PolicyModel, adam: FlatAdam, bfloat16: bool = False, threads: int = 1) -> "FusedNetwork":
        log_std = None if model.distribution is None else model.log_std
        return cls(model.mlp, model.normalizer, adam, log_std, bfloat16, threads)

    def __call__(self, obs: Tensor) -> Tensor:
        """(B, outputs)."""
        outputs = torch.empty(len(obs), self.outputs)
        self._infer(obs.contiguous(), C.Objective(C.kInfer, outputs=outputs.data_ptr()))
        return outputs

    def act(
        self, obs: Tensor, noise: Tensor, means: Tensor, actions: Tensor, copies: Sequence[tuple[Tensor, Tensor]]
    ) -> None:
        """Write the outputs to `means`, and with `noise` to `actions`. Also make up to two (from, to) `copies`."""
        places = (address(array, len(obs), self.outputs) for array in (means, actions, noise))
        records = [
            C.Record(*(address(x, len(obs), to.shape[1]) for x in (rows, to)), to.shape[1]) for rows, to in copies
        ]
        self._infer(obs, C.Objective(C.kInfer, 0, 0, *places), *records)

    def regress(self, obs: Tensor, targets: Tensor, rows: Tensor | None = None, smooth_l1: bool = False) -> float:
        """The mean squared or smooth L1 error on `rows` of the arrays. Its gradient goes to `gradient`."""
        goal = C.kSmoothL1 if smooth_l1 else C.kSquaredError
        objective = C.Objective(goal, targets=address(targets, len(obs), self.outputs))
        return self._differentiate(obs, rows, objective)[C.kLossSlot]

    def surrogate(
        self, obs: Tensor, rollout: Sequence[Tensor], old_log_std: Tensor, rows: Tensor, clip: float, entropy: float
    ) -> tuple[float, float]:
        """PPO's clipped surrogate loss and the KL divergence on `rows`. `gradient` includes the entropy bonus.

        `rollout` is the (B, A) actions and means, and the (B, 1) log-probabilities and advantages.
        """
        assert self._log_std is not None
        widths, objective = (self.outputs, self.outputs, 1, 1), C.Objective(C.kSurrogate, clip, entropy)
        places = (address(array, len(obs), width) for array, width in zip(rollout, widths, strict=True))
        objective.targets, objective.old_means, objective.old_log_probs, objective.advantages = places
        objective.log_std, objective.old_log_std = self._log_std.data_ptr(), address(old_log_std, self.outputs)
        sums = self._differentiate(obs, rows, objective)
        return sums[C.kLossSlot], sums[C.kDivergenceSlot]

    def descend(self, adam: FlatAdam) -> None:
        """What `adam.step` does, with `gradient`. `adam` is this network's optimiser or a sibling of it."""
        clip = adam.clip_factor(average_across_ranks(self.gradient))
        adam.steps += 1
        arrays = (address(x, len(self.gradient)) for x in (self.gradient, adam.mean, adam.square, adam.weights))
        rate, correction = adam.rate / (1 - 0.9**adam.steps), 1 / (1 - 0.999**adam.steps)
        self._library.adam(len(self.gradient), *arrays, clip, rate, correction)

    def observe(self, batches: Sequence[Tensor]) -> None:
        """What the normaliser's `update` does with these rows and their mirror images. All ranks give as many."""
        normalizer = self._normalizer
        if normalizer is None or not normalizer.training:
            return
        mean, variance, deviation, count = map(normalizer.get_buffer, ("_mean", "_var", "_std", "count"))
        moments, added = torch.zeros(2, mean.numel(), dtype=torch.float64), sum(map(len, batches))
        for rows in batches:
            shape = len(rows), mean.numel()
            self._library.add_moments(address(rows, *shape), *shape, moments[0].data_ptr(), moments[1].data_ptr())
        first, second = average_across_ranks(moments / added)
        if self._mirror:
            first, second, added = (
                (first + self._mirror(first)) / 2,
                (second + second[self._mirror.source]) / 2,
                2 * added,
            )
        added *= torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
        count += added
        rate, shift = added / int(count), first - mean
        mean += rate * shift
        variance += rate * ((second - first.square()).clamp_min(0) - variance + (1 - rate) * shift.square())
        torch.sqrt(variance, out=deviation)

    def _infer(self, obs: Tensor, objective: Any, *records: Any) -> None:
        self._run(obs, C.Job(count=len(obs), chunk=self._network.tile, objective=objective, records=records))

    def _differentiate(self, obs: Tensor, rows: Tensor | None, objective: Any) -> list[float]:
        job = C.Job(count=len(obs), objective=objective)
        if rows is not None:
            indices = np.ascontiguousarray(rows.numpy(), np.int64)
            if len(indices) and indices.view(np.uint64).max() >= len(obs):
                raise IndexError(f"rows must be from 0 to {len(obs) - 1}.")
            job.rows, job.count = indices.ctypes.data, len(indices)
        if not job.count:
            raise ValueError("a minibatch is empty: use fewer ppo.minibatches.")
        # More chunks can use more threads, but each has a gradient to clear and to add: 4 for 256 rows, 16 for 6,144.
        chunks = min(64, 2 ** max(0, int(math.log2(job.count)) // 2 - 2))
        if len(self._chunks) < chunks:
            self._chunks = torch.zeros(chunks, self._plan.slots)
        job.chunk, job.gradients = round_up(-(-job.count // chunks), 8), self._chunks.data_ptr()
        self._run(obs, job)
        self._unpack_gradient(self._chunks, self.gradient)
        return self._chunks[0, : C.kDivergenceSlot + 1].tolist()

    def _run(self, obs: Tensor, job: Any) -> None:
        self._refresh()
        job.network, job.obs = ctypes.addressof(self._network), address(obs, len(obs), self.inputs)
        if self._library.run(job, thread_team(self.threads)):
            raise MemoryError("The fused update could not allocate its working memory.")

    def _refresh(self) -> None:
        """Take over the normaliser's statistics, and pack the weights again if they have changed."""
        if self._normalizer:
            mean, deviation = self._statistics
            self._mean.reshape(-1, mean.size)[:] = mean
            self._scale.reshape(-1, mean.size)[:] = 1 / (deviation + self._normalizer.eps)
        if not self._library.changed(self._weights.data_ptr(), self._packed.data_ptr(), len(self._packed)):
            return
        self._pack_vectors(self._weights, self._vectors)
        self._pack_matrices(self._weights, self._matrices if self._halves is None else self._halves)
        if self._halves is not None:
            self._library.pair_halves(self._halves.data_ptr(), len(self._matrices), self._matrices.data_ptr())
