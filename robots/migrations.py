"""Robot YAMLs of older formats. No other module knows of them.

Formats 1 and 2 locked every passive joint. Format 1 inferred what a YAML left out by other rules, mended nothing in the
model, and took a robot's name for its file alone. Those rules are here: they state every such value, so that
the robot stays the one that it was.
"""

import re
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from .actuators import force_limit, joint_actuators, joint_force_limits
from .anatomy import Leg, colliding_geoms, joint_names, posed
from .base import AXES, UPRIGHT, turn_base
from .contacts import fit_foot
from .control import rounded
from .gains import GRAVITY, capped_gains, carrying_gains, joint_inertia
from .heading import find_up, length_axis
from .legs import deepest_reach, find_legs
from .limbs import Limb, extended, farthest, foot_bodies, in_body_frame, leaves, long_ends, own_joints, shape_points
from .notes import Caution, listing_where
from .robot_file import RobotFile
from .skeleton import Skeleton, read_skeleton
from .source import read_source
from .stance import CROUCH, bend_leg, standing_pose

_LEFT = re.compile(r"left|(?<![a-z])(l|[fhrb]l|l[fhrb])(?![a-z])")


def migrate(stated: RobotFile, notes: list[str]) -> Skeleton | None:
    """The skeleton of a YAML of format 1, with its inferred values written into `stated`. None for a later format."""
    stated.lock_passive |= stated.format_version < 3
    if stated.format_version > 1:
        return None
    if not stated.model.endswith(".mjz"):
        notes.append("The YAML has `format_version: 1`, so motors are ideal and the model is read as it was then.")
    body = read_skeleton(read_source(stated.model, notes, edit_urdf=_forget_extensions), stated, notes, mend=False)
    body.axes = _axes(body, stated)
    body.model = model = turn_base(body.spec, body.model, body.axes)
    body.legs = legs = _legs(model, body.name, stated.feet)
    joints, pose = joint_names(model), model.qpos0[7:]

    def state(key: str, inferred: np.ndarray | float) -> np.ndarray:
        values = stated.per_joint(key, joints, inferred)
        setattr(stated, key, dict(zip(joints, values.tolist(), strict=True)))
        return values

    if not stated.states("pose", joints).all():
        crouch = CROUCH[min(len(legs), 4)]
        pose = standing_pose(model, legs, body.keyframes, notes, crouch, partial(bend_leg, thigh=1))
    pose = state("pose", pose)
    gains = capped_gains(*carrying_gains(model, legs, pose), joint_inertia(model, pose))
    limits = _torque_limits(body.original)[[body.original.joint(joint).id for joint in joints]]
    if guessed := listing_where(joints, np.isinf(limits) & ~stated.states("torque_limit", joints)):
        notes.append(Caution(f"The file has no torque limit for {guessed}; that of 1 rad of error stands in."))
    limits = np.where(np.isinf(limits), gains.kp, limits)
    for key, values in {"kp": gains.kp, "kd": gains.kd, "torque_limit": limits}.items():
        state(key, rounded(values))
    state("velocity_limit", 0.0)
    state("lag", 0.0)
    body.foot_geoms = [fit_foot(body.spec, model, posed(model, pose), leg, notes) for leg in legs]
    body.model = body.spec.compile()
    height = body.standing_height(pose)
    stated.stride_frequency = stated.stride_frequency or max(float(0.42 * np.sqrt(GRAVITY / height)), 1.65)
    stated.step_height = stated.step_height or float(np.clip(0.25 * height, 0.05, 0.1))
    return body


def _forget_extensions(urdf: Element) -> None:
    """The <mujoco> element was not read, and a range needed both of its ends."""
    for extension in urdf.findall("mujoco"):
        urdf.remove(extension)
    for limit in urdf.findall("joint/limit"):
        if not (
            {"lower", "upper"} <= set(limit.keys()) and float(limit.attrib["lower"]) < float(limit.attrib["upper"])
        ):
            limit.attrib |= {"lower": "0", "upper": "0"}


def _torque_limits(model: mujoco.MjModel) -> np.ndarray:
    """(njnt,) the tightest limit of each joint and its actuators."""
    limits = joint_force_limits(model)
    for actuator, joint, gear in joint_actuators(model):
        if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT.value:
            limits[joint] = min(limits[joint], gear * force_limit(model, actuator))
    return np.where(limits > 0, limits, np.inf)


def _limbs(model: mujoco.MjModel, feet: list[str]) -> list[Limb]:
    """There were no toes, and a limb ended at the shape or frame that is farthest from its last body's first joint."""
    rest, limbs = posed(model, model.qpos0[7:]), []
    ends = foot_bodies(model, feet) or leaves(model, np.flatnonzero(model.body_dofnum).tolist()[1:])
    for body, joints in own_joints(model, ends).items():
        geoms, anchor = colliding_geoms(model, body), rest.xanchor[model.body_jntadr[body]]
        tip = farthest([*rest.xpos[model.body_weldid == body], *shape_points(model, rest, geoms)], anchor)
        tip = extended(anchor, tip, [end for geom in geoms for end in long_ends(model, rest, geom)])
        limbs.append(Limb(body, joints, [], in_body_frame(rest, body, tip)))
    return limbs


def _axes(body: Skeleton, stated: RobotFile) -> tuple[str, str]:
    """Only the file's frame and "left" in the joints' names told head from tail."""
    model = body.model
    if stated.forward and stated.up:
        return stated.forward, stated.up
    up, legs = find_up(model, _limbs(model, stated.feet), list(body.keyframes.values()), stated.up)
    rest = posed(model, model.qpos0[7:])
    forward = stated.forward or length_axis(rest, legs, up)
    if stated.forward or not legs or ((forward, up) == UPRIGHT and len(legs) > 2):
        return forward, up
    mujoco.mju_rotVecQuat(heading := np.zeros(3), AXES[forward], model.qpos0[3:7])
    vote = 1.0 if (forward, up) == UPRIGHT else np.round(heading[0])
    hips = rest.xanchor[[leg.joints[0] + 1 for leg in legs]]
    across = (hips - hips.mean(axis=0)) @ np.cross(AXES[up], AXES[forward])
    named = np.array([bool(_LEFT.search(model.joint(leg.joints[0] + 1).name.lower())) for leg in legs])
    if 2 * named.sum() == len(legs):
        vote += 1.5 * np.sign(across[named].sum().round(6))
    return forward if vote > -1e-6 else f"-{forward[1]}", up


def _legs(model: mujoco.MjModel, name: str, feet: list[str]) -> list[Leg]:
    """A biped's ankle was its last body's first joint, if the limb ended within 30% of its depth from there."""
    limbs = {limb.body: limb for limb in _limbs(model, feet)}
    legs, data = find_legs(model, name, list(limbs.values()), bool(feet)), mujoco.MjData(model)
    for index, leg in enumerate(legs if len(legs) == 2 else ()):
        limb, ankle = limbs[leg.body], model.jnt_pos[model.body_jntadr[leg.body]].copy()
        flat = bool(np.linalg.norm(limb.tip - ankle) < 0.3 * deepest_reach(model, data, limb, limb.tip, limb.joints))
        tip = ankle if flat else limb.tip
        length = float(deepest_reach(model, data, limb, tip, limb.joints) + leg.hip[2])
        legs[index] = replace(leg, tip=tip, length=length, flat=flat)
    return legs
