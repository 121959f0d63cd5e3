"""PPO's rollout as one native call, for tasks whose step can be traced."""

import time

import numpy as np
import torch
from torch import Tensor

from ...tasks.environment import Env
from ...tasks.tracing import Actor, Records, Runner, check
from .base import Stopwatch
from .fused import FusedNetwork
from .rollout import Rollout


class NativeRollout:
    """Fills `rollout`, and AMP's `pairs` if there are any. It raises `Untraceable` where that needs Python."""

    def __init__(self, env: Env, actor: FusedNetwork, rollout: Rollout, pairs: Tensor | None) -> None:
        self._actor, self._rollout = actor, rollout
        shared = {name: getattr(rollout, name) for name in ("actor_obs", "critic_obs", "actions")}
        shared |= {"reward": rollout.rewards} | {n: getattr(rollout, n) for n in ("done", "timed_out", "diverged")}
        given = {name: values.numpy() for name, values in shared.items()}
        self.records = Records.allocate(
            env, len(rollout.actions), amp_pairs=None if pairs is None else pairs.numpy(), **given
        )
        self._runner = Runner(env, self.records, env.setup.threads or 1)
        check(self._runner)
        self._jobs = Actor(*actor.acting_jobs(rollout, self._runner.groups))

    def fill(self, seconds: Stopwatch) -> tuple[int, list[int]]:
        """Returns the number of falls, and the steps of each episode that ended."""
        started, records = time.perf_counter(), self.records
        self._actor.refresh()
        shares = self._runner.run(self._jobs)
        done, timed_out = records.done[..., 0], records.timed_out[..., 0]
        if timed_out.any():
            self._rollout.final_critic_obs.append(torch.from_numpy(records.final_critic_obs[timed_out]))
        spent = time.perf_counter() - started
        for name, share in zip(("inference", "physics", "task"), shares.tolist(), strict=True):
            seconds[name] += share * spent
        falls = np.count_nonzero(done & ~timed_out & ~records.diverged[..., 0])
        return int(falls), records.length[done, 0].astype(int).tolist()
