"""The base as training expects it: x forward, z up, and carrying the trunk's mass."""

import re
from typing import Literal

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import find_legs, find_limbs, joint_ranges, limb_tip, posed

Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]
UPRIGHT = ("+x", "+z")
FILE_FRAME = "gaitscope_file_frame"  # a site that keeps the file's own base axes, where they were turned
_AXES = {f"{sign}{name}": int(f"{sign}1") * np.eye(3)[i] for i, name in enumerate("xyz") for sign in "+-"}
_QUATERNION = mujoco.mjtOrientation.mjORIENTATION_QUAT
_LEFT = re.compile(r"left|(?<![a-z])(l|[fhrb]l|l[fhrb])(?![a-z])")


def find_axes(
    model: mujoco.MjModel,
    keyframes: list[np.ndarray],
    feet: list[str],
    given: tuple[str | None, str | None],
    notes: list[str],
) -> tuple[str, str]:
    """The base's (forward, up) axes, unless `given`. They are +x and +z unless the legs clearly say otherwise."""
    forward, up = given
    if not (forward and up):
        limbs = find_limbs(model, feet)
        rest = model.qpos0[7:]
        poses = [posed(model, angles) for angles in (rest, np.clip(rest, *joint_ranges(model).T), *keyframes[:4])]
        tips = {body: limb_tip(model, poses[0], body) for body in limbs}
        standing = {a: max((_legs_under(data, limbs, tips, a) for data in poses), key=len) for a in _AXES}
        if not up:
            up = max(["+z", *_AXES], key=lambda axis: len(standing[axis]))
            up = "+z" if up != "+z" and len(standing[up]) < _legs_as_given(model, feet) else up
        forward = forward or _forward(model, poses[0], [limbs[body] for body in standing[up]], up)
        if (forward, up) != UPRIGHT:
            notes.append(
                f"The base's {forward} axis was taken for forward and its {up} axis for up. "
                "If that is wrong, set `forward` and `up` in the robot YAML."
            )
    if forward[1] == up[1]:
        raise InputError(f"`forward` ({forward}) and `up` ({up}) must be different axes; set both in the robot YAML.")
    return forward, up


def _legs_as_given(model: mujoco.MjModel, feet: list[str]) -> int:
    try:
        return len(find_legs(model, "", feet))
    except InputError:
        return 0


def _legs_under(
    data: mujoco.MjData, limbs: dict[int, list[int]], local_tips: dict[int, np.ndarray], up: str
) -> list[int]:
    """The two or four limbs that the robot would stand on in this pose, were `up` up; else none."""
    tips = {body: data.xpos[body] + data.xmat[body].reshape(3, 3) @ tip for body, tip in local_tips.items()}
    depth = {body: float((data.subtree_com[1] - tip) @ _AXES[up]) for body, tip in tips.items()}
    deepest = max(depth.values(), default=0.0)
    legs = [body for body in limbs if depth[body] > 0.7 * deepest > 0]
    if len(legs) not in (2, 4):
        return []
    hanging = [tips[body] - data.xanchor[limbs[body][0] + 1] for body in legs]
    off_centre = np.cross(np.mean([tips[body] for body in legs], axis=0) - data.subtree_com[1], _AXES[up])
    downward = all(-leg @ _AXES[up] > 0.7 * np.linalg.norm(leg) for leg in hanging)
    # Feet are the lowest part: this tells them from the arms of a torso.
    lowest = ((data.subtree_com[1] - data.geom_xpos) @ _AXES[up]).max(initial=0) < 1.2 * deepest
    return legs if downward and lowest and np.linalg.norm(off_centre) < 0.4 * deepest else []


