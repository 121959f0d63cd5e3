"""Adversarial motion priors (Peng et al. 2021): a least-squares discriminator on pairs of feature vectors."""

from itertools import pairwise
from typing import Any

import torch
from rsl_rl.modules import EmpiricalNormalization
from torch import Tensor, nn

from ..config import AmpConfig
from .fused import FusedNetwork
from .optim import FlatAdam


class Discriminator(nn.Module):
    """Scores (B, 2 F) raw pairs: towards 1 for the reference, towards -1 for the policy."""

    def __init__(self, features: int, hidden: list[int]) -> None:
        super().__init__()
        self.normalizer = EmpiricalNormalization(features)
        sizes = [2 * features, *hidden]
        layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), nn.ReLU())]
        self.network = nn.Sequential(*layers, nn.Linear(sizes[-1], 1))

    def normalize(self, pairs: Tensor) -> Tensor:
        return self.normalizer(pairs.reshape(2 * len(pairs), -1)).view_as(pairs)

    def forward(self, pairs: Tensor) -> Tensor:
        return self.network(self.normalize(pairs))[:, 0]


class Amp:
    def __init__(
        self, reference: Tensor, config: AmpConfig, device: str = "cpu", fused: bool = False, threads: int = 1
    ) -> None:
        """`reference` is (P, 2 F) raw pairs from the clips. With `fused`, compiled kernels score on `threads`."""
        self.config, self.reference = config, reference.to(device)
        self.discriminator = Discriminator(reference.shape[1] // 2, config.hidden).to(device)
        self.adam = FlatAdam("discriminator", self.discriminator.parameters(), config.learning_rate)
        self.replay = torch.zeros(config.replay, reference.shape[1], device=device)
        self.stored = 0
        network, normalizer = self.discriminator.network, self.discriminator.normalizer
        self._fused = FusedNetwork(network, normalizer, self.adam, threads=threads) if fused else None

    def style_reward(self, pairs: Tensor) -> Tensor:
        """(B,) max(0, 1 - (D - 1)^2 / 4)."""
        with torch.no_grad():
            scores = self._fused(pairs)[:, 0] if self._fused else self.discriminator(pairs)
            return (1 - 0.25 * (scores - 1).square()).clamp_min(0)

    def update(self, pairs: Tensor, generator: torch.Generator) -> dict[str, float]:
        """Learn from a rollout's (B, 2 F) raw pairs, by way of the replay buffer."""
        config, discriminator = self.config, self.discriminator

        def draw(rows: Tensor, count: int) -> Tensor:
            return rows.index_select(0, torch.randint(len(rows), (count,), generator=generator).to(rows.device))

        fresh = draw(pairs if len(pairs) else self.replay, len(self.replay) // 8)
        self.replay[(self.stored + torch.arange(len(fresh))) % len(self.replay)] = fresh
        self.stored += len(fresh)
        features = torch.cat([fresh, draw(self.reference, len(fresh))]).chunk(2, dim=1)[0]
        if self._fused:
            self._fused.observe([features.contiguous()])
        else:
            discriminator.normalizer.update(features)

        scalars = {}
        for _ in range(config.updates):
            real = discriminator.normalize(draw(self.reference, config.batch)).requires_grad_()
            fake = discriminator.normalize(draw(self.replay[: self.stored], config.batch))
            real_score, fake_score = discriminator.network(real), discriminator.network(fake)
            (slope,) = torch.autograd.grad(real_score.sum(), real, create_graph=True)
            error = 0.5 * ((real_score - 1).square().mean() + (fake_score + 1).square().mean())
            loss = error + config.gradient_penalty * slope.square().sum(1).mean()
            self.adam.step(loss)
            scalars = {
                "loss/discriminator": loss,
                "amp/score_reference": real_score.mean(),
                "amp/score_policy": fake_score.mean(),
                "amp/accuracy": torch.cat([real_score > 0, fake_score < 0]).float().mean(),
            }
        return {tag: value.item() for tag, value in scalars.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"discriminator": self.discriminator.state_dict(), "adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.discriminator.load_state_dict(state["discriminator"])
        self.adam.load_state_dict(state["adam"])
