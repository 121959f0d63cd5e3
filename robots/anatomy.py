"""Which limbs are legs, and how left maps to right, from a model's geometry alone.

The base's x axis is forward and its z axis up. Joints are counted without the free joint.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import InputError, unknown

FLIP_Y = np.array([1.0, -1.0, 1.0])
_MAX_SPINE = 5  # joints between the base and a leg; past that it is an arm with fingers


@dataclass(frozen=True)
class Leg:
    name: str  # FL, FR, RL, RR, or left, right
    body: int  # the last body that a joint moves
    joints: tuple[int, ...]  # from hip to foot; those shared with another leg (a spine) are not among them
    tip: np.ndarray  # (3,) the far end of the leg (a biped's ankle), in the frame of `body`
    length: float  # greatest depth of the tip under the leg's first joint, m


def posed(model: mujoco.MjModel, angles: np.ndarray, data: mujoco.MjData | None = None) -> mujoco.MjData:
    """MjData with the base at the origin, upright, and the joints at `angles`."""
    data = data or mujoco.MjData(model)
    data.qpos[:] = np.r_[0, 0, 0, 1, 0, 0, 0, angles]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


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


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    """World height of a geom's lowest point."""
    kinds, size, up = mujoco.mjtGeom, model.geom_size[geom], data.geom_xmat[geom, 6:]
    match kinds(model.geom_type[geom]):
        case kinds.mjGEOM_SPHERE:
            depth = size[0]
        case kinds.mjGEOM_CAPSULE:
            depth = size[0] + size[1] * abs(up[2])
        case kinds.mjGEOM_CYLINDER:
            depth = size[0] * np.hypot(up[0], up[1]) + size[1] * abs(up[2])
        case kinds.mjGEOM_ELLIPSOID:
            depth = np.linalg.norm(size * up)
        case kinds.mjGEOM_MESH:
            first, count = model.mesh_vertadr[model.geom_dataid[geom]], model.mesh_vertnum[model.geom_dataid[geom]]
            depth = -(model.mesh_vert[first : first + count] @ up).min()
        case _:
            depth = size @ np.abs(up)
    return float(data.geom_xpos[geom, 2] - depth)


def _chain(model: mujoco.MjModel, body: int) -> list[int]:
    """The joints from the base down to `body`."""
    chain, dof = [], model.body_dofadr[body] + model.body_dofnum[body] - 1
    while dof >= 6:
        chain.append(int(dof) - 6)
        dof = model.dof_parentid[dof]
    return chain[::-1]


