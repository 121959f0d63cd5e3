"""A standing pose: the file's own if it stands on bent legs, else one found by inverse kinematics."""

import mujoco
import numpy as np

from .anatomy import Leg, colliding_geoms, find_mirror, joint_ranges, lowest_point, posed, search_ranges

# Share of the legs' full depth: the height to aim for, and the range in which a keyframe leaves room to step.
_CROUCH = {2: (0.94, 0.8, 0.97), 4: (0.72, 0.55, 0.88)}


def _tip_position(data: mujoco.MjData, leg: Leg) -> np.ndarray:
    return data.xpos[leg.body] + data.xmat[leg.body].reshape(3, 3) @ leg.tip


def sole_height(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> float:
    """World height of a leg's lowest point."""
    heights = [lowest_point(model, data, geom) for geom in colliding_geoms(model, leg.body)]
    return min([*heights, float(_tip_position(data, leg)[2])])


def _crouch(data: mujoco.MjData, leg: Leg) -> float:
    return float(data.xanchor[leg.joints[0] + 1, 2] - _tip_position(data, leg)[2]) / leg.length


def stands(model: mujoco.MjModel, legs: list[Leg], angles: np.ndarray) -> bool:
    """Whether the pose is within limits, on level feet and bent legs, with its weight between the feet."""
    data, length = posed(model, angles), legs[0].length
    low, high = joint_ranges(model).T
    soles = np.array([sole_height(model, data, leg) for leg in legs])
    tips = np.array([_tip_position(data, leg)[:2] for leg in legs])
    _, lowest, highest = _CROUCH[len(legs)]
    return bool(
        ((angles >= low - 1e-3) & (angles <= high + 1e-3)).all()
        and np.ptp(soles) < 0.03 * length
        and all(lowest <= _crouch(data, leg) <= highest for leg in legs)
        and np.linalg.norm(tips.mean(axis=0) - data.subtree_com[1, :2]) < 0.25 * length
    )


def standing_pose(
    model: mujoco.MjModel, legs: list[Leg], keyframes: dict[str, np.ndarray], notes: list[str]
) -> np.ndarray:
    """(J,) joint angles to stand in. `keyframes` are the file's, (J,) each."""
    for name, angles in keyframes.items():
        if stands(model, legs, angles):
            notes.append(f"The standing pose is the keyframe '{name}'.")
            return angles
    reason = "No keyframe stands on bent legs" if keyframes else "The file has no keyframe"
    notes.append(f"{reason}; the standing pose was solved for.")
    low, high = joint_ranges(model).T
    angles = np.clip(next(iter(keyframes.values()), model.qpos0[7:]), low, high)
    for leg in legs:
        angles[list(leg.joints)] = model.qpos0[7:][list(leg.joints)]
    rest = posed(model, model.qpos0[7:])
    floor = max(rest.xanchor[leg.joints[0] + 1, 2] - _CROUCH[len(legs)][0] * leg.length for leg in legs)
    angles = _bend_legs(model, legs, angles, np.full(len(legs), floor))
    data = posed(model, angles)
    soles = np.array([sole_height(model, data, leg) for leg in legs])
    if np.ptp(soles) > 0.005 * legs[0].length:  # feet of unequal size, or legs that fell short
        tips = np.array([_tip_position(data, leg)[2] for leg in legs])
        angles = _bend_legs(model, legs, angles, tips + soles.max() - soles)
    return angles


def _bend_legs(model: mujoco.MjModel, legs: list[Leg], angles: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """`angles` with each leg's tip at its height in `floors`; a right leg copies the left if the robot is symmetric."""
    angles, mirror = angles.copy(), find_mirror(model, model.qpos0[7:], 0.03 * legs[0].length)
    for index, (leg, floor) in enumerate(zip(legs, floors, strict=True)):
        joints = list(leg.joints)
        if mirror is not None and index % 2:
            partner, sign = mirror
            angles[joints] = (model.qpos0[7:] + sign * (angles - model.qpos0[7:])[partner])[joints]
        else:
            angles[joints] = _bend_leg(model, legs, leg, angles, floor)
    return angles


def _bend_leg(model: mujoco.MjModel, legs: list[Leg], leg: Leg, angles: np.ndarray, floor: float) -> np.ndarray:
    """The leg's angles with its foot under the hip at height `floor`; a biped's sole stays as level as at rest."""
    from scipy.optimize import least_squares

    joints, biped = list(leg.joints), len(legs) == 2
    neutral = model.qpos0[7:][joints]
    rest, data, angles = posed(model, model.qpos0[7:]), mujoco.MjData(model), angles.copy()
    hips = np.array([rest.xanchor[other.joints[1] + 1] for other in legs])
    hip, level = rest.xanchor[joints[1] + 1].copy(), rest.xmat[leg.body].copy()
    target = np.array([hip[0], _tip_position(rest, leg)[1], floor])
    if biped:
        target[0] = _tip_position(rest, leg)[0]
    else:
        target[0] += rest.subtree_com[1, 0] - hips[:, 0].mean()
    has_sole = biped and np.allclose(leg.tip, model.jnt_pos[model.body_jntadr[leg.body]])  # else a point foot

    def residual(values: np.ndarray) -> np.ndarray:
        angles[joints] = values
        posed(model, angles, data)
        tilt = has_sole * (data.xmat[leg.body] - level)
        return np.r_[(_tip_position(data, leg) - target) / leg.length, tilt, 0.003 * (values - neutral)]

    def badness(values: np.ndarray) -> float:
        miss = np.linalg.norm(residual(values))
        bulge = data.xanchor[np.array(joints[2:] or joints[1:]) + 1, 0] - hip[0]
        # A biped's knees point forward; a quadruped's point under the trunk, where its limits leave the choice.
        wanted = 1.0 if biped else -np.sign(hip[0] - hips[:, 0].mean())
        return float(miss + 0.01 * (bulge[np.abs(bulge).argmax()] * wanted < 0))

    low, high = search_ranges(model)[joints].T
    low, high = low + 0.02 * (high - low), high - 0.02 * (high - low) + 1e-9
    starts = np.clip(neutral + np.random.default_rng(0).uniform(-1.2, 1.2, (12, len(joints))), low, high)
    return min((least_squares(residual, start, bounds=(low, high), max_nfev=60).x for start in starts), key=badness)
