"""The Jacobian of what a network really outputs.

Autograd alone cannot be trusted with someone else's network: it skips whatever is detached, and follows
straight-through estimators. So its result is compared with finite differences, which take over where the two differ.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Network = Callable[[Tensor], Tensor]

_STEPS = (3e-3, 3e-2)
"""Of an input's spread. The first blurs the kinks of ReLU least; the second outlasts the rounding of 16-bit floats."""
_CHECKED_STATES = 32
_TOLERANCE = 0.01


def jacobians(network: Network, inputs: Tensor, held: int = 0) -> tuple[Tensor, bool]:
    """(B, A, D) derivatives at (B, D) inputs, and whether they come from differences. Rows must be independent.

    The last `held` columns of the inputs come on top of the D, and stay as they are.
    """
    width = inputs.shape[1] - held
    # An input that hardly varies still needs a step that float32 can add to it.
    spread = torch.maximum(inputs.std(0, correction=0), 0.1 * inputs.abs().mean(0)).nan_to_num().clamp(min=0.1)
    spread[width:] = 0
    rows = slice(None, None, -(-len(inputs) // _CHECKED_STATES))
    states = inputs[rows]
    direction = torch.randn(states.shape, generator=torch.Generator().manual_seed(0)).to(inputs) * spread
    trials = {step: _along(network, states, step * direction) for step in _STEPS}
    step = min(trials, key=lambda step: float((trials[step][1] / trials[step][0].norm()).nan_to_num(torch.inf)))
    change, bend = trials[step]
    if (exact := _by_autograd(network, inputs)) is not None:
        error = ((exact[rows] * (step * direction)[:, None]).sum(2) - change).norm()
        # Kinks and rounding spoil a difference by less than they bend it.
        if error <= _TOLERANCE * change.norm() + bend or not change.isfinite().all():
            return exact[..., :width], False
    return torch.stack([_by_differences(network, state, torch.diag(step * spread)[:width]) for state in inputs]), True


def _call(network: Network, inputs: Tensor) -> Tensor:
    """(B, A) outputs. The network gets a copy, which it may change in place."""
    outputs = network(inputs.clone())
    if outputs.ndim not in (1, 2) or len(outputs) != len(inputs):
        raise ValueError(f"The policy must map (B, D) to (B, A); {tuple(inputs.shape)} gave {tuple(outputs.shape)}.")
    return outputs.reshape(len(inputs), -1)


@torch.no_grad()
def _along(network: Network, states: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, A) central differences over (B, D) steps, and the norm of the second differences."""
    below, middle, above = _call(network, torch.cat([states - steps, states, states + steps])).chunk(3)
    return (above - below) / 2, (above - 2 * middle + below).norm()


@torch.enable_grad()
def _by_autograd(network: Network, inputs: Tensor) -> Tensor | None:
    """None for a network that autograd cannot follow."""
    inputs = inputs.clone().requires_grad_()
    try:
        # Rows are independent, so one backward pass per output serves the whole batch. Sums stand in for
        # `grad_outputs`, whose first use makes torch import sympy.
        totals = _call(network, inputs).sum(0)
        rows = [torch.autograd.grad(total, inputs, retain_graph=True, materialize_grads=True)[0] for total in totals]
    except RuntimeError:
        return None
    return torch.stack(rows, dim=1).detach()


@torch.no_grad()
def _by_differences(network: Network, state: Tensor, steps: Tensor) -> Tensor:
    above, below = state + steps, state - steps
    return (_call(network, above) - _call(network, below)).T / (above - below).diagonal()  # the steps as rounded
