"""The paper's reward terms, in SI units. Norms are not squared. Feet go from front to rear, left before right."""

import numpy as np
from numpy.linalg import vector_norm

from ..state import State
from ..terms.base import Stateful
from ..terms.rewards import reward

_DIAGONALS, _OTHER_PAIRS = ([0, 1], [3, 2]), ([0, 0, 3, 3], [1, 2, 1, 2])
_PHASE = 0.3  # s in the air or on the ground that pay best


def _active(s: State) -> np.ndarray:
    return s.command.any(axis=1) | (vector_norm(s.kinematics.linear[:, :2], axis=1) > 0.5)


def _foot_speed(s: State) -> np.ndarray:
    return vector_norm(s.kinematics.foot_vel[..., :2], axis=2)


class _FootTimes(Stateful):
    """Each foot's running time in the air and on the ground, of which one is 0, and the last finished ones."""

    def __init__(self, s: State) -> None:
        self.air, self.ground, self.last_air, self.last_ground = (
            np.zeros(s.contact.shape, np.float32, order="F") for _ in range(4)
        )

    def reset(self, s: State, ids: np.ndarray) -> None:
        self.air[ids] = self.ground[ids] = self.last_air[ids] = self.last_ground[ids] = 0

    def update(self, s: State) -> None:
        np.copyto(self.last_air, self.air, where=s.contact & (self.air > 0))
        np.copyto(self.last_ground, self.ground, where=~s.contact & (self.ground > 0))
        self.air, self.ground = (self.air + s.dt) * ~s.contact, (self.ground + s.dt) * s.contact


@reward
class paper_gait(_FootTimes):
    """Diagonal feet keep time with each other, and against the other two."""

    def __call__(self, s: State) -> np.ndarray:
        (a, b), (c, d), air, ground = _DIAGONALS, _OTHER_PAIRS, self.air, self.ground
        lags = air[:, a] - air[:, b], ground[:, a] - ground[:, b], air[:, c] - ground[:, d], ground[:, c] - air[:, d]
        return np.exp(np.minimum(np.hstack(lags) ** 2, 0.04).sum(axis=1) / -0.1) * _active(s)


@reward
class paper_air_time(_FootTimes):
    """Swings and stances of up to 0.3 s; feet that stay down while the robot is to stand."""

    def __call__(self, s: State) -> np.ndarray:
        running, resting = self.air + self.ground, (self.ground - self.air).clip(-_PHASE, _PHASE)
        return np.where(_active(s)[:, None], running * (running < _PHASE - 1e-4), resting).sum(axis=1)


@reward
class paper_time_variance(_FootTimes):
    """Variance over the feet of the last swing's length, plus that of the last stance's."""

    def __call__(self, s: State) -> np.ndarray:
        return np.minimum(np.stack([self.last_air, self.last_ground]), 0.5).var(axis=2, ddof=1).sum(axis=0)


@reward
def paper_linear(s: State) -> np.ndarray:
    """exp(-planar velocity error), worth more above 1 m/s."""
    error = vector_norm(s.kinematics.linear[:, :2] - s.command[:, :2], axis=1)
    return np.exp(-error) * np.maximum(0.5 + 0.5 * vector_norm(s.command[:, :2], axis=1), 1)


@reward
def paper_yaw(s: State) -> np.ndarray:
    """exp(-yaw rate error / 2)."""
    return np.exp(np.abs(s.qvel[:, 5] - s.command[:, 2]) / -2)


@reward
def paper_clearance(s: State) -> np.ndarray:
    """Feet that move are 0.1 m high."""
    height = s.foot_height + s.robot.stance[:, 2].astype(np.float32)
    return np.exp(((height - 0.1) ** 2 * np.tanh(2 * _foot_speed(s))).sum(axis=1) / -0.05)


@reward
def paper_smoothness(s: State) -> np.ndarray:
    """Norm of the action's change."""
    return vector_norm(s.action - s.previous_action, axis=1)


@reward
def paper_base_motion(s: State) -> np.ndarray:
    """Squared vertical speed, and roll and pitch rates."""
    return 0.8 * s.kinematics.linear[:, 2] ** 2 + 0.2 * np.abs(s.qvel[:, 3:5]).sum(axis=1)


@reward
def paper_orientation(s: State) -> np.ndarray:
    """Sine of the trunk's tilt."""
    return vector_norm(s.gravity[:, :2], axis=1)


@reward
def paper_slip(s: State) -> np.ndarray:
    """Planar speed of the feet that are down, summed."""
    return (_foot_speed(s) * s.contact).sum(axis=1)


@reward
def paper_posture(s: State) -> np.ndarray:
    """Distance from the standing pose; five times that while the robot is to stand."""
    return vector_norm(s.joint_offset, axis=1) * np.where(_active(s), 1, 5)


@reward
def paper_joint_velocity(s: State) -> np.ndarray:
    """Norm of the joints' velocities."""
    return vector_norm(s.qvel[:, 6:], axis=1)


@reward
def paper_torque(s: State) -> np.ndarray:
    """Norm of the torques."""
    return vector_norm(s.torque, axis=1)


@reward
def paper_acceleration(s: State) -> np.ndarray:
    """Norm of the joints' mean accelerations over the control step."""
    return vector_norm(s.task.env.qacc[:, 6:], axis=1)
