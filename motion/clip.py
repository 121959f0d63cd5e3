"""A motion clip: poses of one robot at a fixed rate."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.rotations import quat_multiply
from ..robots import Robot


@dataclass(frozen=True, eq=False)
class Clip:
    """A motion of one robot, in MuJoCo's coordinates: z up, the ground at 0, metres and radians."""

    name: str
    fps: float
    qpos: np.ndarray  # (T, 7 + J) float64: root position, wxyz quaternion, joint angles
    joint_names: list[str]
    phase: np.ndarray | None = None  # (T,) strides since the start, for clips that keep to a gait clock
    command: np.ndarray | None = None  # (3,) the forward, sideways and yaw velocity that the clip was made for

    @property
    def frames(self) -> int:
        return len(self.qpos)

    @property
    def duration(self) -> float:
        """The time from the first frame to the last, s."""
        return (self.frames - 1) / self.fps

    def qvel(self) -> np.ndarray:
        """(T, 6 + J) by central differences; the root's angular velocity is in its own frame."""
        quat = self.qpos[:, 3:7]
        turn = quat_multiply(quat[:-1] * [1, -1, -1, -1], quat[1:])
        turn = np.where(turn[:, :1] < 0, -turn, turn)
        sine = np.linalg.norm(turn[:, 1:], axis=1, keepdims=True)
        rotation = turn[:, 1:] * 2 * np.arctan2(sine, turn[:, :1]) / np.maximum(sine, 1e-12)
        moved = np.diff(self.qpos, axis=0)
        steps = np.concatenate([moved[:, :3], rotation, moved[:, 7:]], axis=1) * self.fps
        return np.concatenate([steps[:1], (steps[:-1] + steps[1:]) / 2, steps[-1:]])

    def resampled(self, fps: float) -> "Clip":
        """The clip at another rate: linear in positions and angles, normalised-linear in the quaternion."""
        if abs(fps - self.fps) < 1e-9:
            return self
        qpos = self.qpos.copy()
        flips = np.cumprod(np.where((qpos[1:, 3:7] * qpos[:-1, 3:7]).sum(axis=1) < 0, -1, 1))
        qpos[1:, 3:7] *= flips[:, None]
        old, new = np.arange(self.frames) / self.fps, np.arange(int(self.duration * fps + 1e-9) + 1) / fps
        qpos = np.stack([np.interp(new, old, column) for column in qpos.T], axis=1)
        qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        phase = None if self.phase is None else np.interp(new, old, self.phase)
        return replace(self, fps=fps, qpos=qpos, phase=phase)

    def mirrored(self, robot: Robot) -> "Clip":
        """Left and right exchanged. The robot must have a mirror map."""
        assert robot.mirror is not None
        partner, sign = robot.mirror
        joints = robot.pose + sign * (self.qpos[:, 7:] - robot.pose)[:, partner]
        return replace(
            self,
            qpos=np.concatenate([self.qpos[:, :7] * [1, -1, 1, 1, -1, 1, -1], joints], axis=1),
            phase=None if self.phase is None else self.phase + 0.5,
            command=None if self.command is None else self.command * [1, -1, -1],
        )