def _long_ends(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """World positions of the two ends of an oblong shape; none for a stubby one."""
    centre, half = model.geom_aabb[geom].reshape(2, 3)
    if half.max() < 2 * np.median(half) or model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_CAPSULE.value:
        return np.zeros((0, 3))
    along = np.eye(3)[half.argmax()] * half.max()
    return data.geom_xpos[geom] + np.stack([centre + along, centre - along]) @ data.geom_xmat[geom].reshape(3, 3).T


def _in_line(start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> bool:
    return bool((middle - start) @ (end - start) > 0.9 * np.linalg.norm(middle - start) * np.linalg.norm(end - start))


def limb_tip(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> np.ndarray:
    """The shape or frame farthest from the body's joint, in the body's frame."""
    points = [data.xpos[model.body_weldid == body], data.geom_xpos[colliding_geoms(model, body)]]
    for geom in colliding_geoms(model, body):
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_CAPSULE.value:
            half = data.geom_xmat[geom, 2::3] * model.geom_size[geom, 1]
            points.append(data.geom_xpos[geom] + np.stack([half, -half]))
    points = np.concatenate(points)
    farthest = points[np.linalg.norm(points - data.xanchor[model.body_jntadr[body]], axis=1).argmax()]
    # A shin that is one box, cylinder or mesh has neither a frame nor a shape of its own at its end.
    anchor = data.xanchor[model.body_jntadr[body]]
    ends = [end for geom in colliding_geoms(model, body) for end in _long_ends(model, data, geom)]
    end = max(ends, key=lambda point: np.linalg.norm(point - anchor), default=farthest)
    if np.linalg.norm(end - anchor) > 1.4 * np.linalg.norm(farthest - anchor) and _in_line(anchor, farthest, end):
        farthest = end
    return (farthest - data.xpos[body]) @ data.xmat[body].reshape(3, 3)


def find_limbs(model: mujoco.MjModel, feet: list[str] | None = None) -> dict[int, list[int]]:
    """The own joints of each limb that could be a leg, by its last body."""
    moving = [body for body in range(2, model.nbody) if model.body_dofnum[body]]
    parents = {model.body_weldid[model.body_parentid[body]] for body in moving}
    ends = [body for body in moving if body not in parents]
    if feet:
        bodies = {model.body(body).name: body for body in range(2, model.nbody) if model.body_weldid[body] > 1}
        if missing := [foot for foot in feet if foot not in bodies]:
            raise unknown("foot body", missing[0], bodies)
        ends = [int(model.body_weldid[bodies[foot]]) for foot in feet]
    chains = {body: _chain(model, body) for body in ends}
    uses = np.bincount([joint for chain in chains.values() for joint in chain], minlength=model.njnt)
    own = {body: [joint for joint in chain if uses[joint] == 1] for body, chain in chains.items()}
    return {body: joints for body, joints in own.items() if 2 <= len(joints) >= len(chains[body]) - _MAX_SPINE}


def find_legs(model: mujoco.MjModel, name: str, feet: list[str] | None = None) -> list[Leg]:
    """The two or four legs, front before rear and left before right.

    Legs are the limbs of two joints or more that reach deepest under the base, unless `feet` names their last bodies.
    """
    own = find_limbs(model, feet)
    ends = list(own)
    rest = posed(model, model.qpos0[7:])
    hips = {body: rest.xanchor[own[body][0] + 1].copy() for body in ends}
    tips = {body: limb_tip(model, rest, body) for body in ends}
    depth = _reach(model, tips, [joint for body in ends for joint in own[body]])
    if not feet:
        deepest = max(depth.values(), default=0.0)
        ends = [body for body in ends if depth[body] > 0.7 * deepest and abs(hips[body][1]) > 0.02 * deepest]
    left = sorted((body for body in ends if hips[body][1] > 0), key=lambda body: -hips[body][0])
    right = sorted((body for body in ends if hips[body][1] < 0), key=lambda body: -hips[body][0])
    if len(left) != len(right) or len(left) not in (1, 2):
        raise InputError(
            f"{name} is no legged robot that gaitscope can train: it needs 2 or 4 legs in left-right pairs that reach "
            f"below the base and has {len(left)} on the left and {len(right)} on the right. "
            "If it has such legs, give `feet` (their last bodies), `forward` and `up` in a robot YAML."
        )
    ordered = [body for pair in zip(left, right, strict=True) for body in pair]
    if len(ordered) == 2:  # a foot is no part of the leg's length: it stays flat rather than pointing down
        for body in ordered:
            ankle = model.jnt_pos[model.body_jntadr[body]]
            tips[body] = ankle.copy() if np.linalg.norm(tips[body] - ankle) < 0.3 * depth[body] else tips[body]
        depth = _reach(model, tips, [joint for body in ordered for joint in own[body]])
    if not all(depth[body] + hips[body][2] > 1e-3 for body in ordered):
        raise InputError(f"{name} is no legged robot: its limbs do not reach below their hips.")
    names = ["left", "right"] if len(ordered) == 2 else ["FL", "FR", "RL", "RR"]
    return [
        Leg(label, body, tuple(own[body]), tips[body], float(depth[body] + hips[body][2]))
        for label, body in zip(names, ordered, strict=True)
    ]


def _reach(model: mujoco.MjModel, tips: dict[int, np.ndarray], joints: list[int]) -> dict[int, float]:
    """How far under the base each tip gets, by coordinate descent on a grid of angles; limbs are independent."""
    low, high = search_ranges(model).T
    data, depth = mujoco.MjData(model), {}
    for body, tip in tips.items():
        angles, depth[body] = np.clip(model.qpos0[7:], low, high), -np.inf
        for joint in 2 * [joint for joint in _chain(model, body) if joint in joints]:
            best = angles[joint]
            for angle in [best, *np.linspace(low[joint], high[joint], 17)]:
                angles[joint] = angle
                posed(model, angles, data)
                if (reached := -float(data.xpos[body, 2] + data.xmat[body, 6:] @ tip)) > depth[body] + 1e-9:
                    depth[body], best = reached, angle
            angles[joint] = best
    return depth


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
    depth = np.array([len(_chain(model, body)) for body in model.jnt_bodyid[1:]])
    fits = (across < tolerance) & (np.abs(alignment) > 0.98) & (depth[:, None] == depth) & (hinge[:, None] == hinge)
    partner = np.where(fits, np.linalg.norm(offset, axis=-1), np.inf).argmin(axis=1)
    every = np.arange(len(partner))
    if not fits[every, partner].all() or (partner[partner] != every).any():
        return None
    return partner, np.sign(alignment[every, partner])
