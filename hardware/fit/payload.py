"""A payload from the torques of a robot that stands. A hanging robot's joints do not carry its base.

With J the Jacobian of the feet, rnea + passive − torque = Jᵀ forces. Projecting out the unknown forces leaves the
balance of the whole robot, which is solved for the base's mass and centre of mass by the gradients of `rnea`.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ...dynamics import forward_kinematics, frame_acceleration, jacobian, rnea
from ...robots import Robot
from ...robots.gains import GRAVITY
from .torques import Motion, gradients, regress
from .windows import Recording

_CARRIED, _FOOT_DOWN = 0.4, 0.1  # of the weight, for the robot to be on its feet; of a foot's share, for it to be down
_AVERAGED = 5  # samples, or 0.1 s: the deviation of a Gaussian window
_MOST_ERROR = 0.15  # of the legs' torques


@dataclass(frozen=True)
class Payload:
    """What the base carries beyond the robot's model, and the balance of torques with it and without."""

    mass: float  # kg
    width: float
    moment: np.ndarray  # (3,) about the base's centre of mass, in its frame, kg m
    time: np.ndarray  # (n,)
    weighed: np.ndarray  # (n,) the whole robot's mass by each sample alone, kg
    error_before: float  # RMS on the part held out, N m
    error_after: float


@dataclass(frozen=True)
class _Balance:
    """Projected so that the feet's forces drop out: `columns` times the unknowns should equal `observed`."""

    columns: np.ndarray  # (n, k, P): mass, moments in x and y, and each joint's further damping and friction
    observed: np.ndarray  # (n, k)
    stuck: np.ndarray  # (n, k, joints): the most that each joint's dry friction at rest adds to `observed`
    time: np.ndarray


def is_standing(recording: Recording, motion: Motion) -> bool:
    """Whether the legs' torques carry much of the robot's weight."""
    robot, motion = recording.robot, _levelled(recording, motion)
    if not {joint for leg in robot.legs for joint in leg.joints} <= set(recording.joints):
        return False
    qpos, qvel, qacc = motion.state()
    unexplained = rnea(robot.dynamics, qpos, qvel, qacc, executor="eager").numpy()[:, 6:] - motion.torques
    return bool(_foot_loads(robot, _contacts(robot, qpos), unexplained).sum(axis=1).mean() > _CARRIED)


def fit_payload(recording: Recording, fitted: Motion, held_out: Motion, true_over_logged: np.ndarray) -> Payload:
    robot = recording.robot
    balance, rest = (_balance(robot, _levelled(recording, m), true_over_logged) for m in (fitted, held_out))
    size = robot.mass * np.array([1, robot.height, robot.height])
    passive = np.tile(0.01 * robot.kp[_carrying(robot)], 2)
    values, widths, errors = regress(balance.columns, balance.observed, np.r_[size, passive], fitted.period)
    before, after = (float(np.sqrt((e**2).mean())) for e in (rest.observed, rest.columns @ values - rest.observed))
    if after > _MOST_ERROR * np.sqrt((fitted.torques[:, _carrying(robot)] ** 2).mean()):
        raise InputError(
            f"the robot stands in it, but no payload balances its torques (they stay {after:.2g} N m off); check the "
            "joints' order and signs, and that the ground is level and nothing else holds the robot."
        )
    # Friction at rest can lean either way for the whole log, so it does not average out.
    estimator = np.linalg.pinv(balance.columns[..., :3].reshape(-1, 3))[0]
    stuck = np.abs(estimator @ balance.stuck.reshape(len(estimator), -1)).sum()
    by_mass = balance.columns[..., 0]
    weighed = robot.mass + values[0] - (errors * by_mass).sum(axis=1) / (by_mass**2).sum(axis=1)
    width = float(np.linalg.norm([widths[0], stuck, 0.005 * robot.mass]))  # the last: where a soft foot touches
    return Payload(float(values[0]), width, np.r_[values[1:3], 0], balance.time, weighed, before, after)


def _carrying(robot: Robot) -> list[int]:
    return sorted(joint for leg in robot.legs for joint in leg.joints)


def _levelled(recording: Recording, motion: Motion) -> Motion:
    """For a log without an IMU, the motion with the base's tilt that puts the feet on level ground."""
    robot, log = recording.robot, recording.log
    if log.base_quat is not None or log.gravity is not None:
        return motion
    qpos = torch.cat([torch.from_numpy(robot.standing_qpos[None]), motion.state()[0]])
    places, turns = (x.numpy() for x in forward_kinematics(robot.dynamics, qpos, robot.foot_sites, executor="eager"))
    places = places[1:] - robot.stance * [0, 0, 1]
    level = [places - places.mean(axis=1, keepdims=True), np.tile([1e-3, 0, 0], (len(places), 1, 1))]
    level += [(turns[0, i] @ turns[1:, i].mT)[:, :2] for i, leg in enumerate(robot.legs) if leg.flat]
    up = np.linalg.svd(np.concatenate(level, axis=1))[2][:, -1]
    x, y, z = (up * np.sign(up[:, 2:])).T
    tilt = Rotation.from_euler("xy", np.c_[np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z))])
    return replace(motion, quat=tilt.as_quat(scalar_first=True))


