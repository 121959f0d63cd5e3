"""A standing pose: the file's own if it stands on bent legs, else one found by inverse kinematics."""

from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np

from .anatomy import Leg, find_mirror, foot_shapes, joint_ranges, lowest_point, posed, search_ranges, tip_position
from .gains import leg_joints
from .linkage import Linkage
from .stride import SMALL

# Shares of the legs' full depth: the height to aim for, and the range in which a keyframe leaves room to step.
Crouch = tuple[float, float, float]
CROUCH: dict[int, Crouch] = {2: (0.94, 0.8, 0.97), 4: (0.72, 0.55, 0.88)}  # for two legs, and for more
_SMALL_BIPED = (0.86, 0.8, 0.97)  # its knees are slow, and a bent knee lifts the foot faster
# (model, legs, leg, all angles, height of the foot) -> that leg's angles
LegSolver = Callable[[mujoco.MjModel, list[Leg], Leg, np.ndarray, float], np.ndarray]


def sole_height(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> float:
    """World height of a leg's lowest point."""
    heights = [lowest_point(model, data, geom) for geom in foot_shapes(model, leg)]
    return min([*heights, float(tip_position(data, leg)[2])])


def _crouch(data: mujoco.MjData, leg: Leg) -> float:
    return float(data.xanchor[leg.joints[0] + 1, 2] - tip_position(data, leg)[2]) / leg.length


def _stands(model: mujoco.MjModel, legs: list[Leg], angles: np.ndarray, crouch: Crouch) -> bool:
    """Whether the pose is within limits, on level feet and bent legs, with its weight between the feet."""
    data, length = posed(model, angles), legs[0].length
    low, high = joint_ranges(model).T
    soles = np.array([sole_height(model, data, leg) for leg in legs])
    tips = np.array([tip_position(data, leg)[:2] for leg in legs])
    _, lowest, highest = crouch
    return bool(
        ((angles >= low - 1e-3) & (angles <= high + 1e-3)).all()
        and np.ptp(soles) < 0.03 * length
        and all(lowest <= _crouch(data, leg) <= highest for leg in legs)
        and np.linalg.norm(tips.mean(axis=0) - data.subtree_com[1, :2]) < 0.25 * length
    )


def standing_pose(
    model: mujoco.MjModel,
    legs: list[Leg],
    keyframes: dict[str, np.ndarray],
    notes: list[str],
    crouch: Crouch | None = None,
    solver: LegSolver | None = None,
    linkage: Linkage | None = None,
) -> np.ndarray:
    """(J,) joint angles to stand in. `keyframes` are the file's, (J,) each."""
    crouch = crouch or (_SMALL_BIPED if len(legs) == 2 and legs[0].length < SMALL else CROUCH[min(len(legs), 4)])
    balanced = not solver and (
        all(_swivel(model, leg) is None for leg in legs) if len(legs) > 2 else legs[0].wheel is not None
    )
    linkage = linkage or Linkage(model, np.zeros(model.njnt - 1, bool))
    solver = solver or partial(_place_foot, linkage=linkage)
    for name, angles in keyframes.items():
        angles = linkage.close(angles[None])[0]
        if _stands(model, legs, angles, crouch):
            notes.append(f"The standing pose is the keyframe '{name}'.")
            return angles.round(6) + 0.0
    reason = "No keyframe stands on bent legs" if keyframes else "The file has no keyframe"
    notes.append(f"{reason}; the standing pose was solved for.")
    low, high = joint_ranges(model).T
    angles = np.clip(next(iter(keyframes.values()), model.qpos0[7:]), low, high)
    for leg in legs:
        angles[list(leg.joints)] = model.qpos0[7:][list(leg.joints)]
        toes = np.isin(model.jnt_bodyid[1:], leg.toes)
        angles[toes] = np.clip(model.qpos0[7:], low, high)[toes]
    rest = posed(model, model.qpos0[7:])
    floor = max(rest.xanchor[leg.joints[0] + 1, 2] - crouch[0] * leg.length for leg in legs)
    angles = _bend_legs(model, legs, angles, np.full(len(legs), floor), solver)
    data = posed(model, angles)
    soles = np.array([sole_height(model, data, leg) for leg in legs])
    if np.ptp(soles) > 0.005 * legs[0].length:  # feet of unequal size, or legs that fell short
        tips = np.array([tip_position(data, leg)[2] for leg in legs])
        angles = _bend_legs(model, legs, angles, tips + soles.max() - soles, solver)
    angles = linkage.reach(angles[None], linkage.rest, leg_joints(model, legs, linked=False))[0]
    return (_balance(model, legs, angles, linkage) if balanced else angles).round(6) + 0.0


def _balance(model: mujoco.MjModel, legs: list[Leg], angles: np.ndarray, linkage: Linkage) -> np.ndarray:
    """`angles` with all feet moved forward or back, until the standing robot's centre of mass is over their middle.

    Bending the legs moves that centre, by an amount that would otherwise depend on where the file has a joint's zero.
    """
    angles, (low, high), jacobian = angles.copy(), joint_ranges(model).T, np.zeros((3, model.nv))
    data = posed(model, angles)
    targets = np.array([tip_position(data, leg) for leg in legs])
    for _ in range(12):
        targets[:, 0] += data.subtree_com[1, 0] - targets[:, 0].mean()
        transmission = linkage.transmission(angles[None])[0]
        for leg, joints, target in zip(legs, linkage.drivers(legs), targets, strict=True):
            mujoco.mj_jac(model, data, jacobian, None, tip := tip_position(data, leg), leg.body)
            moves = transmission[:, joints]
            angles += moves @ np.linalg.pinv(jacobian[:, 6:] @ moves, rtol=0.05) @ (target - tip)
        posed(model, angles := linkage.close(np.clip(angles, low, high)[None])[0], data)
    return angles


def _bend_legs(
    model: mujoco.MjModel, legs: list[Leg], angles: np.ndarray, floors: np.ndarray, solver: LegSolver
) -> np.ndarray:
    """`angles` with each leg's tip at its height in `floors`; a right leg mirrors the left where it can."""
    angles, mirror = angles.copy(), find_mirror(model, model.qpos0[7:], 0.03 * legs[0].length)
    for index, (leg, floor) in enumerate(zip(legs, floors, strict=True)):
        joints = list(leg.joints)
        if mirror is not None and index % 2:
            partner, sign = mirror
            copied = (model.qpos0[7:] + sign * (angles - model.qpos0[7:])[partner])[joints]
            if np.allclose(copied, np.clip(copied, *joint_ranges(model)[joints].T), atol=1e-3):
                angles[joints] = copied
                continue
        angles[joints] = solver(model, legs, leg, angles, floor)
    return angles


def _place_foot(
    model: mujoco.MjModel, legs: list[Leg], leg: Leg, angles: np.ndarray, floor: float, linkage: Linkage
) -> np.ndarray:
    if len(legs) > 2 and (swivel := _swivel(model, leg)) is not None:
        return _spread_leg(model, leg, swivel, angles, floor)
    return bend_leg(model, legs, leg, angles, floor, int(len(leg.joints) > 2), linkage)


def bend_leg(
    model: mujoco.MjModel,
    legs: list[Leg],
    leg: Leg,
    angles: np.ndarray,
    floor: float,
    thigh: int,
    linkage: Linkage | None = None,
) -> np.ndarray:
    """The leg's angles with its foot under the hip at height `floor`; a biped's sole stays as level as at rest.

    `thigh` counts the leg's joints before the one at which the thigh starts.
    """
    joints, biped = list(leg.joints), len(legs) == 2
    neutral = model.qpos0[7:][joints]
    rest, data, angles = posed(model, model.qpos0[7:]), mujoco.MjData(model), angles.copy()
    hips = np.array([rest.xanchor[other.joints[thigh] + 1] for other in legs])
    hip, level = rest.xanchor[joints[thigh] + 1].copy(), rest.xmat[leg.body].copy()
    target = np.array([hip[0], tip_position(rest, leg)[1], floor])
    if biped:
        target[0] = tip_position(rest, leg)[0]
    else:
        target[0] += rest.subtree_com[1, 0] - hips[:, 0].mean()
    barred = np.zeros((0, len(joints)))  # the motions of these joints that no motor makes
    if linkage:
        moves, neutral = linkage.transmission(linkage.rest[None])[0, joints], linkage.rest[joints]
        barred = 10 * (np.eye(len(joints)) - moves @ np.linalg.pinv(moves, rtol=0.002))

    def residual(values: np.ndarray) -> np.ndarray:
        angles[joints] = values
        posed(model, angles, data)
        tilt = leg.flat * (data.xmat[leg.body] - level)
        return np.r_[
            (tip_position(data, leg) - target) / leg.length,
            tilt,
            0.003 * (values - neutral),
            barred @ (values - neutral),
        ]

    def badness(values: np.ndarray) -> float:
        miss = np.linalg.norm(residual(values))
        bulge = data.xanchor[np.array(joints[2:] or joints[1:]) + 1, 0] - hip[0]
        # A biped's knees point forward; a quadruped's point under the trunk, where its limits leave the choice.
        wanted = 1.0 if biped else -np.sign(hip[0] - hips[:, 0].mean())
        return float(miss + 0.01 * (bulge[np.abs(bulge).argmax()] * wanted < 0))

    return _solve(model, joints, residual, badness)


def _swivel(model: mujoco.MjModel, leg: Leg) -> int | None:
    """The joint that swings a sprawling leg to and fro: its axis is upright, and the foot is far out from it."""
    rest = posed(model, np.clip(model.qpos0[7:], *joint_ranges(model).T))
    for joint in leg.joints[:2]:
        axis, arm = rest.xaxis[joint + 1], tip_position(rest, leg) - rest.xanchor[joint + 1]
        hinge = model.jnt_type[joint + 1] == mujoco.mjtJoint.mjJNT_HINGE.value
        if hinge and abs(axis[2]) > 0.7 and np.linalg.norm(np.cross(axis, arm)) > 0.3 * leg.length:
            return joint
    return None


def _spread_leg(model: mujoco.MjModel, leg: Leg, swivel: int, angles: np.ndarray, floor: float) -> np.ndarray:
    """A sprawling leg's angles: pointing the way it does at rest, with the foot at height `floor` by the knee."""
    joints, angles = list(leg.joints), angles.copy()
    low, high = search_ranges(model).T
    margin = 0.25 * (high - low)
    neutral = np.where(np.abs(model.qpos0[7:] - (low + high) / 2) <= margin, model.qpos0[7:], (low + high) / 2)
    angles[swivel] = neutral[swivel]
    data = posed(model, np.clip(angles, low, high))
    outward = (tip_position(data, leg) - data.xanchor[swivel + 1])[:2]
    outward /= np.linalg.norm(outward)

    def residual(values: np.ndarray) -> np.ndarray:
        angles[joints] = values
        tip = tip_position(posed(model, angles, data), leg)
        slant = (tip - data.xanchor[joints[-1] + 1])[:2] @ outward / leg.length - 0.1
        stray = values - neutral[joints]
        return np.r_[(tip[2] - floor) / leg.length, stray[joints.index(swivel)], 0.05 * slant, 0.003 * stray]

    def badness(values: np.ndarray) -> float:
        miss = np.linalg.norm(residual(values))
        return float(miss - 0.05 * tip_position(data, leg)[:2] @ outward / leg.length)  # knees out, not under the trunk

    return _solve(model, joints, residual, badness)


def _solve(
    model: mujoco.MjModel,
    joints: list[int],
    residual: Callable[[np.ndarray], np.ndarray],
    badness: Callable[[np.ndarray], float],
) -> np.ndarray:
    """Angles within the joints' limits: of the least-squares solutions from a dozen starts, the least bad."""
    from scipy.optimize import least_squares

    low, high = search_ranges(model)[joints].T
    low, high = low + 0.02 * (high - low), high - 0.02 * (high - low) + 1e-9
    starts = np.clip(
        model.qpos0[7:][joints] + np.random.default_rng(0).uniform(-1.2, 1.2, (12, len(joints))), low, high
    )
    return min((least_squares(residual, start, bounds=(low, high), max_nfev=60).x for start in starts), key=badness)
