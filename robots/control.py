"""Each joint's gains, limits, motor and sensor: from the robot YAML, else from the file, else inferred."""

import mujoco
import numpy as np

from ..core.errors import InputError
from .actuators import Drives
from .anatomy import Leg, joint_names
from .gains import GRAVITY, gearing, infer_gains, leg_joints, weight_moment, wheel_gains
from .linkage import Linkage
from .motors import STALL_RATIO, Motors, Sensors, Uncertainty
from .notes import Caution, listing_where
from .robot_file import MODEL_KEYS, SPRING_KEYS, UNCERTAIN_KEYS, RobotFile, per_joint


def apply_passive_keys(spec: mujoco.MjSpec, model: mujoco.MjModel, stated: RobotFile, notes: list[str]) -> None:
    """Write the YAML's armature, damping, friction and springs into both `spec` and `model`."""
    joints = joint_names(model)
    for key, field in (MODEL_KEYS | SPRING_KEYS).items():
        before = getattr(model, field)[-len(joints) :]
        values = stated.per_joint(key, joints, before)
        if not stated.note and (changed := listing_where(joints, ~np.isclose(values, before, rtol=1e-5, atol=0))):
            notes.append(f"The YAML's `{key}` takes the place of the model's for {changed}.")
        _set_passive(spec, model, key, values)


def choose_control(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    legs: list[Leg],
    pose: np.ndarray,
    roles: np.ndarray,
    drives: Drives,
    frequency: float,
    stated: RobotFile,
    notes: list[str],
) -> dict[str, np.ndarray]:
    """`kp`, `kd`, `torque_limit` and `action_scale`, (J,) each. A leg's joint may gain armature, in `spec` and `model`.

    `roles` are as in `Robot`, and `frequency` as in `infer_gains`.
    """
    joints, in_leg = joint_names(model), leg_joints(model, legs)
    servo, wheel, powered = roles == "motor", roles == "wheel", roles != "passive"
    gears = gearing(model, legs, pose, Linkage(model, ~powered))
    gains, inferred = infer_gains(model, legs, pose, drives, frequency, gears), servo & ~stated.states("kp", joints)
    light = in_leg & inferred & ~stated.states("armature", joints) & (gains.shortfall > 0)
    if light.any():
        added = rounded(1.06 * gains.shortfall * light, 2)
        _set_passive(spec, model, "armature", model.dof_armature[6:] + added)
        gains = infer_gains(model, legs, pose, drives, frequency, gears)
        notes.append(
            Caution(
                f"{listing_where(joints, light)} move too little mass for a kp that carries the robot, so they got up "
                f"to {added.max():.2g} kg m² of armature, as a motor's rotor would give. Set the real `armature`."
            )
        )
    if not (np.isfinite([pose, gains.kp, gains.kd]).all() and (gains.kp[servo] >= 1e-6).all()):
        raise InputError(
            f"{stated.name} has a NaN or a joint that moves next to no mass; check its inertias and sizes."
        )
    if capped := listing_where(joints, inferred & in_leg & (gains.shortfall > 0)):
        notes.append(Caution(f"The kp of {capped} is capped, as they move so little mass; set `armature` or `kp`."))
    if raised := listing_where(joints, inferred & gains.raised):
        notes.append(f"The kp of {raised} is set by their damping, friction, springs or inertia, and not by weight.")
    unlimited = np.isinf(drives.torque_limit)
    if guessed := listing_where(joints, powered & unlimited & ~stated.states("torque_limit", joints)):
        notes.append(
            Caution(
                f"The file has no torque limit for {guessed}; that of 1 rad of error stands in. Set `torque_limit`."
            )
        )
    control = {"kp": gains.kp, "kd": gains.kd, "torque_limit": np.where(unlimited, gains.kp, drives.torque_limit)}
    control["action_scale"] = np.where(in_leg, 0.25, 0.1) / np.sqrt(gears.sum(axis=0))
    for leg in (leg for leg in legs if leg.wheel is not None):
        control["kd"][leg.wheel], control["action_scale"][leg.wheel] = wheel_gains(model, legs, leg, pose)
    speed_scale = rounded(control["action_scale"])
    control = {key: stated.per_joint(key, joints, rounded(values)) for key, values in control.items()}
    # A scale that is stated for angles too is in rad, and so is not meant for a wheel.
    own = stated.only_for("action_scale", np.array(joints)[wheel].tolist(), joints)
    control["action_scale"][wheel] = per_joint(own, "action_scale", joints, speed_scale)[wheel]
    control["kp"], control["kd"] = control["kp"] * servo, control["kd"] * powered
    if limp := listing_where(joints, (servo & (control["kp"] < 1e-6)) | (wheel & (control["kd"] == 0))):
        raise InputError(
            f"the motors of {limp} would do nothing, as a wheel needs a `kd` above 0 and any other a `kp`. "
            "If they have no motors, make them `passive` under `joints`."
        )
    if damped := listing_where(joints, powered & (model.dof_damping[6:] > control["kd"])):
        notes.append(
            f"Passive damping (up to {model.dof_damping[6:].max():.3g} N m s/rad) outweighs kd in {damped}. "
            "A policy may lean on it; if the real joints have less, set `damping`."
        )
    return control


