"""The experience of one iteration, and its advantages."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ... import native
from ...tasks.environment import Step

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _compressed(advantages: np.ndarray, knee: float) -> np.ndarray:
    """Linear within `knee` median deviations of the median, and logarithmic beyond.

    Under hard pushes a hundredth of the samples holds half of the variance, which hides how to walk precisely.
    """
    centred = advantages - np.median(advantages)
    return np.arcsinh(centred / (knee * np.median(np.abs(centred)) + 1e-8))


class Rollout:
    """T steps of N robots, as contiguous (T, N, width) tensors that every iteration fills in place.

    An iteration calls `begin`, then `Network.act` and `record` for each step, then `estimate_advantages`.
    """

    def __init__(
        self, steps: int, robots: int, actor_size: int, critic_size: int, actions: int, device: str, state_size: int = 0
    ) -> None:
        def zeros(width: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return native.zeros(steps, robots, width).to(device, dtype)

        self.actor_obs, self.critic_obs = zeros(actor_size), zeros(critic_size)  # raw
        self.actor_rows = self.actor_obs.flatten(0, 1)
        self.means, self.noise, self.actions = (zeros(actions) for _ in range(3))
        self.log_probs, self.rewards, self.values, self.returns, self.advantages = (zeros(1) for _ in range(5))
        self.done, self.timed_out, self.diverged = (zeros(1, torch.bool) for _ in range(3))
        self.states = torch.zeros(steps + 1, robots, state_size, device=device)  # the actor's, before each step
        self.final_critic_obs: list[Tensor] = []  # the rows of `timed_out`, in its order, in any number of pieces
        self.log_std = torch.zeros(actions, device=device)  # of the policy that acted
        self.order = torch.arange(steps * robots)  # the samples, shuffled
        self._drawn: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def draw(self, generator: torch.Generator) -> None:
        """Draw random numbers ahead, for a `begin` whose generator has the same seed."""
        unit = torch.randn(self.actions.shape, generator=generator).to(self.actions.device)
        order = torch.randperm(len(self.order), generator=generator)
        self._drawn = {generator.initial_seed(): (unit, -0.5 * unit.square().sum(-1, keepdim=True), order)}

    def begin(self, log_std: Tensor, generator: torch.Generator) -> None:
        """Take the iteration's random numbers. An action's probability depends on its noise alone."""
        if generator.initial_seed() not in self._drawn:
            self.draw(generator)
        unit, exponents, self.order[:] = self._drawn.pop(generator.initial_seed())
        self.log_std[:] = log_std.detach()
        torch.mul(unit, self.log_std.exp(), out=self.noise)
        torch.sub(exponents, (self.log_std + LOG_ROOT_TWO_PI).sum(), out=self.log_probs)
        self.final_critic_obs.clear()

    def record(self, index: int, step: Step) -> None:
        """Keep what the environment answered to the actions of step `index`."""
        for stored, given in (
            (self.rewards, step.reward),
            (self.done, step.done),
            (self.timed_out, step.timed_out),
            (self.diverged, step.diverged),
        ):
            stored[index, :, 0] = torch.from_numpy(given)
        if step.timed_out.any():
            self.final_critic_obs.append(torch.from_numpy(step.final_critic_obs[step.timed_out]))

    def estimate_advantages(
        self, value: Callable[[Tensor], Tensor], last_obs: Tensor, gamma: float, lam: float, compress: float = 0.0
    ) -> None:
        """Generalised advantage estimation (Schulman et al. 2016), with the advantages standardised.

        A time-out bootstraps from its episode's final observation. A step into a diverged state teaches nothing.
        `compress` bears on the advantages alone, and the critic learns the true returns.
        """
        self.values[:] = value(self.critic_obs.flatten(0, 1)).view_as(self.values)
        ends = torch.cat([last_obs.cpu(), *self.final_critic_obs]).to(self.values.device)
        given = self.values, self.rewards, self.done, self.timed_out, self.diverged, value(ends)
        # NumPy's calls cost a fraction of torch's, and no other thread has work meanwhile.
        values, rewards, done, timed_out, diverged, ends = (x.cpu().numpy()[..., 0] for x in given)
        with np.errstate(all="ignore"):  # the update reports what is not finite
            rewards[timed_out] += gamma * ends[len(last_obs) :]
            rewards[diverged] = values[diverged]  # a TD error of 0
            discount, following = np.float32(gamma) * ~done, np.concatenate([values[1:], ends[None, : len(last_obs)]])
            sums, carried = rewards + discount * following - values, lam * discount
            for step in reversed(range(len(sums) - 1)):
                sums[step] += carried[step] * sums[step + 1]
            advantages = _compressed(sums, compress) if compress else sums
            if sums.size > 1:
                advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
            results = rewards, sums + values, np.where(diverged, 0, advantages)
        for stored, result in zip((self.rewards, self.returns, self.advantages), results, strict=True):
            stored.copy_(torch.from_numpy(result[..., None]))

    def minibatches(self, count: int) -> list[Tensor]:
        """An epoch's indices into the T N samples, each minibatch in the order of memory."""
        order, total = self.order.numpy(), len(self.order)
        return [torch.from_numpy(np.sort(order[i * total // count : (i + 1) * total // count])) for i in range(count)]

    def update_inputs(self) -> dict[str, Tensor]:
        """The live tensors that an update reads, under their names in the dump of a failed one."""
        names = "actor_obs", "critic_obs", "means", "actions", "rewards", "values", "returns", "advantages"
        others = {"actions_log_prob": self.log_probs, "_log_std": self.log_std, "diverged": self.diverged}
        if self.states.numel():
            others |= {"states": self.states, "done": self.done}
        return {name: getattr(self, name) for name in names} | others | {"order": self.order}
