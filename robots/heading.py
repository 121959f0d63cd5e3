"""Which way is up and which forward, in the base frame of a file."""

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import colliding_geoms, extent, joint_ranges, posed, search_ranges
from .base import AXES, UPRIGHT
from .legs import find_legs
from .limbs import Limb
from .notes import Caution


def find_axes(
    model: mujoco.MjModel,
    limbs: list[Limb],
    keyframes: list[np.ndarray],
    given: tuple[str | None, str | None],
    notes: list[str],
) -> tuple[str, str]:
    """The base's (forward, up) axes, unless `given`. They are +x and +z unless the legs clearly say otherwise."""
    (forward, up), doubt = given, ""
    if forward and up:
        return forward, up
    up, legs = find_up(model, limbs, keyframes, up)
    if not forward:
        sprawled = limbs if len(limbs) > 4 and len(limbs) % 2 == 0 else []  # straight out at rest
        forward, doubt = _forward(model, posed(model, model.qpos0[7:]), legs or sprawled, up)
    if (forward, up) != UPRIGHT or doubt:
        text = f"The base's {forward} axis was taken for forward and its {up} axis for up{doubt}. "
        notes.append((Caution if doubt else str)(text + "If that is wrong, set `forward` and `up` in the robot YAML."))
    return forward, up


def find_up(
    model: mujoco.MjModel, limbs: list[Limb], keyframes: list[np.ndarray], up: str | None
) -> tuple[str, list[Limb]]:
    """The axis under which the most limbs stand, unless `up` is given, and the limbs that stand under it."""
    rest, data, found = model.qpos0[7:], mujoco.MjData(model), []
    for angles in (rest, np.clip(rest, *joint_ranges(model).T), *keyframes[:4]):
        posed(model, angles, data)
        tips = np.array([_tip(data, limb) for limb in limbs]).reshape(-1, 3)
        found.append({axis: _legs_under(data, limbs, tips, axis) for axis in AXES})
    standing = {axis: max((legs[axis] for legs in found), key=len) for axis in AXES}
    if not up:
        up = max(["+z", *AXES], key=lambda axis: len(standing[axis]))
        up = "+z" if up != "+z" and len(standing[up]) < _legs_as_given(model, limbs) else up
    return up, standing[up]


def _legs_as_given(model: mujoco.MjModel, limbs: list[Limb]) -> int:
    try:
        return len(find_legs(model, "", limbs, named=False))
    except InputError:
        return 0


def _tip(data: mujoco.MjData, limb: Limb) -> np.ndarray:
    return data.xpos[limb.body] + data.xmat[limb.body].reshape(3, 3) @ limb.tip


def _legs_under(data: mujoco.MjData, limbs: list[Limb], tips: np.ndarray, up: str) -> list[Limb]:
    """The even number of limbs that the robot would stand on in this pose, were `up` up; else none."""
    centre = data.subtree_com[1]
    depth = (centre - tips) @ AXES[up]
    deepest = depth.max(initial=0.0)
    under = np.flatnonzero(depth > 0.7 * deepest)
    if not len(under) or len(under) % 2:
        return []
    hanging = tips[under] - data.xanchor[[limbs[index].joints[0] + 1 for index in under]]
    downward = (-hanging @ AXES[up] > 0.7 * np.linalg.norm(hanging, axis=1)).all()
    centred = np.linalg.norm((tips[under].mean(axis=0) - centre)[AXES[up] == 0]) < 0.4 * deepest
    # Feet are the lowest part: this tells them from the arms of a torso.
    lowest = ((centre - data.geom_xpos) @ AXES[up]).max(initial=0) < 1.2 * deepest
    return [limbs[index] for index in under] if downward and lowest and centred else []


def length_axis(data: mujoco.MjData, legs: list[Limb], up: str) -> str:
    """The positive axis along the line from head to tail."""
    first, second = (f"+{name}" for name in "xyz" if name != up[1])
    if not legs:
        return first
    hips = data.xanchor[[leg.joints[0] + 1 for leg in legs]]
    hips -= hips.mean(axis=0)
    spread = {axis: np.ptp(hips @ AXES[axis]) for axis in (first, second)}
    astride = {axis: np.abs(hips @ AXES[axis]).min() > 0.05 * spread[axis] for axis in (first, second)}
    if len(legs) == 2:
        turned = spread[first] > spread[second]
    elif astride[first] != astride[second]:  # no leg is on the line from head to tail
        turned = astride[first]
    else:  # it is longer than wide, and most of its joints pitch
        axes = data.xaxis[np.concatenate([leg.joints for leg in legs]) + 1]
        about = {axis: ((axes @ AXES[axis]) ** 2).sum() for axis in (first, second)}
        turned = spread[second] > spread[first] and about[first] > 1.3 * about[second]
    return second if turned else first


