"""An engine that simulates nothing, for learning the shapes of a task's terms and for drawing its starts."""

from typing import Any

import numpy as np

from .base import Scene


class StillEngine:
    """An `Engine` whose robots stay where they are put, and touch nothing."""

    def __init__(self, scene: Scene, num_envs: int) -> None:
        model, zeros = scene.model, lambda *shape: np.zeros((num_envs, *shape), np.float32)
        self.qpos, self.qvel, self.torque = zeros(model.nq), zeros(model.nv), zeros(model.nv - 6)
        self.contact_force, self.diverged = zeros(len(scene.contacts), 3), np.zeros(num_envs, bool)

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, parameters: Any) -> None:
        self.qpos[ids], self.qvel[ids], self.last_reset = qpos, qvel, (qpos, qvel, parameters)

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        """Nothing moves."""

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        self.qvel[ids, :3] += velocity
