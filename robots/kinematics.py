"""From joint states to what rewards and AMP look at, by one compiled kernel for clips and rollouts alike."""

from dataclasses import dataclass

import numpy as np

from ..dynamics import fuse
from . import Robot


@dataclass
class Kinematics:
    """Float32 arrays with a row per state."""

    rotation: np.ndarray  # (B, 3, 3) base to world
    linear: np.ndarray  # (B, 3) base velocity, base frame
    foot_pos: np.ndarray  # (B, feet, 3) world
    foot_vel: np.ndarray  # (B, feet, 3) world
    foot_local: np.ndarray  # (B, feet, 3) from the base, base frame
    inverse_dynamics: np.ndarray  # (B, nv) the forces that the motion takes, were there no contact


class Features:
    """Kinematics and AMP features of one robot."""

    def __init__(self, robot: Robot) -> None:
        outputs = ["frame_pos", "frame_rot", "frame_vel", "rnea"]
        self.kernel = fuse(robot.dynamics, outputs, frames=[f"body:{robot.base}", *robot.foot_sites])

    def kinematics(self, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> Kinematics:
        out = self.kernel.numpy(qpos, qvel, qacc)
        rotation, feet = np.ascontiguousarray(out["frame_rot"][:, 0]), out["frame_pos"][:, 1:]
        local = np.concatenate([qvel[:, None, :3], feet - qpos[:, None, :3]], axis=1) @ rotation
        return Kinematics(rotation, local[:, 0], feet, out["frame_vel"][:, 1:, :3], local[:, 1:], out["rnea"])

    @staticmethod
    def amp(qpos: np.ndarray, qvel: np.ndarray, kinematics: Kinematics, height: np.ndarray) -> np.ndarray:
        """(B, 2 J + 3 feet + 7): joint angles, angular and joint velocities, feet, linear velocity, height."""
        feet = kinematics.foot_local.reshape(len(qpos), -1)
        return np.concatenate([qpos[:, 7:], qvel[:, 3:], feet, kinematics.linear, height[:, None]], axis=1)
