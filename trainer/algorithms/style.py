"""AMP's style reward, as a `RewardSource` for PPO."""

from typing import Any

import torch
from torch import Tensor

from ...tasks.environment import Step
from .amp import Amp


class StyleReward:
    """reward = (1 - weight) task + weight style."""

    def __init__(self, amp: Amp, steps: int, num_envs: int) -> None:
        self.amp, self.weight, self.device = amp, amp.config.weight, amp.reference.device
        self.pairs = torch.zeros(steps, num_envs, amp.reference.shape[1])

    def record(self, index: int, step: Step) -> None:
        self.pairs.numpy()[index] = step.amp_pairs

    def mix(self, rewards: Tensor, ignored: Tensor) -> dict[str, float]:
        task = (1 - self.weight) * abs(float(rewards.mean()))
        style = self.amp.style_reward(self.pairs.flatten(0, 1).to(self.device)).view_as(rewards)
        rewards.lerp_(style.masked_fill_(ignored, 0), self.weight)
        paid = self.weight * (mean := float(style.mean()))
        return {"amp/style_reward": mean, "amp/style_share": paid / max(paid + task, 1e-9)}

    def update(self, ignored: Tensor, generator: torch.Generator) -> dict[str, float]:
        pairs = self.pairs.flatten(0, 1).to(self.device)
        return self.amp.update(pairs[~ignored.flatten()] if ignored.any() else pairs, generator)

    def state_dict(self) -> dict[str, Any]:
        return self.amp.state_dict()

    def own_state(self) -> dict[str, Any]:
        return {"replay": self.amp.replay.cpu(), "stored": self.amp.stored}

    def load(self, shared: dict[str, Any], own: dict[str, Any] | None) -> None:
        self.amp.load_state_dict(shared)
        if own:
            self.amp.replay[:], self.amp.stored = own["replay"], own["stored"]

    def rollout(self) -> dict[str, Tensor]:
        return {"pairs": self.pairs}
