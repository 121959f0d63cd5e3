"""Where the feet are in motion_imitation's Laikago clips, whose base frame and joint zeros no other robot shares.

Dimensions are those of PyBullet's Laikago, m, from its centre of mass, with x forward and z up.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.rotations import quat_multiply

_HIPS = np.array([[x, y, -0.03] for x in (0.1991, -0.2382) for y in (-0.0817, 0.0817)])  # FR, FL, RR, RL
_LEFT = np.array([-1, 1, -1, 1])
_THIGH, _SHIN, _OUTWARD = np.array([-0.1422, 0, -0.2083]), np.array([-0.022, 0, -0.25]), 0.034


def is_laikago(wxyz: np.ndarray) -> bool:
    """Whether the base's y axis points up, as Laikago's does."""
    w, x, y, z = wxyz.T
    return bool(np.median(2 * (y * z + w * x)) > 0.7)


def upright(wxyz: np.ndarray) -> np.ndarray:
    """(T, 4) the orientation of a base frame with x forward and z up, from Laikago's with z forward and y up."""
    return quat_multiply(wxyz, np.array([[0.5, -0.5, -0.5, -0.5]]))


def feet(angles: np.ndarray) -> np.ndarray:
    """(T, 4, 3) in that upright frame, from (T, 12) angles. Positive hip angles move either side's foot outward."""
    hip, thigh, knee = angles.reshape(-1, 3).T[..., None]
    left = np.tile(_LEFT, len(angles))[:, None]
    leg = Rotation.from_euler("y", thigh).apply(_THIGH) + Rotation.from_euler("y", thigh + knee).apply(_SHIN)
    return _HIPS + Rotation.from_euler("x", left * hip).apply(leg + left * [0, _OUTWARD, 0]).reshape(-1, 4, 3)
