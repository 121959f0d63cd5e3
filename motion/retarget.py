"""One robot's motion on another of its kind: the same footfalls at the same times, scaled to the other's size."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from ..core.errors import InputError
from ..core.rotations import rotate_planar, yaw_of
from ..robots import Robot
from ..robots.anatomy import posed
from ..robots.gains import leg_joints
from .clip import Clip
from .feet import foot_poses, ground_drift, ground_level, sole_points
from .ik import solve_legs
from .joints import by_name, pick

_STRETCH = 0.985  # of a leg's reach; a straighter knee is singular, and could bend either way
_CHUNK = 4096  # frames solved at a time


@dataclass(frozen=True)
class _Targets:
    """The paths of the root and the feet, at the size of the robot that is to follow them."""

    root: np.ndarray  # (T, 7)
    feet: np.ndarray  # (T, feet, 3) world; heights are over that of a standing foot
    home: np.ndarray  # (feet, 2) where the original's feet stand, from its base
    rotations: np.ndarray | None = None  # (T, feet, 3, 3) world, of feet that are flat when standing


def _matrices(root: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(root[:, 3:7], scalar_first=True).as_matrix()


def retarget_clip(clip: Clip, source: Robot, robot: Robot, notes: list[str] | None = None) -> Clip:
    """`clip`, which is `source`'s and on its ground, for `robot`. Joints outside the legs are matched by name."""
    if source.kind != robot.kind:
        raise InputError(f"{source.name} is a {source.kind} and {robot.name} a {robot.kind}; clips pass within a kind.")
    scale = robot.legs[0].length / source.legs[0].length
    root = clip.qpos[:, :7].copy()
    root[:, :3] = scale * (root[:, :3] - [0, 0, source.height]) + [0, 0, robot.height]
    feet, turned = foot_poses(source, clip.qpos)
    rotations = None
    if robot.is_biped:
        level, own_level = (foot_poses(each, each.standing_qpos[None])[1] for each in (source, robot))
        rotations = turned @ level.mT @ own_level
    targets = _Targets(root, scale * (feet - source.stance * [0, 0, 1]), scale * source.stance[:, :2], rotations)
    angles = np.clip(pick(clip.qpos[:, 7:], by_name(source.joint_names, robot), robot), *robot.joint_range.T)
    notes = [] if notes is None else notes
    notes.append(f"Retargeted from {source.name} by foot positions; lengths and speeds are scaled by {scale:.3f}.")
    qpos = _solve_poses(targets, robot, angles, clip.fps, notes)
    return Clip(clip.name, clip.fps, qpos, robot.joint_names, command=scaled_command(clip.command, scale))


def scaled_command(command: np.ndarray | None, scale: float) -> np.ndarray | None:
    return None if command is None else command * [scale, scale, 1]


def retarget_feet(
    root: np.ndarray, feet: np.ndarray, fps: float, robot: Robot, notes: list[str]
) -> tuple[np.ndarray, float]:
    """`qpos` and the scale used, from an unknown quadruped's root (T, 7) and feet (T, 4, 3) in its base frame.

    The original's usual height stands for its size, and its feet's mean places for its standing pose.
    """
    world = root[:, None, :3] + feet @ _matrices(root).mT
    drift = ground_drift(world[..., 2].min(axis=1), fps, robot.legs[0].length)
    floor = np.array([0, 0, ground_level(world[..., 2] - drift[:, None])])
    height = float(np.median(root[:, 2] - drift) - floor[2])
    scale = (robot.height - robot.stance[:, 2].mean()) / max(height, 1e-9)
    if not 0.1 < scale < 10:
        raise InputError(f"the clip's base is {height:.3g} m over its feet; positions must be in metres, with z up.")
    home = feet[..., :2].mean(axis=0)
    home = (home + home[[1, 0, 3, 2]] * [1, -1]) / 2  # a lopsided gait stays lopsided
    root = np.c_[scale * (root[:, :3] - floor) + [0, 0, robot.stance[:, 2].mean()], root[:, 3:]]
    notes.append(f"Retargeted by the file's foot positions; lengths and speeds are scaled by {scale:.3f}.")
    targets = _Targets(root, scale * (world - floor), scale * home)
    return _solve_poses(targets, robot, np.tile(robot.pose, (len(root), 1)), fps, notes), scale


