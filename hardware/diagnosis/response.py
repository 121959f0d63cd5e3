"""Checks of a log against the robot's physics. They find the mistakes that a port makes in its log as well."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...robots import Robot
from ...robots.anatomy import posed
from .steps import Finding, earlier, listing, liveliest

_PAST_LIMIT = 0.2  # rad, which no end stop allows
_UPRIGHT = -0.7  # gravity's z
_FEWEST_ROWS, _MOST_ROWS = 30, 200
_LONGEST_DELAY = 0.1  # s
_FOLLOWS = 0.6  # the mean correlation of a joint's motion with its target, from which on the delay is trusted


def joint_orders(robot: Robot) -> list[np.ndarray]:
    """Other orders in which programs list the joints: with the legs changed about, or breadth-first as in Isaac."""
    own, legs, model = np.arange(len(robot.pose)), [list(leg.joints) for leg in robot.legs], robot.model
    depths = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        depths[body] = depths[model.body_parentid[body]] + model.body_jntnum[body]
    orders = [breadth_first := depths[model.jnt_bodyid[1:]].argsort(kind="stable"), breadth_first.argsort()]
    for others in permutations(legs) if len(legs) <= 4 else [[legs[at ^ 1] for at in range(len(legs))], legs[::-1]]:
        if list(map(len, others)) == list(map(len, legs)):
            (order := own.copy())[np.concatenate(legs)] = np.concatenate(others)
            orders.append(order)
    return [order for order in orders if (order != own).any()]


def _moved(robot: Robot, order: np.ndarray, verb: str) -> str:
    names = robot.joint_names
    return listing([f"{names[logged]} {verb} {names[true]}" for true, logged in enumerate(order) if true != logged], 4)


def check_ranges(robot: Robot, pos: np.ndarray) -> Iterator[Finding]:
    """No real joint is far past its end stop."""
    low, high = robot.joint_range.T

    def outside(angles: np.ndarray) -> np.ndarray:
        return ((angles < low - _PAST_LIMIT) | (angles > high + _PAST_LIMIT)).mean(0) > 0.25

    if not (wrong := outside(pos)).any():
        return
    names = listing([name for name, each in zip(robot.joint_names, wrong, strict=True) if each])
    if (order := next((order for order in joint_orders(robot) if not outside(pos[:, order]).any()), None)) is not None:
        yield Finding(
            "joint order", f"the logged angles fit the joints' ranges only if {_moved(robot, order, 'is really')}."
        )
    elif not outside(np.where(wrong, -pos, pos)).any():
        yield Finding("sign", f"the logged angles of {names} fit their ranges only with the other sign.")
    elif outside(pos[:5]).any():  # later on, a robot may have crashed through soft stops
        yield Finding("offset", f"the logged angles of {names} are outside their ranges; check their zeros and order.")


def check_derivative(
    name: str, entries: list[str], rates: np.ndarray, values: np.ndarray, dt: float
) -> Iterator[Finding]:
    """Whether (n, k) `rates` are those of `values`. Sampling is coarse, so only gross errors are named."""
    change, rates = (values - earlier(values, 1)) / dt, (rates + earlier(rates, 1)) / 2
    rows = np.isfinite(change + rates).all(1)
    change, rates = change[rows], rates[rows]
    products, squares = (change * rates).sum(0), (change**2).sum(0).clip(min=1e-12)
    clear = (products**2 > 0.5 * squares * (rates**2).sum(0)) & (squares > _FEWEST_ROWS * 0.05**2)
    gains = {entry: gain for entry, gain, each in zip(entries, products / squares, clear, strict=True) if each}
    if flipped := [entry for entry, gain in gains.items() if gain < 0]:
        yield Finding("sign", f"{name} has the wrong sign for {listing(flipped)}, going by how the robot moves.")
    if gains and not 0.4 < (gain := np.median(np.abs(list(gains.values())))) < 2.5:
        yield Finding("scale", f"{name} is about {gain:.2g} times what the robot's motion gives.")


def check_gravity(gravity: np.ndarray) -> Iterator[Finding]:
    gravity = gravity[np.isfinite(gravity).all(1)]
    if abs((length := np.median(np.linalg.norm(gravity, axis=1))) - 1) > 0.1:
        yield Finding("scale", f"gravity has length {length:.3g}, and must be a unit vector.")
    if gravity[0, 2] > -_UPRIGHT * length:
        yield Finding("sign", "gravity points up at the start; it must be (0, 0, -1) for a robot that stands.")


def _feet(robot: Robot, pos: np.ndarray) -> np.ndarray:
    """(n, feet, 3) in the base's frame."""
    data, sites = posed(robot.model, robot.pose), [robot.model.site(name).id for name in robot.foot_sites]
    feet = np.array([posed(robot.model, angles, data).site_xpos[sites] for angles in np.nan_to_num(pos)])
    return np.where(np.isfinite(pos.sum(1))[:, None, None], feet, np.nan)


