"""Actors and critics as rsl_rl models."""

from collections.abc import Callable

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules import EmpiricalNormalization
from tensordict import TensorDict
from torch import Tensor, nn

from .mirror import Mirrored, Reflection
from .state import state_size, step


def moments(obs: Tensor) -> Tensor:
    """(1, 2, D) the means and variances of (..., D) rows."""
    centre = obs.mean(axes := tuple(range(obs.ndim - 1)))
    return torch.stack([centre, (obs - centre).square_().mean(axes)])[None]


class PolicyModel(MLPModel):
    """An actor (with `noise`, the initial standard deviation of its Gaussian) or a critic.

    `mlp` maps normalised observations to the mean action or the value, mirror averaging included. A recurrent one
    takes and gives a state of `state_size` too, which is 0 for any other. `mirror` and `clock` are as in `Mirrored`.
    """

    def __init__(
        self,
        group: str,
        inputs: int,
        outputs: int,
        build: Callable[[int, int], nn.Module],
        normalize: bool = True,
        noise: float | None = None,
        mirror: tuple[Reflection, Reflection] | None = None,
        clock: int | None = None,
    ) -> None:
        def network(inputs: int, outputs: int) -> nn.Module:
            return Mirrored(build(inputs, outputs), *mirror, clock) if mirror else build(inputs, outputs)

        gaussian = {"class_name": "rsl_rl.modules:GaussianDistribution", "init_std": noise, "std_type": "log"}
        super().__init__(
            TensorDict({group: torch.zeros(1, inputs)}, batch_size=[1]),
            {group: [group]},
            group,
            outputs,
            obs_normalization=normalize,
            network_cfg={"class_name": network},
            distribution_cfg=None if noise is None else gaussian,
        )
        self.state_size = state_size(self.mlp)

    @property
    def normalizer(self) -> EmpiricalNormalization | None:
        return self.obs_normalizer if isinstance(self.obs_normalizer, EmpiricalNormalization) else None

    @property
    def log_std(self) -> Tensor:
        """(A,) the parameter behind the exploration noise."""
        return self.get_parameter("distribution.log_std_param")

    def mean(self, obs: Tensor) -> Tensor:
        """The mean action or the value at (B, D) raw observations."""
        if self.state_size:
            raise ValueError("a recurrent network's action depends on its state; use `step(obs, state)`.")
        return self.mlp(self.obs_normalizer(obs))

    def step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The mean action and the next state, at (B, D) raw observations and a (B, state_size) state."""
        return step(self.mlp, self.obs_normalizer(obs), state)

    def observe(self, obs: Tensor, measure: Callable[[Tensor], Tensor] = moments) -> None:
        """Add (..., D) raw observations to the normaliser. Their mirror images go in too, which keeps it symmetric."""
        if self.normalizer is not None:
            update_normalizer(
                self.normalizer, obs, self.mlp.inputs if isinstance(self.mlp, Mirrored) else None, measure
            )

    def update_normalization(self, obs: TensorDict) -> None:
        self.observe(obs[self.obs_groups[0]])

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def update_normalizer(
    normalizer: EmpiricalNormalization,
    obs: Tensor,
    mirror: Reflection | None = None,
    measure: Callable[[Tensor], Tensor] = moments,
) -> None:
    """What the normaliser's `update` does with (..., D) rows and their mirror images, several times as fast.

    `measure` gives the (K, 2, D) moments of K equal parts of the rows. In a distributed job, every rank must give as
    many rows.
    """
    if not normalizer.training:
        return
    mean, variance, deviation, count = map(normalizer.get_buffer, ("_mean", "_var", "_std", "count"))
    groups = [measure(obs)]
    added = obs.shape[:-1].numel() // len(groups[0])
    if torch.distributed.is_initialized():
        own, groups = groups[0], [torch.empty_like(groups[0]) for _ in range(torch.distributed.get_world_size())]
        torch.distributed.all_gather(groups, own)
    centres, spreads = torch.cat(groups).unbind(1)
    if mirror:
        centres, spreads = torch.cat([centres, mirror(centres)]), torch.cat([spreads, spreads[:, mirror.source]])
    count += (added := added * len(centres))
    rate, shift = added / int(count), (centre := centres.mean(0)) - mean
    mean += rate * shift
    variance += rate * ((spreads + (centres - centre).square()).mean(0) - variance + (1 - rate) * shift.square())
    torch.sqrt(variance, out=deviation)
