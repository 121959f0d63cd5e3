"""Motor gains from a robot's weight, leg length and joint inertias, so that robots of all sizes act alike."""

import mujoco
import numpy as np

from .anatomy import Leg, posed

GRAVITY = 9.81
PHYSICS_STEP = 0.005  # gains are capped so that explicit PD control needs no step much shorter than this, s


def inverse_joint_inertia(model: mujoco.MjModel, pose: np.ndarray) -> np.ndarray:
    """(J, J) joint accelerations per torque, with the base floating."""
    data, inverse = posed(model, pose), np.zeros((model.nv, model.nv))
    mujoco.mj_forward(model, data)
    mujoco.mj_solveM(model, data, inverse, np.eye(model.nv))
    return inverse[6:, 6:]


def infer_motors(
    model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray, stated_limits: np.ndarray
) -> dict[str, np.ndarray]:
    """`kp`, `kd`, `torque_limit` and `action_scale`, each (J,)."""
    length = legs[0].length
    moment = model.body_mass.sum() * GRAVITY * length  # the unit of torque
    in_leg = np.zeros(len(pose), bool)
    in_leg[[joint for leg in legs for joint in leg.joints]] = True
    data = posed(model, pose)
    kp = np.full(len(pose), (0.55 if len(legs) == 2 else 0.65) * moment)
    if len(legs) == 2:
        # Stiff ankles fight the ground: the sole tips over long before they yield.
        kp[in_leg & (data.xanchor[1:, 2] < data.xanchor[legs[0].joints[0] + 1, 2] - 0.7 * length)] *= 0.4
    carried = model.body_subtreemass[model.jnt_bodyid[1:]] / model.body_mass.sum()
    kp[~in_leg] *= np.clip(6 * carried[~in_leg], 0.05, 3.0)
    kp[model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE.value] /= (0.3 * length) ** 2

    inertia = 1 / np.diag(inverse_joint_inertia(model, pose))  # what a joint feels while all others are free
    kp = np.minimum(kp, 0.5 * inertia / PHYSICS_STEP**2)
    kd = np.minimum((0.13 if len(legs) == 2 else 0.18) * np.sqrt(length / GRAVITY) * kp, 0.7 * inertia / PHYSICS_STEP)
    return {
        "kp": kp,
        "kd": kd,
        "torque_limit": np.where(np.isfinite(stated_limits), stated_limits, kp),
        "action_scale": np.where(in_leg, 0.25, 0.1),
    }
