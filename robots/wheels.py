"""Wheels: which joints spin one, and the shape on which it rolls."""

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import Leg, chain, colliding_geoms, extent, mesh_vertices, posed

_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value
_SPHERE, _CYLINDER, _MESH = (getattr(mujoco.mjtGeom, f"mjGEOM_{name}").value for name in ("SPHERE", "CYLINDER", "MESH"))
_ROUND = 0.85  # the least radius of a wheel, over its greatest
_CONTACT_KEYS = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin", "gap")


def find_wheels(model: mujoco.MjModel, roles: dict[str, str]) -> list[int]:
    """The bodies that are wheels: round, last in their chain, and on an endless hinge that lies across that chain.

    A joint's role, where `roles` says `wheel` or `motor`, decides instead.
    """
    rest, wheels = posed(model, model.qpos0[7:]), []
    carriers = model.body_weldid[model.body_parentid[model.jnt_bodyid]]
    for joint in range(1, model.njnt):
        body, role = int(model.jnt_bodyid[joint]), roles.get(model.joint(joint).name)
        fits = model.jnt_type[joint] == _HINGE and model.body_jntnum[body] == 1 and body not in carriers
        fits = fits and len(colliding_geoms(model, body)) > 0
        if role == "wheel" and not fits:
            raise InputError(
                f"'{model.joint(joint).name}' cannot be a wheel, which is a body with a collision shape on one hinge, "
                "and with no joint beyond it. Give it another role under `joints`."
            )
        endless = not model.jnt_limited[joint] or np.ptp(model.jnt_range[joint]) > 2 * np.pi
        if role == "wheel" or (role != "motor" and fits and endless and _rolls(model, rest, joint)):
            wheels.append(body)
    return wheels


def refuse_stray_wheels(model: mujoco.MjModel, wheels: list[int], name: str) -> None:
    """Refuse an upright robot that rests on one of these `wheels`, which end no limb."""
    rest, down = posed(model, model.qpos0[7:]), np.array([0, 0, -1.0])
    solids = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    bottom = max(extent(model, rest, geom, down) for geom in solids)
    for body in wheels:
        joint = model.body_jntadr[body]
        radius = _radii(model, rest, joint).max()
        if abs(rest.xaxis[joint, 2]) < 0.7 and radius - rest.xanchor[joint, 2] > bottom - radius:
            raise InputError(
                f"{name} is no legged robot that gaitscope can train: it rolls on a wheel, "
                f"'{model.joint(joint).name}', that does not end a leg of two joints or more."
            )


def tread(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> tuple[np.ndarray, float, float]:
    """A wheel's centre in the world, its radius, and half the width over which it has that radius, m."""
    joint = model.body_jntadr[body]
    anchor, axis, radii = data.xanchor[joint], data.xaxis[joint], _radii(model, data, joint)
    ends = []
    for geom in _tyre(model, data, body):
        if model.geom_type[geom] == _MESH:
            points = data.geom_xpos[geom] + mesh_vertices(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T - anchor
            out = np.linalg.norm(np.cross(points, axis), axis=1)
            ends += (points[out > 0.98 * out.max()] @ axis).tolist()
        elif model.geom_type[geom] == _CYLINDER:
            ends += [side * extent(model, data, geom, side * axis) - anchor @ axis for side in (1, -1)]
        else:
            ends.append((data.geom_xpos[geom] - anchor) @ axis)
    radius = float(radii.max(axis=0).mean())
    return anchor + axis * (min(ends) + max(ends)) / 2, radius, max(float(np.ptp(ends)) / 2, 0.02 * radius)


def fit_wheel(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, site: str) -> str:
    """Give a leg's wheel a `site` at its centre, with z along the axle, and return the name of the shape it rolls on.

    That is the file's cylinder or sphere. A mesh would bump from facet to facet, so a cylinder takes its place.
    """
    (wheel,) = leg.toes
    joint, body = model.body_jntadr[wheel], spec.body(model.body(wheel).name)
    (centre, radius, half), tyre = tread(model, data, wheel), _tyre(model, data, wheel)
    mujoco.mju_quatZ2Vec(quat := np.zeros(4), model.jnt_axis[joint])
    place = {"pos": (centre - data.xpos[wheel]) @ data.xmat[wheel].reshape(3, 3), "quat": quat}
    spec.joint(model.joint(joint).name).limited = mujoco.mjtLimited.mjLIMITED_FALSE
    if spec.site(site) is None:
        body.add_site(name=site, group=5, **place).alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    ruling = max(tyre, key=lambda geom: (model.geom_priority[geom], model.geom_friction[geom, 0]))
    if len(tyre) == 1 and model.geom_type[ruling] in (_SPHERE, _CYLINDER):
        return model.geom(ruling).name
    shape = body.add_geom(
        name=site, type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[radius, half, 0], mass=0, group=3, **place
    )
    shape.meshname, shape.alt.type = "", mujoco.mjtOrientation.mjORIENTATION_QUAT
    for key in _CONTACT_KEYS:
        setattr(shape, key, getattr(spec.geom(model.geom(ruling).name), key))
    for geom in (spec.geom(model.geom(geom).name) for geom in tyre):
        geom.contype = geom.conaffinity = 0
    return site


def _radii(model: mujoco.MjModel, data: mujoco.MjData, joint: int) -> np.ndarray:
    """(shapes, 16) how far each colliding shape of a hinge's body reaches from the axis, all round it."""
    axis, turns = data.xaxis[joint], np.arange(16)[:, None] * np.pi / 8
    first = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    spokes = (np.cos(turns) * first + np.sin(turns) * np.cross(axis, first)) / np.linalg.norm(first)
    geoms = colliding_geoms(model, model.jnt_bodyid[joint])
    return (
        np.array([[extent(model, data, geom, spoke) for spoke in spokes] for geom in geoms])
        - spokes @ data.xanchor[joint]
    )


def _tyre(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> list[int]:
    """The shapes that make a wheel's rim, and not its hub."""
    reach = _radii(model, data, model.body_jntadr[body]).max(axis=1)
    return colliding_geoms(model, body)[reach > 0.95 * reach.max()].tolist()


def _rolls(model: mujoco.MjModel, data: mujoco.MjData, joint: int) -> bool:
    """Whether a hinge's body is round, and does not just twist about the line of its limb, as a shin or a wrist may."""
    radii = _radii(model, data, joint).max(axis=0)
    line = data.xanchor[joint] - data.xanchor[chain(model, model.jnt_bodyid[joint])[0] + 1]
    return bool(radii.min() > _ROUND * radii.max() and abs(line @ data.xaxis[joint]) <= 0.7 * np.linalg.norm(line))
