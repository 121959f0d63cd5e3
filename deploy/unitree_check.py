"""The check that a run's robot is one that Unitree's runner drives, and no other under the same names."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import InputError
from ..robots import Robot
from ..robots.anatomy import lowest_point, posed
from .unitree_robots import ROBOTS, Leg, UnitreeRobot

_LEG_TOLERANCE = 0.005  # m; a Go1, whose joints have the Go2's names, is 16 mm off
_BODY_TOLERANCE = 0.015  # m; the waists of the G1's versions differ by 10 mm
_AXIS_TOLERANCE = 2.0  # degrees
_RANGE_TOLERANCE = 0.05  # rad
_LEG_MASS_TOLERANCE = 0.3
_LEAST_TORQUE, _MOST_TORQUE = 0.75, 1.05  # as shares of the motor's limit
_LEAST_LEG_KD = 0.1  # N m s/rad; a file's passive damping can stand in for kd in simulation, but not on the robot
_POSES = 8


def identify(robot: Robot) -> UnitreeRobot:
    """The Unitree robot with this one's joints, geometry, ranges, masses, torques and gains. Any other is refused."""
    robot.require_servos("Unitree's runner")
    names = set(robot.joint_names)
    known = min(ROBOTS, key=lambda known: len(known.joints.keys() ^ names))
    if fault := next(_wrong_names(names, known), None):
        raise InputError(
            f"Unitree's runner cannot drive the robot '{robot.name}': {fault}. --for unitree serves the "
            f"{', '.join(known.name for known in ROBOTS)}; train on one of those, or leave --for out."
        )
    checks = (_wrong_axes, _wrong_feet, _wrong_ranges, _wrong_masses, _wrong_torques, _wrong_gains)
    if faults := [fault for check in checks if (fault := next(check(robot, known), None))]:
        raise InputError(
            f"Unitree's runner cannot drive the robot '{robot.name}', which is no {known.name}: {'; '.join(faults)}. "
            "Correct that in the robot's file or YAML and train again, or leave --for out."
        )
    return known


def _wrong_names(names: set[str], known: UnitreeRobot) -> Iterator[str]:
    yield from (f"a {known.name} has no joint '{name}'" for name in sorted(names - known.joints.keys()))
    yield from (f"it lacks the joint '{name}' of a {known.name}" for name in sorted(known.joints.keys() - names))


def _wrong_axes(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    """Axes are compared as lines, since a file may put a joint anywhere along its own."""
    data = posed(robot.model, np.zeros(len(robot.pose)))
    for name in robot.joint_names:
        ours, real = data.joint(name), known.joints[name]
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(ours.xaxis, real.axis)), ours.xaxis @ real.axis))
        distance = np.linalg.norm(np.cross(ours.xanchor - real.anchor, ours.xaxis))
        if angle > _AXIS_TOLERANCE:
            yield f"its joint '{name}' turns another way, by {angle:.0f} degrees"
        if distance > (_LEG_TOLERANCE if _in_leg(name, known) else _BODY_TOLERANCE):
            yield f"its joint '{name}' lies {1000 * distance:.0f} mm from the real one"


def _wrong_feet(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    """The feet's positions in poses from all over the joints' ranges, and how deep their soles lie."""
    model, names = robot.model, robot.joint_names
    low, high = np.transpose([known.joints[name].ranges[0] for name in names])
    poses = [np.zeros(len(names)), *np.random.default_rng(0).uniform(low, high, (_POSES, len(names)))]
    if len(robot.legs) != len(known.legs):
        yield f"it stands on {len(robot.legs)} feet"
    for pose in poses:
        data, angles = posed(model, pose), dict(zip(names, pose, strict=True))
        for leg, site, geoms in zip(robot.legs, robot.foot_sites, robot.foot_geoms, strict=True):
            real = next((real for real in known.legs if real.joints[0].name == names[leg.joints[0]]), known.legs[0])
            distance = np.linalg.norm(data.site(site).xpos - _foot_position(real, angles))
            if distance > known.foot_tolerance:
                yield f"at the same joint angles, its foot {leg.name} lies {1000 * distance:.0f} mm from the real one"
            depth = abs(min(lowest_point(model, data, model.geom(geom).id) for geom in geoms) - real.sole)
            if not pose.any() and depth > _LEG_TOLERANCE:
                yield f"the sole of its foot {leg.name} lies {1000 * depth:.0f} mm from the real one"


def _foot_position(leg: Leg, angles: dict[str, float]) -> np.ndarray:
    """Forward kinematics: the foot is turned about each joint's axis, from the last joint to the first."""
    point = np.array(leg.foot)
    for joint in reversed(leg.joints):
        turn = Rotation.from_rotvec(angles[joint.name] * np.array(joint.axis))
        point = joint.anchor + turn.apply(point - joint.anchor)
    return point


def _wrong_ranges(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    """A wider range lets a policy drive into the real stops, and a narrower one lets it lean on stops that are not."""
    for name, (low, high) in zip(robot.joint_names, robot.joint_range, strict=True):
        ranges = known.joints[name].ranges
        if not any(np.allclose((low, high), span, rtol=0, atol=_RANGE_TOLERANCE) for span in ranges):
            real = "{:.2f} to {:.2f}".format(*ranges[0])
            yield f"its joint '{name}' has a range of {low:.2f} to {high:.2f} rad, and the real one {real}"


def _wrong_masses(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    least, most = known.mass
    if not least <= robot.mass <= most:
        yield f"it weighs {robot.mass:.1f} kg, and the real one {least:g} to {most:g} with its payload"
    for leg in known.legs:
        hip = leg.joints[0].name
        mass = robot.model.body_subtreemass[robot.model.joint(hip).bodyid[0]]
        if abs(mass / leg.mass - 1) > _LEG_MASS_TOLERANCE:
            yield f"its leg from '{hip}' on weighs {mass:.1f} kg, and the real one {leg.mass:.1f}"


def _wrong_torques(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    """The runner applies no limit of its own, so one that is much too low is as wrong as one that is too high."""
    for name, limit in zip(robot.joint_names, robot.torque_limit, strict=True):
        least, most = known.joints[name].torque
        if not _LEAST_TORQUE * least <= limit <= _MOST_TORQUE * most:
            yield f"the `torque_limit` of '{name}' is {limit:g} N m, and the real motor's {most:g}"


def _wrong_gains(robot: Robot, known: UnitreeRobot) -> Iterator[str]:
    for name, kp, kd in zip(robot.joint_names, robot.kp, robot.kd, strict=True):
        (most_kp, most_kd), least_kd = known.joints[name].most_gains, _LEAST_LEG_KD * _in_leg(name, known)
        if kp > most_kp:
            yield f"the `kp` of '{name}' is {kp:g}, over the {most_kp:g} that suit its motor"
        if not least_kd <= kd <= most_kd:
            yield f"the `kd` of '{name}' is {kd:g}, outside the {least_kd:g} to {most_kd:g} that suit its motor"


def _in_leg(name: str, known: UnitreeRobot) -> bool:
    return any(joint.name == name for leg in known.legs for joint in leg.joints)
