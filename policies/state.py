"""Networks that remember. Their state is one (B, state_size) float32 tensor, which is zeros at an episode's start."""

import inspect

from torch import Tensor, nn


def state_size(network: nn.Module) -> int:
    """A network declares its state by `state_size` and by `forward(x, state) -> (outputs, next state)`. Else it is 0.

    Both are needed, since many feed-forward networks keep the size of their input under that name.
    """
    size = getattr(network, "state_size", 0)
    return size if size and len(inspect.signature(network.forward).parameters) > 1 else 0


def step(network: nn.Module, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs and the next state of any network. A feed-forward one has a state of (B, 0)."""
    return network(x, state) if state.shape[1] else (network(x), state)
