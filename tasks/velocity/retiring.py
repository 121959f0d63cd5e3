"""Test robots that are no longer simulated once their trial is decided."""

from functools import partial
from typing import Any

import numpy as np

from ..engines import PoolEngine, Scene
from ..environment import Env
from ..task import Setup


class _RetiringPool(PoolEngine):
    def __init__(self, scene: Scene, num_envs: int, threads: int) -> None:
        super().__init__(scene, num_envs, threads)
        self.retired = np.zeros(num_envs, bool)

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        # The pool takes no step under a target of NaN: it flags the robot as diverged, and leaves it at `qpos0`.
        super().step(np.where(self.retired[:, None], np.nan, targets), **impedance)


def retiring_env(setup: Setup, count: int, *arguments: Any, **options: Any) -> Env:
    """`Env.for_testing`, with robots that can be `retired`."""
    return Env.for_testing(setup, count, *arguments, engine=partial(_RetiringPool, threads=setup.threads), **options)


def retired(env: Env) -> np.ndarray:
    """(N,) bool, live: who is left out of the coming steps. Their state means nothing."""
    assert isinstance(env.engine, _RetiringPool)
    return env.engine.retired


def retire_fallen(env: Env) -> np.ndarray:
    """(N,) bool: who has just fallen. They are retired, since a robot on the ground is slow to simulate."""
    fell = (env.task.fallen() | env.diverged) & ~retired(env)
    retired(env)[fell] = True
    return fell
