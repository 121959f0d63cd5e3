"""Most robots on the compiled engine, and a few on MuJoCo, so that a policy never learns from the former alone."""

from typing import Any

import numpy as np

from .base import Scene
from .compiled import CompiledEngine
from .pool import PoolEngine

POOL_SHARE = 64  # one robot in this many
_OUTPUTS = ("qpos", "qvel", "torque", "contact_force", "diverged")


class MixedEngine:
    """An `Engine` of two robots or more. Those from row `first_on_pool` on are MuJoCo's."""

    qpos: np.ndarray
    qvel: np.ndarray
    torque: np.ndarray
    contact_force: np.ndarray
    diverged: np.ndarray

    def __init__(self, scene: Scene, num_envs: int, threads: int = 1) -> None:
        on_pool = -(-num_envs // POOL_SHARE)
        self.first_on_pool = num_envs - on_pool
        self.compiled = CompiledEngine(scene, self.first_on_pool, threads)
        self.pool = PoolEngine(scene, on_pool, max(1, threads // 4))  # it runs beside the other engine
        for name in _OUTPUTS:
            like = getattr(self.compiled, name)
            setattr(self, name, np.zeros_like(like, shape=(num_envs, *like.shape[1:])))
        self.gather()

    def gather(self) -> None:
        """Bring the arrays up to date with those of the two engines."""
        for name in _OUTPUTS:
            np.concatenate([getattr(self.compiled, name), getattr(self.pool, name)], out=getattr(self, name))

    def _split(self, ids: np.ndarray) -> list[tuple[CompiledEngine | PoolEngine, np.ndarray, np.ndarray | slice]]:
        """Each engine that has some of `ids`, with its own ids for them, and their places in `ids`."""
        on_pool = ids >= self.first_on_pool
        if not on_pool.any():
            return [(self.compiled, ids, slice(None))]
        parts = [(self.compiled, ids[~on_pool], ~on_pool), (self.pool, ids[on_pool] - self.first_on_pool, on_pool)]
        return [part for part in parts if len(part[1])]

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        for engine, own, rows in self._split(ids):
            engine.reset(own, qpos[rows], qvel[rows], {name: values[rows] for name, values in parameters.items()})
        self.gather()

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        self.compiled.step(targets[: self.first_on_pool], **impedance)
        self.pool.step(targets[self.first_on_pool :])
        self.gather()

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        for engine, own, rows in self._split(ids):
            engine.push(own, velocity[rows])
            self.qvel[ids[rows], :3] = engine.qvel[own, :3]

    def get_state(self) -> dict[str, Any]:
        return self.compiled.get_state() | self.pool.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self.compiled.set_state(state)
        self.pool.set_state(state)
        self.gather()

    def close(self) -> None:
        self.compiled.close()
        self.pool.close()
