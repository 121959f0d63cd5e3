"""How well one reading of a clip file makes physical sense: its tilt, its feet on the ground, its joints in range."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ..robots import Robot
from ..robots.anatomy import posed
from .feet import ground_level, sole_points
from .joints import MISSING, pick
from .readers.recording import Recording

UPRIGHT = 0.7  # cosine of the tilt of a base that stands
_SAMPLES = 200  # pairs of frames, about a thirtieth of a second apart
_FAR_OUTSIDE = 0.3  # a joint's distance from its range, rad
_SHUFFLES = 11


@dataclass(frozen=True)
class Plausibility:
    """The physical sense that one reading makes. Lengths are in legs, and speeds in legs a second."""

    upright: float  # median cosine of the base's tilt
    resting: bool  # of a robot that is not upright: whether it lies on the file's ground, or leaps from it
    height: float  # of the feet that are down, over the file's ground
    travel: float  # median speed of the root while a foot is down
    slip: float  # mean speed of the slowest such foot, with the root's path scaled as suits a robot of another size
    usual_slip: float  # the median of the same
    outside: np.ndarray  # (J,) share of the frames in which each joint is far outside its range
    excess: float  # mean of the furthest joint's distance from its range, rad; or of the feet's from under the base

    @property
    def cost(self) -> float:
        """The misfit of the reading as one number. A capture that is read right has about 0.2."""
        return self.slip + 3 * self.excess + (1 - UPRIGHT if self.resting else 1 - self.upright)


def measure_plausibility(recording: Recording, columns: np.ndarray | None, robot: Robot) -> Plausibility:
    """The plausibility of a recording with wxyz quaternions and z up. Without `columns`, its own feet are judged."""
    assert recording.fps is not None
    count, length = len(recording.angles), robot.legs[0].length
    step = int(np.clip(round(recording.fps / 30), 1, count - 1))
    starts = np.unique(np.linspace(0, count - 1 - step, _SAMPLES).astype(int))
    frames = np.r_[starts, starts + step]
    position, rotation = recording.position[frames], recording.rotation[frames]
    matrices = Rotation.from_quat(rotation, scalar_first=True).as_matrix()
    upright, resting = float(np.median(matrices[:, 2, 2])), False
    if columns is None:
        assert recording.feet is not None
        soles = (position[:, None] + recording.feet[frames] @ matrices.mT)[:, :, None]
        middle = recording.feet[frames].mean(axis=1) / length  # it belongs under the base
        beyond = np.maximum(np.c_[np.abs(middle[:, :2]) - 0.5, middle[:, 2] + 0.15], 0)
    else:
        angles, (low, high) = pick(recording.angles[frames], columns, robot), robot.joint_range.T
        soles = sole_points(robot, np.c_[position, rotation, angles])
        beyond = np.maximum(np.maximum(low - angles, angles - high), 0)
        resting = upright < UPRIGHT and _lies_or_leaps(robot, position, matrices, angles, soles)

    before, after = np.split(soles, 2)
    heights = before[..., 2].min(axis=2)
    level = ground_level(heights)
    down = np.flatnonzero(heights.min(axis=1) <= level + 0.1 * length)
    per_second = recording.fps / step / length
    moved = np.subtract(*np.split(position, 2)[::-1])[down] * per_second
    slid = (after - before)[down] * per_second
    # Dividing by the scale keeps a path that is shrunk to nothing from passing for one that fits.
    scales = np.geomspace(1 / 3, 3, 23)[:, None, None, None, None]
    speeds = np.linalg.norm((slid + (scales - 1) * moved[:, None, None]) / np.minimum(scales, 1), axis=-1).min(axis=3)
    lowest = heights[down] <= heights[down].min(axis=1, keepdims=True) + 0.06 * length
    slips = np.where(lowest, speeds, np.inf).min(axis=2)
    return Plausibility(
        upright,
        resting,
        level / length,
        float(np.median(np.linalg.norm(moved[:, :2], axis=1))),
        float(slips.mean(axis=1).min()),
        float(np.median(slips, axis=1).min()),
        (beyond > _FAR_OUTSIDE).mean(axis=0),
        float(beyond.max(axis=1).mean()),
    )


def shuffled_misfit(recording: Recording, columns: np.ndarray, robot: Robot) -> float:
    """The median of slip plus excess when the file's joint columns are shuffled: what a meaningless order scores."""
    rng = np.random.default_rng(0)
    orders = (rng.permutation(recording.angles.shape[1])[columns] for _ in range(_SHUFFLES))
    found = (measure_plausibility(recording, np.where(columns == MISSING, MISSING, order), robot) for order in orders)
    return float(np.median([each.slip + each.excess for each in found]))


def _lies_or_leaps(
    robot: Robot, position: np.ndarray, matrices: np.ndarray, angles: np.ndarray, soles: np.ndarray
) -> bool:
    """Whether a robot that is mostly not upright has the file's ground under it, as a misread one has not."""
    near = 0.2 * robot.legs[0].length
    feet_y, along_y = np.median(soles[..., 1].min(axis=(1, 2))), matrices[:, 1, 1:].max(axis=1) > UPRIGHT
    if along_y.mean() > 0.9 and abs(feet_y) < near / 2 and np.median(position[:, 1]) > 0.6 * robot.height:
        return False  # it stands on the plane y = 0
    model, data, gaps = robot.model, mujoco.MjData(robot.model), []
    frames = np.linspace(0, len(position) - 1, 60).astype(int)
    for frame in frames:
        posed(model, angles[frame], data)
        up = matrices[frame, 2]  # in the base frame
        along = up @ data.geom_xmat.reshape(-1, 3, 3)
        boxes = (along * model.geom_aabb[:, :3] - np.abs(along) * model.geom_aabb[:, 3:]).sum(axis=1)
        gaps.append(position[frame, 2] + (data.geom_xpos @ up + boxes).min())
    touches, height = np.abs(gaps) < near, position[frames, 2]
    if touches.mean() > 0.8 or touches.mean() < 0.05:
        return bool(touches.mean() > 0.8)
    # A robot off the ground has leapt. A misread one hangs there, with its root as high as when it stands.
    return bool(height[~touches].mean() > np.median(height[touches]) + near / 2)
