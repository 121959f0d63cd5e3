"""The facts about a robot that a recipe's formulas may use."""

import math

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
        "pace": math.sqrt(size_scale(robot)),
        "rolling_speed": _rolling_speed(robot),
        "fall_speed": math.sqrt(GRAVITY * robot.height),
        **dict(zip(("moves_forward", "moves_sideways", "turns"), map(bool, robot.free_axes), strict=True)),
    }
