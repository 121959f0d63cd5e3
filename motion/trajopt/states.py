"""States (qpos, qvel) of a floating robot, and their differences, which have 2 nv numbers."""

import numpy as np

from ...core.rotations import quat_multiply


def turn_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(..., 3) the rotation vector of the shortest turn between wxyz quaternions, in the body's axes, rad."""
    turn = quat_multiply(start * [1, -1, -1, -1], end)
    sine = np.linalg.norm(turn[..., 1:], axis=-1, keepdims=True)
    angle = np.copysign(2 * np.arctan2(sine, np.abs(turn[..., :1])), turn[..., :1])
    return turn[..., 1:] * angle / np.maximum(sine, 1e-300)


def difference(states: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """(..., 2 nv) `states` minus `nominal`, as `mj_differentiatePos` takes it."""
    plain = states - nominal
    return np.concatenate([plain[..., :3], turn_between(nominal[..., 3:7], states[..., 3:7]), plain[..., 7:]], axis=-1)


def turn_jacobian(turn: np.ndarray) -> np.ndarray:
    """(..., 3, 3) how a rotation vector changes with a small further turn in the body's axes."""
    cross = np.cross(np.eye(3), turn[..., None, :])
    angle = np.maximum(np.linalg.norm(turn, axis=-1), 1e-3)[..., None, None]
    return np.eye(3) + cross / 2 + (1 - angle / 2 / np.tan(angle / 2)) / angle**2 * (cross @ cross)


def up_in_body(quat: np.ndarray) -> np.ndarray:
    """(..., 3) the world's up axis in the axes of a body."""
    w, x, y, z = np.moveaxis(quat, -1, 0)
    return np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=-1)
