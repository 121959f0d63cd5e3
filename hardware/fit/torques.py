"""What a log's torques say: whether the gains are right, and how strong the motors are.

A log's torque is either what the motor was told to give, or what a sensor measured. So strength is a product:
the logged torque over that of the PD law, times the torque that inverse dynamics needs over the logged one.
"""

from dataclasses import dataclass

import numpy as np
import torch

from ...core.errors import InputError
from ...dynamics import rnea
from .intervals import half_widths, noise_level
from .values import MAX_DELAY
from .windows import Recording, Window

_CUTOFF, _PERIOD, _EDGE = 12.0, 0.02, 0.1  # Hz; s between samples; s at a window's end, where the filter rings
_SLIDING = 0.1  # rad/s; a slower joint's dry friction can be anything up to its limit
_SAME = 0.03  # torques within this share of the PD law's are the commanded ones
_LEAST_ERROR = 0.005  # rad; nearer to its target, a joint's torque is mostly the encoder's noise
_KD_TOLERANCE = 0.25


@dataclass(frozen=True)
class Motion:
    """Low-passed samples, (n, J) each. Joints that the log lacks rest at the pose, with no torque."""

    angles: np.ndarray  # without the file's encoder offsets
    speeds: np.ndarray
    accelerations: np.ndarray
    direction: np.ndarray  # of dry friction, -1 to 1
    torques: np.ndarray
    spring: np.ndarray  # kp (target - angle)
    damper: np.ndarray  # -kd speed
    target_rate: np.ndarray  # kp times the target's speed, which the rest of the delay subtracts from `spring`
    quat: np.ndarray  # (n, 4) of the base
    time: np.ndarray  # (n,)
    period: float

    def state(self) -> list[torch.Tensor]:
        """qpos, qvel and qacc with the base at rest."""
        rest = np.zeros((len(self.time), 6))
        parts = (rest[:, :3], self.quat, self.angles), (rest, self.speeds), (rest, self.accelerations)
        return [torch.from_numpy(np.hstack(part)) for part in parts]


def smooth_motion(recording: Recording, windows: list[Window]) -> Motion:
    from scipy import signal  # it takes a second to import, and most logs have no torques

    robot, log, whole = recording.robot, recording.log, recording.for_all_joints
    assert log.torque is not None
    low_pass, every = signal.butter(4, min(_CUTOFF, 0.3 / log.dt), fs=1 / log.dt, output="sos"), round(_PERIOD / log.dt)

    def smooth(values: np.ndarray) -> np.ndarray:
        return signal.sosfiltfilt(low_pass, values.astype(float), axis=0, padlen=len(values) - 1)

    def rate(values: np.ndarray) -> np.ndarray:
        return np.gradient(values, log.dt, axis=0)

    parts, late, kp, kd = [], _rows_late(recording, windows), recording.kp, recording.kd
    for window in windows:
        rows = slice(window.start, window.stop)
        angles = smooth(log.pos[rows])
        target = smooth(recording.target[np.arange(window.start - late, window.stop - late).clip(min=0)])
        speeds, accelerations = rate(angles), np.diff(angles, 2, axis=0, prepend=angles[:1], append=angles[-1:])
        signals = [speeds, accelerations / log.dt**2, smooth(np.tanh(speeds / _SLIDING)), smooth(log.torque[rows])]
        signals += [kp[rows] * (target - angles), -kd[rows] * speeds, kp[rows] * rate(target)]
        signals = [whole(angles - robot.sensors.encoder_offset[recording.joints], robot.pose)] + [
            whole(values, 0.0) for values in signals
        ]
        signals += [recording.base_quat(rows), np.arange(window.start, window.stop) * log.dt]
        kept = slice(window.first - window.start, -round(_EDGE / log.dt) or None, max(every, 1))
        parts.append([values[kept] for values in signals])
    return Motion(*map(np.concatenate, zip(*parts, strict=True)), period=max(every, 1) * log.dt)  # pyright: ignore[reportCallIssue]


