"""A read-only view of a network: its Jacobians and its last hidden layer."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from .jacobians import Network, jacobians


@contextmanager
def evaluating(network: Network | None) -> Iterator[None]:
    """Evaluation mode for a while, so that dropout draws no random numbers and running statistics stay put."""
    training = [module for module in network.modules() if module.training] if isinstance(network, nn.Module) else []
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


class Probe:
    """A view of a network that changes none of its parameters, gradients or mode. Results are on the CPU.

    Args:
        network: (B, D) normalised observations -> (B, A) mean actions or values. Rows must be independent.
        normalizer: Raw -> normalised observations, affine in each input, or None.
        head: The linear layer whose input is "the features"; by default the last one in `network`. Where it is fed
            more than B rows, as in a mirror-averaged actor, the first B count.
        state_size: For a recurrent network. Each row of observations then ends in so many columns of the state that it
            was met with. They go to `network` as they are, and Jacobians are by the other columns, with these held.
    """

    def __init__(
        self, network: Network, normalizer: Network | None = None, head: nn.Module | None = None, state_size: int = 0
    ) -> None:
        if head is None and isinstance(network, nn.Module):
            head = next((module for module in reversed([*network.modules()]) if isinstance(module, nn.Linear)), None)
        self.network = network
        self.normalizer = None if isinstance(normalizer, nn.Identity) else normalizer
        self.head, self.state_size = head, state_size
        self.used_differences = False
        """Whether autograd has failed on this network, so that Jacobians came from finite differences."""

    def parameters(self) -> list[nn.Parameter]:
        """The network's parameters; none for a plain function."""
        return list(self.network.parameters()) if isinstance(self.network, nn.Module) else []

    def normalize(self, obs: Tensor) -> Tensor:
        """(B, D) raw observations as the network sees them, on its device."""
        if parameters := self.parameters():
            obs = obs.to(parameters[0])
        if self.normalizer is None:
            return obs
        with torch.no_grad(), evaluating(self.normalizer):
            seen, state = obs.tensor_split([obs.shape[1] - self.state_size], 1)
            return torch.cat([self.normalizer(seen), state], 1)

    def input_scale(self, obs: Tensor) -> Tensor:
        """(D,) how far one standard deviation of each raw input in (B, D) `obs` moves the network's input."""
        inputs = self.normalize(obs)[:, : obs.shape[1] - self.state_size]
        return (inputs - inputs.mean(0)).square().mean(0).sqrt().cpu()

    def input_slope(self, obs: Tensor) -> Tensor:
        """(D,) how far one unit of each raw input moves the network's input, around the mean of (B, D) `obs`."""
        width = obs.shape[1] - self.state_size
        if self.normalizer is None:
            return torch.ones(width)
        # Steps of the inputs' own size stay inside a normaliser that clips, and survive rounding.
        mean, spread = obs.mean(0), obs.std(0, correction=0)
        step = torch.maximum(spread, 1e-3 * mean.abs()).clamp(min=1e-6)
        ends = torch.stack([mean - step, mean + step])
        return (self.normalize(ends).cpu().diff(dim=0) / ends.diff(dim=0))[0, :width]

    def without_normalizer(self) -> "Probe":
        """The same network, fed raw observations that it may never have been trained on."""
        bare = copy.copy(self)
        bare.normalizer = None
        return bare

    def outputs(self, obs: Tensor) -> Tensor:
        """(B, A) mean actions or values at (B, D) raw observations."""
        with torch.no_grad(), evaluating(self.network):
            return self.network(self.normalize(obs).clone()).cpu()

    def jacobians(self, obs: Tensor) -> Tensor:
        """(B, A, D) derivatives of the output by the normalised observation, at (B, D) raw observations."""
        with torch.inference_mode(False), evaluating(self.network):
            found, by_differences = jacobians(self.network, self.normalize(obs).detach().clone(), self.state_size)
        self.used_differences |= by_differences
        return found.cpu()

    def features(self, obs: Tensor) -> Tensor | None:
        """(B, H) input of the head at (B, D) raw observations, or None where the head cannot be observed."""
        if self.head is None or isinstance(self.head, torch.jit.ScriptModule):
            return None
        seen: list[Tensor] = []
        hook = self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        try:
            self.outputs(obs)
        finally:
            hook.remove()
        return _rows(seen[0], len(obs)) if seen else None

    def preactivations(self, obs: Tensor) -> tuple[nn.Module, Tensor] | None:
        """The activation or LayerNorm that makes the features, and its (B, H) input; None if that cannot be seen."""
        if not isinstance(self.network, nn.Module) or isinstance(self.network, torch.jit.ScriptModule):
            return None
        seen: list[tuple[nn.Module, Tensor]] = []

        def keep(layer: nn.Module, values: Any) -> None:
            if isinstance(values, Tensor):
                seen.append((layer, values.clone()))  # the next layer may work in place

        layers = [layer for layer in self.network.modules() if not any(layer.children())]
        hooks = [
            layer.register_forward_hook(lambda layer, _, output: keep(layer, output))
            if isinstance(layer, nn.Linear)
            else layer.register_forward_pre_hook(lambda layer, inputs: keep(layer, inputs[0] if inputs else None))
            for layer in layers
            if not isinstance(layer, nn.Dropout | nn.Identity | torch.jit.ScriptModule)
        ]
        try:
            self.outputs(obs)
        finally:
            for hook in hooks:
                hook.remove()
        head = next((index for index, (layer, _) in enumerate(seen) if layer is self.head), 0)
        return (seen[head - 1][0], _rows(seen[head - 1][1], len(obs))) if head else None


def _rows(values: Tensor, count: int) -> Tensor:
    return values.reshape(-1, values.shape[-1])[:count].cpu()