def _forward(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Limb], up: str) -> tuple[str, str]:
    """The forward axis, and a clause on what speaks against it, if anything does."""
    forward = length_axis(data, legs, up)
    if not legs or ((forward, up) == UPRIGHT and len(legs) > 2):  # it walks as well either way
        return forward, ""
    hips = data.xanchor[[leg.joints[0] + 1 for leg in legs]]
    hips -= hips.mean(axis=0)
    ahead, left = AXES[forward], np.cross(AXES[up], AXES[forward])
    mujoco.mju_rotVecQuat(heading := np.zeros(3), ahead, model.qpos0[3:7])
    # Names outweigh the habit of facing +x, or the knees, but not both; a clear foot outweighs all of them.
    votes = {
        "the file's frame": 1.0 if (forward, up) == UPRIGHT else float(np.round(heading[0])),
        "the joints' names": 1.5 * _names_vote(model, legs, hips @ ahead, hips @ left),
    }
    if len(legs) == 2:
        votes |= {"the feet": _feet_vote(model, data, legs[0], ahead), "the knees": _knee_vote(model, legs[0], ahead)}
    sign = 1 if sum(votes.values()) > -1e-6 else -1
    against = [what for what, vote in votes.items() if sign * vote <= -1]
    doubt = f", against {' and '.join(against)}" if against else "" if any(votes.values()) else ", by a guess"
    return forward if sign > 0 else f"-{forward[1]}", doubt


def _names_vote(model: mujoco.MjModel, legs: list[Limb], along: np.ndarray, across: np.ndarray) -> float:
    """1 if the legs at positive `across` are named left, -1 if right, else 0.

    Only where two opposite legs' names differ counts, since LR may be "left rear" or "leg, right".
    """
    front = [max(np.flatnonzero(side * across > 0), key=along.__getitem__, default=0) for side in (1, -1)]
    names = [model.joint(legs[index].joints[0] + 1).name.lower() for index in front]
    differing = next((a + b for a, b in zip(*names, strict=False) if a != b), "")
    return {"lr": 1.0, "rl": -1.0}.get(differing, 0.0)


def _feet_vote(model: mujoco.MjModel, data: mujoco.MjData, leg: Limb, ahead: np.ndarray) -> float:
    """Up to 4 if more of the foot lies ahead of the ankle than behind it, and down to -4 if less."""
    ankle, geoms = (
        data.xanchor[leg.joints[-1] + 1],
        [g for b in (leg.body, *leg.toes) for g in colliding_geoms(model, b)],
    )
    span = np.linalg.norm(ankle - data.xanchor[leg.joints[0] + 1])
    if not geoms or not np.linalg.norm(_tip(data, leg) - ankle) < 0.5 * span:
        return 0.0
    front, back = (max(extent(model, data, geom, side * ahead) for geom in geoms) for side in (1, -1))
    return float(np.clip(((front - back) / 2 - ankle @ ahead) / (0.015 * span), -4, 4).round(3))


def _knee_vote(model: mujoco.MjModel, leg: Limb, ahead: np.ndarray) -> float:
    """1 if the knee, halfway through its range, bends as a person's does; -1 if as a bird's leg seems to; else 0."""
    angles = model.qpos0[7:].copy()
    data = posed(model, angles)
    hip, foot = data.xanchor[leg.joints[0] + 1].copy(), _tip(data, leg)
    down = (foot - hip) / (np.linalg.norm(foot - hip) or 1)
    pitching = [joint for joint in leg.joints if np.hypot(*(np.stack([ahead, down]) @ data.xaxis[joint + 1])) < 0.5]
    if not pitching:
        return 0.0
    knee = min(pitching, key=lambda joint: abs((data.xanchor[joint + 1] - (hip + foot) / 2) @ down))
    angles[knee] = search_ranges(model)[knee].mean()
    posed(model, angles, data)
    thigh, shin = data.xanchor[knee + 1] - hip, _tip(data, leg) - data.xanchor[knee + 1]
    bend = (thigh @ ahead) * (shin @ down) - (shin @ ahead) * (thigh @ down)
    return float(np.sign(bend)) * bool(abs(bend) > 0.2 * np.linalg.norm(thigh) * np.linalg.norm(shin))