def _rows_late(recording: Recording, windows: list[Window]) -> int:
    """The age of the target, in rows, with which some PD law best explains the torques."""
    log, rows = recording.log, recording.rows(windows)
    assert log.torque is not None
    apart = max(1, round(0.01 / log.dt))
    rows = rows[:: len(rows) // 2000 + 1].clip(apart, len(log.pos) - 1 - apart)
    change, torques = log.pos[rows + apart] - log.pos[rows - apart], log.torque[rows].T[..., None]

    def error(late: int) -> float:
        columns = np.dstack([recording.target[(rows - late).clip(min=0)] - log.pos[rows], change]).swapaxes(0, 1)
        return float(((columns @ (np.linalg.pinv(columns) @ torques) - torques) ** 2).sum())

    return min(range(0, round(MAX_DELAY / log.dt) + 1, max(1, apart // 4)), key=error)


def regress(
    columns: np.ndarray, observed: np.ndarray, deviation: np.ndarray, period: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linear least squares of (n, k) on (n, k, P), with a prior around 0. Gives values, half-widths and errors."""
    flat, errors = columns.reshape(-1, len(deviation)) * deviation, -observed
    values, noise = 0 * deviation, 1.0
    for _ in range(3):  # the noise, which weighs the data against the prior, is known only from the errors
        noise = float(np.sqrt((noise_level(errors, period) ** 2).mean())) + 1e-6
        values = deviation * np.linalg.solve(flat.T @ flat + noise**2 * np.eye(len(deviation)), observed.ravel() @ flat)
        errors = columns @ values - observed
    return values, half_widths(columns / noise, errors / noise, deviation, period), errors


def logged_over_commanded(recording: Recording, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """(J,) the logged torque over the PD law's, and its half-width. Refuses torques that follow another law."""
    robot, names = recording.robot, recording.robot.joint_names
    ratio, width, faults = np.ones(len(names)), np.ones(len(names)), []
    for column, joint in enumerate(recording.joints):
        law = motion.spring[:, joint] + motion.damper[:, joint]
        unclipped = np.abs(motion.torques[:, joint]) < 0.6 * robot.torque_limit[joint]
        kp, kd = (float(np.median(gain[:: len(gain) // 1000 + 1, column])) for gain in (recording.kp, recording.kd))
        if not unclipped.any() or np.abs(law).mean() < _LEAST_ERROR * kp:
            continue
        columns = np.stack([law, motion.damper[:, joint], -motion.target_rate[:, joint]], axis=-1)[unclipped, None]
        observed = (motion.torques[:, joint] - law)[unclipped, None]
        (more, more_kd, _), (width[joint], width_kd, _), _ = regress(
            columns, observed, np.array([3, 3, 0.1]), motion.period
        )
        ratio[joint] = 1 + more
        moves = kd > 0 and motion.speeds[:, joint].std() > 3 * _SLIDING
        if ratio[joint] + width[joint] < 0:
            faults.append(f"{names[joint]}'s have the opposite sign")
        elif moves and abs(more_kd) > _KD_TOLERANCE * ratio[joint] + width_kd + kp * recording.log.dt / kd / 2:
            found = f"kp={kp * ratio[joint]:.3g} kd={kd * (ratio[joint] + more_kd):.3g}"
            faults.append(f"{names[joint]}'s follow {found}, not kp={kp:.3g} kd={kd:.3g}")
    if faults:
        raise InputError(
            f"its torques do not follow the PD law: {'; '.join(faults[:3])}. Give the gains of the recording with kp= "
            "and kd=, and torques at the joint in the direction of its angle."
        )
    return ratio, width


def from_sensors(ratio: np.ndarray, width: np.ndarray) -> bool:
    """Whether the torques differ from the commanded ones, and so must be measured ones."""
    return bool((np.abs(ratio - 1) > _SAME + width).any())


def gradients(outputs: torch.Tensor, inputs: list[torch.Tensor]) -> list[np.ndarray]:
    """For (n, k) outputs and inputs (n, ...) with a row for each sample: each input's (n, k, ...) derivatives."""
    rows = [torch.autograd.grad(output.sum(), inputs, retain_graph=True) for output in outputs.T]
    return [torch.stack(derivatives, dim=1).numpy() for derivatives in zip(*rows, strict=True)]


def hanging_strength(recording: Recording, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """(J,) each motor's strength by inverse dynamics with a clamped base, and its half-width.

    The joint's damping, friction and armature, and the encoders' offsets by the dynamics' gradient, are fitted beside
    it, so that only the links' known weight and inertia set the scale.
    """
    robot, (ratio, width) = recording.robot, logged_over_commanded(recording, motion)
    qpos, qvel, qacc = motion.state()
    needed = rnea(robot.dynamics, qpos.requires_grad_(), qvel, qacc, executor="eager")[:, 6:]
    by_angle, needed = gradients(needed, [qpos])[0][..., 7:], needed.detach().numpy()
    known = _SAME if from_sensors(ratio, width) else 0.5  # how well it is known that a logged N m is one N m
    strength, strength_width = robot.motors.strength.copy(), np.ones(len(ratio))
    for joint in recording.joints:
        if (sliding := np.abs(motion.speeds[:, joint]) > 2 * _SLIDING).sum() < 50:
            continue
        passive = [values[:, joint] for values in (motion.speeds, motion.direction, motion.accelerations)]
        columns = np.column_stack([needed[:, joint], *passive, by_angle[:, joint]])[sliding, None]
        deviation = np.r_[known, robot.kp[joint] * np.array([0.25, 0.25, 0.01]), np.full(len(ratio), 0.05)]
        observed = (motion.torques - needed)[sliding, joint, None]
        values, widths, _ = regress(columns, observed, deviation, motion.period)
        logged_over_needed = max(1 + values[0], 0.05)
        strength[joint] = np.clip(ratio[joint] / logged_over_needed, 0.1, 10)
        strength_width[joint] = np.hypot(width[joint], strength[joint] * widths[0]) / logged_over_needed
    return strength, strength_width
