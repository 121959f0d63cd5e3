"""Whether a motion is clean: only feet on the ground, legs clear of each other, and joints within their limits."""

from collections import Counter
from typing import Any

import mujoco
import numpy as np

from ...robots import Robot
from ...robots.anatomy import posed
from ...robots.contacts import FOOT_HEIGHT
from ...robots.scene import add_plane, reset_geom_defaults

MAX_OVERLAP, MAX_PAST_LIMIT = 0.005, 0.02  # m, rad
MAX_SHARE = 0.01  # of the steps, for each fault
_GROUND_BIT = 1 << 30


def read_clean(robot: Robot, qpos: np.ndarray) -> dict[str, dict[str, Any]]:
    """For `ground`, `legs` and `joints`: the `share` of (n, nq) poses on a plane at fault, and the `worst` parts."""
    model = _all_colliding(robot)
    data, feet = mujoco.MjData(model), _Feet(robot, model)
    links = [model.body(body).name for body in model.body_weldid[model.geom_bodyid]]
    is_ground = model.geom_bodyid == 0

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
            presses = contact.dist[index] < contact.includemargin[index]
            if presses and not feet.may_touch(data, second, contact.pos[index]):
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


class _Feet:
    """What may touch the ground: all of a wheel and nothing near it, or else a foot and what is within two radii.

    That distance counts from a shape's core: a sphere's centre, a capsule's axis, or the middle plane of a sole. Where
    the robot stands on the end of a shin, the foot is the part that is then under `FOOT_HEIGHT` or three radii.
    """

    def __init__(self, robot: Robot, model: mujoco.MjModel) -> None:
        names = [] if robot.has_wheels else [name for names in robot.foot_geoms for name in names]
        self._geoms = geoms = np.array([model.geom(name).id for name in names], int)
        self._centre, half = model.geom_aabb[geoms, :3], model.geom_aabb[geoms, 3:]
        self._radius = half.min(axis=1)
        self._core, standing = half - self._radius[:, None], posed(model, robot.pose)
        self._up, self._height = standing.geom_xmat[geoms, 6:], standing.geom_xpos[geoms, 2] + robot.height
        shins = self._height > (low := FOOT_HEIGHT * robot.legs[0].length)
        self._ceiling = np.where(shins, np.maximum(3 * self._radius, low), np.inf)
        wheels = [leg.toes[0] for leg in robot.legs if leg.wheel is not None]
        self._whole = np.isin(model.body_weldid[model.geom_bodyid], wheels)
        self._whole[geoms[~shins]] = True

    def may_touch(self, data: mujoco.MjData, geom: int, point: np.ndarray) -> bool:
        """Whether `geom` may touch at this point of the world."""
        if self._whole[geom]:
            return True
        frames = data.geom_xmat[self._geoms].reshape(-1, 3, 3)
        local = np.einsum("fi,fij->fj", point - data.geom_xpos[self._geoms], frames)
        near = np.linalg.norm(np.maximum(np.abs(local - self._centre) - self._core, 0), axis=1) <= 2 * self._radius
        return bool((near & (self._height + np.vecdot(self._up, local) <= self._ceiling)).any())


def _all_colliding(robot: Robot) -> mujoco.MjModel:
    """The robot over a plane. Every shape meets the plane and the other legs, whatever its file's masks say.

    A mesh that collides with nothing counts only where its link has no other shape but a foot, since its hull is larger
    than the part that it shows. Beside a foot it meets only the other legs, as it may show that foot too.
    """
    spec, model = robot.spec.copy(), robot.model
    drawn = (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH) & ((model.geom_contype | model.geom_conaffinity) == 0)
    is_foot = np.isin(np.arange(model.ngeom), [model.geom(name).id for names in robot.foot_geoms for name in names])
    shaped, footed = (model.body_weldid[model.geom_bodyid[geoms]] for geoms in (~drawn & ~is_foot, is_foot))
    for exclude in list(spec.excludes):
        spec.delete(exclude)
    for body in spec.bodies[1:]:
        own = 1 << leg if (leg := int(robot.leg_of_body[body.id])) >= 0 else 0
        link, others = model.body_weldid[body.id], (_GROUND_BIT - 1) & ~own if own else 0
        for geom in body.geoms:
            if geom.contype or geom.conaffinity or geom.type != mujoco.mjtGeom.mjGEOM_MESH:
                geom.contype, geom.conaffinity = own, others | _GROUND_BIT
            elif link not in shaped:
                geom.contype, geom.conaffinity = own, others | _GROUND_BIT * (link not in footed)
    reset_geom_defaults(spec)
    plane = add_plane(spec)
    plane.contype, plane.conaffinity, plane.margin, plane.gap = _GROUND_BIT, 0, 0, 0
    spec.compiler.discardvisual = spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    return spec.compile()
