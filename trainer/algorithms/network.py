"""What the algorithms ask of a network, and its implementation on torch's autograd. fused/ has the other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import torch
from rsl_rl.modules import EmpiricalNormalization
from torch import Tensor, nn

from ...policies.model import moments
from .rollout import LOG_ROOT_TWO_PI, Rollout

Descend = Callable[[float, float, int], bool]  # from the rate, largest norm and count of steps: whether it stepped


class Part(NamedTuple):
    """Some of a network's `weights`: a matrix for Muon, or one row for Adam."""

    start: int
    rows: int
    columns: int


class Model(Protocol):
    """A torch module whose `mlp` works on inputs that its `normalizer` has standardised."""

    @property
    def mlp(self) -> nn.Module: ...

    @property
    def normalizer(self) -> EmpiricalNormalization | None: ...

    def named_parameters(self) -> Iterator[tuple[str, nn.Parameter]]: ...


class Network(ABC):
    """The outputs and gradients of a model, which must be on its device already. It follows every change to the model.

    The model's parameters become views of one vector, `weights`, so that an optimiser's step is a few calls and ranks
    exchange one buffer. Each loss leaves its gradient by `weights` in `gradient`. Observations are raw, (B, D) float32.
    An input that is wider than the normaliser is several vectors side by side. `rows` are int64 indices on the CPU.
    """

    def __init__(self, model: Model, bfloat16: bool) -> None:
        self.model, self.bfloat16, named = model, bfloat16, dict(model.named_parameters())
        self.log_std = named.get("distribution.log_std_param")  # an actor's
        self.parameters = [parameter for parameter in named.values() if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)
        self.gradient = torch.zeros_like(self.weights)

    @abstractmethod
    def __call__(self, obs: Tensor) -> Tensor:
        """The (B, outputs) mean actions, values or scores, in the precision of the update."""

    @abstractmethod
    def regress(self, obs: Tensor, targets: Tensor, rows: Tensor, smooth_l1: bool = False) -> float:
        """The mean squared or smooth L1 error on `rows` of the arrays."""

    @abstractmethod
    def surrogate(self, rollout: Rollout, rows: Tensor, clip: float, entropy: float) -> tuple[float, float, float]:
        """On `rows`: PPO's loss, the KL divergence, and the share of clipped ratios. `gradient` has the entropy too."""

    def act(self, rollout: Rollout, index: int, actor_obs: Tensor, critic_obs: Tensor) -> None:
        """Fill in the observations, means and actions of a step."""
        rollout.actor_obs[index], rollout.critic_obs[index] = actor_obs, critic_obs
        rollout.means[index] = self(rollout.actor_obs[index])
        torch.add(rollout.means[index], rollout.noise[index], out=rollout.actions[index])

    def minibatches(self, rollout: Rollout, count: int) -> list[Tensor]:
        """An epoch's `rows`."""
        return rollout.minibatches(count)

    def differentiate(self, outputs: list[Tensor], slopes: list[Tensor | None] | None = None) -> None:
        """Set `gradient` by autograd, from losses or from `outputs` whose own gradients are `slopes`."""
        parts = torch.autograd.grad(outputs, self.parameters, slopes, materialize_grads=True)  # pyright: ignore
        torch.cat([part.reshape(-1) for part in parts], out=self.gradient)

    def penalize_slope(self, obs: Tensor, weight: float) -> float:
        """A penalty, whose gradient is added to `gradient`: weight times the mean |d output / d normalised input|^2."""
        inputs, before = normalized(self.model, obs).detach().requires_grad_(), self.gradient.clone()
        (slope,) = torch.autograd.grad(self.model.mlp(inputs).sum(), inputs, create_graph=True)
        self.differentiate([penalty := weight * slope.square().sum(1).mean()])
        self.gradient += before
        return penalty.item()

    def moments(self, obs: Tensor) -> Tensor:
        """(K, 2, D) the means and variances of K equal parts of (T, N, D) observations."""
        return moments(obs)

    def compiled_step(self, mean: Tensor, square: Tensor, parts: list[Part]) -> Descend | None:
        """The `Optimizer`'s step on these moments, if the network has a faster one than torch's."""
        return None


class AutogradNetwork(Network):
    """Any model, on any device. `lipschitz` weighs a penalty on the gradient of log pi by the observation."""

    def __init__(self, model: Model, bfloat16: bool = False, lipschitz: float = 0.0) -> None:
        super().__init__(model, bfloat16)
        self._lipschitz = lipschitz

    @torch.no_grad()
    def __call__(self, obs: Tensor) -> Tensor:
        return self._forward(normalized(self.model, obs))

    def regress(self, obs: Tensor, targets: Tensor, rows: Tensor, smooth_l1: bool = False) -> float:
        obs, targets = (array.index_select(0, rows.to(obs.device)) for array in (obs, targets))
        error = nn.functional.smooth_l1_loss if smooth_l1 else nn.functional.mse_loss
        self.differentiate([loss := error(self._forward(normalized(self.model, obs)), targets)])
        return loss.item()

    def surrogate(self, rollout: Rollout, rows: Tensor, clip: float, entropy: float) -> tuple[float, float, float]:
        """The gradients by mean and log-std are written out, since autograd takes long over so many small steps."""
        log_std = self.log_std
        assert log_std is not None
        arrays = rollout.actor_obs, rollout.actions, rollout.means, rollout.log_probs, rollout.advantages
        rows = rows.to(log_std.device)
        obs, actions, old_mean, old_log_prob, advantages = (x.flatten(0, 1).index_select(0, rows) for x in arrays)
        inputs = normalized(self.model, obs).requires_grad_(self._lipschitz > 0)
        mean = self._forward(inputs)
        with torch.no_grad():
            precision = (-log_std).exp()
            unit = (actions - mean) * precision
            squares = unit.square()
            ratio = (-0.5 * squares.sum(1, keepdim=True) - (log_std + LOG_ROOT_TWO_PI).sum() - old_log_prob).exp()
            gain, clipped = advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)
            by_log_prob = gain * (gain <= clipped) / -len(gain)
            by_log_std = by_log_prob[:, 0] @ squares - by_log_prob.sum() - entropy
            change, shift = rollout.log_std - log_std, (old_mean - mean).square_().mean(0) * precision.square()
            divergence = (0.5 * ((2 * change).exp() + shift - 1) - change).sum()
        outputs, slopes = [mean, log_std], [unit * precision * by_log_prob, by_log_std]
        if self._lipschitz:
            log_prob = -0.5 * ((actions - mean) * (-log_std).exp()).square().sum()
            (slope,) = torch.autograd.grad(log_prob, inputs, create_graph=True)
            outputs.append(self._lipschitz * slope.square().sum(1).mean())
        self.differentiate(outputs, [*slopes, None][: len(outputs)])
        outside = ((ratio - 1).abs() > clip).float().mean()
        return -float(torch.minimum(gain, clipped).mean()), float(divergence), float(outside)

    def _forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.model.mlp(inputs).float()


def normalized(model: Model, obs: Tensor) -> Tensor:
    if (normalizer := model.normalizer) is None:
        return obs
    return normalizer(obs.reshape(-1, normalizer.get_buffer("_mean").numel())).view_as(obs)
