"""Actors that remember, and learn by backpropagation through time. fused/gru.py has the compiled one."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from ...policies.state import step
from .network import AutogradNetwork, Network, normalized
from .rollout import Rollout


class Past(NamedTuple):
    """What ties T steps of N robots together."""

    states: Tensor  # (T or more, N, S): the one with which each observation was met
    ended: Tensor  # (T, N, 1) bool: whether the next step belongs to another episode


class RecurrentNetwork(Network):
    """A `Network` whose `rows` are (L, n): n runs of L steps of one robot, as indices into the T N samples.

    A run starts from the state that was stored, and from zeros wherever an episode starts. No gradient passes either.
    """

    @abstractmethod
    def step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, outputs) mean actions and the next (B, S) state, in the precision of the update."""

    @abstractmethod
    def imitate(self, obs: Tensor, targets: Tensor, past: Past, rows: Tensor) -> float:
        """`regress` with the smooth L1 error."""

    def act(self, rollout: Rollout, index: int, actor_obs: Tensor, critic_obs: Tensor) -> None:
        states = rollout.states
        if index:
            states[index].masked_fill_(rollout.done[index - 1], 0)
        rollout.actor_obs[index], rollout.critic_obs[index] = actor_obs, critic_obs
        rollout.means[index], states[index + 1] = self.step(rollout.actor_obs[index], states[index])
        torch.add(rollout.means[index], rollout.noise[index], out=rollout.actions[index])

    def minibatches(self, rollout: Rollout, count: int) -> list[Tensor]:
        """Each has all steps of some robots, so there are no more of them than robots."""
        steps, robots, _ = rollout.done.shape
        shuffled = rollout.order[rollout.order < robots]
        return [runs(part.sort().values, steps, robots) for part in shuffled.tensor_split(min(count, robots))]


def runs(first: Tensor, length: int, robots: int) -> Tensor:
    """The (length, n) rows of runs that start at the samples `first`."""
    return first + robots * torch.arange(length)[:, None]


class RecurrentAutograd(RecurrentNetwork, AutogradNetwork):
    """Any model that declares its state, on any device."""

    @torch.no_grad()
    def step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self._step(normalized(self.model, obs), state)

    def imitate(self, obs: Tensor, targets: Tensor, past: Past, rows: Tensor) -> float:
        return self.regress(obs, targets, self._follow(past, rows), smooth_l1=True)

    def surrogate(self, rollout: Rollout, rows: Tensor, clip: float, entropy: float) -> tuple[float, float, float]:
        return super().surrogate(rollout, self._follow(Past(rollout.states, rollout.done), rows), clip, entropy)

    def _follow(self, past: Past, rows: Tensor) -> Tensor:
        """Have `_forward` take its inputs as these runs. Returns their rows in a line."""
        on_device = rows.to(past.states.device)
        self._start, self._ended = past.states.flatten(0, 1)[on_device[0]], past.ended.flatten(0, 1)[on_device]
        return rows.flatten()

    def _forward(self, inputs: Tensor) -> Tensor:
        state, means = self._start, []
        for x, ended in zip(inputs.split(len(state)), self._ended, strict=True):
            mean, state = self._step(x, state)
            state = state.masked_fill(ended, 0)
            means.append(mean)
        return torch.cat(means)

    def _step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bfloat16):
            mean, state = step(self.model.mlp, inputs.clone(), state.clone())  # it may change them in place
        return mean.float(), state.float()
