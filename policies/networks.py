"""Networks for actor and critic: (B, inputs) -> (B, outputs), on observations that are already normalised."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def _linear(inputs: int, outputs: int, initialize: Callable[[Tensor], Tensor]) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    initialize(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _head(inputs: int, outputs: int, gain: float) -> nn.Linear:
    return _linear(inputs, outputs, lambda weight: nn.init.orthogonal_(weight, gain))


class _ELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or x.dtype != torch.float32 or not x.is_cpu or torch.jit.is_tracing():  # pyright: ignore[reportPrivateImportUsage]
            return nn.functional.elu(x, inplace=True)
        # torch's own float32 kernel goes through expm1, which takes longer than the layer's matrix product.
        return torch.maximum(x, x.clamp(max=0).exp_().sub_(1))


class MLP(nn.Sequential):
    """Linear layers with ELU between them."""

    def __init__(self, inputs: int, outputs: int, hidden: Sequence[int] = (128, 128), head_gain: float = 1.0) -> None:
        sizes = [inputs, *hidden]
        layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), _ELU())]
        super().__init__(*layers, _head(sizes[-1], outputs, head_gain))


class _Block(nn.Module):
    def __init__(self, width: int, scale: float, layer_norm: bool, residual: bool) -> None:
        super().__init__()
        self.scale, self.residual = scale, residual
        self.branch = nn.Sequential(
            nn.LayerNorm(width) if layer_norm else nn.Identity(),
            _linear(width, 4 * width, nn.init.kaiming_normal_),
            nn.ReLU(inplace=True),
            _linear(4 * width, width, nn.init.kaiming_normal_),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x.add(self.branch(x), alpha=self.scale) if self.residual else self.branch(x)


class SimBa(nn.Sequential):
    """Lee et al. 2024: a linear embedding, N blocks `x + W2 relu(W1 LayerNorm(x)) / sqrt(N)`, LayerNorm, a head."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 64,
        blocks: int = 1,
        layer_norm: bool = True,
        residual: bool = True,
        head_gain: float = 1.0,
    ) -> None:
        super().__init__(
            _linear(inputs, width, nn.init.orthogonal_),
            *(_Block(width, blocks**-0.5, layer_norm, residual) for _ in range(blocks)),
            nn.LayerNorm(width) if layer_norm else nn.Identity(),
            _head(width, outputs, head_gain),
        )


class GRU(nn.Module):
    """A gated recurrent layer of `width` units (Cho et al. 2014, in the form of torch's `GRUCell`), then an MLP.

    With W x and U h each cut into three: r = sigmoid(W1 x + U1 h), z = sigmoid(W2 x + U2 h), n = tanh(W3 x + r U3 h),
    and the next state is (1 - z) n + z h.
    """

    def __init__(
        self, inputs: int, outputs: int, width: int = 64, hidden: Sequence[int] = (128, 128), head_gain: float = 1.0
    ) -> None:
        super().__init__()
        self.state_size = width
        self.from_input, self.from_state = nn.Linear(inputs, 3 * width), nn.Linear(width, 3 * width)
        self.head = MLP(width, outputs, hidden, head_gain)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [2 * self.state_size, self.state_size]
        (gates, seen), (more, recalled) = self.from_input(x).split(sizes, 1), self.from_state(state).split(sizes, 1)
        reset, keep = (gates + more).sigmoid().split(self.state_size, 1)
        new = (seen + reset * recalled).tanh()
        state = new + keep * (state - new)
        return self.head(state), state
