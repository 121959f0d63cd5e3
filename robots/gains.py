"""PD gains from a robot's weight, leg length and joints, so that robots of all sizes act alike."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from .actuators import Drives
from .anatomy import Leg, posed, tied_joints
from .linkage import Linkage
from .wheels import tread

GRAVITY = 9.81
_GIVE = 0.03  # the share of its free acceleration that a soft equality lets through, about
PHYSICS_STEP = 0.005  # gains are capped so that explicit PD control needs no step much shorter than this, s


@dataclass
class Gains:
    """(J,) each."""

    kp: np.ndarray
    kd: np.ndarray
    shortfall: np.ndarray  # the inertia that a joint lacks for the kp that it should have, kg m²; mostly 0
    raised: np.ndarray  # whether the joint's own resistance set its kp, and not the robot's weight


def inverse_joint_inertia(model: mujoco.MjModel, pose: np.ndarray) -> np.ndarray:
    """(J, J) joint accelerations per torque, with the base floating and the loops closed."""
    data, inverse = posed(model, pose), np.zeros((model.nv, model.nv))
    mujoco.mj_forward(model, data)
    mujoco.mj_solveM(model, data, inverse, np.eye(model.nv))
    inverse = inverse[6:, 6:]
    if model.neq:
        (jacobian,) = Linkage(model, np.ones(len(pose), bool)).gaps(pose[None])[1]
        mobility = jacobian @ inverse @ jacobian.T
        mobility += np.diag(_GIVE * mobility.diagonal() + 1e-9)
        inverse = inverse - inverse @ jacobian.T @ np.linalg.solve(mobility, jacobian @ inverse)
    return inverse


def leg_joints(model: mujoco.MjModel, legs: list[Leg], linked: bool = True) -> np.ndarray:
    """(J,) whether each joint belongs to a leg; unless `linked`, only if it lies between the hip and the foot."""
    groups = [leg.joints for leg in legs] + (tied_joints(model) if linked else [])
    return np.isin(np.arange(model.njnt - 1), [joint for group in groups for joint in group])


def gearing(model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray, linkage: Linkage) -> np.ndarray:
    """(J, J) the square of how far each joint of a limb moves with each motor. A follower counts as its own motor."""
    limb = leg_joints(model, legs, linked=False) | ~linkage.coupled
    squares = (linkage.transmission(pose[None])[0] * limb[:, None]) ** 2
    for tie in tied_joints(model):  # the motors of one loop share its load, whichever branch was taken for the limb
        motors = [joint for joint in tie if not linkage.followers[joint]]
        if len(set(model.jnt_type[1:][motors])) == 1:
            squares[:, motors] = squares[:, motors].mean(axis=1, keepdims=True)
    return squares + np.diag(squares.sum(axis=0) < 1e-6)


def weight_moment(model: mujoco.MjModel, legs: list[Leg]) -> float:
    """The robot's weight times its leg length, which is the unit of its torques, N m."""
    return float(model.body_mass.sum() * GRAVITY * legs[0].length)


def joint_inertia(model: mujoco.MjModel, pose: np.ndarray) -> np.ndarray:
    """(J,) the inertia that each joint feels while all others are free, kg m²."""
    return 1 / np.diag(inverse_joint_inertia(model, pose))


def infer_gains(
    model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray, drives: Drives, frequency: float, gears: np.ndarray
) -> Gains:
    """Gains that carry the robot, and with which its joints follow a stride of `frequency` Hz. See `gearing`."""
    in_leg, inertia, (kp, kd) = leg_joints(model, legs), joint_inertia(model, pose), carrying_gains(model, legs, pose)
    kp, kd = kp @ gears, kd @ gears
    needed = _following_stiffness(model, pose, np.where(in_leg, inertia, model.dof_armature[6:]), frequency)
    needed[~in_leg] /= 2
    raised = needed > kp
    # Geared servos resist more than the robot weighs, and then their maker's gain is the best guess.
    servo = raised & (drives.servo_kp > np.maximum(needed / 2, kp)) & (drives.servo_kp < 4 * needed)
    kp = np.where(servo, drives.servo_kp, np.maximum(kp, needed))
    half_critical = np.maximum(kd, np.sqrt(kp * inertia) - model.dof_damping[6:])
    kd = np.where(servo & (drives.servo_kd > 0), drives.servo_kd, np.where(raised, half_critical, kd))
    return replace(capped_gains(kp, kd, inertia), raised=raised)


def wheel_gains(model: mujoco.MjModel, legs: list[Leg], leg: Leg, pose: np.ndarray) -> tuple[float, float]:
    """kd in N m s/rad, and the action scale in rad/s, of a leg's wheel.

    With t = sqrt(leg length / g), the robot follows the wheels' target speed with a time constant of t / 2, and a unit
    of action asks for a quarter of a leg's length in t.
    """
    radius, beat = tread(model, posed(model, pose), leg.toes[0])[1], np.sqrt(leg.length / GRAVITY)
    own = joint_inertia(model, pose)[leg.wheel]
    kd = (own + model.body_mass.sum() * radius**2 / len(legs)) / (beat / 2)
    return float(min(kd, 0.7 * own / PHYSICS_STEP)), float(0.25 * leg.length / beat / radius)


def capped_gains(kp: np.ndarray, kd: np.ndarray, inertia: np.ndarray) -> Gains:
    """The gains, lowered where they would be unstable at `PHYSICS_STEP`."""
    allowed = np.minimum(kp, 0.5 * inertia / PHYSICS_STEP**2)
    shortfall = np.where(allowed < kp, 2 * kp * PHYSICS_STEP**2 - inertia, 0)
    kd = np.minimum(kd * (allowed / kp), 0.7 * inertia / PHYSICS_STEP)
    return Gains(allowed, kd, shortfall, np.zeros(len(kp), bool))


def carrying_gains(model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """kp and kd from the robot's weight and leg length alone, (J,) each."""
    length, in_leg, data = legs[0].length, leg_joints(model, legs), posed(model, pose)
    kp = np.full(len(in_leg), (0.55 if len(legs) == 2 else 0.65) * weight_moment(model, legs))
    if len(legs) == 2:
        # Stiff ankles fight the ground: the sole tips over long before they yield.
        kp[in_leg & (data.xanchor[1:, 2] < data.xanchor[legs[0].joints[0] + 1, 2] - 0.7 * length)] *= 0.4
    carried = np.clip(6 * (model.body_subtreemass[model.jnt_bodyid[1:]] / model.body_mass.sum()), 0.05, 3.0)
    carried[np.isin(model.jnt_bodyid[1:], [toe for leg in legs for toe in leg.toes])] = 0.2
    kp[~in_leg] *= carried[~in_leg]
    kp[model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE.value] /= (0.3 * length) ** 2
    return kp, (0.13 if len(legs) == 2 else 0.18) * np.sqrt(length / GRAVITY) * kp


def _following_stiffness(model: mujoco.MjModel, pose: np.ndarray, inertia: np.ndarray, frequency: float) -> np.ndarray:
    """The least kp with which a joint follows its target, against all that resists in the joint itself."""
    rate, spring = 2 * np.pi * frequency, model.jnt_stiffness[1:]
    return np.max(
        [
            rate * model.dof_damping[6:],  # it lags by an eighth of a stride at most
            2 * rate**2 * inertia,  # it resonates well above the stride
            model.dof_frictionloss[6:] / 0.05,  # it sticks within 0.05 rad
            spring * np.maximum(4, np.abs(pose - model.qpos_spring[7:]) / 0.1),  # a spring pulls it 0.1 rad off at most
        ],
        axis=0,
    )
