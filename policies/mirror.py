"""Left-right symmetry, built into a network by averaging it with its mirror image."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .state import state_size

_CLOCK_OFF = 0.25  # a running clock's squared length is 1 or more, normalised or not


class Reflection(nn.Module):
    """A signed permutation of the last axis that is its own inverse: out[i] = sign[i] * x[source[i]]."""

    source: Tensor
    sign: Tensor

    def __init__(self, source: ArrayLike, sign: ArrayLike) -> None:
        super().__init__()
        self.register_buffer("source", torch.as_tensor(source, dtype=torch.long), persistent=False)
        self.register_buffer("sign", torch.as_tensor(sign, dtype=torch.float32), persistent=False)
        twice = self.source[self.source], self.sign * self.sign[self.source]
        if not (torch.equal(twice[0], torch.arange(len(self.source))) and bool((twice[1] == 1).all())):
            raise ValueError("a reflection applied twice must change nothing; check its sources and signs.")

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(-1, self.source) * self.sign.to(x.dtype)


class Mirrored(nn.Module):
    """f(x) = (g(x) + M_out g(M_in x)) / 2, so that f(M_in x) = M_out f(x). `g` runs once, on originals then images.

    A recurrent `g` has a state for the robot and one for its image, side by side.

    A symmetric robot that stands and is pushed straight ahead could not pick a foot to step with. So where the gait
    clock, whose sine and cosine are the inputs `clock` and `clock` + 1, is off, f sees it stopped at a cosine of 1.
    """

    def __init__(self, network: nn.Module, inputs: Reflection, outputs: Reflection, clock: int | None = None) -> None:
        super().__init__()
        self.network, self.inputs, self.outputs, self.clock = network, inputs, outputs, clock
        self.state_size = 2 * state_size(network)

    def forward(self, x: Tensor, state: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        if self.clock is not None:
            off = x[:, self.clock : self.clock + 2].square().sum(1, keepdim=True) < _CLOCK_OFF
            x = x + off * (torch.arange(x.shape[1], device=x.device) == self.clock + 1)
        both = torch.cat([x, self.inputs(x)])
        if state is None:
            return self._average(self.network(both))
        outputs, after = self.network(both, torch.cat(state.split(self.state_size // 2, 1)))
        return self._average(outputs), torch.cat(after.chunk(2), 1)

    def _average(self, outputs: Tensor) -> Tensor:
        direct, reflected = outputs.chunk(2)
        return 0.5 * (direct + self.outputs(reflected))
