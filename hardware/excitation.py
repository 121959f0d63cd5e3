"""Targets to play on a hanging robot, from whose log `gaitscope robot fit` finds the joints' values.

Each joint makes a slow, wide swing, which shows friction and the encoder's offset, plus sweeps up to 8 Hz, which show
damping, armature and the delay. The sweep comes three times, since the last third of a log is held out.
"""

import csv
import io
from dataclasses import dataclass

import mujoco
import numpy as np
import torch

from ..core.errors import InputError
from ..core.options import option
from ..robots import Robot
from .gains import GainOptions
from .rig import UPRIGHT, Rig, clamped_model, substeps_in

RANGE_MARGIN, SPEED_SHARE, TORQUE_SHARE, CLEARANCE = 0.05, 0.5, 0.7, 0.06  # rad; of the limits; of a leg's length
UNSTATED_SPEED = 12.0  # rad/s, for a joint without a limit
_REACH, _SWEEP, _LOWEST, _HIGHEST, _FADE = 0.7, 0.25, 0.5, 8.0, 1.5  # rad, rad, Hz, Hz, s
_SHRINK, _MOST_ROUNDS, _ENOUGH_CONTACTS = 0.75, 30, 60


@dataclass
class ExciteOptions(GainOptions):
    seconds: float = option(30.0, "How long the targets last, s.", 10, 600)
    rate: float = option(200.0, "Targets a second, Hz.", 50, 2000)


@dataclass(frozen=True)
class Excitation:
    """Targets, and the worst that the robot did under them: as its file has it, and with no damping or friction."""

    time: np.ndarray  # (T,)
    targets: np.ndarray  # (T, J); they begin and end at the standing pose
    angles: np.ndarray  # (T, J) of the file's robot, as its encoders read them
    kp: np.ndarray  # (J,)
    kd: np.ndarray
    speed_share: float  # of the limits
    torque_share: float


def excite(robot: Robot, options: ExciteOptions) -> Excitation:
    """The widest targets that keep to the margins above. The joints that break one move less in the next round."""
    robot.require_servos("`robot excite`")
    kp, kd, joints = options.gain("kp", robot), options.gain("kd", robot), len(robot.pose)
    time = np.arange(round(options.seconds * options.rate) + 1) / options.rate
    partner, sign = robot.mirror or (np.arange(joints), np.ones(joints))
    swing, sweep, fade = _waves(time, partner, sign)
    substeps = substeps_in(robot, 1 / options.rate, kp, kd)
    rig = Rig(robot, clamped_model(robot, 1 / (options.rate * substeps)), 2, substeps)
    collisions = _SelfCollisions(robot)

    room = (robot.joint_range - robot.pose[:, None]).T * [[-1], [1]]  # (2, J) below and above the pose
    margin = np.minimum(RANGE_MARGIN, 0.1 * room.sum(axis=0))
    sliding = robot.model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE.value
    reach = np.clip(room - 2 * margin, 0, _REACH * np.where(sliding, robot.legs[0].length / 4, 1))
    quick = np.minimum(_SWEEP, reach.sum(axis=0) / 5)
    top_speed = np.where(np.isinf(robot.motors.velocity_limit), UNSTATED_SPEED, robot.motors.velocity_limit)
    at_fault = np.zeros(joints, bool)
    for _ in range(_MOST_ROUNDS):
        half = reach.mean(axis=0)
        quick = np.minimum(quick, half / 2)
        targets = robot.pose + fade * (half - reach[0] + (half - quick) * swing + quick * sweep)
        angles, speeds, torques = _play(robot, rig, targets, kp, kd)
        speed, torque = (
            np.abs(speeds).max(axis=(0, 1)) / top_speed,
            np.abs(torques).max(axis=(0, 1)) / robot.torque_limit,
        )
        went = np.array([robot.pose - angles.min(axis=(0, 1)), angles.max(axis=(0, 1)) - robot.pose])
        # A pose that is itself at a limit may rest against it.
        too_far = (went > room - margin) & (room > 2 * margin)
        too_far |= collisions.blamed(angles[:: max(1, round(options.rate / 50))].reshape(-1, joints))
        too_hard = (speed > SPEED_SHARE) | (torque > TORQUE_SHARE)
        if not (at_fault := too_far.any(axis=0) | too_hard).any():
            measured = angles[:, 0] + robot.sensors.encoder_offset
            return Excitation(time, targets, measured, kp, kd, float(speed.max()), float(torque.max()))
        too_far |= too_hard & (quick < half / 8)
        too_far |= np.where(sign > 0, too_far[:, partner], too_far[::-1, partner])
        # A joint that is too far on a side that it no longer aims at was thrown there by the others.
        thrown = (too_far & (reach < 0.05)).any()
        reach = reach * np.where(too_far, _SHRINK, 0.9 if thrown else 1)
        quick = quick * np.where(too_hard | too_hard[partner], _SHRINK, 0.9 if thrown else 1)
    names = [robot.joint_names[joint] for joint in np.flatnonzero(at_fault)]
    raise InputError(
        f"even small motions take {', '.join(names)} too near a limit or another limb; check kp and kd, and give the "
        "robot's YAML a `pose` with more room."
    )


