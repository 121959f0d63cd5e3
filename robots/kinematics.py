"""From joint states to what rewards and AMP look at, by one compiled kernel for clips and rollouts alike."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import as_rows
from ..dynamics import fuse
from . import Robot


@dataclass
class Kinematics:
    """Float32 arrays with a row per state. They are column-major, so NumPy's inner loops run along the states."""

    rotation: np.ndarray  # (B, 3, 3) base to world
    linear: np.ndarray  # (B, 3) base velocity, base frame
    foot_pos: np.ndarray  # (B, feet, 3) world
    foot_vel: np.ndarray  # (B, feet, 3) world; for a wheel, of its rim's lowest point, which rests while it rolls
    foot_local: np.ndarray  # (B, feet, 3) from the base, base frame
    inverse_dynamics: np.ndarray  # (B, nv) the forces that the motion takes, were there no contact


class Features:
    """Kinematics and AMP features of one robot."""

    def __init__(self, robot: Robot) -> None:
        outputs = ["frame_pos", "frame_rot", "frame_vel", "rnea"]
        self.kernel = fuse(robot.dynamics, outputs, frames=[f"body:{robot.base}", *robot.foot_sites])
        self._radius = robot.wheel_radius.astype(np.float32) if robot.has_wheels else None
        self._angles, self._speeds = 7 + robot.servo_joints, np.r_[3:6, 6 + robot.motor_joints]

    def kinematics(self, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> Kinematics:
        out = self.kernel.numpy(*(np.ascontiguousarray(values) for values in (qpos, qvel, qacc)))
        parts = out["frame_rot"][:, 0], out["frame_pos"][:, 1:], out["frame_vel"][:, 1:, :3], out["rnea"]
        rotation, feet, foot_vel, forces = (np.array(part, order="F") for part in parts)
        if self._radius is not None:
            foot_vel += _cross(out["frame_vel"][:, 1:, 3:], to_rim(out["frame_rot"][:, 1:], self._radius))
        world = np.empty((len(qpos), feet.shape[1] + 1, 3), feet.dtype, order="F")
        world[:, 0], world[:, 1:] = qvel[:, :3], feet - qpos[:, None, :3]
        local = np.einsum("nfi,nij->nfj", world, rotation, order="F")
        return Kinematics(rotation, local[:, 0], feet, foot_vel, local[:, 1:], forces)

    def amp(self, qpos: np.ndarray, qvel: np.ndarray, kinematics: Kinematics, height: np.ndarray) -> np.ndarray:
        """(B, S + M + 3 feet + 7): servos' angles, angular and motors' velocities, feet, linear velocity, height."""
        feet = kinematics.foot_local.swapaxes(0, 1)
        return as_rows([qpos[:, self._angles], qvel[:, self._speeds], *feet, kinematics.linear, height[:, None]])


def to_rim(rotation: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """(B, feet, 3) from each wheel's centre to its lowest point, given the world rotations of the foot sites."""
    axle, tilt = rotation[..., 2], rotation[..., 2:, 2]
    return (axle * tilt - np.array([0, 0, 1], np.float32)) * radius[:, None] / np.sqrt(np.maximum(1 - tilt**2, 1e-4))


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`np.cross`, in operations that can be traced."""
    return first[..., [1, 2, 0]] * second[..., [2, 0, 1]] - first[..., [2, 0, 1]] * second[..., [1, 2, 0]]
