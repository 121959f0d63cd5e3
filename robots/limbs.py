"""The chains of joints that could be legs, measured by what is physical: axes, shapes and masses, and not frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import unknown
from .anatomy import chain, colliding_geoms, extent, lineage, mesh_vertices, posed, tied_joints
from .wheels import tread

_MAX_SPINE = 5  # joints between the base and a leg; past that it is an arm with fingers
_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value


@dataclass(frozen=True)
class Limb:
    body: int  # the last body that its joints move
    joints: list[int]  # its own, from the base outward
    toes: list[int]  # the jointed bodies beyond `body`
    tip: np.ndarray  # (3,) its far end, in the frame of `body`
    wheel: int | None = None  # as in `Leg`


def find_limbs(model: mujoco.MjModel, feet: list[str], wheels: Sequence[int] = ()) -> list[Limb]:
    """The limbs with two joints or more of their own; only those that end in `feet`, if any are named.

    The bodies `wheels` are no part of a limb's joints: a limb ends at the centre of its wheel.

    Where a file puts a hinge along its axis means nothing, so this slides the limbs' hinges in `model` to where their
    neighbours are. That changes no motion.
    """
    rest = posed(model, model.qpos0[7:])
    moving = sorted(set(np.flatnonzero(model.body_dofnum).tolist()) - {1} - side_links(model))
    carriers = {wheel: int(model.body_weldid[model.body_parentid[wheel]]) for wheel in wheels}
    if not (ends := [carriers.get(body, body) for body in foot_bodies(model, feet)]):
        kept = [body for body in moving if body not in wheels]
        while toes := [b for b in leaves(model, kept) if b not in carriers.values() and _is_toe(model, rest, b)]:
            kept = [body for body in kept if body not in toes]
        ends = list(own_joints(model, leaves(model, kept)))  # a stub on a thigh would make the hip look like a spine
    limbs, lines = [], {body: lineage(model, body) for body in moving}
    for body, joints in own_joints(model, ends).items():
        pivots = _pivots(model, rest, joints)
        for joint, pivot in zip(joints, pivots, strict=True):
            model.jnt_pos[joint + 1] = in_body_frame(rest, model.jnt_bodyid[joint + 1], pivot)
        toes = [other for other in moving if other != body and body in lines[other]]
        wheel = int(model.body_jntadr[toes[0]]) - 1 if len(toes) == 1 and toes[0] in wheels else None
        tip = _tip(model, rest, body, pivots) if wheel is None else tread(model, rest, toes[0])[0]
        limbs.append(Limb(body, joints, toes, in_body_frame(rest, body, tip), wheel))
    return limbs


def side_links(model: mujoco.MjModel) -> set[int]:
    """The jointed bodies that only drive a limb, such as pinions, cranks and rods.

    Of a gear or a loop, the limb is the branch that reaches farthest, preferably with a colliding shape.
    """
    rest, ties, sides = posed(model, model.qpos0[7:]), tied_joints(model), set()
    lines = [lineage(model, body) for body in range(model.nbody)] if ties else []
    coupled = {int(model.jnt_bodyid[joint + 1]) for tie in ties for joint in tie}
    carriers = set().union(
        *(line for body, line in enumerate(lines) if model.body_dofnum[body] and body not in coupled)
    )
    for tie in ties:
        bodies = {int(model.jnt_bodyid[joint + 1]) for joint in tie}
        moved = [body for body, line in enumerate(lines) if line & bodies]
        top = np.mean([rest.xanchor[joint + 1] for joint in tie if model.dof_parentid[6 + joint] - 6 not in tie], 0)
        shapes = [(point, body) for body in moved for point in shape_points(model, rest, colliding_geoms(model, body))]
        _, end = max(
            shapes or [(rest.xipos[body], body) for body in moved], key=lambda end: np.linalg.norm(end[0] - top)
        )
        sides |= bodies - lines[end] - carriers
    return sides


def foot_bodies(model: mujoco.MjModel, feet: list[str]) -> list[int]:
    """The jointed body that each named one is, or is fixed to."""
    bodies = {model.body(body).name: body for body in range(2, model.nbody) if model.body_weldid[body] > 1}
    if missing := [foot for foot in feet if foot not in bodies]:
        raise unknown("foot body", missing[0], bodies)
    return [int(model.body_weldid[bodies[foot]]) for foot in feet]


def leaves(model: mujoco.MjModel, moving: list[int]) -> list[int]:
    """Those of the jointed bodies `moving` from which none of the others hangs."""
    parents = set(model.body_weldid[model.body_parentid[moving]].tolist())
    return [body for body in moving if body not in parents]


def own_joints(model: mujoco.MjModel, ends: list[int]) -> dict[int, list[int]]:
    """By end body, the joints that move no other end; only for the ends that have a limb's worth of them."""
    chains = {body: chain(model, body) for body in ends}
    uses = np.bincount([joint for joints in chains.values() for joint in joints], minlength=model.njnt)
    own = {body: [joint for joint in joints if uses[joint] == 1] for body, joints in chains.items()}
    return {body: joints for body, joints in own.items() if 2 <= len(joints) >= len(chains[body]) - _MAX_SPINE}


