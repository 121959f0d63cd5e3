"""PPO: a rollout, then the updates of actor and critic."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from ...policies import PolicyModel
from ...tasks.environment import Env
from ..config import PPOConfig
from ..machine import torch_threads
from .base import RewardSource, Stopwatch
from .optim import seeded
from .ppo_update import FastPPO

_ROLLOUT, _REWARD_SOURCE = range(2)  # streams of random numbers


class PPO:
    """An `Algorithm`. `seed` and the iteration decide its random numbers, so none need saving.

    Args:
        critic_lead: First iterations in which the actor stays as it is, since an ignorant critic would only spoil it.
        fused: Use the compiled kernels, on the environment's number of threads.
        side_by_side: Update the critic and the reward source on a thread of their own.
    """

    def __init__(
        self,
        env: Env,
        actor: PolicyModel,
        critic: PolicyModel,
        config: PPOConfig,
        source: RewardSource | None = None,
        *,
        seed: tuple[int, ...] = (0,),
        device: str = "cpu",
        critic_lead: int = 0,
        fused: bool = False,
        side_by_side: bool = False,
    ) -> None:
        self.env, self.actor, self.critic, self.config, self.source = env, actor, critic, config, source
        self.seed, self.critic_lead, self.iteration, self.seconds = seed, critic_lead, 0, Stopwatch()
        self.core = FastPPO(actor, critic, self._observations(), config, device, fused, env.setup.threads or 1)
        self.robot_rewards = np.zeros(env.num_envs)  # each robot's mean task reward in the last rollout
        self.before_step: list[Callable[[int], None]] = []  # called with the index of each step of a rollout
        self._torch_threads = 1 if fused else config.threads or 1
        self._side = ThreadPoolExecutor(1) if side_by_side else None

    def _observations(self) -> TensorDict:
        env = self.env
        groups = {"actor": torch.from_numpy(env.obs), "critic": torch.from_numpy(env.critic_obs)}
        return TensorDict(groups, batch_size=[env.num_envs])

    def collect(self) -> dict[str, float]:
        """Roll out, and turn the rewards into advantages."""
        env, core = self.env, self.core
        started, physics, stepping, falls, lengths = time.perf_counter(), env.physics_seconds, 0.0, 0, []
        with torch.no_grad():
            core.begin(seeded(*self.seed, _ROLLOUT, self.iteration))
            obs = self._observations()
            for index in range(self.config.steps):
                for hook in self.before_step:
                    hook(index)
                steps = env.state.steps + 1
                actions, before = core.act(obs).cpu().numpy(), time.perf_counter()
                step = env.step(actions)
                stepping += time.perf_counter() - before
                extras = {
                    "time_outs": step.timed_out,
                    "diverged": step.diverged,
                    "final_critic_obs": step.final_critic_obs,
                }
                tensors = {name: torch.from_numpy(value) for name, value in extras.items() if value is not None}
                obs, done = self._observations(), step.done
                core.process_env_step(obs, torch.from_numpy(step.reward), torch.from_numpy(done), tensors)
                falls += np.count_nonzero(step.failed)
                lengths += steps[done].tolist()
                if self.source:
                    self.source.record(index, step)
            scalars = self._mix_rewards()
            core.compute_returns(obs)
        physics = env.physics_seconds - physics
        self.seconds["physics"] += physics
        self.seconds["task"] += stepping - physics
        self.seconds["inference"] += time.perf_counter() - started - stepping
        simulated, (terms, floored) = core.diverged.numel() * env.dt, env.rewards.take_means()
        scalars |= {"train/falls_per_minute": float(60 * falls / simulated), "train/floored": floored}
        scalars |= {"train/diverged": float(core.diverged.sum()), **env.task.scalars()}
        if lengths:
            scalars["train/episode_seconds"] = float(np.mean(lengths) * env.dt)
        if env.curriculum:
            scalars["train/terrain_level"] = float(env.curriculum.level.mean())
        return scalars | {f"reward/{name}": mean for name, mean in terms.items()}

    def _mix_rewards(self) -> dict[str, float]:
        rewards = self.core.storage.rewards
        self.robot_rewards = rewards.mean((0, 2)).cpu().numpy()
        scalars = {"train/task_reward": float(rewards.mean())}
        if self.source:
            scalars |= self.source.mix(rewards, self.core.diverged)
        scalars["train/reward"] = float(rewards.mean())
        rewards *= 1 - self.config.gamma  # values then are about 1, which a fresh critic reaches at once
        return scalars

    def update(self) -> dict[str, float]:
        """Learn from the last rollout. This completes an iteration."""
        with self.seconds.timing("update"), torch_threads(self._torch_threads):
            side = self._side.submit(self._update_critic_and_source) if self._side else None
            try:
                scalars = {} if self.iteration < self.critic_lead else self.core.update_actor()
            finally:
                rest = side.result() if side else None
            scalars |= self._update_critic_and_source() if rest is None else rest
        self.iteration += 1
        return scalars

    def _update_critic_and_source(self) -> dict[str, float]:
        """Together they cost about as much as a mirrored actor."""
        torch.set_num_threads(self._torch_threads)  # each thread has a count of its own
        scalars = self.core.update_critic()
        if self.source:
            scalars |= self.source.update(self.core.diverged, seeded(*self.seed, _REWARD_SOURCE, self.iteration))
        return scalars

    def state_dict(self) -> dict[str, Any]:
        """What all ranks have in common, as live tensors."""
        return {"iteration": self.iteration, **self.core.save(), "amp": self.source and self.source.state_dict()}

    def load_state_dict(self, state: dict[str, Any], own: dict[str, Any] | None = None) -> None:
        """`own` is the reward source's `own_state`."""
        self.iteration = state["iteration"]
        self.core.load(state)
        if self.source:
            self.source.load(state["amp"], own)

    def rollout(self) -> dict[str, Tensor]:
        """All that `update` reads besides the state, as live tensors."""
        return self.core.rollout() | {"diverged": self.core.diverged} | (self.source.rollout() if self.source else {})

    def close(self) -> None:
        if self._side:
            self._side.shutdown()
