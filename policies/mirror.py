"""Left-right symmetry, built into a network by averaging it with its mirror image."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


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
    """f(x) = (g(x) + M_out g(M_in x)) / 2, so that f(M_in x) = M_out f(x). `g` runs once, on originals then images."""

    def __init__(self, network: nn.Module, inputs: Reflection, outputs: Reflection) -> None:
        super().__init__()
        self.network, self.inputs, self.outputs = network, inputs, outputs

    def forward(self, x: Tensor) -> Tensor:
        direct, reflected = self.network(torch.cat([x, self.inputs(x)])).chunk(2)
        return 0.5 * (direct + self.outputs(reflected))