def _forward(model: mujoco.MjModel, data: mujoco.MjData, legs: list[list[int]], up: str) -> str:
    first, second = (f"+{name}" for name in "xyz" if name != up[1])
    if not legs:
        return first
    hips = np.array([data.xanchor[joints[0] + 1] for joints in legs])
    spread = {axis: np.ptp(hips @ _AXES[axis]) for axis in (first, second)}
    if len(legs) == 2:
        turned = spread[first] > spread[second]
    else:  # a quadruped is longer than wide, and most of its joints pitch
        axes = data.xaxis[np.concatenate(legs) + 1]
        about = {axis: ((axes @ _AXES[axis]) ** 2).sum() for axis in (first, second)}
        turned = spread[second] > spread[first] and about[first] > 1.3 * about[second]
    forward = second if turned else first
    if (forward, up) == UPRIGHT and len(legs) == 4:  # it walks as well either way
        return forward
    # Geometry cannot tell head from tail. Names often can; else the file's world, whose x usually is forward.
    named_left = np.array([bool(_LEFT.search(model.joint(joints[0] + 1).name.lower())) for joints in legs])
    if 2 * named_left.sum() == len(legs):
        agreement = (hips[named_left] - hips.mean(axis=0)).sum(axis=0) @ np.cross(_AXES[up], _AXES[forward])
    elif (forward, up) == UPRIGHT:
        return forward
    else:
        mujoco.mju_rotVecQuat(heading := np.zeros(3), _AXES[forward], model.qpos0[3:7])
        agreement = heading[0]
    return forward if agreement > -1e-6 else f"-{forward[1]}"


def turn_base(spec: mujoco.MjSpec, model: mujoco.MjModel, axes: tuple[str, str]) -> mujoco.MjModel:
    """The compiled model with all that the base holds turned, so that `axes` become +x and +z."""
    if axes == UPRIGHT:
        return model
    forward, up = (_AXES[axis] for axis in axes)
    rotation, quat = np.stack([forward, np.cross(up, forward), up]), np.zeros(4)
    mujoco.mju_mat2Quat(quat, rotation.ravel())
    base = spec.body(model.body(1).name)
    if spec.site(FILE_FRAME) is None:
        base.add_site(name=FILE_FRAME, group=5)
    parts = [part for part in (*base.frames, *base.bodies, *base.geoms, *base.sites) if part.frame is None]
    frame = base.add_frame(quat=quat)
    for part in parts:
        part.set_frame(frame)
    _state_inertias(spec, model)
    base.ipos = rotation @ model.body_ipos[1]
    mujoco.mju_mulQuat(base.iquat, quat, model.body_iquat[1])
    return spec.compile()


def give_base_its_mass(spec: mujoco.MjSpec, model: mujoco.MjModel) -> mujoco.MjModel:
    """The compiled model with a dummy base and the trunk that is welded to it having traded inertias.

    The robot moves as before, and payloads and shifts of the base's centre of mass now act on the trunk.
    """
    trunk = int(np.where(model.body_weldid == 1, model.body_mass, -1).argmax())
    if model.body_mass[1] >= 0.1 * model.body_mass[trunk]:
        return model
    _state_inertias(spec, model)
    data = posed(model, model.qpos0[7:])
    for giver, taker in ((trunk, 1), (1, trunk)):
        body, frame = spec.body(model.body(taker).name), data.xmat[taker].reshape(3, 3)
        body.mass, body.inertia = model.body_mass[giver], model.body_inertia[giver]
        body.ipos = (data.xipos[giver] - data.xpos[taker]) @ frame
        mujoco.mju_mat2Quat(body.iquat, (frame.T @ data.ximat[giver].reshape(3, 3)).ravel())
    return spec.compile()


def _state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Write the compiled inertias into the spec, where they can be edited whatever they came from."""
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for body in spec.bodies[1:]:
        compiled = model.body(body.name)
        body.explicitinertial, body.fullinertia, body.ialt.type = True, np.full(6, np.nan), _QUATERNION
        body.mass, body.inertia, body.ipos, body.iquat = (
            compiled.mass[0],
            compiled.inertia,
            compiled.ipos,
            compiled.iquat,
        )
