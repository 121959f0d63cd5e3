"""The base as training expects it: x forward, z up, between the legs, and carrying the trunk's mass."""

from typing import Literal

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import Leg, posed
from .notes import Caution

Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]
AXES = {f"{sign}{name}": int(f"{sign}1") * np.eye(3)[i] for i, name in enumerate("xyz") for sign in "+-"}
UPRIGHT = ("+x", "+z")
FILE_FRAME = "gaitscope_file_frame"  # a site that keeps the file's own base frame, where it was turned or moved
_QUATERNION = mujoco.mjtOrientation.mjORIENTATION_QUAT


def turn_base(spec: mujoco.MjSpec, model: mujoco.MjModel, axes: tuple[str, str]) -> mujoco.MjModel:
    """The compiled model with all that the base holds turned, so that `axes` become +x and +z.

    It is `model` itself if nothing had to change.
    """
    if axes[0][1] == axes[1][1]:
        raise InputError(
            f"`forward` ({axes[0]}) and `up` ({axes[1]}) must be different axes; set both in the robot YAML."
        )
    if axes != UPRIGHT:
        forward, up = (AXES[axis] for axis in axes)
        model = _reframe(spec, model, np.stack([forward, np.cross(up, forward), up]), np.zeros(3))
    return _give_base_its_mass(spec, model)


def centre_base(spec: mujoco.MjSpec, model: mujoco.MjModel, legs: list[Leg], notes: list[str]) -> mujoco.MjModel | None:
    """The compiled model with the base's origin between the hips, if it was beside the robot or down by its feet.

    Heights, velocities and the mirror plane are all taken at that origin.
    """
    x, y, z = centre = np.mean([leg.hip for leg in legs], axis=0)
    if abs(x) < legs[0].length and abs(y) < 0.015 * legs[0].length and z < 0.5 * legs[0].length:
        return None
    notes.append(Caution(f"The base's origin was moved by ({x:.3f}, {y:.3f}, {z:.3f}) m, to between the hips."))
    return _reframe(spec, model, np.eye(3), -centre)


def _reframe(spec: mujoco.MjSpec, model: mujoco.MjModel, rotation: np.ndarray, shift: np.ndarray) -> mujoco.MjModel:
    mujoco.mju_mat2Quat(quat := np.zeros(4), rotation.ravel())
    base = spec.body(model.body(1).name)
    if spec.site(FILE_FRAME) is None:
        base.add_site(name=FILE_FRAME, group=5)
    parts = [part for part in (*base.frames, *base.bodies, *base.geoms, *base.sites) if part.frame is None]
    frame = base.add_frame(pos=shift, quat=quat)
    for part in parts:
        part.set_frame(frame)
    for equality in spec.equalities:
        if (
            equality.type == mujoco.mjtEq.mjEQ_CONNECT
            and equality.name1 == base.name
            and equality.objtype == mujoco.mjtObj.mjOBJ_BODY
        ):
            equality.data[:3] = rotation @ equality.data[:3] + shift
    state_inertias(spec, model)
    base.ipos = rotation @ model.body_ipos[1] + shift
    mujoco.mju_mulQuat(base.iquat, quat, model.body_iquat[1])
    return spec.compile()


def _give_base_its_mass(spec: mujoco.MjSpec, model: mujoco.MjModel) -> mujoco.MjModel:
    """The compiled model with a dummy base and the trunk that is welded to it having traded inertias.

    The robot moves as before, and payloads and shifts of the base's centre of mass now act on the trunk.
    """
    trunk = int(np.where(model.body_weldid == 1, model.body_mass, -1).argmax())
    if model.body_mass[1] >= 0.1 * model.body_mass[trunk]:
        return model
    state_inertias(spec, model)
    data = posed(model, model.qpos0[7:])
    for giver, taker in ((trunk, 1), (1, trunk)):
        body, frame = spec.body(model.body(taker).name), data.xmat[taker].reshape(3, 3)
        body.mass, body.inertia = model.body_mass[giver], model.body_inertia[giver]
        body.ipos = (data.xipos[giver] - data.xpos[taker]) @ frame
        mujoco.mju_mat2Quat(body.iquat, (frame.T @ data.ximat[giver].reshape(3, 3)).ravel())
    return spec.compile()


def set_mass(spec: mujoco.MjSpec, model: mujoco.MjModel, mass: float | None) -> None:
    """Bring the whole robot to `mass`, by a point mass at the base's centre of mass."""
    if mass is None:
        return
    if mass <= (others := model.body_mass[2:].sum()):
        raise InputError(f"'mass' is {mass:g} kg, but the links beside the base weigh {others:.3g} kg; raise it.")
    state_inertias(spec, model)
    spec.compiler.settotalmass = -1
    spec.body(model.body(1).name).mass = mass - others


def add_payload(spec: mujoco.MjSpec, model: mujoco.MjModel, mass: float, position: list[float]) -> mujoco.MjModel:
    """The compiled model with a point mass on its base, at `position` or else at the base's centre of mass."""
    if not mass:
        return model
    own, centre, axes = model.body_mass[1], model.body_ipos[1], np.zeros((3, 3))
    mujoco.mju_quat2Mat(axes.reshape(9), model.body_iquat[1])
    if own + mass <= 0:
        raise InputError(f"'payload' is {mass:g} kg, but the base weighs only {own:.3g} kg; raise it.")
    arm, share = np.subtract(position or centre, centre), mass / (own + mass)
    inertia = axes * model.body_inertia[1] @ axes.T
    moments, principal = np.linalg.eigh(inertia + own * share * (arm @ arm * np.eye(3) - np.outer(arm, arm)))
    state_inertias(spec, model)
    spec.compiler.settotalmass = -1
    base = spec.body(model.body(1).name)
    base.mass, base.ipos, base.inertia = own + mass, centre + share * arm, moments
    mujoco.mju_mat2Quat(base.iquat, (principal * np.linalg.det(principal)).ravel())
    return spec.compile()


def state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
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
