"""The velocity task with the paper's starts, ends and raw observations."""

import numpy as np

from ...core.errors import InputError
from ...dynamics import fuse
from ..environment import Env
from ..velocity.task import Velocity
from . import terms  # noqa: F401
from .config import PaperConfig

_START_VELOCITY = np.array([1.5, 1.0, 0.5, 0.7, 0.7, 1.0])  # of the base, either way: m/s, then rad/s
_START_ANGLE, _START_JOINT_SPEED = 0.2, 2.5
_KNEE_RADIUS = 0.07  # of the standing height


class Paper(Velocity):
    Settings = PaperConfig
    recipe = "paper"
    reward_floor = None
    scales_observations = False

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        robot = self.robot
        if len(robot.legs) != 4:
            raise InputError(f"the task 'paper' rewards a trot, which a {robot.kind} has not; use a quadruped.")
        shins = [f"body:{robot.model.body(leg.body).name}" for leg in robot.legs]
        self._knees = fuse(robot.dynamics, ["frame_pos"], frames=shins)

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        qpos, qvel = super().start(ids)
        joints = qpos[:, 7:] + self.rng.uniform(-_START_ANGLE, _START_ANGLE, qpos[:, 7:].shape)
        qpos[:, 7:] = joints.clip(*self.robot.joint_range.T)
        qvel[:, :6] = self.rng.uniform(-_START_VELOCITY, _START_VELOCITY, (len(ids), 6))
        qvel[:, 6:] = self.rng.uniform(-_START_JOINT_SPEED, _START_JOINT_SPEED, joints.shape)
        return qpos, qvel

    def failed(self) -> np.ndarray:
        """A leg above the foot touches the ground when its knee does, which needs no collision shapes."""
        knees, ground = self._knees.numpy(np.ascontiguousarray(self.state.qpos))["frame_pos"], self.env.ground
        height = knees[..., 2] - (ground.height(knees[..., :2]) if ground else 0)
        return super().failed() | (height < _KNEE_RADIUS * self.robot.height).any(axis=1)
