"""Legs, and the geometry of a model that the rest of this package asks about.

The base's x axis is forward and its z axis up. Joints are counted without the free joint.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

FLIP_Y = np.array([1.0, -1.0, 1.0])
_DOWN = np.array([0.0, 0.0, -1.0])


@dataclass(frozen=True)
class Leg:
    name: str  # left, right; or FL, FR, RL, RR, with ML and MR between them for six legs
    body: int  # the last body that its joints move
    joints: tuple[int, ...]  # from hip to foot; those of toes, or shared with another leg (a spine), are not among them
    tip: np.ndarray  # (3,) the far end of the leg (the ankle of a flat foot), in the frame of `body`
    length: float  # greatest depth of the tip under the hip, m
    hip: np.ndarray  # (3,) a point on the first joint's axis, in the base frame with the joints at rest
    flat: bool  # whether it is a biped's leg with a sole that stays level, and not a point
    toes: tuple[int, ...]  # the jointed bodies beyond `body`, which are part of the foot
    wheel: int | None = None  # the joint of the wheel that is its foot; that is then its one toe, and `tip` its centre


def posed(model: mujoco.MjModel, angles: np.ndarray, data: mujoco.MjData | None = None) -> mujoco.MjData:
    """MjData with the base at the origin, upright, and the joints at `angles`."""
    state = mujoco.MjData(model) if data is None else data
    state.qpos[:7], state.qpos[7:] = (0, 0, 0, 1, 0, 0, 0), angles
    mujoco.mj_kinematics(model, state)
    mujoco.mj_comPos(model, state)
    return state


def joint_names(model: mujoco.MjModel) -> list[str]:
    return [model.joint(joint).name for joint in range(1, model.njnt)]


def joint_ranges(model: mujoco.MjModel) -> np.ndarray:
    """(J, 2) limits; a joint without any gets an infinite range."""
    return np.where(model.jnt_limited[1:, None], model.jnt_range[1:], [-np.inf, np.inf])


def search_ranges(model: mujoco.MjModel) -> np.ndarray:
    """(J, 2) the limits, cut to half a turn on either side of the angle within them that is nearest to 0."""
    ranges = joint_ranges(model)
    nearest = np.clip(0, *ranges.T)[:, None]
    middle = np.where(np.abs(nearest) > np.pi / 2, nearest, 0)
    return np.clip(ranges, middle - np.pi, middle + np.pi)


def colliding_geoms(model: mujoco.MjModel, body: int) -> np.ndarray:
    """The geoms that collide, on `body` and whatever is welded to it."""
    welded = model.body_weldid[model.geom_bodyid] == body
    return np.flatnonzero(welded & ((model.geom_contype | model.geom_conaffinity) != 0))


def foot_shapes(model: mujoco.MjModel, leg: Leg) -> list[int]:
    """The geoms that collide, on the leg's last body and its toes."""
    return [int(geom) for body in (leg.body, *leg.toes) for geom in colliding_geoms(model, body)]


def tip_position(data: mujoco.MjData, leg: Leg) -> np.ndarray:
    return data.xpos[leg.body] + data.xmat[leg.body].reshape(3, 3) @ leg.tip


def mesh_vertices(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """(V, 3) in the frame of the geom."""
    first = model.mesh_vertadr[model.geom_dataid[geom]]
    return model.mesh_vert[first : first + model.mesh_vertnum[model.geom_dataid[geom]]]


def extent(model: mujoco.MjModel, data: mujoco.MjData, geom: int, direction: np.ndarray) -> float:
    """How far from the world's origin a geom reaches along a unit vector."""
    kinds, size, local = mujoco.mjtGeom, model.geom_size[geom], direction @ data.geom_xmat[geom].reshape(3, 3)
    match kinds(model.geom_type[geom]):
        case kinds.mjGEOM_SPHERE:
            reach = size[0]
        case kinds.mjGEOM_CAPSULE:
            reach = size[0] + size[1] * abs(local[2])
        case kinds.mjGEOM_CYLINDER:
            reach = size[0] * np.hypot(local[0], local[1]) + size[1] * abs(local[2])
        case kinds.mjGEOM_ELLIPSOID:
            reach = np.linalg.norm(size * local)
        case kinds.mjGEOM_MESH:
            reach = (mesh_vertices(model, geom) @ local).max()
        case _:
            reach = size @ np.abs(local)
    return float(data.geom_xpos[geom] @ direction + reach)


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    """World height of a geom's lowest point."""
    return -extent(model, data, geom, _DOWN)


def chain(model: mujoco.MjModel, body: int) -> list[int]:
    """The joints from the base down to `body`, which has a joint."""
    joints, dof = [], model.body_dofadr[body] + model.body_dofnum[body] - 1
    while dof >= 6:
        joints.append(int(dof) - 6)
        dof = model.dof_parentid[dof]
    return joints[::-1]


def lineage(model: mujoco.MjModel, body: int) -> set[int]:
    """`body` and all that it hangs from, without the world."""
    bodies = set()
    while body:
        bodies.add(int(body))
        body = model.body_parentid[body]
    return bodies


def joints_between(model: mujoco.MjModel, bodies: np.ndarray) -> list[int]:
    """The ids of the joints that move some of `bodies` against the others."""
    lines = [lineage(model, body) for body in bodies] or [set()]
    return np.flatnonzero(np.isin(model.jnt_bodyid, list(set.union(*lines) - set.intersection(*lines)))).tolist()


def equality_bodies(model: mujoco.MjModel, equality: int) -> np.ndarray:
    """The two bodies of a connect or a weld."""
    ends = np.array([model.eq_obj1id[equality], model.eq_obj2id[equality]])
    return model.site_bodyid[ends] if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE.value else ends


def tied_joints(model: mujoco.MjModel) -> list[set[int]]:
    """For each of a robot's gears and closed loops, the joints that take part."""
    ties = []
    for index in range(model.neq):
        if model.eq_type[index] == mujoco.mjtEq.mjEQ_JOINT.value:
            ties.append({int(model.eq_obj1id[index]) - 1, int(model.eq_obj2id[index]) - 1})
        else:
            ties.append({joint - 1 for joint in joints_between(model, equality_bodies(model, index))})
    return ties


def find_mirror(model: mujoco.MjModel, angles: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """(partner, sign), each (J,): mirrored, joint j leaves the pose `angles` by sign[j] times what partner[j] does.

    None when that pose is not its own mirror image to within `tolerance` metres.
    """
    data = posed(model, angles)
    anchors, axes = data.xanchor[1:], data.xaxis[1:]
    hinge = model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_HINGE.value
    # A rotation axis is a pseudo-vector. Where a hinge sits along its own axis has no effect, so it is not compared.
    alignment = (axes * FLIP_Y * np.where(hinge, -1.0, 1.0)[:, None]) @ axes.T
    offset = (anchors * FLIP_Y)[:, None] - anchors[None]
    across = np.linalg.norm(np.cross(offset, axes[None]), axis=-1)
    depth = np.array([len(chain(model, body)) for body in model.jnt_bodyid[1:]])
    fits = (across < tolerance) & (np.abs(alignment) > 0.98) & (depth[:, None] == depth) & (hinge[:, None] == hinge)
    carried = data.subtree_com[model.jnt_bodyid[1:]]  # tells apart the joints that share an axis, such as hips
    partner = np.where(fits, np.linalg.norm((carried * FLIP_Y)[:, None] - carried, axis=-1), np.inf).argmin(axis=1)
    every = np.arange(len(partner))
    if not fits[every, partner].all() or (partner[partner] != every).any():
        return None
    return partner, np.sign(alignment[every, partner])
