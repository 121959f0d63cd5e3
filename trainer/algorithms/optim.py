"""The optimiser of actor, critic and discriminator: Adam, or Muon with Adam."""

import math
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .network import Network, Part

_NARROW = 16  # Muon leaves a matrix to Adam unless both of its sides are longer
_LONG = 16384  # weights that are worth a thread of their own under Adam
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


def _orthogonalized(matrix: Tensor, bfloat16: bool) -> Tensor:
    """Muon's five Newton-Schulz steps, which bring a matrix's singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T, bfloat16).T
    x = (matrix / matrix.norm().clamp_min(1e-7)).to(torch.bfloat16 if bfloat16 else torch.float32)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimizer:
    """Adam with gradient clipping, on a network's `weights`. With `muon`, large matrices take Muon's step instead.

    Muon (Jordan et al. 2024) orthogonalises a matrix's Nesterov momentum, which is Adam's first moment. Its step of
    rate x 0.2 sqrt(longer side) is about as large as Adam's (Liu et al. 2025), so the two share one rate.
    torch.optim is avoided because it imports torch's compiler, which takes over a second.
    """

    def __init__(self, name: str, network: Network, rate: float, max_norm: float = np.inf, muon: bool = False) -> None:
        self.name, self.network, self.rate, self.max_norm, self.steps = name, network, rate, max_norm, 0
        self.mean, self.square = torch.zeros_like(network.weights), torch.zeros_like(network.weights)
        parts, start = list[Part](), 0
        for parameter in network.parameters:
            if muon and parameter.ndim == 2 and min(parameter.shape) > _NARROW:
                parts.append(Part(start, *parameter.shape))
            elif parts and parts[-1].rows == 1 and parts[-1].columns < _LONG:
                parts[-1] = parts[-1]._replace(columns=parts[-1].columns + parameter.numel())
            else:
                parts.append(Part(start, 1, parameter.numel()))
            start += parameter.numel()
        self._parts, self._descend = parts, network.compiled_step(self.mean, self.square, parts)

    def step(self, scale: float = 1.0) -> None:
        """Descend the ranks' mean gradient at `scale` times the rate. Raises `NonFiniteLoss` before any change."""
        average_across_ranks(self.network.gradient)
        if not (self._descend or self._descend_in_torch)(scale * self.rate, self.max_norm, self.steps + 1):
            raise NonFiniteLoss(f"the {self.name}'s loss is not finite")
        self.steps += 1

    def _descend_in_torch(self, rate: float, max_norm: float, steps: int) -> bool:
        network, rows = self.network, []
        if not math.isfinite(norm := float(torch.linalg.vector_norm(network.gradient))):
            return False
        if norm > max_norm:
            network.gradient *= max_norm / (norm + 1e-6)
        arrays = network.weights, network.gradient, self.mean, self.square
        for start, *shape in self._parts:
            weights, slope, mean, _ = views = [array[start : start + math.prod(shape)].view(shape) for array in arrays]
            if shape[0] == 1:
                rows.append(views)
            else:
                update = _orthogonalized(slope.lerp_(mean.lerp_(slope, 0.1), 0.9), network.bfloat16)
                weights.add_(update, alpha=-rate * 0.2 * math.sqrt(max(shape)))
        if rows:
            counts = [self.mean.new_full((), steps)] * len(rows)
            options: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
            torch._fused_adam_(*zip(*rows, strict=True), [], counts, lr=rate, weight_decay=0.0, **options)  # pyright: ignore
        return True

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "square": self.square, "steps": self.steps, "rate": self.rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])
        self.steps, self.rate = state["steps"], state["rate"]
