"""One gradient step, the same for actor, critic and discriminator."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn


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


class FlatAdam:
    """Adam with gradient clipping, on parameters that are views of one vector.

    Our networks are so small that a step on separate tensors is mostly Python; here it is a handful of calls, and
    processes exchange one buffer. Move the module to its device first.
    """

    def __init__(self, name: str, parameters: Iterable[nn.Parameter], rate: float, max_norm: float = np.inf) -> None:
        self.name, self.rate, self.max_norm = name, rate, max_norm
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)
        self.mean, self.square, self.steps = torch.zeros_like(self.weights), torch.zeros_like(self.weights), 0

    def sibling(self, name: str) -> "FlatAdam":
        """An optimiser with moments of its own on the same vector; a new `FlatAdam` would take the parameters away."""
        other = copy.copy(self)
        other.name, other.mean, other.square = name, torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        other.steps = 0
        return other

    def step(self, outputs: Tensor | list[Tensor], gradients: list[Tensor | None] | None = None) -> None:
        """Descend a loss, or `outputs` whose gradients are known already."""
        parts = torch.autograd.grad(outputs, self.parameters, gradients, materialize_grads=True)  # pyright: ignore
        gradient = average_across_ranks(torch.cat([part.reshape(-1) for part in parts]))
        gradient *= self.clip_factor(gradient)
        self.steps += 1
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_(gradient.square_(), 0.001)
        spread = (self.square / (1 - 0.999**self.steps)).sqrt_().add_(1e-8)
        self.weights.addcdiv_(self.mean, spread, value=-self.rate / (1 - 0.9**self.steps))

    def clip_factor(self, gradient: Tensor) -> float:
        """What brings `gradient` down to `max_norm`. Raises `NonFiniteLoss` if nothing does."""
        norm = float(torch.linalg.vector_norm(gradient))
        if not np.isfinite(norm):
            raise NonFiniteLoss(f"the {self.name}'s loss is not finite")
        return self.max_norm / (norm + 1e-6) if norm > self.max_norm else 1.0

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "square": self.square, "steps": self.steps, "rate": self.rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])
        self.steps, self.rate = state["steps"], state["rate"]
