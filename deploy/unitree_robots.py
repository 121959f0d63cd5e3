"""The robots of Unitree's runner: the order of their motors in the SDK, and how to tell that a model is one of them."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..robots import Robot
from ..robots.anatomy import posed

_TOLERANCE = 0.005  # m; a Go1, whose joints have the Go2's names, is 16 mm off
_ALIGNED = 0.9  # cosine; a G1's shoulders lean by 16 degrees
# The axis of the base about which a joint turns while all angles are 0, by the last word of its name.
_AXES = {"hip": 0, "roll": 0, "thigh": 1, "calf": 1, "knee": 1, "elbow": 1, "pitch": 1, "yaw": 2}


@dataclass(frozen=True)
class UnitreeRobot:
    name: str
    motors: tuple[str | None, ...]  # joint names in the SDK's order; None is a slot without a motor
    landmarks: dict[str, tuple[float, float, float]]  # where joints lie in the base frame while all angles are 0, m

    @property
    def joints(self) -> set[str]:
        return set(filter(None, self.motors))


_G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_G1_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_G1 = (
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _G1_LEG),
    *(f"waist_{part}_joint" for part in ("yaw", "roll", "pitch")),
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _G1_ARM),
)
_G1_23_LACKS = ("waist_roll_joint", "waist_pitch_joint", "wrist_pitch_joint", "wrist_yaw_joint")
_G1_ANKLES = {"left_ankle_roll_joint": (0.0, 0.1185, -0.7569), "right_ankle_roll_joint": (0.0, -0.1185, -0.7569)}
ROBOTS = (
    UnitreeRobot(
        "Go2",
        tuple(f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")),
        {
            f"{end}{side}_calf_joint": (x, y, -0.213)
            for end, x in (("F", 0.1934), ("R", -0.1934))
            for side, y in (("L", 0.142), ("R", -0.142))
        },
    ),
    UnitreeRobot("G1 (29 joints)", _G1, _G1_ANKLES),
    UnitreeRobot("G1 (23 joints)", tuple(None if name.endswith(_G1_23_LACKS) else name for name in _G1), _G1_ANKLES),
)


def identify(robot: Robot) -> UnitreeRobot:
    """The Unitree robot that has this one's joints, by name, place and direction. Any other is refused."""
    names = set(robot.joint_names)
    nearest = min(ROBOTS, key=lambda known: len(known.joints ^ names))
    if fault := _misnamed(names, nearest) or _misplaced(robot, nearest):
        raise InputError(
            f"Unitree's runner cannot drive the robot '{robot.name}': {fault}. --for unitree serves the "
            f"{', '.join(known.name for known in ROBOTS)}; train on one of those, or leave --for out."
        )
    return nearest


def _misnamed(names: set[str], known: UnitreeRobot) -> str | None:
    if extra := sorted(names - known.joints):
        return f"a {known.name} has no joint '{extra[0]}'"
    if missing := sorted(known.joints - names):
        return f"it lacks the joint '{missing[0]}' of a {known.name}"
    return None


def _misplaced(robot: Robot, known: UnitreeRobot) -> str | None:
    data = posed(robot.model, np.zeros(len(robot.pose)))
    for name, place in known.landmarks.items():
        if (distance := np.linalg.norm(data.joint(name).xanchor - place)) > _TOLERANCE:
            return f"its joint '{name}' lies {1000 * distance:.0f} mm from where a {known.name} has it"
    for name in robot.joint_names:
        if data.joint(name).xaxis[_AXES[name.split("_")[-2]]] < _ALIGNED:
            return f"its joint '{name}' turns another way than that of a {known.name}"
    return None
