"""Inverse kinematics of the legs, for many frames at once."""

import numpy as np

from ..core.rotations import quat_multiply
from ..dynamics import fuse
from ..robots import Robot
from ..robots.kinematics import to_rim

_DAMPING = 1e-3
_MAX_STEP = 0.4  # rad
_HEIGHT_FIRST = 5.0
_LEVEL = 0.1  # what a tilt of the base costs, against a foot that misses by as many leg lengths


def foot_frames(robot: Robot, qpos: np.ndarray) -> dict[str, np.ndarray]:
    """World `frame_pos` (B, feet, 3), `frame_rot` (B, feet, 3, 3) and `jacobian` (B, feet, 6, nv) of the feet."""
    kernel = fuse(robot.dynamics, ["frame_pos", "frame_rot", "jacobian"], frames=robot.foot_sites)
    return kernel.numpy(np.ascontiguousarray(qpos, dtype=np.float32))


def contact_jacobian(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """(B, feet, 6, nv) the feet's Jacobians; a wheel's is that of its rim's lowest point."""
    frames = foot_frames(robot, qpos)
    jacobian = frames["jacobian"].copy()
    if robot.has_wheels:
        arm = to_rim(frames["frame_rot"], robot.wheel_radius)
        jacobian[:, :, :3] += np.cross(jacobian[:, :, 3:], arm[..., None], axis=2)
    return jacobian


def solve_legs(
    robot: Robot, qpos: np.ndarray, feet: np.ndarray, rotations: np.ndarray | None = None, iterations: int = 5
) -> np.ndarray:
    """`qpos` (B, nq) with the legs' joints moved, within limits, so that the foot sites reach `feet` (B, feet, 3).

    `rotations` (B, feet, 3, 3) are world orientations for the feet; they give way where a leg has too few joints.
    """
    qpos, length = qpos.copy(), robot.legs[0].length
    for _ in range(iterations):
        frames = foot_frames(robot, qpos)
        error = (feet - frames["frame_pos"]) / length
        weights = np.full(3, 1 / length)
        if rotations is not None:
            turn = np.cross(frames["frame_rot"], rotations, axis=-2).sum(axis=-1) / 2
            error, weights = np.concatenate([error, 0.15 * turn], axis=-1), np.r_[weights, np.full(3, 0.15)]
        transmission = robot.linkage.transmission(qpos[:, 7:])
        for index, joints in enumerate(robot.leg_drivers):
            moves = transmission[..., joints]
            jacobian = frames["jacobian"][:, index, : len(weights), 6:] @ moves * weights[:, None]
            if len(joints) < 3:  # it cannot reach every point, and a foot that slides is better than one that trips
                jacobian[:, 2] *= _HEIGHT_FIRST
                error[:, index, 2] *= _HEIGHT_FIRST
            normal = jacobian.mT @ jacobian + _DAMPING * np.eye(len(joints))
            step = np.linalg.solve(normal, jacobian.mT @ error[:, index, :, None])[..., 0]
            step *= _MAX_STEP / np.maximum(
                np.abs((moves @ step[..., None])[..., 0]).max(axis=1, keepdims=True), _MAX_STEP
            )
            _move(robot, qpos, joints, moves, step)
        qpos[:, 7:] = robot.linkage.close(qpos[:, 7:])
    return qpos


def solve_with_tilt(robot: Robot, qpos: np.ndarray, feet: np.ndarray, iterations: int = 5) -> np.ndarray:
    """`qpos` with the legs solved and the base tilted, which legs of two joints need to keep their feet planted."""
    qpos, length, joints = qpos.copy(), robot.legs[0].length, np.concatenate(robot.leg_drivers)
    level, tilt = qpos[:, 3:7].copy(), np.zeros((len(qpos), 2))
    weights, prior = np.array([1, 1, _HEIGHT_FIRST]) / length, np.r_[[_LEVEL] * 2, [_DAMPING] * len(joints)]
    for _ in range(iterations):
        frames = foot_frames(robot, qpos)
        error = ((feet - frames["frame_pos"]) * weights).reshape(len(qpos), -1, 1)
        moves, jacobian = robot.linkage.transmission(qpos[:, 7:])[..., joints], frames["jacobian"][:, :, :3]
        jacobian = np.concatenate([jacobian[..., 3:5], jacobian[..., 6:] @ moves[:, None]], axis=-1) * weights[:, None]
        jacobian = jacobian.reshape(len(qpos), -1, len(prior))
        pull = jacobian.mT @ error
        pull[:, :2, 0] -= _LEVEL * tilt
        step = np.linalg.solve(jacobian.mT @ jacobian + np.diag(prior), pull)[..., 0]
        step *= _MAX_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _MAX_STEP)
        tilt += step[:, :2]
        turn = np.c_[np.ones(len(tilt)), tilt / 2, np.zeros(len(tilt))]
        qpos[:, 3:7] = quat_multiply(level, turn / np.linalg.norm(turn, axis=1, keepdims=True))
        _move(robot, qpos, joints, moves, step[:, 2:])
        qpos[:, 7:] = robot.linkage.close(qpos[:, 7:])
    return qpos


def _move(robot: Robot, qpos: np.ndarray, joints: np.ndarray, moves: np.ndarray, step: np.ndarray) -> None:
    """Move `joints` by (B, n) `step`, within their limits, and their followers by the (B, J, n) ratios `moves`."""
    before = qpos[:, joints + 7]
    after = np.clip(before + step, *robot.joint_range[joints].T)
    qpos[:, 7:] += (moves @ (after - before)[..., None])[..., 0]
    qpos[:, joints + 7] = after
