"""Proximal policy optimisation (Schulman et al. 2017).

The losses, returns and adaptive rate are rsl_rl's, and a test holds the two updates equal. Actor, critic and reward
source share nothing, so they can be updated side by side.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...native import run_together
from ...policies import PolicyModel
from ...tasks.environment import Env
from ..config import PPOConfig
from ..machine import torch_threads
from .base import RewardSource, Stopwatch
from .native_rollout import NativeRollout
from .network import AutogradNetwork, Model, Network
from .optim import Optimizer, average_across_ranks, seeded, step_scale
from .rollout import Rollout

Job = Callable[[], dict[str, float] | None]  # which may give scalars

_ROLLOUT, _REWARD_SOURCE = range(2)  # streams of random numbers
THINNING = 4  # a normaliser sees every fourth step, since neighbouring steps tell it nothing new


class PPO:
    """An `Algorithm`. `seed` and the iteration decide its random numbers, so none need saving.

    Args:
        network: Makes the `Network` of the actor, and that of the critic.
        iterations: The length of the run, for `config.anneal`.
        critic_lead: First iterations in which the actor stays as it is, since an ignorant critic would only spoil it.
        threads: How many threads update the networks side by side.
    """

    def __init__(
        self,
        env: Env,
        actor: PolicyModel,
        critic: PolicyModel,
        config: PPOConfig,
        source: RewardSource | None = None,
        *,
        network: Callable[[Model], Network] = AutogradNetwork,
        seed: tuple[int, ...] = (0,),
        iterations: int = 0,
        critic_lead: int = 0,
        threads: int = 1,
    ) -> None:
        self.env, self.actor, self.critic, self.config, self.source = env, actor, critic, config, source
        self.seed, self.iterations, self.critic_lead, self.threads = seed, iterations, critic_lead, threads
        self.actor_network, self.critic_network = network(actor), network(critic)
        options = config.learning_rate, config.max_grad_norm, config.optimizer == "muon"
        self.actor_optimizer = Optimizer("actor", self.actor_network, *options)
        self.critic_optimizer = Optimizer("critic", self.critic_network, *options)
        sizes = actor.obs_dim, critic.obs_dim, len(actor.log_std)
        self.rollout = Rollout(config.steps, env.num_envs, *sizes, str(actor.log_std.device), actor.state_size)
        self.iteration, self.seconds = 0, Stopwatch()
        self.robot_rewards = np.zeros(env.num_envs)  # each robot's mean task reward in the last rollout
        self.native: NativeRollout | None = None  # if it is set, it takes the place of `Env.step` and `before_step`
        self.before_step: list[Callable[[int], None]] = []  # called with the index of each step of a rollout

    @property
    def step_scale(self) -> float:
        """The share of the full step that the next update takes."""
        return step_scale(self.iteration, self.iterations, self.config.anneal)

    @property
    def gamma(self) -> float:
        """The discount of the next rollout."""
        config = self.config
        if config.first_gamma is None:
            return config.gamma
        grown = float(self.env.grown(np.array(self.iteration * config.steps * self.env.dt)))
        return config.gamma + (1 - grown) * (config.first_gamma - config.gamma)

    def collect(self, *chores: Callable[[], None]) -> dict[str, float]:
        """Roll out, and turn the rewards into advantages. Other threads do the `chores` while the critic is busy."""
        env, rollout = self.env, self.rollout
        if self.native and not self.native.still_agrees(self.iteration):
            self.native = None
        with self.seconds.timing("inference"):
            rollout.begin(self.actor.log_std, seeded(*self.seed, _ROLLOUT, self.iteration))
        rollout.states[0] = memory = torch.from_numpy(env.memory(self.actor.state_size))
        falls, lengths = self.native.fill(self.seconds) if self.native else self._roll_out()
        memory[:] = rollout.states[-1].masked_fill(rollout.done[-1], 0)
        with self.seconds.timing("inference"):
            last_obs = torch.from_numpy(self.native.runner.last_critic_obs if self.native else env.critic_obs)
            parts = [partial(self._value_rollout, last_obs), partial(self._describe_rollout, falls, lengths)]
            return self._side_by_side([*parts, *chores], self.threads if self.native else 1)

    def _value_rollout(self, last_obs: Tensor) -> dict[str, float]:
        rollout, config = self.rollout, self.config
        self.robot_rewards = rollout.rewards.cpu().numpy().mean((0, 2))
        scalars = {"train/task_reward": float(self.robot_rewards.mean())}
        if self.source:
            scalars |= self.source.mix(rollout.rewards, rollout.diverged)
        scalars["train/reward"] = float(rollout.rewards.mean())
        rollout.rewards *= 1 - (gamma := self.gamma)  # values then are about 1, which a fresh critic reaches at once
        rollout.estimate_advantages(self.critic_network, last_obs, gamma, config.lam, config.compress)
        return scalars

    def _describe_rollout(self, falls: int, lengths: list[int]) -> dict[str, float]:
        env, rollout = self.env, self.rollout
        if self.native:
            self.native.runner.settle()
        simulated, (terms, floored) = rollout.done.numel() * env.dt, env.rewards.take_means()
        scalars = {"train/falls_per_minute": float(60 * falls / simulated), "train/floored": floored}
        scalars |= {"train/diverged": float(rollout.diverged.sum()), **env.scalars()}
        if lengths:
            scalars["train/episode_seconds"] = float(np.mean(lengths) * env.dt)
        return scalars | {f"reward/{name}": mean for name, mean in terms.items()}

    def _roll_out(self) -> tuple[int, list[int]]:
        """Fill the rollout step by step. Returns the number of falls, and the steps of each episode that ended."""
        env, rollout, falls, lengths = self.env, self.rollout, 0, []
        started, physics, stepping = time.perf_counter(), env.physics_seconds, 0.0
        for index in range(self.config.steps):
            for hook in self.before_step:
                hook(index)
            self.actor_network.act(rollout, index, torch.from_numpy(env.obs), torch.from_numpy(env.critic_obs))
            steps, actions, before = env.state.steps + 1, rollout.actions[index].cpu().numpy(), time.perf_counter()
            step = env.step(actions)
            stepping += time.perf_counter() - before
            rollout.record(index, step)
            if self.source:
                self.source.record(index, step)
            falls += int(np.count_nonzero(step.failed))
            lengths += steps[step.done].tolist()
        physics = env.physics_seconds - physics
        self.seconds["physics"] += physics
        self.seconds["task"] += stepping - physics
        self.seconds["inference"] += time.perf_counter() - started - stepping
        return falls, lengths

    def update(self) -> dict[str, float]:
        """Learn from the last rollout. This completes an iteration."""
        parts: list[Job] = [self.update_actor] if self.iteration >= self.critic_lead else []
        parts += [self.update_critic, self._draw_ahead]
        if self.source:
            generator = seeded(*self.seed, _REWARD_SOURCE, self.iteration)
            parts.append(partial(self.source.update, self.rollout.diverged, generator))
        count = self.config.threads or 1 if isinstance(self.actor_network, AutogradNetwork) else 1
        with self.seconds.timing("update"):
            scalars = self._side_by_side(parts, self.threads, count)
        scalars |= {"train/step_scale": self.step_scale} if self.config.anneal else {}
        self.iteration += 1
        return scalars

    @staticmethod
    def _side_by_side(parts: Sequence[Job], threads: int, each: int = 1) -> dict[str, float]:
        """All the scalars of `parts`, which run on `threads` threads, with `each` of torch's for each."""

        def run(part: Job) -> dict[str, float]:
            if torch.get_num_threads() != each:  # each thread has a count of its own
                torch.set_num_threads(each)
            return part() or {}

        with torch_threads(each):
            results = run_together([partial(run, part) for part in parts], threads)
        return {tag: value for result in results for tag, value in result.items()}

    def _draw_ahead(self) -> None:
        """The next rollout's random numbers and starts, while the other threads have work."""
        self.rollout.draw(seeded(*self.seed, _ROLLOUT, self.iteration + 1))
        if self.native:
            self.native.runner.prepare_ahead()

    def update_actor(self) -> dict[str, float]:
        """Descend the clipped surrogate and the entropy bonus, at a rate that holds the KL divergence near a target."""
        config, optimizer, scale, results = self.config, self.actor_optimizer, self.step_scale, []
        target = scale * (config.target_kl or 0)
        for rows in self.actor_network.minibatches(self.rollout, config.minibatches) * config.epochs:  # shuffled once
            loss, kl, clipped = self.actor_network.surrogate(self.rollout, rows, config.clip, config.entropy)
            if torch.distributed.is_initialized():
                kl = float(average_across_ranks(torch.tensor(kl, device=optimizer.mean.device)))
            if target and kl > 2 * target:
                optimizer.rate = max(1e-5, optimizer.rate / 1.5)
            elif 0 < kl < target / 2:
                optimizer.rate = min(1e-2, optimizer.rate * 1.5)
            optimizer.step(1.0 if target else scale)
            results.append((loss, kl, clipped))
        self.actor.observe(self.rollout.actor_obs[::THINNING], self.actor_network.moments)
        means = map(fmean, zip(*results, strict=True))
        return dict(zip(("loss/surrogate", "train/kl", "train/clip_fraction"), means, strict=True)) | {
            "train/noise": float(self.actor.log_std.detach().exp().mean()),
            "train/learning_rate": optimizer.rate * (1.0 if target else scale),
        }

    def update_critic(self) -> dict[str, float]:
        """Descend the mean squared error of the returns."""
        obs, returns, losses = self.rollout.critic_obs.flatten(0, 1), self.rollout.returns.flatten(0, 1), []
        for rows in self.rollout.minibatches(self.config.minibatches) * self.config.epochs:
            losses.append(self.critic_network.regress(obs, returns, rows))
            self.critic_optimizer.step(self.step_scale)
        self.critic.observe(self.rollout.critic_obs[::THINNING], self.critic_network.moments)
        unexplained = (returns - self.rollout.values.flatten(0, 1)).var(correction=0) / (
            returns.var(correction=0) + 1e-12
        )
        return {"loss/value": fmean(losses), "train/explained_variance": 1 - float(unexplained)}

    def _saved(self) -> dict[str, Any]:
        networks = {"actor_state_dict": self.actor, "critic_state_dict": self.critic}
        return networks | {"actor_adam": self.actor_optimizer, "critic_adam": self.critic_optimizer}

    def state_dict(self) -> dict[str, Any]:
        """What all ranks have in common, as live tensors."""
        parts = {key: part.state_dict() for key, part in self._saved().items()}
        return {"iteration": self.iteration, **parts, "amp": self.source and self.source.state_dict()}

    def load_state_dict(self, state: dict[str, Any], own: dict[str, Any] | None = None) -> None:
        """`own` is the reward source's `own_state`."""
        self.iteration = state["iteration"]
        for key, part in self._saved().items():
            part.load_state_dict(state[key])
        if self.source:
            self.source.load(state["amp"], own)

    def update_inputs(self) -> dict[str, Tensor]:
        """All that `update` reads besides the state, as live tensors."""
        return self.rollout.update_inputs() | (self.source.update_inputs() if self.source else {})