def _solve_poses(targets: _Targets, robot: Robot, angles: np.ndarray, fps: float, notes: list[str]) -> np.ndarray:
    """(T, nq) with the legs solved for, and the other joints at `angles`."""
    feet, rotations = targets.feet + robot.stance * [0, 0, 1], targets.rotations
    heading = yaw_of(targets.root[:, None, 3:]) if rotations is None else _foot_headings(robot, rotations)
    feet[..., :2] += rotate_planar(robot.stance[:, :2] - targets.home, heading)
    qpos = np.c_[targets.root, angles]
    legs = leg_joints(robot.model, robot.legs)
    qpos[:, 7:][:, legs] = robot.pose[legs]  # knees start bent the robot's own way
    if (drop := _base_drop(robot, qpos, feet, rotations, fps)).max() > 1e-3:
        notes.append(f"The base is lowered by up to {drop.max() * 1e3:.0f} mm, to keep the feet within reach.")
    qpos[:, 2] -= drop
    for start in range(0, len(qpos), _CHUNK):
        part = slice(start, start + _CHUNK)
        qpos[part] = solve_legs(robot, qpos[part], feet[part], None if rotations is None else rotations[part], 12)
    miss = np.linalg.norm(foot_poses(robot, qpos)[0] - feet, axis=-1) * 1e3
    notes.append(f"Feet miss their targets by {miss.mean():.1f} mm on average and {miss.max():.1f} mm at most.")
    return qpos


def _foot_headings(robot: Robot, rotations: np.ndarray) -> np.ndarray:
    """(T, feet). A biped's pelvis twists over a planted foot, so an offset that turned with it would slide."""
    turned = rotations @ foot_poses(robot, robot.standing_qpos[None])[1].mT
    return np.arctan2(-turned[..., 0, 1], turned[..., 1, 1])


def _base_drop(
    robot: Robot, qpos: np.ndarray, feet: np.ndarray, rotations: np.ndarray | None, fps: float
) -> np.ndarray:
    """(T,) how far to lower the base, smoothly, so that no leg is stretched straight, m."""
    data, matrices, drop = posed(robot.model, robot.pose), _matrices(qpos), np.zeros(len(qpos))
    for index, (leg, site) in enumerate(zip(robot.legs, robot.foot_sites, strict=True)):
        hip, tip = leg.hip, feet[:, index]
        if rotations is not None:
            tip = tip + rotations[:, index] @ (leg.tip - robot.model.site(site).pos)
        standing = data.xpos[leg.body] + data.xmat[leg.body].reshape(3, 3) @ leg.tip - hip
        reach = _STRETCH * np.hypot(leg.length, standing[1])
        span = qpos[:, :3] + matrices @ hip - tip
        allowed = np.sqrt(np.maximum(reach**2 - (span[:, :2] ** 2).sum(axis=1), (reach / 2) ** 2))
        drop = np.maximum(drop, span[:, 2] - allowed)
    width = 0.1 * fps
    return gaussian_filter1d(maximum_filter1d(drop, 2 * round(2 * width) + 1), width)


def fit_path(qpos: np.ndarray, robot: Robot) -> tuple[np.ndarray, float]:
    """`qpos` with the root's path scaled, and that scale, for joint angles copied from a robot of unknown size.

    The scale is the one at which the slowest point of the soles, frame by frame, slides least. A noisy capture slides
    least when it is shrunk, so a scale that takes the feet far from the file's ground gives way to their height.
    """
    soles = sole_points(robot, qpos).reshape(len(qpos), -1, 3)
    points = soles[..., :2]
    every = len(qpos) // 2000 + 1
    moved, slid = np.diff(qpos[:, None, :2], axis=0)[::every], np.diff(points, axis=0)[::every]

    def sliding(scale: float) -> float:
        return np.linalg.norm(slid + (scale - 1) * moved, axis=-1).min(axis=1).sum()

    def level(scale: float) -> float:
        return ground_level(soles[..., 2] + (scale - 1) * qpos[:, 2:3])

    scale, length = 1.0, robot.legs[0].length
    if np.linalg.norm(np.ptp(qpos[:, :2], axis=0)) > 0.5 * robot.height:  # on the spot, every scale slides alike
        scale = float(min(np.geomspace(1 / 3, 3, 221), key=sliding))
    if abs(level(scale)) > abs(level(1)) + 0.1 * length:
        by_height = 1 - level(1) / max(float(np.median(qpos[:, 2])), 1e-9)
        if abs(level(1)) < 0.2 * length:
            scale = 1.0
        elif 1 / 3 < by_height < 3 and sliding(scale) > 0.4 * sliding(by_height):
            scale = by_height
    return np.c_[scale * qpos[:, :3], qpos[:, 3:]], scale
