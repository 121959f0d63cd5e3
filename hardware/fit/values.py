"""The values that a replay depends on, as one vector: a row of J for each of `KINDS`, and then the delay."""

import numpy as np

from ...robots import Robot

KINDS = ("damping", "friction", "armature", "encoder_offset", "strength")
DAMPING, FRICTION, ARMATURE, OFFSET, STRENGTH = range(len(KINDS))
MAX_DELAY, MAX_OFFSET = 0.1, 0.3  # s, rad


def by_kind(values: np.ndarray) -> np.ndarray:
    """(..., kinds, J) a view of the joints' part of vectors of values."""
    return values[..., :-1].reshape(*values.shape[:-1], len(KINDS), -1)


def vector(joints: int, *parts: np.ndarray | float) -> np.ndarray:
    """A vector of values from one number or row for each kind, and the delay."""
    return np.append([np.broadcast_to(part, joints) for part in parts[:-1]], parts[-1])


def file_values(robot: Robot) -> np.ndarray:
    model = robot.model
    passive = model.dof_damping[6:], model.dof_frictionloss[6:], model.dof_armature[6:]
    return vector(len(robot.pose), *passive, robot.sensors.encoder_offset, robot.motors.strength, robot.delay or 0.0)


def typical_sizes(robot: Robot) -> np.ndarray:
    """For each value, a change that would matter to this robot. The gains stand for the size of a joint."""
    armature = np.maximum(robot.model.dof_armature[6:], 1e-4 * robot.kp)
    return vector(len(robot.pose), 0.005 * robot.kp, 0.005 * robot.kp, armature, 0.04, 0.2, 0.02)


def undetermined(estimate: np.ndarray, width: np.ndarray, robot: Robot) -> np.ndarray:
    """Whether each interval is wide and also holds the file's value, so that the log gives no reason to change it.

    Wide is a half-width over half the typical size, and for damping, friction and armature over half the value too.
    Errors in the links' masses look like offsets or strength, so those need twice the interval to be believed.
    """
    size = np.maximum(typical_sizes(robot), np.abs(estimate) * vector(len(robot.pose), 1, 1, 1, 0, 0, 0))
    reach = width * vector(len(robot.pose), 1, 1, 1, 2, 2, 1)
    return (width > size / 2) & (np.abs(estimate - file_values(robot)) <= reach)
