"""One PPO iteration with AMP: a rollout, then the updates. It touches no file."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..motion import Clip
from ..robots import Robot
from ..tasks.env import VelocityEnv
from .algorithms.amp import Amp
from .algorithms.imitation import warm_start
from .algorithms.optim import seeded
from .algorithms.ppo_update import FastPPO
from .assembly import build_actor, build_critic, clock_gait, reference_library
from .config import Config
from .machine import Ranks, cores_per_process, find_device

_UPRIGHT = 0.87  # cosine of 30 degrees
_ROLLOUT, _AMP, _WARM_START = range(3)  # streams of random numbers


class Learner:
    """Seed and config decide every weight. `config` must have been through `settle_automatic`."""

    def __init__(self, config: Config, robot: Robot, clips: list[Clip], ranks: Ranks | None = None) -> None:
        self.config, self.ranks, self.iteration = config, ranks or Ranks(), 0
        self.device, self.seconds = find_device(config.device), defaultdict[str, float](float)
        self.has_rollout = False
        torch.set_num_threads(1)  # but for the updates: idle torch threads spin, on the cores that physics needs
        library, threads = reference_library(config, robot, clips), config.threads or cores_per_process()
        seed = [config.seed, self.ranks.rank]
        task = config.task if config.amp.weight else replace(config.task, reference_starts=0.0)
        self.env = env = VelocityEnv(robot, task, config.num_envs, clock_gait(config, robot), library, seed, threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self.actor = build_actor(config, env.fleet).to(self.device)
            self.critic = build_critic(config, env.fleet, env.critic_observer).to(self.device)
            self.amp = None
            if library and config.amp.weight:
                self.amp = Amp(torch.from_numpy(library.pairs()), config.amp, self.device)
        self.ppo = FastPPO(self.actor, self.critic, env.get_observations(), config.ppo, self.device)
        # Collectives must come in one order on every rank, and a GPU has one queue anyway.
        self._side = ThreadPoolExecutor(1) if threads > 1 and self.ranks.size == 1 and self.device == "cpu" else None

        shape = (config.ppo.steps, config.num_envs)
        self.contacts = np.zeros((*shape, len(robot.legs)), bool)  # these three: at the instant of each observation
        self.moving, self.phase = np.zeros(shape, bool), np.zeros(shape, np.float32)
        self.pairs = torch.zeros(*shape, self.amp.reference.shape[1] if self.amp else 0)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Add the time inside to `seconds[name]`."""
        started = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - started

    def warm_start(self) -> None:
        """Imitate the clips. For a new run only."""
        if self.amp and self.config.amp.warm_start:
            generator = seeded(self.config.seed, self.ranks.rank, _WARM_START)
            with self.timed("warm_start"):
                warm_start(self.ppo, self.env, self.config.amp.warm_start, generator)

    def collect(self) -> dict[str, float]:
        """Roll out, and turn the rewards into advantages."""
        env, ppo, state = self.env, self.ppo, self.env.fleet.state
        started, physics, stepping, falls = time.perf_counter(), env.fleet.physics_seconds, 0.0, 0
        with torch.no_grad():
            ppo.begin(self._generator(_ROLLOUT))
            obs = env.get_observations()
            for step in range(self.config.ppo.steps):
                self.contacts[step], self.phase[step] = state.contact, state.phase
                self.moving[step] = state.moving * state.gravity[:, 2] < -_UPRIGHT
                actions, before = ppo.act(obs).cpu(), time.perf_counter()
                obs, rewards, dones, extras = env.step(actions)
                stepping += time.perf_counter() - before
                ppo.process_env_step(obs, rewards, dones, extras)
                falls += int(np.count_nonzero(extras["falls"].numpy()))
                if self.amp:
                    self.pairs[step] = extras["amp_pairs"]
            scalars = self._mix_rewards()
            ppo.compute_returns(obs)
        physics = env.fleet.physics_seconds - physics
        self.seconds["physics"] += physics
        self.seconds["task"] += stepping - physics
        self.seconds["inference"] += time.perf_counter() - started - stepping
        scalars["train/falls_per_minute"] = 60 * falls / (ppo.diverged.numel() * env.fleet.dt)
        scalars["train/diverged"] = float(ppo.diverged.sum())
        if env.curriculum:
            scalars["train/terrain_level"] = float(env.curriculum.level.mean())
        return scalars | {f"reward/{name}": mean for name, mean in env.take_reward_means().items()}

    def _mix_rewards(self) -> dict[str, float]:
        rewards = self.ppo.storage.rewards
        scalars = {"train/task_reward": float(rewards.mean())}
        if self.amp:
            weight = self.config.amp.weight
            style = self.amp.style_reward(self.pairs.flatten(0, 1).to(self.device)).view_as(rewards)
            rewards.lerp_(style.masked_fill_(self.ppo.diverged, 0), weight)
            paid = weight * float(style.mean()), (1 - weight) * abs(scalars["train/task_reward"])
            scalars |= {"amp/style_reward": float(style.mean()), "amp/style_share": paid[0] / max(sum(paid), 1e-9)}
        scalars["train/reward"] = float(rewards.mean())
        rewards *= 1 - self.config.ppo.gamma  # values then are about 1, which a fresh critic reaches at once
        return scalars

    def update(self) -> dict[str, float]:
        """Learn from the last rollout. This completes an iteration."""
        with self.timed("update"):
            side = self._side.submit(self._update_judges) if self._side else None
            try:
                torch.set_num_threads(self.config.ppo.threads)
                scalars = {} if self._actor_waits() else self.ppo.update_actor()
            finally:
                judges = side.result() if side else None
            scalars |= self._update_judges() if judges is None else judges
        torch.set_num_threads(1)
        self.iteration, self.has_rollout = self.iteration + 1, True
        return scalars

    def _actor_waits(self) -> bool:
        """A critic that knows nothing yet would only spoil what the warm start has taught."""
        return bool(self.amp and self.config.amp.warm_start) and self.iteration < self.config.amp.critic_lead

    def _update_judges(self) -> dict[str, float]:
        """The critic and the discriminator, which together cost about as much as a mirrored actor."""
        torch.set_num_threads(self.config.ppo.threads)
        scalars = self.ppo.update_critic()
        if self.amp:
            pairs, diverged = self.pairs.flatten(0, 1).to(self.device), self.ppo.diverged.flatten()
            scalars |= self.amp.update(pairs[~diverged] if diverged.any() else pairs, self._generator(_AMP))
        return scalars

    def _generator(self, stream: int) -> torch.Generator:
        return seeded(self.config.seed, self.ranks.rank, stream, self.iteration)

    def shared_state(self) -> dict[str, Any]:
        """What all ranks have in common, as live tensors."""
        return {"iteration": self.iteration, **self.ppo.save(), "amp": self.amp.state_dict() if self.amp else None}

    def own_state(self) -> dict[str, Any]:
        """This rank's environments and replay buffer."""
        replay = {"replay": self.amp.replay.cpu(), "stored": self.amp.stored} if self.amp else {}
        return {"env": tree_map_only(np.ndarray, torch.tensor, self.env.get_state()), **replay}

    def load(self, shared: dict[str, Any], own: dict[str, Any] | None) -> None:
        """Without `own`, as for a rank that the job did not have before, the environments start afresh."""
        self.iteration = shared["iteration"]
        self.ppo.load(shared)
        if self.amp:
            self.amp.load_state_dict(shared["amp"])
        if own:
            self.env.set_state(tree_map_only(Tensor, Tensor.numpy, own["env"]))
        if own and self.amp:
            self.amp.replay[:], self.amp.stored = own["replay"], own["stored"]

    def rollout(self) -> dict[str, Tensor]:
        """All that `update` reads besides the two states above, as live tensors."""
        return self.ppo.rollout() | {"pairs": self.pairs, "diverged": self.ppo.diverged}

    def policy(self, obs: Tensor) -> Tensor:
        """The actor's mean action, from and to the CPU."""
        return self.actor.mean(obs.to(self.device)).cpu()

    def close(self) -> None:
        if self._side:
            self._side.shutdown()
        self.env.fleet.pool.close()
