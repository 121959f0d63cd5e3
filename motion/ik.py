"""Inverse kinematics of the legs, for many frames at once."""

import numpy as np

from ..dynamics import fuse
from ..robots import Robot

_DAMPING = 1e-3
_MAX_STEP = 0.4  # rad
_HEIGHT_FIRST = 5.0


def foot_frames(robot: Robot, qpos: np.ndarray) -> dict[str, np.ndarray]:
    """World `frame_pos` (B, feet, 3), `frame_rot` (B, feet, 3, 3) and `jacobian` (B, feet, 6, nv) of the feet."""
    kernel = fuse(robot.dynamics, ["frame_pos", "frame_rot", "jacobian"], frames=robot.foot_sites)
    return kernel.numpy(np.ascontiguousarray(qpos, dtype=np.float32))


def solve_legs(
    robot: Robot, qpos: np.ndarray, feet: np.ndarray, rotations: np.ndarray | None = None, iterations: int = 5
) -> np.ndarray:
    """`qpos` (B, nq) with the legs' joints moved, within limits, so that the foot sites reach `feet` (B, feet, 3).

    `rotations` (B, feet, 3, 3) are world orientations for the feet; they give way where a leg has too few joints.
    """
    qpos, length = qpos.copy(), robot.legs[0].length
    low, high = robot.joint_range.T
    for _ in range(iterations):
        frames = foot_frames(robot, qpos)
        error = (feet - frames["frame_pos"]) / length
        weights = np.full(3, 1 / length)
        if rotations is not None:
            turn = np.cross(frames["frame_rot"], rotations, axis=-2).sum(axis=-1) / 2
            error, weights = np.concatenate([error, 0.15 * turn], axis=-1), np.r_[weights, np.full(3, 0.15)]
        for index, leg in enumerate(robot.legs):
            joints = np.array(leg.joints)
            jacobian = frames["jacobian"][:, index, : len(weights)][..., joints + 6] * weights[:, None]
            if len(joints) < 3:  # it cannot reach every point, and a foot that slides is better than one that trips
                jacobian[:, 2] *= _HEIGHT_FIRST
                error[:, index, 2] *= _HEIGHT_FIRST
            normal = jacobian.mT @ jacobian + _DAMPING * np.eye(len(joints))
            step = np.linalg.solve(normal, jacobian.mT @ error[:, index, :, None])[..., 0]
            step *= _MAX_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _MAX_STEP)
            qpos[:, joints + 7] = np.clip(qpos[:, joints + 7] + step, low[joints], high[joints])
    return qpos
