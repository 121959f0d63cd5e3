"""A torch network's inference and training steps, done by the compiled library on the same parameters."""

import ctypes
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....native import CompilerError, address, thread_team
from ....policies import GRU, MLP, Mirrored, PolicyModel, SimBa
from ...config import PPOConfig
from ..network import Descend, Model, Network, Part
from ..rollout import Rollout
from . import library
from .kernel import Kernel
from .library import C
from .packing import LINE, Layout
from .plan import Plan, SlopePlan


def why_not_fused(actor: PolicyModel, critic: PolicyModel, config: PPOConfig, device: str = "cpu") -> str | None:
    """The reason why these networks need autograd, or None. It builds the library, if the cache lacks it."""
    if torch.device(device).type != "cpu":
        return f"the device is {device}, not the CPU"
    if config.lipschitz:
        return "the Lipschitz penalty needs second derivatives"
    for name, model in (("actor", actor), ("critic", critic)):
        network = model.mlp.network if isinstance(model.mlp, Mirrored) else model.mlp
        if type(network) not in (MLP, SimBa, GRU):
            return f"the {name} is a {type(network).__name__}, not the shipped MLP, SimBa or GRU"
        if isinstance(network, GRU) and network.state_size % LINE:
            return f"the GRU's width is not a multiple of {LINE}"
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

    plan_type = Plan

    def __init__(self, model: Model, bfloat16: bool = False, threads: int = 1) -> None:
        super().__init__(model, bfloat16)
        self._library, self._team = library.load(bfloat16, target := library.target(bfloat16)), thread_team(threads)
        widths = target.vector_bytes // 4, self._library.panel_width(), self._library.strip_width()
        self._layout = Layout(*widths, bfloat16)
        self._kernel = self._bind(self.plan_type)
        self.inputs, self.outputs = self._kernel.plan.input.size, self._kernel.plan.output.size

    def _bind(self, plan_type: type[Plan]) -> Kernel:
        plan = plan_type(self.model.mlp, self.parameters, self.log_std, self._layout)
        return Kernel(plan, self.weights, self.model.normalizer, self._library, self._team)

    @cached_property
    def _slope_kernel(self) -> Kernel:
        return self._bind(SlopePlan)

    def __call__(self, obs: Tensor) -> Tensor:
        outputs = torch.empty(len(obs), self.outputs)
        self._kernel.infer(obs.contiguous(), C.Objective(C.kInfer, outputs=address(outputs)))
        return outputs

    def act(self, rollout: Rollout, index: int, actor_obs: Tensor, critic_obs: Tensor) -> None:
        count, sources = len(actor_obs), (actor_obs.contiguous(), critic_obs.contiguous())
        places = (address(x[index], count, self.outputs) for x in (rollout.means, rollout.actions, rollout.noise))
        records = [
            C.Record(address(source, count, to.shape[1]), address(to, count, to.shape[1]), to.shape[1])
            for source, to in zip(sources, (rollout.actor_obs[index], rollout.critic_obs[index]), strict=True)
        ]
        self._kernel.infer(sources[0], C.Objective(C.kInfer, 0, 0, *places), *records)

    def acting_jobs(self, rollout: Rollout, groups: Sequence[slice]) -> tuple[int, Any]:
        """For a native caller: the address of the library's `run`, and its job for each step and group of robots.

        A job fills the means and actions of its rows of `actor_obs`. Call `refresh` before running any.
        """
        jobs = (C.Job * (len(rollout.actions) * len(groups)))()
        arrays = [values.numpy() for values in (rollout.actor_obs, rollout.means, rollout.actions, rollout.noise)]
        for job, (step, rows) in zip(jobs, product(range(len(rollout.actions)), groups), strict=True):
            job.obs, *places = (address(values[step, rows]) for values in arrays)
            job.network, job.objective = ctypes.addressof(self._kernel.network), C.Objective(C.kInfer, 0, 0, *places)
            job.count, job.chunk = rows.stop - rows.start, self._kernel.network.tile
        return ctypes.cast(self._library.run, ctypes.c_void_p).value or 0, jobs

    def regress(self, obs: Tensor, targets: Tensor, rows: Tensor, smooth_l1: bool = False) -> float:
        goal = C.kSmoothL1 if smooth_l1 else C.kSquaredError
        objective = C.Objective(goal, targets=address(targets, len(obs), self.outputs))
        return self._kernel.differentiate(obs, rows, objective, self.gradient)[C.kLossSlot]

    def surrogate(self, rollout: Rollout, rows: Tensor, clip: float, entropy: float) -> tuple[float, float, float]:
        shape, objective = rollout.done.shape[:2], C.Objective(C.kSurrogate, clip, entropy)
        objective.targets, objective.old_means = (
            address(x, *shape, self.outputs) for x in (rollout.actions, rollout.means)
        )
        objective.old_log_probs, objective.advantages = address(rollout.log_probs), address(rollout.advantages)
        objective.log_std, objective.old_log_std = (address(x, self.outputs) for x in (self.log_std, rollout.log_std))
        sums = self._differentiate(rollout, rows, objective)
        return sums[C.kLossSlot], sums[C.kDivergenceSlot], sums[C.kClippedSlot]

    def _differentiate(self, rollout: Rollout, rows: Tensor, objective: Any) -> list[float]:
        return self._kernel.differentiate(rollout.actor_rows, rows, objective, self.gradient)

    def penalize_slope(self, obs: Tensor, weight: float) -> float:
        gradient, count = torch.empty_like(self.gradient), len(obs)
        objective = C.Objective(C.kSquaredError, targets=address(targets := torch.zeros_like(obs)))
        mean = self._slope_kernel.differentiate(obs, torch.arange(count), objective, gradient)[C.kLossSlot]
        self.gradient.add_(gradient, alpha=weight * targets.shape[1])
        return weight * targets.shape[1] * mean

    def moments(self, obs: Tensor) -> Tensor:
        (blocks, rows, width), first = obs.shape, address(obs[0], *obs.shape[1:])
        out = torch.empty(blocks, 2, width)
        self._library.moments(first, blocks, obs.stride(0), rows, width, address(out), self._team)
        return out

    def compiled_step(self, mean: Tensor, square: Tensor, parts: list[Part]) -> Descend:
        listed = np.array(sorted(parts, key=lambda part: -part.rows), np.dtype(C.Part))  # Muon's take longest
        arrays = self.weights, self.gradient, mean, square, listed
        descent = C.Descent(*map(address, arrays), len(mean), len(listed))

        def step(rate: float, max_norm: float, steps: int, _kept: object = arrays) -> bool:
            descent.rate, descent.max_norm, descent.steps = rate, max_norm, steps
            if (status := self._library.descend(descent, self._team)) == C.kOutOfMemory:
                raise MemoryError("Muon could not allocate its working memory.")
            return status == C.kDone

        return step

    def refresh(self) -> None:
        """Take over the normaliser's statistics, and pack the weights again if they have changed."""
        self._kernel.refresh()
