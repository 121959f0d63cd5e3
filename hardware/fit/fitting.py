"""From a robot and its log to a `Fit`, after PACE: replay the targets, and minimise the error of the angles."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...robots import Robot
from ..gains import GainOptions
from ..logs import Log, LogOptions, read_log
from . import checks
from .payload import fit_payload, is_standing
from .replay import Replay
from .result import Fit, Trace
from .solver import Prior, Solution, misfit, solve
from .torques import Motion, from_sensors, hanging_strength, logged_over_commanded, smooth_motion
from .values import ARMATURE, DAMPING, FRICTION, OFFSET, STRENGTH, by_kind, file_values, undetermined, vector
from .windows import Recording, Window, split

log = logging.getLogger(__name__)

_UNMEASURED_STRENGTH = 0.05  # how far off a strength is taken to be, for the interval of a payload


@dataclass
class FitOptions(GainOptions, LogOptions):
    """The `key=value` words of `gaitscope robot fit`."""


def fit_log(robot: Robot, file: str | Path, options: FitOptions) -> Fit:
    """The joints' values from the log of a hanging robot, or the payload from that of a standing one."""
    robot.require_servos("`robot fit`")
    for key in ("kp", "kd"):
        options.gain(key, robot)  # a mistake in them is reported before a long log is read
    logged = read_log(file, robot.joint_names, options)
    for note in logged.notes:
        log.info(note)
    try:
        if logged.target is None:
            raise InputError("it has no targets; record them beside the angles, as JOINT_target or `des_dof_pos`.")
        recording = Recording(
            robot, logged, logged.target, *(_gain(key, robot, logged, options) for key in ("kp", "kd"))
        )
        fitted, held_out = split(recording)
        checks.check_angles(recording, recording.rows(fitted))
        if logged.torque is None or not logged.torque.any():  # drivers without torques send zeros
            return _fit_joints(replace(recording, log=replace(logged, torque=None)), fitted, held_out, None)
        motion = smooth_motion(recording, fitted)
        if is_standing(recording, motion):
            return _weigh(recording, motion, smooth_motion(recording, held_out[:6]))
        return _fit_joints(recording, fitted, held_out, hanging_strength(recording, motion))
    except InputError as error:
        raise InputError(f"log {logged.file}: {error}") from None


def _gain(key: str, robot: Robot, logged: Log, options: FitOptions) -> np.ndarray:
    """(T, logged joints) the gain as stated, or else as logged, or else the robot's."""
    if getattr(options, key) is None and getattr(logged, key) is not None:
        return getattr(logged, key)
    gain = options.gain(key, robot)[[robot.joint_names.index(name) for name in logged.joint_names]]
    if getattr(options, key) is None:
        values = checks.listed([f"{value:.3g}" for value in dict.fromkeys(gain.round(3))])
        log.info(f"The log has no {key}, so the robot's own is taken ({values}); state the recording's with {key}=.")
    return np.broadcast_to(gain, logged.pos.shape)


def _fit_joints(
    recording: Recording, fitted: list[Window], held_out: list[Window], strength: tuple[np.ndarray, np.ndarray] | None
) -> Fit:
    robot, replay, joints = recording.robot, Replay(recording, fitted), len(recording.robot.pose)
    if recording.log.contact is not None and recording.log.contact[replay.rows].any(axis=1).mean() > 0.5:
        raise InputError(
            "its feet are on the ground; record the robot hanging, or for a payload standing with torques."
        )
    if not (recording.target[replay.rows].std(axis=0) > checks.MOVING / 4).any():
        raise InputError("its targets hardly move in the first two thirds; play those of `gaitscope robot excite`.")
    own, prior, notes = file_values(robot), Prior.vague(replay), []
    logged = recording.for_all_joints(np.ones(len(recording.joints)), 0.0)
    everything = vector(joints, *[logged] * 5, 1) > 0
    is_strength = vector(joints, 0, 0, 0, 0, 1, 0) > 0
    if strength is not None:
        by_kind(prior.mean)[STRENGTH], by_kind(prior.deviation)[STRENGTH] = strength[0], np.hypot(strength[1], 0.02)
    loose = _fit_loosely(replay, everything, prior)
    if (np.isin(replay.limbs, replay.limbs[recording.joints]) > logged).any():
        notes.append("The log lacks some joints of the limbs that it has; they are taken to hold the standing pose.")
    if not replay.offset_in_loop:
        notes.append("The motors' control does not see the encoder offsets, so only the logged angles have them.")

    free = everything & ~is_strength if strength is None else everything
    apart = solve(replay, np.where(free, loose.values, own), free, prior) if strength is None else loose
    checks.check_bounds(replay, apart)
    width = np.hypot(apart.width, _step_error(replay, apart.values))
    if strength is None and (doubt := is_strength & (np.abs(loose.values - own) > 2 * loose.width + 0.03)).any():
        factor = float(np.median(loose.values[doubt] / own[doubt]))
        width += _gain_error(replay, apart.values, loose.values, factor)
        notes.append(f"Some joints move as if their gains were {factor:.2f} times as high, which widens the intervals.")
    # Real values are not negative. What is fitted next must not lean on one that is.
    at_zero = free & (apart.values < 0) & (vector(joints, 1, 0, 0, 0, 0, 1) > 0)
    estimate = np.where(at_zero, 0, apart.values)
    known = free & ~undetermined(estimate, width, robot)
    if not known.any():
        raise InputError("it determines no value; play the targets of `gaitscope robot excite`.")

    leaders = _leaders(robot, apart, known)
    known, at_zero = known[leaders], at_zero[leaders] & np.isin(leaders, leaders[~at_zero & known], invert=True)
    start = np.where(known, estimate[leaders], own)
    final = solve(replay, start, known & ~at_zero, prior, leaders).values if (known & ~at_zero).any() else start
    final = np.where(vector(joints, 1, 1, 1, 0, 1, 1) > 0, np.maximum(final, 0), final)
    source = np.where(everything & ~undetermined(estimate, width, robot), np.arange(len(own)), leaders)
    width = np.where(known, np.hypot(width, final - apart.values)[source], np.nan)
    if borrowed := [name for name, mark in zip(robot.joint_names, by_kind(known).any(0) > logged, strict=True) if mark]:
        notes.append(f"These joints are not in the log, and take the other side's values: {checks.listed(borrowed)}.")
    if strength is None:
        notes.append("Angles show only the sum of damping and kd, so the damping is right only if the kd is.")
        notes.append("Motor strength and a payload need torques in the log.")
    else:
        notes.append("The legs of a hanging robot do not carry a payload; fit a log of it standing to weigh that.")
    asked = ~is_strength | (strength is not None)
    return Fit(robot, final, width, asked, notes, trace=_trace(recording, held_out, final, replay.offset_in_loop))


