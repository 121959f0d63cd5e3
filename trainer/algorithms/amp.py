"""Adversarial motion priors (Peng et al. 2021): a least-squares discriminator on pairs of feature vectors."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from rsl_rl.modules import EmpiricalNormalization
from torch import Tensor, nn

from ... import native
from ...policies.model import update_normalizer
from ...tasks.environment import Step
from ..config import AmpConfig
from .network import AutogradNetwork, Model, Network
from .optim import Optimizer


class Discriminator(nn.Module):
    """A network that scores (B, 2 F) raw pairs: towards 1 for the reference, towards -1 for the policy."""

    def __init__(self, features: int, hidden: list[int]) -> None:
        super().__init__()
        self.normalizer = EmpiricalNormalization(features)
        sizes = [2 * features, *hidden]
        layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), nn.ReLU())]
        self.network = nn.Sequential(*layers, nn.Linear(sizes[-1], 1))

    @property
    def mlp(self) -> nn.Module:
        return self.network


class Amp:
    """A `RewardSource`: reward = (1 - weight) task + weight style.

    Args:
        reference: (P, 2 F) raw pairs from the clips, on the device of the run.
        shape: The steps and robots of a rollout.
        network: Makes the `Network` that scores and learns.
    """

    def __init__(
        self,
        reference: Tensor,
        config: AmpConfig,
        shape: tuple[int, int],
        network: Callable[[Model], Network] = AutogradNetwork,
    ) -> None:
        self.config, self.reference, width = config, reference, reference.shape[1]
        self.discriminator = Discriminator(width // 2, config.hidden).to(reference.device)
        self.network = network(self.discriminator)
        self.optimizer = Optimizer("discriminator", self.network, config.learning_rate)
        self.pairs = native.zeros(*shape, width)  # of the last rollout
        self.replay, self.stored = reference.new_zeros(config.replay, width), 0

    def style_reward(self, pairs: Tensor) -> Tensor:
        """(B,) max(0, 1 - (D - 1)^2 / 4)."""
        return (1 - 0.25 * (self.network(pairs)[:, 0] - 1).square()).clamp_min(0)

    def record(self, index: int, step: Step) -> None:
        self.pairs.numpy()[index] = step.amp_pairs

    def mix(self, rewards: Tensor, ignored: Tensor) -> dict[str, float]:
        weight = self.config.weight
        style = self.style_reward(self.pairs.flatten(0, 1).to(rewards.device)).view_as(rewards)
        task = (1 - weight) * abs(float(rewards.mean()))
        rewards.lerp_(style.masked_fill_(ignored, 0), weight)
        paid = weight * (mean := float(style.mean()))
        return {"amp/style_reward": mean, "amp/style_share": paid / max(paid + task, 1e-9)}

    def update(self, ignored: Tensor, generator: torch.Generator) -> dict[str, float]:
        """Learn from the rollout's pairs, by way of the replay buffer."""
        config, discriminator, pairs = self.config, self.discriminator, self.pairs.flatten(0, 1).to(ignored.device)
        pairs = pairs[~ignored.flatten()] if ignored.any() else pairs

        def draw(rows: Tensor, count: int) -> Tensor:
            return rows.index_select(0, torch.randint(len(rows), (count,), generator=generator).to(rows.device))

        fresh = draw(pairs if len(pairs) else self.replay, len(self.replay) // 8)
        self.replay[(self.stored + torch.arange(len(fresh))) % len(self.replay)] = fresh
        self.stored += len(fresh)
        features = torch.stack([x.chunk(2, dim=1)[0] for x in (fresh, draw(self.reference, len(fresh)))])
        update_normalizer(discriminator.normalizer, features, measure=self.network.moments)

        network, batch = self.network, config.batch
        loss, scores = 0.0, (sides := pairs.new_tensor([1, -1]).repeat_interleave(batch)[:, None])
        for left in reversed(range(config.updates)):
            both = torch.cat([draw(self.reference, batch), draw(self.replay[: self.stored], batch)])
            loss = network.regress(both, sides, torch.arange(2 * batch))
            loss += network.penalize_slope(both[:batch], config.gradient_penalty)
            scores = scores if left else network(both)
            self.optimizer.step()
        real, fake = scores.view(2, -1).mean(1).tolist()
        accuracy = float((scores * sides > 0).float().mean())
        return {
            "loss/discriminator": loss,
            "amp/score_reference": real,
            "amp/score_policy": fake,
            "amp/accuracy": accuracy,
        }

    def state_dict(self) -> dict[str, Any]:
        return {"discriminator": self.discriminator.state_dict(), "adam": self.optimizer.state_dict()}

    def own_state(self) -> dict[str, Any]:
        return {"replay": self.replay.cpu(), "stored": self.stored}

    def load(self, shared: dict[str, Any], own: dict[str, Any] | None) -> None:
        self.discriminator.load_state_dict(shared["discriminator"])
        self.optimizer.load_state_dict(shared["adam"])
        if own:
            self.replay[:], self.stored = own["replay"], own["stored"]

    def update_inputs(self) -> dict[str, Tensor]:
        return {"pairs": self.pairs}
