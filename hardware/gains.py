"""The PD gains under which a robot is played, from `kp=` and `kd=`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError, shown
from ..core.options import option
from ..robots import Robot
from ..robots.robot_file import per_joint


@dataclass
class GainOptions:
    kp: Any = option(None, "The stiffness on the robot, N m/rad: one number, or numbers by joint or pattern.")
    kd: Any = option(None, "The damping gain on the robot, N m s/rad, likewise.")

    def gain(self, key: str, robot: Robot) -> np.ndarray:
        """(J,) `kp` or `kd` as stated, and the robot's own for the joints that are not mentioned."""
        stated = getattr(self, key)
        given = stated if isinstance(stated, dict) else {} if stated is None else {"*": stated}
        least = 1e-6 if key == "kp" else 0
        if not all(type(value) in (int, float) and least <= value < math.inf for value in given.values()):
            raise InputError(
                f"{key} must be a positive number, or numbers by joint as in "
                f"""'{key}={{"*": 20, {robot.joint_names[-1]}: 40}}', not {shown(stated)}."""
            )
        return per_joint(given, key, robot.joint_names, getattr(robot, key))
