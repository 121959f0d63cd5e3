"""Headings and wxyz quaternions, for arrays of any leading shape."""

import numpy as np


def yaw_of(quat: np.ndarray) -> np.ndarray:
    """Heading of (..., 4) wxyz quaternions, rad."""
    w, x, y, z = np.moveaxis(quat, -1, 0)
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def yaw_quat(yaw: np.ndarray) -> np.ndarray:
    """(..., 4) wxyz rotations about the vertical."""
    quat = np.zeros((*np.shape(yaw), 4))
    quat[..., 0], quat[..., 3] = np.cos(yaw / 2), np.sin(yaw / 2)
    return quat


def rotate_planar(vectors: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    """(..., 2) vectors turned by `yaw` (...)."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.stack([cos * vectors[..., 0] - sin * vectors[..., 1], sin * vectors[..., 0] + cos * vectors[..., 1]], -1)


def quat_multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Hamilton product of (..., 4) wxyz quaternions."""
    scalar = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdims=True)
    vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([scalar, vector], axis=-1)
