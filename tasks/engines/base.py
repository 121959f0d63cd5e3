"""What an engine is given, and what it must do."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Protocol

import mujoco
import numpy as np

from ...core.errors import InputError, unknown
from ...robots import Robot
from ...robots.physics import PhysicsConfig
from ...robots.scene import Ground, build_scene


@dataclass(frozen=True, eq=False)
class Scene:
    """A robot on its ground, compiled for one kind of physics."""

    robot: Robot
    model: mujoco.MjModel
    substeps: int  # in a control step
    contacts: list[list[int]]  # groups of geom ids: each foot, the trunk if any of it collides, then `bodies`
    max_delay: int  # substeps
    bodies: tuple[str, ...] = ()

    @staticmethod
    def build(
        robot: Robot,
        physics: PhysicsConfig,
        ground: Ground | None = None,
        max_delay: float = 0.0,
        contact_bodies: Sequence[str] = (),
    ) -> "Scene":
        """`max_delay` is the longest action delay that will be added to the robot's own, s."""
        model = build_scene(robot, physics, ground)
        feet = [sorted(model.geom(name).id for name in names) for names in robot.foot_geoms]
        step = model.opt.timestep
        substeps = round(1 / physics.control_rate / step)
        longest = round(((robot.delay or 0) + max_delay) / step)
        bodies = _body_groups(model, contact_bodies, feet)
        return Scene(robot, model, substeps, [*feet, *_trunk(robot, model), *bodies.values()], longest, tuple(bodies))

    @cached_property
    def motors(self) -> dict[str, np.ndarray]:
        """The nominal robot's (J,) values, by the names of `Engine.reset`'s parameters."""
        robot, motors = self.robot, self.robot.motors
        told = {"kp": robot.kp, "kd": robot.kd, "torque_limit": robot.torque_limit, "stall_torque": motors.stall_torque}
        given = {name: values * motors.strength for name, values in told.items()}
        return given | {"velocity_limit": motors.velocity_limit, "backlash": motors.backlash, "lag": motors.lag}

    @cached_property
    def velocity_control(self) -> np.ndarray:
        """(J,) whether a joint's target is a speed, which gives the torque `kd (target - speed)`."""
        return self.robot.roles == "wheel"

    def delay_steps(self, added: np.ndarray) -> np.ndarray:
        """The robot's own delay and (n,) seconds more, in substeps."""
        return np.rint(((self.robot.delay or 0) + added) / self.model.opt.timestep).astype(np.int64)


def _body_groups(model: mujoco.MjModel, patterns: Sequence[str], feet: list[list[int]]) -> dict[str, list[int]]:
    """The colliding geoms of the bodies that the patterns name, in the model's order and without the feet."""
    geoms: dict[str, list[int]] = {}
    for geom in np.flatnonzero((model.geom_contype | model.geom_conaffinity) * (model.geom_bodyid > 0)).tolist():
        if not any(geom in foot for foot in feet):
            geoms.setdefault(model.body(model.geom_bodyid[geom]).name, []).append(geom)
    for pattern in patterns:
        if not geoms:
            raise InputError("only the feet collide, so 'task.contact_bodies' needs task.physics.collisions=ground.")
        if not any(fnmatchcase(name, pattern) for name in geoms):
            raise unknown("colliding body in 'task.contact_bodies':", pattern, geoms)
    return {name: group for name, group in geoms.items() if any(fnmatchcase(name, pattern) for pattern in patterns)}


def _trunk(robot: Robot, model: mujoco.MjModel) -> list[list[int]]:
    """One contact group of all that is not part of a leg, if any of it collides."""
    collides, bodies = (model.geom_contype | model.geom_conaffinity) != 0, model.geom_bodyid
    geoms = np.flatnonzero(collides & (robot.leg_of_body[bodies] < 0) & (bodies > 0)).tolist()
    return [geoms] if geoms else []


class Engine(Protocol):
    """N copies of a scene. The arrays are live and float32, and all describe the same instant; do not write to them."""

    qpos: np.ndarray  # (N, nq)
    qvel: np.ndarray  # (N, nv)
    torque: np.ndarray  # (N, J) last applied, N m; 0 after a reset
    contact_force: np.ndarray  # (N, groups, 3) from the ground, world frame, N
    diverged: np.ndarray  # (N,) bool: met a bad number in the last step. Its state is finite, and means nothing

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        """Start these robots afresh. Parameters are those of `Variation.parameters`; the rest stay as they were."""
        ...

    def step(self, targets: np.ndarray, **impedance: np.ndarray) -> None:
        """One control step under (N, J) joint targets. Only the pool takes feedforward torques and gain matrices."""
        ...

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add (n, 3) to the bases' velocities, in the world frame."""
        ...

    def get_state(self) -> dict[str, Any]:
        """Copies of all that the next steps depend on."""
        ...

    def set_state(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
