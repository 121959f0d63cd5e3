"""Where a clip's soles are: how high the ground is under them, and when they are down."""

import itertools

import numpy as np

from ..robots import Robot
from ..robots.anatomy import posed
from .clip import Clip
from .ik import foot_frames

_CHUNK = 4096  # frames at a time, since the Jacobians that come along are large
_DRIFT_SPEED = 0.6  # legs a second; soles that rise faster have left the ground
_DRIFT = 0.1  # legs; a ground that wanders by less is the capture's noise


def foot_poses(robot: Robot, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """World positions (T, feet, 3) and rotations (T, feet, 3, 3) of the foot sites."""
    positions, rotations = [], []
    for start in range(0, len(qpos), _CHUNK):
        frames = foot_frames(robot, qpos[start : start + _CHUNK])
        positions.append(frames["frame_pos"].astype(np.float64))
        rotations.append(frames["frame_rot"].astype(np.float64))
    return np.concatenate(positions), np.concatenate(rotations)


def feet_from_base(robot: Robot, angles: np.ndarray) -> np.ndarray:
    """(T, feet, 3) in the base frame, for (T, J) joint angles."""
    return foot_poses(robot, np.c_[np.tile([0, 0, 0, 1, 0, 0, 0], (len(angles), 1)), angles])[0]


def _sole_corners(robot: Robot) -> np.ndarray:
    """(feet, 4, 3) corners of the patch that each foot stands on, in the frame of its site."""
    model, data, corners = robot.model, posed(robot.model, robot.pose), []
    box = np.array(list(itertools.product((-1, 1), repeat=3)))
    for site, names in zip(robot.foot_sites, robot.foot_geoms, strict=True):
        points = []
        for geom in (model.geom(name).id for name in names):
            local = model.geom_aabb[geom, :3] + box * model.geom_aabb[geom, 3:]
            points.extend(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
        extent = np.stack([np.min(points, axis=0), np.max(points, axis=0)])
        patch = np.array([[x, y, -robot.height] for x in extent[:, 0] for y in extent[:, 1]])
        corners.append((patch - data.site(site).xpos) @ data.site(site).xmat.reshape(3, 3))
    return np.array(corners)


def sole_points(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """(T, feet, P, 3) world points that can touch the ground: under a quadruped's ball, or a biped's four corners."""
    positions, rotations = foot_poses(robot, qpos)
    if robot.has_wheels or not robot.is_biped:
        return (positions - robot.stance * [0, 0, 1])[:, :, None]
    return positions[:, :, None] + _sole_corners(robot) @ rotations.mT


def sole_heights(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """(T, feet) height of each sole's lowest point, m."""
    return sole_points(robot, qpos)[..., 2].min(axis=2)


def ground_level(heights: np.ndarray) -> float:
    """The rough height at which feet rest: the lower quartile of the lowest of their `heights` (T, ...).

    The minimum would follow the capture's noise, and the median a gait's flight.
    """
    return float(np.quantile(heights.reshape(len(heights), -1).min(axis=1), 0.25))


def ground_drift(lowest: np.ndarray, fps: float, length: float) -> np.ndarray:
    """(T,) the slow change of the ground's height under a clip, m; zeros if it is within a capture's noise.

    `lowest` (T,) is the height of the lowest sole, or infinite where the robot does not stand. `length` is a leg's.
    """
    from scipy.ndimage import median_filter, uniform_filter1d  # slow to import, and generated clips never need it

    frames = np.arange(len(lowest))
    ramp = _DRIFT_SPEED * length / fps * frames
    # The highest curve under the soles that is no steeper than the ramp. Frames far over it are in flight.
    rising, falling = np.minimum.accumulate(lowest - ramp), np.minimum.accumulate((lowest + ramp)[::-1])[::-1]
    grounded = lowest < np.minimum(rising + ramp, falling - ramp) + _DRIFT * length / 2
    if grounded.sum() < max(fps / 2, 2):
        return np.zeros(len(lowest))
    half = round(0.75 * fps)
    level = median_filter(np.interp(frames, frames[grounded], lowest[grounded]), 2 * half + 1, mode="nearest")
    level = uniform_filter1d(np.pad(level, half, "reflect", reflect_type="odd"), half | 1)[half:-half]
    return (level - np.median(level)) * (np.ptp(level) > _DRIFT * length)


def clip_contacts(clip: Clip, robot: Robot) -> np.ndarray:
    """(T, feet) whether each foot is down. A clip has no forces, so this means low and, in some point, slow.

    Captured feet hover and slide, so low is within 6% of a leg's length of the ground, and slow is within a fifth of
    the way from the usual speed of the slowest foot to that of a swing.
    """
    points, length = sole_points(robot, clip.qpos), robot.legs[0].length
    heights = points[..., 2].min(axis=2)
    speeds = np.linalg.norm(np.gradient(points, 1 / clip.fps, axis=0), axis=-1).min(axis=2)
    sliding, swinging = np.median(speeds.min(axis=1)), np.quantile(speeds, 0.95)
    slow = sliding + max(0.2 * (swinging - sliding), 0.05 * length)
    return (heights - ground_level(heights) < 0.06 * length) & (speeds < slow)


def planted_level(clip: Clip, robot: Robot) -> float:
    """The median height of the soles that are down, m: where the clip's ground is."""
    heights, down = sole_heights(robot, clip.qpos), clip_contacts(clip, robot)
    return float(np.median(heights[down])) if down.any() else ground_level(heights)
