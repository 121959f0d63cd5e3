"""The states of recurrent policies. A row of such a policy is an observation, and then its state at that time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Advance = Callable[[Tensor], Tensor]
"""(B, D + S) rows -> the next (B, S) state."""
FORGETTING = 50
"""Steps after which a wrong first state is taken not to matter."""


@torch.no_grad()
def with_states(advance: Advance, obs: Tensor, size: int, resets: Tensor | None = None) -> Tensor:
    """(T, N, D + size) rows from (T, N, D) observations, by playing these to the policy in order.

    States start as zeros, and again at the (T, N) `resets`, which mark episodes' first steps. An observation that is
    not finite leaves the state as it was.
    """
    rows = torch.cat([obs, obs.new_zeros(*obs.shape[:2], size)], 2)
    states, whole = rows[..., obs.shape[2] :], obs.isfinite().all(2, keepdim=True)
    for step in range(len(obs) - 1 if size else 0):
        states[step + 1] = torch.where(whole[step], advance(rows[step].nan_to_num(0, 0, 0)), states[step])
        if resets is not None:
            states[step + 1, resets[step + 1]] = 0
    return rows


class RslMemory:
    """The hidden state that a recurrent module of rsl_rl keeps, as (B, size), with all layers and any cells."""

    def __init__(self, holder: Any) -> None:
        self._holder, self._rnn = holder, holder.rnn
        self._name = "hidden_state" if hasattr(holder, "hidden_state") else "hidden_states"
        self.size = state_size(self._rnn)

    def read(self, count: int) -> Tensor:
        """A copy of the state with which the module takes its next `count` observations."""
        hidden = getattr(self._holder, self._name)
        return self._rnn.weight_ih_l0.new_zeros(count, self.size) if hidden is None else flat_state(hidden)

    def call(self, method: Callable[[Any], Tensor], obs: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        """What a method that uses the module gives in this state, and the next state. The module keeps its own."""
        own = getattr(self._holder, self._name)
        setattr(self._holder, self._name, torch_state(self._rnn, state))
        try:
            with torch.backends.cudnn.flags(enabled=False):  # cuDNN differentiates only in training mode
                return method(obs), self.read(len(state))
        finally:
            setattr(self._holder, self._name, own)


def state_size(rnn: nn.RNNBase) -> int:
    return rnn.num_layers * rnn.hidden_size * (1 + isinstance(rnn, nn.LSTM))


def flat_state(hidden: Tensor | tuple[Tensor, ...]) -> Tensor:
    """(B, S) from the (layers, B, units) of a torch GRU, or the two of an LSTM."""
    return torch.cat([layer for part in ([hidden] if isinstance(hidden, Tensor) else hidden) for layer in part], 1)


def torch_state(rnn: nn.RNNBase, state: Tensor) -> Any:
    """The reverse."""
    layers = torch.stack(state.split(rnn.hidden_size, 1))
    return layers.chunk(2) if isinstance(rnn, nn.LSTM) else layers