def in_body_frame(data: mujoco.MjData, body: int, point: np.ndarray) -> np.ndarray:
    return (point - data.xpos[body]) @ data.xmat[body].reshape(3, 3)


def _reach(model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray, direction: np.ndarray) -> float:
    return max(extent(model, data, geom, direction) for geom in geoms)


def _on_axis(model: mujoco.MjModel, data: mujoco.MjData, joint: int, point: np.ndarray) -> np.ndarray:
    """The point of a hinge's axis that is nearest to `point`; a slide joint's anchor."""
    anchor, axis = data.xanchor[joint + 1], data.xaxis[joint + 1]
    return anchor + (model.jnt_type[joint + 1] == _HINGE) * ((point - anchor) @ axis) * axis


def _pivots(model: mujoco.MjModel, data: mujoco.MjData, joints: list[int]) -> list[np.ndarray]:
    """A world point on each joint's axis, nearest to that of the next joint.

    The last is nearest to the axis before it, or where the two are parallel, to the middle of its shapes.
    """
    last, before = joints[-1] + 1, joints[-2] + 1
    axis, other, body = data.xaxis[last], data.xaxis[before], model.jnt_bodyid[last]
    if abs(cosine := axis @ other) < 0.87 and model.jnt_type[before] == _HINGE:
        gap = data.xanchor[before] - data.xanchor[last]
        point = data.xanchor[last] + axis * (gap @ axis - cosine * (gap @ other)) / (1 - cosine**2)
    elif len(centres := data.geom_xpos[colliding_geoms(model, body)]):
        point = axis * ((centres @ axis).min() + (centres @ axis).max()) / 2
    else:
        point = data.subtree_com[body]
    pivots = []
    for joint in joints[::-1]:
        pivots.append(point := _on_axis(model, data, joint, point))
    return pivots[::-1]


