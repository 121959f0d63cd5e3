"""Joints that get no motor: which of them move freely, and which are locked."""

import re

import mujoco
import numpy as np

from ..core.errors import InputError
from .actuators import driven_joints, joint_actuators
from .anatomy import lineage
from .couplings import Coupling
from .notes import Caution, listing
from .robot_file import ROLES, RobotFile
from .urdf import UrdfExtras

_BALL = mujoco.mjtJoint.mjJNT_BALL.value
_PASSIVE_NAME = re.compile("toe|heel|passive|spring", re.IGNORECASE)


def choose_roles(
    model: mujoco.MjModel,
    joints: list[int],
    couplings: list[Coupling],
    kept: list[Coupling],
    extras: UrdfExtras,
    stated: RobotFile,
    notes: list[str],
    mend: bool,
) -> tuple[dict[str, str], dict[str, float]]:
    """By name, the roles of those `joints` that are passive or that the YAML decides, and the locked ones' angles.

    `couplings` are locked, and `kept` are not. Without `mend`, only what the file itself leaves without an actuator or
    couples has no motor, and locks are at 0.
    """
    names = [model.joint(joint).name for joint in joints]
    decided = stated.joint_roles(names)
    coupled = [joint for coupling in couplings for joint in coupling.locked]
    unactuated = [model.joint(joint).name for joint in _unactuated(model, joints)]
    idle = list(dict.fromkeys(unactuated + (_passive(model, joints, extras.unpowered) if mend else [])))
    followers = [joint for coupling in kept for joint in coupling.followers]
    idle = [name for name in idle if name not in followers]
    reasons = {
        "Joints in a closed loop, or that follow another,": coupled,
        "Joints whose range is one point": list(extras.fixed) * mend,
        "Ball joints": [name for name in names if model.joint(name).type[0] == _BALL],
        # A URDF cannot state the spring that holds such a joint.
        "Joints with an effort of 0": [name for name in idle if name in extras.unpowered],
        "Joints without a motor": idle * stated.lock_passive,
    }
    locked = [name for name, role in decided.items() if role not in ROLES]
    if locked:
        notes.append(f"The YAML locks {listing(locked)}.")
    for reason, found in reasons.items():
        if found := [name for name in dict.fromkeys(found) if name not in decided and name not in locked]:
            notes.append(Caution(f"{reason} are locked: {listing(found)}. `joints` in a robot YAML decides otherwise."))
            locked += found
    for name, role in decided.items():
        if role != "locked" and model.joint(name).type[0] == _BALL:
            raise InputError(f"'{name}' is a ball joint, which can only be `locked`; model it as three hinges.")
    angles = {
        name: _rest_angle(model, name, name in coupled) if mend else model.joint(name).qpos0[0] for name in locked
    }
    angles |= {name: angle for name, angle in extras.fixed.items() if name in angles}
    if free := [name for name in idle if name not in decided and name not in locked]:
        notes.append(
            Caution(f"Joints without a motor are passive: {listing(free)}. `joints` in a robot YAML decides otherwise.")
        )
    if followers := [name for name in dict.fromkeys(followers) if name not in decided and name not in locked]:
        notes.append(f"Joints that follow others, through gears or closed loops, are passive: {listing(followers)}.")
    roles = dict.fromkeys(free + followers, "passive") | {
        name: str(role) for name, role in decided.items() if role in ROLES
    }
    return roles, angles | {name: role for name, role in decided.items() if not isinstance(role, str)}


def lock_joints(spec: mujoco.MjSpec, model: mujoco.MjModel, angles: dict[str, float]) -> None:
    """Delete these joints from `spec`, and move their bodies to where the angles put them."""
    moved = {name: turn for name, angle in angles.items() if (turn := angle - model.joint(name).qpos0[0])}
    for index in {int(model.joint(name).bodyid[0]) for name in moved}:
        body, before = spec.body(model.body(index).name), []
        pos, quat = model.body_pos[index].copy(), model.body_quat[index].copy()
        for joint in body.joints:
            if joint.name in moved:
                anchor, axis = model.joint(joint.name).pos, model.joint(joint.name).axis
                slide, angle = joint.type == mujoco.mjtJoint.mjJNT_SLIDE, moved[joint.name]
                mujoco.mju_axisAngle2Quat(turn := np.zeros(4), axis, 0 if slide else angle)
                mujoco.mju_quat2Mat(matrix := np.zeros(9), turn)
                rotation = matrix.reshape(3, 3)
                shift = axis * angle if slide else anchor - rotation @ anchor
                mujoco.mju_mulPose(pos, quat, pos.copy(), quat.copy(), shift, turn)
                for other in before:  # the body's earlier joints stay where they were
                    other.pos, other.axis = (other.pos - shift) @ rotation, other.axis @ rotation
            before.append(joint)
        if body.frame:
            body.set_frame(body.parent.add_frame())
        body.pos, body.quat, body.alt.type = pos, quat, mujoco.mjtOrientation.mjORIENTATION_QUAT
    for name in angles:
        spec.delete(spec.joint(name))


def _rest_angle(model: mujoco.MjModel, name: str, coupled: bool) -> float:
    """Where a joint's equality or spring holds it, or else the angle in its range that is nearest to its zero."""
    joint = model.joint(name)
    if coupled or joint.type[0] == _BALL:
        held = (
            (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & (model.eq_obj1id == joint.id) & (model.eq_active0 != 0)
        )
        return float(joint.qpos0[0] + model.eq_data[held, 0][:1].sum())
    angle = (joint.qpos_spring if joint.stiffness[0] else joint.qpos0)[0]
    return float(np.clip(angle, *joint.range) if joint.limited[0] else angle)


def _unactuated(model: mujoco.MjModel, joints: list[int]) -> list[int]:
    """Ball joints, and where the file drives most of its joints directly, those that it does not."""
    driven = {joint for _, joint, _ in joint_actuators(model, enabled=True)} & set(joints)
    complete = len(joint_actuators(model)) == model.nactuator and 2 * len(driven) > len(joints)
    return [joint for joint in joints if model.jnt_type[joint] == _BALL or (complete and joint not in driven)]


def _passive(model: mujoco.MjModel, joints: list[int], unpowered: list[str]) -> list[str]:
    """The few joints that have a spring or an effort of 0, and no sign of a motor.

    A limb of two or three joints needs them all, so there only a name such as "toe" marks one as passive.
    """
    driven, names = driven_joints(model), {joint: model.joint(joint).name for joint in joints}
    suspects = [j for j in joints if (model.jnt_stiffness[j] > 0 or names[j] in unpowered) and j not in driven]
    if 2 * len(suspects) >= len(joints):  # it is how this file writes all its joints
        return []
    lines = [np.isin(model.jnt_bodyid[joints], list(lineage(model, body))) for body in model.jnt_bodyid[joints]]
    lengths = {joint: max(line.sum() for line in lines if line[index]) for index, joint in enumerate(joints)}
    return [names[joint] for joint in suspects if lengths[joint] not in (2, 3) or _PASSIVE_NAME.search(names[joint])]
