"""The facts about a robot that a recipe's formulas may use."""

import math

import numpy as np

from ..motion.ik import foot_frames
from ..robots import Robot
from ..robots.gains import GRAVITY
from .velocity.walk_test import size_scale


def _rolling_speed(robot: Robot) -> float:
    """The speed at which its wheels' motors give out, m/s: infinite if the file states none, and 0 without wheels."""
    wheels = [(leg.wheel, radius) for leg, radius in zip(robot.legs, robot.wheel_radius, strict=True)]
    return min((float(r * robot.motors.velocity_limit[w]) for w, r in wheels if w in robot.wheel_joints), default=0.0)


def robot_facts(robot: Robot) -> dict[str, float]:
    """The names that a `${formula:...}` may use, in SI units."""
    return {
        "height": float(robot.height),
        "mass": float(robot.model.body_mass.sum()),
        "legs": len(robot.legs),
        "stride_frequency": float(robot.stride_frequency),
        "step_height": float(robot.step_height),
        "action_force": _action_force(robot),
        "foot_room": float((robot.foot_room / np.maximum(robot.stance_width, 1e-9)).min()),
        "pace": math.sqrt(size_scale(robot)),
        "rolling_speed": _rolling_speed(robot),
        "fall_speed": math.sqrt(GRAVITY * robot.height),
        **dict(zip(("moves_forward", "moves_sideways", "turns"), map(bool, robot.free_axes), strict=True)),
    }


def _action_force(robot: Robot) -> float:
    """How much a unit of noise in a leg's actions changes its foot's load, as a share of that load in a trot."""
    joints = np.intersect1d(robot.leg_drivers[0], robot.servo_joints)
    rise = foot_frames(robot, robot.standing_qpos[None])["jacobian"][0, 0, 2, 6:]
    lever = rise @ robot.linkage.transmission(robot.pose[None])[0][:, joints].astype(rise.dtype)
    lift, give = np.linalg.norm(lever * robot.action_scale[joints]), (lever**2 / robot.kp[joints]).sum()
    return float(lift / max(give, 1e-12) / (robot.mass * GRAVITY / (len(robot.legs) / 2)))
