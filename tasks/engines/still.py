"""An engine that simulates nothing, for learning the shapes of a task's terms."""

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
        self.qpos[ids], self.qvel[ids] = qpos, qvel