def _fit_loosely(replay: Replay, free: np.ndarray, prior: Prior) -> Solution:
    """A fit with every value free, strength too, once it has passed the checks. It sets `replay.offset_in_loop`."""
    plain = solve(replay, prior.mean, free & (vector(len(replay.signs), 1, 1, 1, 0, 0, 1) > 0), prior)
    best = solve(replay, plain.values, free, prior)
    # Offsets outside the loop absorb any steady torque too, so they must halve the error of half the joints.
    enough = checks.CLEARLY_BETTER * len(replay.recording.joints) / 2
    if misfit(plain.errors - plain.errors.mean(axis=0)) < misfit(best.errors) - enough / 2:
        replay.offset_in_loop = False
        other = solve(replay, plain.values, free, prior)
        replay.offset_in_loop = bool(misfit(other.errors) > misfit(best.errors) - enough)
        best = best if replay.offset_in_loop else other
    checks.check_signs(replay, plain, best, free)
    checks.check_explained(replay, best)
    checks.check_gains(replay, best)
    return best


def _step_error(replay: Replay, values: np.ndarray) -> np.ndarray:
    """How much each value depends on the physics step h: 1%, h / 2 of delay, and h (kd + damping) / 2 of inertia."""
    error = 0.01 * np.abs(values)
    by_kind(error)[ARMATURE] += replay.timestep * (replay.kd.max(axis=0) + np.abs(by_kind(values)[DAMPING])) / 2
    error[-1] += replay.timestep / 2
    return error


def _gain_error(replay: Replay, values: np.ndarray, loose: np.ndarray, factor: float) -> np.ndarray:
    """How far each value is off if the true gains are `factor` times the stated ones, and the `loose` fit is right."""
    error, size = np.abs(loose - values), by_kind(np.abs(values))
    by_kind(error)[DAMPING] = abs(factor - 1) * (size[DAMPING] + replay.kd.max(axis=0))  # kp alone may be what is off
    by_kind(error)[FRICTION] = abs(factor - 1) * size[FRICTION]
    return error


def _leaders(robot: Robot, apart: Solution, known: np.ndarray) -> np.ndarray:
    """For each value, the one that it equals: its mirror joint's, unless the log tells them apart, or else itself."""
    own = np.arange(len(known))
    if robot.mirror is None:
        return own
    mirror = np.r_[by_kind(own)[:, robot.mirror[0]].ravel(), own[-1]]
    by_kind(mirror)[OFFSET] = by_kind(own)[OFFSET]  # each encoder has its own
    alike = np.abs(apart.values - apart.values[mirror]) <= np.hypot(apart.width, apart.width[mirror])
    unseen = ~apart.jacobian.any(axis=(0, 1))
    follows = known[mirror] & (alike | unseen) & (~known | (mirror < own))
    return np.where(follows, mirror, own)


def _trace(recording: Recording, held_out: list[Window], values: np.ndarray, offset_in_loop: bool) -> Trace:
    replay = Replay(recording, held_out, bin_seconds=0)
    replay.offset_in_loop = offset_in_loop
    before, after = replay.errors(np.array([file_values(recording.robot), values]))
    log = recording.log
    return Trace(log.joint_names, replay.rows * log.dt, recording.target[replay.rows], replay.measured, before, after)


def _weigh(recording: Recording, fitted: Motion, held_out: Motion) -> Fit:
    """Standing torques show only the weight over the motors' strength, so one of the two must come from elsewhere."""
    robot, (ratio, ratio_width) = recording.robot, logged_over_commanded(recording, fitted)
    values, joints = file_values(robot), len(robot.pose)
    width, notes = np.full(len(values), np.nan), ["The robot stands in this log, so the joints' values are kept."]
    checks.check_ratio(recording, ratio, ratio_width)
    if measured := from_sensors(ratio, ratio_width):
        sure = ratio_width < 0.1
        by_kind(values)[STRENGTH, sure], by_kind(width)[STRENGTH, sure] = ratio[sure], ratio_width[sure] + 0.01
    payload = fit_payload(recording, fitted, held_out, np.ones(joints) if measured else robot.motors.strength)
    if not measured:
        legs = [joint for leg in robot.legs for joint in leg.joints]
        if not (doubt := float(np.mean((robot.uncertainty.strength / robot.motors.strength)[legs]))):
            doubt = _UNMEASURED_STRENGTH
            notes.append("Weak motors look like a payload. Fit a hanging log with torques first, for their strength.")
        payload = replace(payload, width=float(np.hypot(payload.width, doubt * (robot.mass + payload.mass))))
    return Fit(robot, values, width, vector(joints, 0, 0, 0, 0, measured, 0) > 0, notes, payload=payload)
