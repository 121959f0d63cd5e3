"""The facts about a robot that a recipe's formulas may use."""

import math

from ..robots import Robot
from ..robots.gains import GRAVITY
from .velocity.walk_test import size_scale


def robot_facts(robot: Robot) -> dict[str, float]:
    """The names that a `${formula:...}` may use, in SI units."""
    return {
        "height": float(robot.height),
        "mass": float(robot.model.body_mass.sum()),
        "legs": len(robot.legs),
        "stride_frequency": float(robot.stride_frequency),
        "step_height": float(robot.step_height),
        "pace": math.sqrt(size_scale(robot)),
        "fall_speed": math.sqrt(GRAVITY * robot.height),
        **dict(zip(("moves_forward", "moves_sideways", "turns"), map(bool, robot.free_axes), strict=True)),
    }
