"""What a file's actuators say about each joint's motor, read before they give way to our PD control."""

from dataclasses import dataclass, fields

import mujoco
import numpy as np

_FILTERS = (mujoco.mjtDyn.mjDYN_FILTER.value, mujoco.mjtDyn.mjDYN_FILTEREXACT.value)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)


@dataclass
class Drives:
    """A value per joint, on the joint's side of the gear."""

    torque_limit: np.ndarray  # these three are inf where the file states none
    velocity_limit: np.ndarray
    stall_torque: np.ndarray
    lag: np.ndarray
    servo_kp: np.ndarray  # these two are 0 without a position servo
    servo_kd: np.ndarray

    def of(self, joints: list[int]) -> "Drives":
        return Drives(*(getattr(self, field.name)[joints] for field in fields(self)))


def joint_actuators(model: mujoco.MjModel, enabled: bool = False) -> list[tuple[int, int, float]]:
    """(actuator, joint, size of the gear) for the actuators that act on one joint.

    With `enabled`, those that `actuatorgroupdisable` turns off are left out, unless it turns off all of them.
    """
    direct = np.flatnonzero(np.isin(model.actuator_trntype, _ON_JOINT)).tolist()
    off = [group for group in range(31) if enabled and model.opt.disableactuator >> group & 1]
    direct = [actuator for actuator in direct if model.actuator_group[actuator] not in off] or direct
    gears = np.abs(model.actuator_gear[model.actuator_outadr, 0])
    return [(actuator, int(model.actuator_trnid[actuator, 0]), float(gears[actuator])) for actuator in direct]


def driven_joints(model: mujoco.MjModel) -> set[int]:
    """The joints that have a torque limit, or that any actuator moves: directly, or by a tendon or a site."""
    data = mujoco.MjData(model)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)
    moved = model.dof_jntid[data.moment_colind[: data.moment_rownnz.sum()]]
    return {*moved.tolist(), *np.flatnonzero(model.jnt_actfrclimited).tolist()}


def read_drives(model: mujoco.MjModel) -> Drives:
    """(njnt,) each. A joint's actuators add up, and a limit that differs by direction counts as its smaller side."""
    torque, speed, stall, lag, kp, kd = np.zeros((6, model.njnt))
    for actuator, joint, gear in joint_actuators(model, enabled=True):
        gain, bias = model.actuator_gainprm[actuator], model.actuator_biasprm[actuator]
        force, lags = force_limit(model, actuator), model.actuator_dyntype[actuator] in _FILTERS
        if model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_DCMOTOR.value:
            resistance, constant, lags = gain[0], gain[1], True
            raw = model.actuator_ctrlspec[actuator] == mujoco.mjtCtrlInput.mjINPUT_VOLTAGE.value
            volts = _control_limit(model, actuator) if raw else gain[7] or np.inf
            if np.isfinite(volts) and gear * constant > 0:  # force = K (V - K speed) / R
                force = min(force, constant * volts / resistance)
                stall[joint] += gear * constant * volts / resistance
                speed[joint] = volts / (constant * gear)
            kp[joint], kd[joint] = kp[joint] + gear**2 * gain[4], kd[joint] + gear**2 * gain[6]
        elif model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE.value:
            kp[joint], kd[joint] = kp[joint] - gear**2 * bias[1], kd[joint] - gear**2 * bias[2]
        torque[joint] += gear * force if np.isfinite(force) else 0
        lag[joint] = max(lag[joint], model.actuator_dynprm[actuator, 0] if lags else 0)
    torque = np.minimum(_or_none(torque), joint_force_limits(model))
    return Drives(torque, _or_none(speed), _or_none(stall), lag, kp, kd)


def move_rotors_to_joints(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Give each joint the armature and damping of its actuators, which count with the square of the gear."""
    for actuator, joint, gear in joint_actuators(model):
        part = spec.joint(model.joint(joint).name)
        damping = np.r_[model.actuator_damping[actuator], model.actuator_dampingpoly[actuator]]
        if model.actuator_armature[actuator] or damping.any():
            part.armature += gear**2 * model.actuator_armature[actuator]
            part.damping += gear**2 * damping


def _or_none(limits: np.ndarray) -> np.ndarray:
    return np.where(limits > 0, limits, np.inf)


def joint_force_limits(model: mujoco.MjModel) -> np.ndarray:
    """(njnt,) the joints' own torque limits, inf for none."""
    return _or_none(model.jnt_actfrclimited * np.abs(model.jnt_actfrcrange).min(axis=1))


def _control_limit(model: mujoco.MjModel, actuator: int) -> float:
    control = model.actuator_ctrladr[actuator]
    limited = model.actuator_ctrlnum[actuator] and model.actuator_ctrllimited[control]
    return np.abs(model.actuator_ctrlrange[control]).min() if limited else np.inf


def force_limit(model: mujoco.MjModel, actuator: int) -> float:
    """An actuator's largest force. A servo's control range bounds its target and not its force, so does not count."""
    force = np.abs(model.actuator_forcerange[actuator]).min() if model.actuator_forcelimited[actuator] else np.inf
    gain = abs(model.actuator_gainprm[actuator, 0])
    if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE.value and gain:
        return min(force, gain * _control_limit(model, actuator))
    return force