def choose_motors(
    model: mujoco.MjModel, legs: list[Leg], drives: Drives, limit: np.ndarray, stated: RobotFile, notes: list[str]
) -> Motors:
    """`limit` is each joint's torque limit."""
    joints, hinge = joint_names(model), model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_HINGE.value
    walking = 0.5 * np.sqrt(GRAVITY / legs[0].length) * (hinge & leg_joints(model, legs))  # rad/s, for a slow walk
    absurd = np.isfinite(drives.torque_limit) & (drives.torque_limit > 30 * weight_moment(model, legs))
    unfilled = absurd & (drives.velocity_limit < walking) & ~stated.states("velocity_limit", joints)
    if unfilled.any():
        notes.append(
            Caution(
                f"The limits of {listing_where(joints, unfilled)} ({drives.torque_limit[unfilled][0]:g} N m at "
                f"{drives.velocity_limit[unfilled][0]:g} rad/s) look like placeholders, so that speed is not applied. "
                "Set `velocity_limit` and `torque_limit`."
            )
        )
    speed = stated.per_joint("velocity_limit", joints, np.where(unfilled, np.inf, drives.velocity_limit))
    speed[speed == 0] = np.inf
    if slow := listing_where(joints, speed < walking):
        notes.append(Caution(f"The velocity limit of {slow} is under {walking.max():.1f} rad/s, too slow for a walk."))
    if idle := listing_where(joints, stated.states("stall_torque", joints) & np.isinf(speed)):
        raise InputError(f"'stall_torque' has no effect without a velocity limit; set `velocity_limit` for {idle}.")
    stall = np.where(np.isfinite(drives.stall_torque), drives.stall_torque, STALL_RATIO * limit)
    inferred = {"stall_torque": stall, "lag": drives.lag, "backlash": 0.0, "strength": 1.0}
    values = {key: stated.per_joint(key, joints, values) for key, values in inferred.items()}
    return Motors(speed, **values, torque_curve=stated.curves(joints))


def choose_sensors(stated: RobotFile, joints: list[str]) -> Sensors:
    offset, step = (stated.per_joint(key, joints, 0.0) for key in ("encoder_offset", "encoder_step"))
    return Sensors(offset, step, np.array(stated.imu_tilt), np.array(stated.gyro_bias))


def choose_uncertainty(stated: RobotFile, joints: list[str]) -> Uncertainty:
    given = stated.uncertainty
    widths = {key: per_joint(getattr(given, key), f"uncertainty.{key}", joints, 0.0) for key in UNCERTAIN_KEYS}
    return Uncertainty(**widths, payload=given.payload, delay=given.delay)


def _set_passive(spec: mujoco.MjSpec, model: mujoco.MjModel, key: str, values: np.ndarray) -> None:
    present = getattr(model, (MODEL_KEYS | SPRING_KEYS)[key])[-len(values) :]
    for index in np.flatnonzero(values != present):
        joint, present[index] = spec.joint(model.joint(index + 1).name), values[index]
        if key == "damping":
            joint.damping[0] = values[index]
        elif key == "spring":
            joint.stiffness[0] = values[index]
        elif key == "spring_angle":
            in_degrees = spec.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
            joint.springref = np.degrees(values[index]) if in_degrees else values[index]
        else:
            setattr(joint, MODEL_KEYS[key].removeprefix("dof_"), values[index])


def rounded(values: np.ndarray, digits: int = 4) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])
