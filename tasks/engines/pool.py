"""MuJoCo itself as an engine."""

from typing import Any

import numpy as np

from ...sim import BatchEnvPool
from .base import Scene


class PoolEngine:
    """An `Engine` for any model and any physics. With `record`, `control.out.record` holds every substep."""

    def __init__(self, scene: Scene, num_envs: int, threads: int = 0, record: bool = False) -> None:
        robot, self.substeps = scene.robot, scene.substeps
        self.pool = BatchEnvPool(scene.model, num_envs, threads)
        self.control = self.pool.configure_control(
            robot.joint_names,
            actuator="dc_motor",
            torque_curve=robot.motors.torque_curve,
            max_delay=scene.max_delay,
            contacts=scene.contacts,
            ground_only=True,
            record=record,
            **scene.motors,  # pyright: ignore[reportArgumentType]
        )
        self._spinning = np.flatnonzero(scene.velocity_control)
        out, self.diverged = self.control.out, self.pool.diverged
        self.qpos, self.qvel, self.torque, self.contact_force = out.qpos, out.qvel, out.torque, out.contact_force

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        patches = dict(parameters)
        for name in parameters:
            if hasattr(self.control, name):
                getattr(self.control, name)[ids] = patches.pop(name)
        self.pool.reset(ids, qpos=qpos, qvel=qvel, patches=patches)

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        if len(spinning := self._spinning):  # with no kp, a feedforward of kd times the speed is velocity control
            self.control.kp[:, spinning], feedforward = 0, np.zeros(targets.shape) + impedance.get("feedforward", 0)
            feedforward[:, spinning] += self.control.kd[:, spinning] * targets[:, spinning]
            impedance["feedforward"] = feedforward
        self.pool.control_step(targets, self.substeps, **impedance)

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        exact = self.pool.bind("qvel")
        exact[ids, :3] += velocity
        self.qvel[ids, :3] = exact[ids, :3]

    def get_state(self) -> dict[str, Any]:
        return {"pool": self.pool.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])

    def close(self) -> None:
        self.pool.close()


class RecordingPool(PoolEngine):
    """A pool that records every substep, for jitter at the physics rate. It is for few robots."""

    def __init__(self, scene: Scene, num_envs: int) -> None:
        super().__init__(scene, num_envs, threads=1, record=True)
