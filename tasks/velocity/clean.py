"""Whether a motion is clean: only feet on the ground, legs clear of each other, and joints within their limits."""

from collections import Counter
from typing import Any

import mujoco
import numpy as np

from ...robots import Robot
from ...robots.anatomy import lineage
from ...robots.scene import add_plane

MAX_OVERLAP, MAX_PAST_LIMIT = 0.005, 0.02  # m, rad
MAX_SHARE = 0.01  # of the steps, for each fault
_GROUND_BIT = 1 << 30


def read_clean(robot: Robot, qpos: np.ndarray) -> dict[str, dict[str, Any]]:
    """For `ground`, `legs` and `joints`: the `share` of (n, nq) poses on a plane at fault, and the `worst` parts."""
    model = _all_colliding(robot)
    data, feet = mujoco.MjData(model), [model.geom(name).id for names in robot.foot_geoms for name in names]
    links = [model.body(body).name for body in model.body_weldid[model.geom_bodyid]]
    is_ground, is_foot = model.geom_bodyid == 0, np.isin(np.arange(model.ngeom), feet)
    if robot.has_wheels:  # all of a wheel may touch, and nothing near it
        is_foot = np.isin(model.body_weldid[model.geom_bodyid], [leg.toes[0] for leg in robot.legs])

    def faults(pose: np.ndarray) -> tuple[set[str], set[str]]:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        contact, touching, crossing = data.contact, set(), set()
        for index, (first, second) in enumerate(contact.geom.tolist()):
            if not is_ground[first]:  # MuJoCo puts a plane first
                if contact.dist[index] < -MAX_OVERLAP:
                    crossing.add(" and ".join(sorted([links[first], links[second]])))
                continue
            presses = not is_foot[second] and contact.dist[index] < contact.includemargin[index]
            if presses and (robot.has_wheels or not _near_a_foot(model, data, feet, contact.pos[index])):
                touching.add(links[second])
        return touching, crossing

    allowed, found = faults(robot.standing_qpos)[1], [faults(pose) for pose in qpos]
    low, high = robot.joint_range.T
    past = (qpos[:, 7:] < low - MAX_PAST_LIMIT) | (qpos[:, 7:] > high + MAX_PAST_LIMIT)
    return {
        "ground": _tally([touching for touching, _ in found]),
        "legs": _tally([crossing - allowed for _, crossing in found]),
        "joints": _tally([{robot.joint_names[joint] for joint in np.flatnonzero(row)} for row in past]),
    }


def _tally(steps: list[set[str]]) -> dict[str, Any]:
    counts = Counter(name for names in steps for name in sorted(names))
    return {
        "share": sum(map(bool, steps)) / max(len(steps), 1),
        "worst": max(counts, key=counts.__getitem__, default=None),
    }


def _near_a_foot(model: mujoco.MjModel, data: mujoco.MjData, feet: list[int], point: np.ndarray) -> bool:
    """Within two radii of a foot's core: a sphere's centre, a capsule's axis, or the middle plane of a sole."""
    centre, half = model.geom_aabb[feet, :3], model.geom_aabb[feet, 3:]
    local = np.einsum("fi,fij->fj", point - data.geom_xpos[feet], data.geom_xmat[feet].reshape(-1, 3, 3)) - centre
    radius = half.min(axis=1)
    beyond = np.maximum(np.abs(local) - (half - radius[:, None]), 0)
    return bool((np.linalg.norm(beyond, axis=1) <= 2 * radius).any())


def _all_colliding(robot: Robot) -> mujoco.MjModel:
    """The robot over a plane. Every shape meets the plane and the other legs, whatever its file's masks say.

    Meshes that collide with nothing are left out, since their hulls are larger than the parts that they show.
    """
    spec, model = robot.spec.copy(), robot.model
    hips = [model.jnt_bodyid[leg.joints[0] + 1] for leg in robot.legs]
    for exclude in list(spec.excludes):
        spec.delete(exclude)
    for body in spec.bodies[1:]:
        above = lineage(model, body.id)
        own = sum(1 << leg for leg, hip in enumerate(hips) if hip in above)
        for geom in body.geoms:
            if geom.contype or geom.conaffinity or geom.type != mujoco.mjtGeom.mjGEOM_MESH:
                geom.contype, geom.conaffinity = own, _GROUND_BIT | ((_GROUND_BIT - 1) & ~own if own else 0)
    plane = add_plane(spec)
    plane.contype, plane.conaffinity, plane.margin, plane.gap = _GROUND_BIT, 0, 0, 0
    spec.compiler.discardvisual = spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    return spec.compile()
