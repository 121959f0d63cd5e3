"""The tracking task's rewards, most of them exp(−mean squared error / σ²), and its observations."""

import numpy as np

from ...core.errors import InputError
from ..state import State
from ..terms.observations import observation
from ..terms.rewards import reward
from .reference import Errors


def _errors(s: State) -> Errors:
    if not isinstance(errors := getattr(s.task, "errors", None), Errors):
        raise InputError("the terms named clip_* need the tracking task; leave them out.")
    return errors


@reward
def clip_trunk_position(s: State) -> np.ndarray:
    return np.exp(np.square(_errors(s).trunk).sum(axis=0) / -(0.3**2))


@reward
def clip_trunk_orientation(s: State) -> np.ndarray:
    return np.exp(np.arccos(np.clip((np.trace(_errors(s).turn) - 1) / 2, -1, 1)) ** 2 / -(0.4**2))


@reward
def clip_body_positions(s: State) -> np.ndarray:
    position = _errors(s).position
    return np.exp(np.einsum("ibn,ibn->n", position, position) / (position.shape[1] * -(0.3**2)))


@reward
def clip_body_orientations(s: State) -> np.ndarray:
    return np.exp(np.square(_errors(s).angle).mean(axis=0) / -(0.4**2))


@reward
def clip_linear_velocities(s: State) -> np.ndarray:
    return np.exp(-_errors(s).linear)


@reward
def clip_angular_velocities(s: State) -> np.ndarray:
    return np.exp(_errors(s).angular / -(3.14**2))


@reward
def clip_self_contact(s: State) -> np.ndarray:
    """How far the two links that are nearest to each other fall short of a safe gap: about 1 when they touch."""
    _errors(s)
    return s.task.clearance.shortfall(s.task.frames(), s.qpos[:, 7:])


@observation(noise=0.03)
def clip_orientation(s: State) -> np.ndarray:
    """The x axis and then the y axis of the reference's trunk at the present frame, in the robot's base frame."""
    return _errors(s).turn[:, :2].swapaxes(0, 1).reshape(6, -1).T


@observation(scale=5.0)
def clip_bodies(s: State) -> np.ndarray:
    """From the trunk, then the limbs' ends, to where the reference has them: x, y and z in the base frame, m."""
    errors = _errors(s)
    ways = np.concatenate([errors.trunk[:, None], errors.position[:, 1 : s.task.reference.ends]], axis=1)
    return np.einsum("ibn,nij->bjn", ways, s.kinematics.rotation).reshape(-1, len(s.qpos)).T


@observation
def clip_progress(s: State) -> np.ndarray:
    """The share of the clip that has passed."""
    _errors(s)
    return s.task.frames()[:, None] / s.task.reference.last
