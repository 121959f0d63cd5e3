"""Which limbs are legs."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import InputError, unknown
from ..core.options import option
from ..core.schema import build
from .anatomy import Leg, posed, search_ranges
from .limbs import Limb, foot_bodies, own_joints


@dataclass
class _StoredLeg:
    body: str = option("", "The last body that its joints move.")
    toes: list[str] = option([], "The jointed bodies beyond it.")
    geoms: list[str] = option([], "The shapes that it stands on.")
    hip: list[float] = option([], "As in `Leg`, m.", -1e3, 1e3)
    tip: list[float] = option([], "As in `Leg`, m.", -1e3, 1e3)
    length: float = option(1.0, "As in `Leg`, m.", 1e-4, 1e3)
    flat: bool = option(False, "As in `Leg`.")
    wheel: bool = option(False, "Whether its one toe is a wheel.")


def find_legs(model: mujoco.MjModel, name: str, limbs: list[Limb], named: bool) -> list[Leg]:
    """The legs in pairs, front before rear and left before right.

    They are all of `limbs` if those were `named`, and else the ones that reach deepest under the centre of mass.
    """
    rest = posed(model, model.qpos0[7:])
    hips = {limb.body: rest.xanchor[limb.joints[0] + 1].copy() for limb in limbs}
    data = mujoco.MjData(model)
    depth = {limb.body: deepest_reach(model, data, limb, limb.tip, limb.joints) for limb in limbs}
    deepest = max(depth.values(), default=0.0) + rest.subtree_com[1, 2]
    limbs = [limb for limb in limbs if named or depth[limb.body] + rest.subtree_com[1, 2] > 0.7 * deepest]
    across = [hips[limb.body][1] for limb in limbs] or [0.0]
    middle, least = (min(across) + max(across)) / 2, 0 if named else 0.02 * deepest
    limbs.sort(key=lambda limb: -hips[limb.body][0])
    left, right = ([limb for limb in limbs if side * (hips[limb.body][1] - middle) > least] for side in (1, -1))
    if len(left) != len(right) or not left:
        raise InputError(
            f"{name} is no legged robot that gaitscope can train: it needs legs in left-right pairs that reach "
            f"below the base and has {len(left)} on the left and {len(right)} on the right. "
            "If it has such legs, give `feet` (their last bodies), `forward` and `up` in a robot YAML."
        )
    legs = []
    for label, limb in zip(_names(len(left)), sum(zip(left, right, strict=True), ()), strict=True):
        tip, hip, reach = limb.tip, hips[limb.body], depth[limb.body]
        ankle = _ankle(model, rest, limb) if len(left) == 1 and limb.wheel is None else None
        if ankle is not None:  # a foot is no part of the leg's length: it stays flat rather than pointing down
            # Nor is the width of the hip, which rolling the leg under the body would turn into depth.
            upright = [joint for joint in limb.joints if abs(rest.xaxis[joint + 1, 0]) < 0.9]
            tip, reach = ankle, deepest_reach(model, data, limb, ankle, upright)
        if not reach + hip[2] > 1e-3:
            raise InputError(f"{name} is no legged robot: its limbs do not reach below their hips.")
        shape = {"tip": tip, "length": float(reach + hip[2]), "hip": hip, "flat": ankle is not None}
        legs.append(Leg(label, limb.body, tuple(limb.joints), toes=tuple(limb.toes), wheel=limb.wheel, **shape))
    return legs


def stored_legs(model: mujoco.MjModel, stored: object, feet: list[str]) -> tuple[list[Leg], list[list[str]]] | None:
    """The legs and foot geoms under `legs` in a saved robot's YAML; None if they are not those of `feet`."""
    if not isinstance(stored, dict):
        raise InputError("'legs' is written by gaitscope for a saved robot; leave it out, and name the `feet`.")
    entries = [build(_StoredLeg, entry, f"legs.{label}.") for label, entry in stored.items()]
    if not feet or [entry.body for entry in entries] != feet:
        return None
    limbs = own_joints(model, foot_bodies(model, feet))
    bodies = {model.body(body).name: body for body in range(model.nbody)}
    geoms = [model.geom(geom).name for geom in range(model.ngeom)]
    whole = all(
        len(entry.hip) == len(entry.tip) == 3 and entry.geoms and len(entry.toes) >= entry.wheel for entry in entries
    )
    if not whole or len(limbs) != len(entries) or len(limbs) % 2:
        raise InputError("'legs' does not fit the model; leave it out, and the legs are found anew.")
    legs = []
    for label, (body, joints), entry in zip(_names(len(limbs) // 2), limbs.items(), entries, strict=True):
        for what, names, known in (("toe", entry.toes, bodies), ("geom", entry.geoms, geoms)):
            if missing := [name for name in names if name not in known]:
                raise unknown(f"{what} under 'legs':", missing[0], known)
        shape = {"tip": np.array(entry.tip), "length": entry.length, "hip": np.array(entry.hip), "flat": entry.flat}
        toes = tuple(bodies[toe] for toe in entry.toes)
        wheel = int(model.body_jntadr[toes[0]]) - 1 if entry.wheel else None
        legs.append(Leg(label, body, tuple(joints), toes=toes, wheel=wheel, **shape))
    return legs, [entry.geoms for entry in entries]


def _names(pairs: int) -> list[str]:
    if pairs == 1:
        return ["left", "right"]
    middle = ["M"] if pairs == 3 else [f"M{pair}" for pair in range(1, pairs - 1)]
    return [row + side for row in ("F", *middle, "R") for side in "LR"]


def _ankle(model: mujoco.MjModel, rest: mujoco.MjData, limb: Limb) -> np.ndarray | None:
    """The last joint's place in its body, if what follows it is short enough to be a foot and not a shin."""
    joint = limb.joints[-1] + 1
    longest = 0.5 * np.linalg.norm(rest.xanchor[joint] - rest.xanchor[limb.joints[0] + 1])
    return model.jnt_pos[joint].copy() if np.linalg.norm(limb.tip - model.jnt_pos[joint]) < longest else None


def deepest_reach(model: mujoco.MjModel, data: mujoco.MjData, limb: Limb, tip: np.ndarray, joints: list[int]) -> float:
    """How far under the base `joints` get a point of the limb's last body, by coordinate descent on a grid."""
    low, high = search_ranges(model).T
    data, depth = posed(model, np.clip(model.qpos0[7:], low, high), data), -np.inf
    angles, position, up = data.qpos[7:], data.xpos[limb.body], data.xmat[limb.body, 6:]
    for joint in 2 * joints:
        best = angles[joint]
        for angle in [best, *np.linspace(low[joint], high[joint], 17)]:
            angles[joint] = angle
            mujoco.mj_kinematics(model, data)
            if (reached := -float(position[2] + up @ tip)) > depth + 1e-9:
                depth, best = reached, angle
        angles[joint] = best
    return depth