def check_stance(robot: Robot, pos: np.ndarray, gyro: np.ndarray, gravity: np.ndarray, dt: float) -> Iterator[Finding]:
    """The lowest two of four feet or more stand on the ground, and so keep their distance in the world.

    If they slide against each other, but would not under another order or sign, that is the true one.
    """
    rows = liveliest(pos[: np.argmax(np.append(gravity[:, 2], 0) > _UPRIGHT)], _MOST_ROWS)
    pos, gyro, gravity = pos[rows], (gyro[rows] + earlier(gyro[rows], 1)) / 2, gravity[rows]
    if len(robot.legs) < 4 or np.isfinite(gyro + gravity).all(1).sum() < _FEWEST_ROWS:
        return

    def slip(pos: np.ndarray, gyro: np.ndarray) -> float:
        feet, steps = _feet(robot, pos), np.arange(len(pos))
        depth = (feet * gravity[:, None]).sum(2)
        a, b = np.argsort(-depth - earlier(depth, 1), axis=1).T[:2]
        now, before = (each[steps, a] - each[steps, b] for each in (feet, earlier(feet, 1)))
        return float(np.nanmedian(np.linalg.norm((now - before) / dt + np.cross(gyro, (now + before) / 2), axis=1)))

    if not (own := slip(pos, gyro)) > 0.5 * robot.legs[0].length:  # m/s; soft feet and noise give less
        return
    trials = {
        ("joint order", _moved(robot, order, "is really")): slip(pos[:, order], gyro) for order in joint_orders(robot)
    }
    legs = [list(leg.joints) for leg in robot.legs]
    alike = [
        [leg[at] for leg in side if at < len(leg)]
        for at in range(len(legs[0]))
        for side in (legs, legs[::2], legs[1::2])
    ]
    for joints in [*([joint] for leg in legs for joint in leg), *alike]:
        flipped = np.where(np.isin(np.arange(pos.shape[1]), joints), -pos, pos)
        trials["sign", f"{listing([robot.joint_names[joint] for joint in joints])} had the other sign"] = slip(
            flipped, gyro
        )
    for axes in ("x", "y", "z", "xyz"):
        trials["sign", f"gyro had the other sign in {axes}"] = slip(pos, gyro * [-1 if a in axes else 1 for a in "xyz"])
    (kind, change), least = min(trials.items(), key=lambda trial: trial[1])
    if least < own / 2.5:
        yield Finding(
            kind, f"by the log, the feet slide on the ground at {own:.2f} m/s, but at {least:.2f} if {change}."
        )


def check_following(
    robot: Robot, pos: np.ndarray, target: np.ndarray, gravity: np.ndarray, dt: float
) -> tuple[list[Finding], float]:
    """Which target each leg's joints follow while they swing, and how many seconds later; NaN if that is unclear.

    A joint's next angle is regressed on its last two and on an earlier target, so no model of its motor is needed.
    """
    depth = (_feet(robot, pos) * gravity[:, None]).sum(2)
    lifted = (depth < depth.max(1, keepdims=True) - 0.025 * robot.legs[0].length).astype(float)
    whole = np.stack([earlier(target, steps) for steps in range(round(_LONGEST_DELAY / dt) + 2)])
    delays = np.arange(0, len(whole) - 1.99, 0.25)
    share = (delays % 1)[:, None, None]
    late = (1 - share) * whole[delays.astype(int)] + share * whole[delays.astype(int) + 1]
    usable = np.isfinite(whole.sum(0) + earlier(pos, 1) + pos + earlier(pos, -1)).all(1)
    fits = {}  # by joint: its (delays, targets) partial correlations
    for foot, leg in enumerate(robot.legs):
        rows = np.flatnonzero(usable & (lifted[:, foot] * earlier(lifted, -1)[:, foot] > 0))
        for joint in leg.joints if len(rows) >= _FEWEST_ROWS else ():
            past = np.linalg.qr(np.stack([pos[rows, joint], pos[rows - 1, joint], np.ones(len(rows))], axis=1))[0]
            after, sent = (each - past @ (past.T @ each) for each in (pos[rows + 1, joint], late[:, rows]))
            fits[joint] = after @ sent / (np.linalg.norm(after) * np.linalg.norm(sent, axis=1)).clip(min=1e-12)
    if not fits:
        return [], np.nan
    orders = [np.arange(pos.shape[1]), *joint_orders(robot)]
    table = np.array([[fit[:, order[joint]] for joint, fit in fits.items()] for order in orders])
    scores = -np.log(1.001 - table.clip(min=0) ** 2).mean(1)  # (orders, delays): each fit's log-likelihood
    best = int(scores.max(1).argmax()) if scores.max() > 2 * scores[0].max() else 0
    at = int(scores[best].argmax())
    if np.abs(table[best, :, at]).mean() < _FOLLOWS:
        return [], np.nan
    findings = []
    if best:
        findings.append(Finding("joint order", f"{_moved(robot, orders[best], 'has a target that moves')}."))
    if against := [
        robot.joint_names[joint] for joint, fit in zip(fits, table[best, :, at], strict=True) if fit < -0.75
    ]:
        findings.append(Finding("sign", f"these joints move against their targets: {listing(against)}."))
    return findings, float(delays[at] * dt)