def encoded(excitation: Excitation, joint_names: list[str], suffix: str) -> bytes:
    """The content of a .csv, an .npz or PACE's .pt, which reads as a log once the angles are added."""
    time, targets = excitation.time, excitation.targets.round(6)
    if suffix == ".csv":
        csv.writer(text := io.StringIO(), lineterminator="\n").writerow(["time", *(f"{j}_target" for j in joint_names)])
        np.savetxt(text, np.c_[time, targets], "%.6f", ",")
        return text.getvalue().encode()
    content = io.BytesIO()
    if suffix == ".npz":
        np.savez(content, time=time, des_dof_pos=targets, joint_names=joint_names)
    else:
        torch.save({"time": torch.tensor(time).float(), "des_dof_pos": torch.tensor(targets).float()}, content)
    return content.getvalue()


def _waves(time: np.ndarray, partner: np.ndarray, sign: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(T, J) swings and sweeps within ±1, and their (T, 1) fade. Mirrored limbs cancel each other's push on the rig."""
    random, joints, third = np.random.default_rng(0), len(partner), time[-1] / 3
    own = np.minimum(np.arange(joints), partner)
    rates, phases, leads = random.uniform([[0.15], [0], [0]], [[0.4], [2 * np.pi], [1]], (3, joints))[:, own]
    sign = np.where(own == np.arange(joints), 1, sign)
    rising = 1 - np.abs(1 - 2 * ((time[:, None] / third + leads) % 1))
    frequency = _LOWEST * (_HIGHEST / _LOWEST) ** rising
    sweep = np.sin(2 * np.pi * np.cumsum(frequency, axis=0) * time[1]) / np.hypot(1, frequency / 3)
    fade = np.sin(np.pi / 2 * np.clip(np.minimum(time, time[-1] - time) / _FADE, 0, 1)) ** 2
    return sign * np.sin(2 * np.pi * rates * time[:, None] + phases), sign * sweep, fade[:, None]


def _play(robot: Robot, rig: Rig, targets: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> np.ndarray:
    """(3, T, 2, J) angles, speeds and commanded torques. Real joints often resist far less than their file says."""
    model, share, strength = robot.model, np.array([[1.0], [0.0]]), robot.motors.strength
    values = {"damping": share * model.dof_damping[6:], "friction": share * model.dof_frictionloss[6:]}
    values |= {"armature": model.dof_armature[6:], "strength": strength, "kp": kp, "kd": kd}
    rig.reset(robot.pose, 0 * robot.pose, UPRIGHT, values)
    states = np.empty((2, len(targets), 2, len(kp)))
    for row, target in enumerate(np.repeat((targets - robot.sensors.encoder_offset)[:, None], 2, axis=1)):
        states[0, row], states[1, row] = rig.angles, rig.speeds
        rig.step(target)
    torques = kp * (targets[:, None] - robot.sensors.encoder_offset - states[0]) - kd * states[1]
    return np.array([*states, torques])


class _SelfCollisions:
    """Every collision shape against every other, whatever the file's masks say."""

    def __init__(self, robot: Robot) -> None:
        spec, self._pose, self._clearance = robot.spec.copy(), robot.pose, CLEARANCE * robot.legs[0].length
        for geom in spec.geoms:
            if geom.contype or geom.conaffinity:
                geom.contype, geom.conaffinity, geom.gap = 1, 1, 0
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        # Shapes that are near each other in the pose may come to half that distance, and any overlap may stay.
        self._allowed: dict[tuple[int, ...], float] = {}
        self._model.opt.enableflags, self._model.opt.o_margin = mujoco.mjtEnableBit.mjENBL_OVERRIDE, 2 * self._clearance
        for contact in self._contacts(robot.pose):
            least = contact.dist / 2 if contact.dist > 0 else -np.inf
            self._allowed[tuple(contact.geom)] = min(least, self._allowed.get(tuple(contact.geom), np.inf))
        self._model.opt.o_margin = self._clearance

    def blamed(self, angles: np.ndarray) -> np.ndarray:
        """(2, J) whether each joint's motion below and above the pose brings two shapes too near, in (n, J) poses."""
        model, data, blamed = self._model, self._data, np.zeros((2, len(self._pose)), bool)
        jacobians, found = np.zeros((2, 3, model.nv)), 0
        for pose in np.random.default_rng(0).permutation(angles):
            if found > _ENOUGH_CONTACTS:
                break
            for contact in self._contacts(pose):
                if contact.dist >= self._allowed.get(tuple(contact.geom), self._clearance):
                    continue
                found += 1
                mujoco.mj_comPos(model, data)
                for jacobian, geom in zip(jacobians, contact.geom, strict=True):
                    mujoco.mj_jac(model, data, jacobian, None, contact.pos, model.geom_bodyid[geom])
                closing = (contact.frame[:3] @ (jacobians[0] - jacobians[1]))[6:] * (pose - self._pose)
                most = closing >= min(closing.max(), 0.7 * closing.max())
                blamed |= most & np.array([pose < self._pose, pose >= self._pose])
        return blamed

    def _contacts(self, angles: np.ndarray) -> list:
        self._data.qpos[7:] = angles
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        return list(self._data.contact) if self._data.ncon else []
