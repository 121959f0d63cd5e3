"""The cost of straying from a reference: a sum over errors, each measured in its own tolerance."""

import numpy as np

from ...robots import Robot
from ...robots.gains import GRAVITY
from .physics import BODY_SENSORS, FOOT_SENSORS
from .reference import Reference
from .states import difference, turn_jacobian

_HUBER = 3.0  # past this many tolerances an error costs linearly, so that one impossible demand cannot rule the rest
_LAST = 5.0  # weight of a window's last state, which stands for all that comes after it
_CLEARANCE = 0.03  # kept from a joint's stops, which would lend it torque for free, rad
_EFFORT = 0.5  # the torque that costs as much as an error of one tolerance, as a share of the limit


class TrackingCost:
    """Errors of the state, of joints near their stops, of the centre of mass and the angular momentum, and of the feet.

    Tolerances are in the robot's own units of length, speed and mass, so that one set serves all sizes.
    """

    def __init__(self, robot: Robot, reference: Reference) -> None:
        length, joints, feet = robot.legs[0].length, len(robot.pose), len(robot.legs)
        speed, frames = np.sqrt(GRAVITY * length), len(reference.states)
        self._states, self._effort = reference.states, 1 / (_EFFORT * robot.torque_limit) ** 2

        self._low, self._high = robot.joint_range.T + np.array([[_CLEARANCE], [-_CLEARANCE]])

        # The base's place and velocity are left to the centre of mass.
        pose = np.r_[np.full(3, np.inf), np.full(3, 0.1), np.full(joints, 0.2)]
        velocity = np.r_[np.full(3, np.inf), np.full(3, 0.5 * speed / length), np.full(joints, 1.0 * speed / length)]
        stops = np.full(joints, 0.02)
        body = [
            length * np.array([0.1, 0.1, 0.05]),
            np.full(3, 0.1 * speed),
            np.full(3, 0.02 * robot.mass * length * speed),
        ]
        foot = np.full((frames, feet, len(FOOT_SENSORS), 3), np.inf)
        foot[:, :, 0] = length * np.array([0.06, 0.06, 0.025])
        foot[reference.planted, 0, 2] = 0.01 * length
        foot[reference.planted, 1, :2] = 0.03 * speed
        if robot.is_biped:
            foot[:, :, 3:] = np.where(reference.planted, 0.05, 0.2)[..., None, None]
        steady = np.tile(np.concatenate([pose, velocity, stops, *body]), (frames, 1))
        self._weights = 1 / np.c_[steady, foot.reshape(frames, -1)]

        # A planted foot belongs on the ground and at rest, wherever the clip has it.
        first, target = 3 * len(BODY_SENSORS), reference.sensors.copy()
        foot_target = target[:, first:].reshape(foot.shape)
        foot_target[reference.planted, 0, 2] -= reference.heights[reference.planted]
        foot_target[:, :, 1] = 0
        self._target = np.c_[target[:, :first], foot_target.reshape(frames, -1)]
        # What must rest is the sole, not the site above it: add the turn about the site to its velocity.
        self._readout = np.eye(target.shape[1])
        for index, radius in enumerate(robot.stance[:, 2]):
            linear = first + 3 * (index * len(FOOT_SENSORS) + 1)
            self._readout[linear, linear + 4], self._readout[linear + 1, linear + 3] = -radius, radius

    def total(self, first: int, states: np.ndarray, sensors: np.ndarray, torques: np.ndarray) -> np.ndarray:
        """(...) the cost of trajectories (..., T + 1, *) that begin at frame `first`."""
        errors, weights = self._errors(first, states, sensors)
        each = _HUBER**2 * (np.sqrt(1 + (errors * weights / _HUBER) ** 2) - 1).sum(axis=-1)
        return each.sum(axis=-1) + (_LAST - 1) * each[..., -1] + (torques**2 @ self._effort).sum(axis=-1) / 2

    def derivatives(
        self, first: int, states: np.ndarray, sensors: np.ndarray, torques: np.ndarray, by_state: np.ndarray, ends: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """`lx`, `lxx`, `lu` and `luu` by Gauss-Newton, given the sensors' derivatives (n, nsensordata, nx).

        `ends` tells whether the last of the n states ends its window.
        """
        errors, weights = self._errors(first, states, sensors)
        stiffness = weights**2 / np.sqrt(1 + (errors * weights / _HUBER) ** 2)
        stiffness[-1] *= _LAST if ends else 1
        own = np.tile(np.eye(by_state.shape[2]), (len(states), 1, 1))
        own[:, 3:6, 3:6] = turn_jacobian(errors[:, 3:6])
        nx, joints = own.shape[1], len(self._low)
        stops = own[:, 6 : 6 + joints] * (errors[:, nx : nx + joints, None] != 0)
        jacobian = np.concatenate([own, stops, self._readout @ by_state], axis=1)
        weighted = jacobian * stiffness[..., None]
        return (errors[:, None] @ weighted)[:, 0], jacobian.mT @ weighted, torques * self._effort, np.diag(self._effort)

    def _errors(self, first: int, states: np.ndarray, sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames = slice(first, first + states.shape[-2])
        angles = states[..., 7 : 7 + len(self._low)]
        excess = angles - np.clip(angles, self._low, self._high)
        errors = difference(states, self._states[frames]), excess, sensors @ self._readout.T - self._target[frames]
        return np.concatenate(errors, axis=-1), self._weights[frames]
