"""The optimiser of actor, critic and discriminator: Adam, or Muon with Adam."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .network import Network

_NARROW = 16  # Muon leaves a matrix to Adam unless both of its sides are longer
_LEAST_SCALE = 0.02


class NonFiniteLoss(ArithmeticError):
    """A gradient was NaN or infinite. It was not applied."""


def seeded(*keys: int) -> torch.Generator:
    """A CPU generator that depends on `keys` alone, so that no random state needs saving."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0]))


def average_across_ranks(values: Tensor) -> Tensor:
    if dist.is_initialized():
        dist.all_reduce(values)
        values /= dist.get_world_size()
    return values


def step_scale(iteration: int, iterations: int, anneal: float) -> float:
    """The share of the full step in the update after `iteration`: it falls to 2% over the last `anneal` of a run."""
    if not anneal or iteration < (1 - anneal) * iterations:
        return 1.0
    return max(_LEAST_SCALE, (iterations - iteration) / max(anneal * iterations, 1))


class Optimizer:
    """Adam with gradient clipping, on a network's `weights`. With `muon`, large matrices take Muon's step instead.

    Muon (Jordan et al. 2024) orthogonalises a matrix's Nesterov momentum, which is Adam's first moment. Its step of
    rate x 0.2 sqrt(longer side) is about as large as Adam's (Liu et al. 2025), so the two share one rate.
    torch.optim is avoided because it imports torch's compiler, which takes over a second.
    """

    def __init__(self, name: str, network: Network, rate: float, max_norm: float = np.inf, muon: bool = False) -> None:
        self.name, self.network, self.rate, self.max_norm, self.steps = name, network, rate, max_norm, 0
        self.mean, self.square = torch.zeros_like(network.weights), torch.zeros_like(network.weights)
        self._count = network.weights.new_zeros(())
        arrays, start, cuts = (network.weights, network.gradient, self.mean, self.square), 0, [0]
        self._matrices: list[list[Tensor]] = []  # the weights, gradient and mean of each
        for parameter in network.parameters:
            end = start + parameter.numel()
            if muon and parameter.ndim == 2 and min(parameter.shape) > _NARROW:
                self._matrices.append([array[start:end].view_as(parameter) for array in arrays[:3]])
                cuts += [start, end]
            start = end
        spans = [(first, end) for first, end in list(pairwise([*cuts, start]))[::2] if first < end]
        self._adam = [[array[first:end] for first, end in spans] for array in arrays]

    def step(self, scale: float = 1.0) -> None:
        """Descend the ranks' mean gradient at `scale` times the rate. Raises `NonFiniteLoss` before any change."""
        gradient, rate = average_across_ranks(self.network.gradient), scale * self.rate
        if not math.isfinite(norm := float(torch.linalg.vector_norm(gradient))):
            raise NonFiniteLoss(f"the {self.name}'s loss is not finite")
        if norm > self.max_norm:
            gradient *= self.max_norm / (norm + 1e-6)
        self.steps += 1
        if self._adam[0]:
            counts = [self._count.fill_(self.steps)] * len(self._adam[0])
            options: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
            torch._fused_adam_(*self._adam, [], counts, lr=rate, weight_decay=0.0, **options)  # pyright: ignore
        if self._matrices:
            updates = [slope.lerp_(mean.lerp_(slope, 0.1), 0.9) for _, slope, mean in self._matrices]
            self.network.orthogonalize(updates)
            for weights, update, _ in self._matrices:
                weights.add_(update, alpha=-rate * 0.2 * math.sqrt(max(update.shape)))

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "square": self.square, "steps": self.steps, "rate": self.rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])
        self.steps, self.rate = state["steps"], state["rate"]