def _is_toe(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> bool:
    """Whether a body is short, and is jointed beside the ankle of a foot that reaches the ground by itself."""
    foot = model.body_weldid[model.body_parentid[body]]
    if foot < 2 or len(leg := chain(model, foot)) < 3:
        return False
    shapes, sole, pivots = colliding_geoms(model, body), colliding_geoms(model, foot), _pivots(model, data, leg)
    if not (len(shapes) and len(sole)):
        return False
    ankle, along = pivots[-1], pivots[-1] - pivots[0]
    span, down = np.linalg.norm(along), np.eye(3)[np.abs(along).argmax()] * np.sign(along[np.abs(along).argmax()])
    hinge = _on_axis(model, data, model.body_jntadr[body] - 1, ankle)
    drop = (hinge - ankle) @ down
    return bool(
        np.linalg.norm(hinge - ankle - drop * down) > max(0.05 * span, 0.5 * abs(drop))
        and np.linalg.norm(data.geom_xpos[shapes] - hinge, axis=1).max() < 0.3 * span
        and _reach(model, data, sole, down) > _reach(model, data, shapes, down) - 0.04 * span
    )


def _tip(model: mujoco.MjModel, data: mujoco.MjData, body: int, pivots: list[np.ndarray]) -> np.ndarray:
    """The world point at which the limb's shapes end. A link without shapes counts only well beyond them."""
    geoms, pivot = colliding_geoms(model, body), pivots[-1]
    tip = farthest([*shape_points(model, data, geoms), pivot], pivot)
    ends = []
    for geom in geoms:
        for end in long_ends(model, data, geom):
            if (
                model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value
            ):  # a bent shin ends off its bounding box's axis
                vertices = data.geom_xpos[geom] + mesh_vertices(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T
                along = vertices @ (end - data.geom_xpos[geom])
                end = vertices[along > along.max() - 0.01 * np.ptp(along)].mean(axis=0)
            ends.append(end)
    tip = extended(pivot, tip, ends)
    bare = _bare_links(model, data, body, pivot)
    marker = farthest([*bare, pivot], pivot)
    if np.linalg.norm(tip - pivot) < 0.3 * np.linalg.norm(marker - pivot):
        return marker
    if len(geoms):
        return extended(pivot, tip, bare)
    # Nothing marks the end. After five joints or more comes a foot; after fewer, a shin, taken for an even rod.
    return pivot if len(pivots) > 4 else 2 * data.subtree_com[body] - pivot


def _bare_links(model: mujoco.MjModel, data: mujoco.MjData, body: int, pivot: np.ndarray) -> list[np.ndarray]:
    """Where the shapeless links are that end the limb: at their origin or their mass, whichever is nearer `pivot`."""
    shaped, points = model.geom_bodyid[colliding_geoms(model, body)], []
    for link in np.flatnonzero(model.body_weldid == body):
        if link != body and link not in model.body_parentid and link not in shaped:
            places = [data.xpos[link], data.xipos[link]] if model.body_mass[link] else [data.xpos[link]]
            points.append(places[np.linalg.norm(np.array(places) - pivot, axis=1).argmin()])
    return points


def farthest(points: list[np.ndarray], origin: np.ndarray) -> np.ndarray:
    return points[np.linalg.norm(np.array(points) - origin, axis=1).argmax()]


def extended(origin: np.ndarray, tip: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """`tip`, or the farthest of `others` if that is well beyond it, and in line."""
    end = farthest([tip, *others], origin)
    near, far = np.linalg.norm(tip - origin), np.linalg.norm(end - origin)
    return end if far > 1.4 * near and (tip - origin) @ (end - origin) > 0.9 * near * far else tip


def shape_points(model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray) -> list[np.ndarray]:
    """World positions of the shapes' centres, and of the centres of capsules' caps."""
    points = list(data.geom_xpos[geoms])
    for geom in geoms[model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_CAPSULE.value]:
        half = data.geom_xmat[geom, 2::3] * model.geom_size[geom, 1]
        points += [data.geom_xpos[geom] + half, data.geom_xpos[geom] - half]
    return points


def long_ends(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """World positions of the two ends of an oblong box, cylinder or mesh, such as a shin that has no foot."""
    centre, half = model.geom_aabb[geom].reshape(2, 3)
    if half.max() < 2 * sorted(half)[1] or model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_CAPSULE.value:
        return np.zeros((0, 3))
    along = np.eye(3)[half.argmax()] * half.max()
    return data.geom_xpos[geom] + np.stack([centre + along, centre - along]) @ data.geom_xmat[geom].reshape(3, 3).T