def _held_rows(robot: Robot) -> np.ndarray:
    """(feet, 6) the directions in which the ground holds each foot: a sole takes moments too."""
    return np.array([[True] * 3 + [leg.flat] * 3 for leg in robot.legs])


def _contacts(robot: Robot, qpos: torch.Tensor) -> np.ndarray:
    """(n, feet, 6, nv) the Jacobian of the point under each foot, with zeros for the directions that are not held."""
    at_site = jacobian(robot.dynamics, qpos, robot.foot_sites, executor="eager").numpy()
    linear = at_site[:, :, :3] + np.cross(at_site[:, :, 3:], (robot.stance * [0, 0, -1])[None, :, :, None], axis=2)
    return np.concatenate([linear, at_site[:, :, 3:]], axis=2) * _held_rows(robot)[..., None]


def _foot_loads(robot: Robot, contacts: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
    """(n, feet) the vertical forces that would explain (n, J) torques, as shares of the robot's weight."""
    forces = np.linalg.pinv(contacts[..., 6:].mT, rcond=0.01) @ unexplained[:, None, :, None]
    return forces[:, :, 2, 0] / (robot.mass * GRAVITY)


def _kneels(robot: Robot, qpos: torch.Tensor) -> np.ndarray:
    """(n,) whether the last joint of a leg has sunk to a third of its height in the pose, and may touch the ground."""
    frames = robot.foot_sites + [f"body:{robot.model.body(leg.body).name}" for leg in robot.legs]
    qpos = torch.cat([torch.from_numpy(robot.standing_qpos[None]), qpos])
    feet, joints = np.hsplit(forward_kinematics(robot.dynamics, qpos, frames, executor="eager")[0].numpy()[..., 2], 2)
    heights = joints - feet + robot.stance[:, 2]
    return (heights[1:] < heights[0] / 3).any(axis=1)


def _balance(robot: Robot, motion: Motion, true_over_logged: np.ndarray) -> _Balance:
    model, (qpos, qvel, qacc), count = robot.dynamics, motion.state(), len(motion.time)
    held, legs = _held_rows(robot), _carrying(robot)
    feet = jacobian(model, qpos, robot.foot_sites, executor="eager")[:, held]
    to_base = -torch.linalg.pinv(feet[..., :6])  # the base moves so that the feet do not
    qvel[:, :6] = (to_base @ feet @ qvel[..., None])[..., 0]
    drift = frame_acceleration(model, qpos, qvel, qacc, robot.foot_sites, executor="eager")[:, held]
    qacc[:, :6] = (to_base @ drift[..., None])[..., 0]

    mass, com = (torch.from_numpy(x).expand(count, *x.shape).clone().requires_grad_() for x in (model.mass, model.com))
    needed = rnea(model, qpos, qvel, qacc, mass=mass, com=com, executor="eager")
    by_mass, by_com = gradients(needed[:, :6], [mass, com])
    damping, friction = robot.model.dof_damping[6:], robot.model.dof_frictionloss[6:]
    unexplained = needed.detach().numpy().copy()
    unexplained[:, 6:] += damping * motion.speeds + friction * motion.direction - true_over_logged * motion.torques

    contacts = _contacts(robot, qpos)
    down = (_foot_loads(robot, contacts, unexplained[:, 6:]) > _FOOT_DOWN / len(robot.legs)).all(axis=1)
    down &= ~_kneels(robot, qpos)
    if down.mean() < 0.5:
        raise InputError(
            "the legs carry the robot in it, but it walks, kneels or lies; record it hanging for the joints' values, "
            "or standing on all its feet for a payload, and check the joints' order and signs."
        )
    rows = [*range(6), *(6 + joint for joint in legs)]
    contacts = contacts[:, held][..., rows]
    free = np.eye(len(rows)) - np.linalg.pinv(contacts) @ contacts
    of_base = free[..., :6] @ np.dstack([by_mass[:, :, 1], by_com[:, :, 1, :2] / model.mass[1]])
    of_joints = [free[..., 6:] * values[:, None, legs] for values in (motion.speeds, motion.direction)]
    stuck = free[..., 6:] * (friction * (1 - np.abs(motion.direction)))[:, None, legs]
    observed = -(free @ unexplained[:, rows, None])[..., 0]
    # The encoders' noise is in the accelerations on both sides, and would make the robot look lighter.
    sides = (gaussian_filter1d(side[down], _AVERAGED, axis=0) for side in (np.dstack([of_base, *of_joints]), observed))
    return _Balance(next(sides), next(sides), stuck[down], motion.time[down])
