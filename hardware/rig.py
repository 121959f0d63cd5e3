"""A batch of robots whose bases are clamped in the air, on the compiled engine or else on the MuJoCo pool."""

import math
from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np

from ..dynamics import CompilerError, Simulator, Unsupported
from ..robots import Robot
from ..robots.physics import PhysicsConfig
from ..robots.scene import CAREFUL_STEP, build_scene, stable_substeps
from ..sim import BatchEnvPool, available_cores

UPRIGHT = np.array([1.0, 0.0, 0.0, 0.0])
_STAND, _STAND_RADIUS, _STAND_SINKS = "gaitscope_stand", 1e-3, 4e-7
_PASSIVE = ("damping", "friction", "armature")
_FIELDS = ("dof_damping", "dof_frictionloss", "dof_armature")


def substeps_in(robot: Robot, period: float, kp: np.ndarray, kd: np.ndarray) -> int:
    """Physics steps in `period` seconds: as in evaluation, or more if these gains need them."""
    return max(math.ceil(period / CAREFUL_STEP - 0.05), stable_substeps(replace(robot, kp=kp, kd=kd), 1 / period))


def clamped_model(robot: Robot, timestep: float) -> mujoco.MjModel:
    """The robot with a base that cannot move, and with no contacts of its own.

    The engine takes only floating bases. So the base becomes vastly heavy, and rests on a stiff point at its origin.
    """
    spec = robot.spec.copy()
    for pair in list(spec.pairs):
        spec.delete(pair)
    stand = spec.bodies[1].add_geom(mujoco.MjSpec().default, name=_STAND, size=[_STAND_RADIUS, 0, 0], mass=0)
    stand.condim, stand.priority, stand.solimp = 1, 1000, [0.9999, 0.9999, 0.001, 0.5, 2]
    physics = PhysicsConfig(substeps=1, solver_iterations=10, foot_friction="sliding")
    model = build_scene(replace(robot, spec=spec, foot_geoms=[[_STAND]]), physics)
    model.body_mass[1], model.body_inertia[1], model.body_ipos[1] = 1e5 * robot.mass, 1e8 * robot.mass, 0
    model.body_sameframe[1] = model.geom_sameframe[model.geom(_STAND).id] = 0
    model.opt.timestep, model.opt.tolerance = timestep, 0  # MuJoCo's tolerance grows with the mass
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


class Rig:
    """`count` clamped robots under PD control. Arrays are (count, J), and hold true angles, without encoder offsets."""

    def __init__(self, robot: Robot, model: mujoco.MjModel, count: int, substeps: int = 1) -> None:
        self._robot, self._count, self._substeps = robot, count, substeps
        curve, threads = robot.motors.torque_curve, min(available_cores(), 1 + count // 128)
        try:
            self._sim = Simulator(model, count, substeps, torque_curve=curve, threads=threads)
            state = self._sim
        except (Unsupported, CompilerError):
            self._sim = BatchEnvPool(model, count)
            gains = {"kp": 0, "kd": 0, "torque_limit": 1, "velocity_limit": np.inf, "torque_curve": curve}
            state = self._sim.configure_control(range(1, model.njnt), actuator="dc_motor", **gains).out
        self.angles, self.speeds, self.torques = state.qpos[:, 7:], state.qvel[:, 6:], state.torque

    def reset(self, angles: np.ndarray, speeds: np.ndarray, quat: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        """Start afresh. `quat` turns the base; `values` are kp, kd, strength, damping, friction and armature."""
        robot, motors, strength = self._robot, self._robot.motors, values["strength"]

        def rows(*parts: np.ndarray) -> np.ndarray:
            return np.hstack([np.broadcast_to(part, (self._count, part.shape[-1])) for part in parts])

        control = {"kp": values["kp"], "kd": values["kd"], "torque_limit": robot.torque_limit}
        control = {key: value * strength for key, value in (control | {"stall_torque": motors.stall_torque}).items()}
        control |= {"velocity_limit": motors.velocity_limit, "backlash": motors.backlash, "lag": motors.lag}
        control = {key: rows(value) for key, value in control.items()}
        passive = {field: rows(np.zeros(6), values[key]) for key, field in zip(_PASSIVE, _FIELDS, strict=True)}
        qpos, qvel = rows(np.array([0, 0, _STAND_RADIUS - _STAND_SINKS]), quat, angles), rows(np.zeros(6), speeds)
        if isinstance(self._sim, Simulator):
            self._sim.reset(np.arange(self._count), qpos, qvel, control | passive)
            return
        for key, value in control.items():
            getattr(self._sim.control, key)[:] = value
        self._sim.reset(None, qpos, qvel, passive)

    def step(self, targets: np.ndarray) -> None:
        if isinstance(self._sim, Simulator):
            self._sim.step(targets)
        else:
            self._sim.control_step(targets, self._substeps)
