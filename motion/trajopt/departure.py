"""Whether a motion still follows its reference, and if not, when and how it left."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ...robots import Robot
from .states import turn_between

_TURN = np.radians(50)
_HEIGHT = 0.35  # as a share of the standing height, or of the reference's in a jump
_DRIFT = 1.0  # in leg lengths


@dataclass(frozen=True)
class Departure:
    frame: int
    time: float  # s
    reason: str

    def __str__(self) -> str:
        return f"at {self.time:.2f} s {self.reason}"


def furthest_from(qpos: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """The base's largest distance, m, and turn, degrees, between poses (T, nq) and `reference`."""
    distances = np.linalg.norm(qpos[:, :3] - reference[:, :3], axis=1)
    turns = np.linalg.norm(turn_between(reference[:, 3:7], qpos[:, 3:7]), axis=1)
    return float(distances.max()), float(np.degrees(turns.max()))


def find_departure(
    robot: Robot, model: mujoco.MjModel, qpos: np.ndarray, reference: np.ndarray, rate: float, first: int = 0
) -> Departure | None:
    """The first of the poses (T, nq) that has fallen or strayed from `reference`. Both begin at frame `first`."""
    data, offsets = mujoco.MjData(model), qpos[:, :3] - reference[:, :3]
    turns = np.linalg.norm(turn_between(reference[:, 3:7], qpos[:, 3:7]), axis=1)
    legs = {int(model.jnt_bodyid[joint + 1]) for leg in robot.legs for joint in leg.joints}
    legs |= {int(model.body_weldid[leg.body]) for leg in robot.legs}

    def grounded(pose: np.ndarray) -> set[int]:
        """The bodies on the ground, apart from the legs."""
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = model.body_weldid[model.geom_bodyid[data.contact.geom]]
        return {int(pair.max()) for pair in pairs if pair.min() == 0} - legs

    def fault(frame: int) -> str | None:
        height, drift = offsets[frame, 2], np.linalg.norm(offsets[frame, :2])
        if not np.isfinite(qpos[frame]).all():
            return "the simulation diverges"
        if (bodies := grounded(qpos[frame])) and not grounded(reference[frame]):
            return f"'{model.body(min(bodies)).name}' hits the ground"
        if turns[frame] > _TURN:
            return f"the base is turned {np.degrees(turns[frame]):.0f}° from the reference"
        if abs(height) > _HEIGHT * max(robot.height, reference[frame, 2]):
            return f"the base is {abs(height):.2f} m too {'high' if height > 0 else 'low'}"
        if drift > _DRIFT * robot.legs[0].length:
            return f"the base is {drift:.2f} m off its path"
        return None

    for frame in range(len(qpos)):
        if reason := fault(frame):
            return Departure(first + frame, (first + frame) / rate, reason)
    return None
