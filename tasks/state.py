"""What observation and reward terms see."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..motion import Gait
from ..robots import Robot
from ..robots.kinematics import Kinematics

CONTACT_FORCE = 1.0  # a foot is down above this vertical force, N
STANDING_COMMAND = 0.05  # a command of a smaller norm says stand still
PHYSICS_SIZE = 3


def _later() -> Any:
    return field(init=False)


@dataclass
class State:
    """The robots at the end of a control step. Arrays are float32 with a row per environment, and not for writing."""

    SAVED = ("steps", "action", "previous_action", "physics")  # the rest follows from the engine and the task

    robot: Robot
    gait: Gait | None  # None without a gait clock
    task: Any = _later()  # the `Task`, for terms that read its own arrays
    dt: float = _later()  # of a control step, s
    steps: np.ndarray = _later()  # (N,) int: control steps since the last reset
    qpos: np.ndarray = _later()  # (N, 7 + J)
    qvel: np.ndarray = _later()  # (N, 6 + J); [3:6] is the gyro
    torque: np.ndarray = _later()  # (N, J) last applied, N m
    kinematics: Kinematics = _later()
    joint_offset: np.ndarray = _later()  # (N, S) of `robot.servo_joints` from the standing pose, rad
    gravity: np.ndarray = _later()  # (N, 3) unit vector, base frame
    height: np.ndarray = _later()  # (N,) of the base over the ground, m
    foot_height: np.ndarray = _later()  # (N, feet) of the soles over the ground, m
    contact: np.ndarray = _later()  # (N, feet) bool
    foot_force: np.ndarray = _later()  # (N, feet, 3) from the ground, world frame, N
    contact_bodies: tuple[str, ...] = ()  # the names of those that `task.contact_bodies` picks
    body_force: np.ndarray = _later()  # (N, contact_bodies, 3) the same on those, without their feet
    trunk_contact: np.ndarray = _later()  # (N,) bool; never where only the feet collide
    scan: np.ndarray = _later()  # (N, points) ground around the base, from where it is when standing; none when flat
    action: np.ndarray = _later()  # (N, A) the one just applied
    previous_action: np.ndarray = _later()
    command: np.ndarray = _later()  # (N, k) the task's; a velocity is forward and sideways in m/s, and yaw in rad/s
    moving: np.ndarray = _later()  # (N,) 0 where the command says stand still, else 1
    stepping: np.ndarray = _later()  # (N,) the same, but 0 also where wheels meet the command by rolling
    phase: np.ndarray = _later()  # (N,) of the gait clock, in [0, 1)
    physics: np.ndarray = _later()  # (N, 3) friction, payload share, and delay in control steps

    @staticmethod
    def blank(robot: Robot, gait: Gait | None, count: int, actions: int, dt: float) -> "State":
        """With the arrays that do not come from the physics, all zero."""
        state = State(robot, gait)
        state.dt, state.steps = dt, np.zeros(count, np.int64)
        state.action, state.previous_action = (np.zeros((count, actions), np.float32, order="F") for _ in range(2))
        state.physics = np.zeros((count, PHYSICS_SIZE), np.float32)
        state.set_command(np.zeros((count, 0), np.float32), np.zeros(count))
        return state

    def set_command(self, command: np.ndarray, phase: np.ndarray) -> None:
        self.command, self.phase = command, phase.astype(np.float32)
        self.moving = (np.einsum("ni,ni->n", command, command) > STANDING_COMMAND**2).astype(np.float32)
        rolls = self.robot.rolls and command.shape[1] == 3
        self.stepping = self.moving * self.robot.must_step(command, STANDING_COMMAND) if rolls else self.moving
        vars(self).pop("swing", None)

    @cached_property
    def swing(self) -> np.ndarray:
        """(N, feet) progress of the swing that the clock asks for; 0 for down, and without a clock."""
        return self.gait.swing(self.phase) * self.stepping[:, None] if self.gait else np.zeros_like(self.foot_height)
