"""PPO's rollout as one native call, for tasks whose step can be traced."""

import logging
import time

import numpy as np
import torch
from torch import Tensor

from ...tasks.environment import Env
from ...tasks.tracing import Actor, Records, Runner, Untraceable, check, runs_user_code
from .base import Stopwatch
from .fused import FusedNetwork
from .rollout import Rollout

log = logging.getLogger(__name__)

_CHECK_EVERY = 10  # iterations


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
        self.runner = Runner(env, self.records, env.setup.threads or 1)
        check(self.runner)
        self._jobs = Actor(*actor.acting_jobs(rollout, self.runner.groups))

    def still_agrees(self, iteration: int) -> bool:
        """False, after a warning, once a user's code gives other values than when it was traced."""
        try:
            if iteration and iteration % _CHECK_EVERY == 0 and runs_user_code(self.runner.env):
                check(self.runner, fresh=False)
        except Untraceable as error:
            log.warning(
                f"{error}, so it may read the time, a file or the like, and was stale for up to {_CHECK_EVERY} "
                "iterations. Rolling out step by step from now on; ppo.rollout=stepwise does so from the start."
            )
            return False
        return True

    def fill(self, seconds: Stopwatch) -> tuple[int, list[int]]:
        """Returns the number of falls, and the steps of each episode that ended. `runner.settle` must follow."""
        started, records = time.perf_counter(), self.records
        self._actor.refresh()
        shares = self.runner.simulate(self._jobs)
        done, timed_out = records.done[..., 0], records.timed_out[..., 0]
        if timed_out.any():
            self._rollout.final_critic_obs.append(torch.from_numpy(records.final_critic_obs[timed_out]))
        spent = time.perf_counter() - started
        for name, share in zip(("inference", "physics", "task"), shares.tolist(), strict=True):
            seconds[name] += share * spent
        falls = np.count_nonzero(done & ~timed_out & ~records.diverged[..., 0])
        return int(falls), records.length[done, 0].astype(int).tolist()
