"""The compiled engine: one robot to a SIMD lane."""

from typing import Any

import numpy as np

from ...dynamics import Simulator
from .base import Scene


class CompiledEngine:
    """An `Engine` for joint targets. It raises `dynamics.Unsupported` or `dynamics.CompilerError` if it cannot be."""

    def __init__(self, scene: Scene, num_envs: int, threads: int = 1) -> None:
        self.simulator = sim = Simulator(
            scene.model,
            num_envs,
            scene.substeps,
            contacts=scene.contacts,
            max_delay=scene.max_delay,
            torque_curve=scene.robot.motors.torque_curve,
            velocity_control=scene.velocity_control,
            threads=threads,
        )
        self.qpos, self.qvel, self.torque, self.contact_force = sim.qpos, sim.qvel, sim.torque, sim.contact_force
        self.diverged = sim.diverged
        motors = {name: np.tile(values, (num_envs, 1)) for name, values in scene.motors.items()}
        sim.reset(np.arange(num_envs), sim.qpos, sim.qvel, motors)

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        self.simulator.reset(ids, qpos, qvel, parameters)

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        assert not impedance
        self.simulator.step(targets)

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        self.simulator.push(ids, velocity)

    def get_state(self) -> dict[str, Any]:
        return {"compiled": self.simulator.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.simulator.set_state(state["compiled"])

    def close(self) -> None:
        self.simulator.close()
