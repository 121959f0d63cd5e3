"""Reference clips laid end to end at the control rate, for AMP, for starts and for the warm start."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.rotations import quat_multiply, rotate_planar, yaw_of, yaw_quat
from ..robots import Robot
from ..robots.kinematics import Features
from .clip import Clip
from .feet import clip_contacts, sole_heights


class MotionLibrary:
    """Float32 arrays with a row per frame. Each frame is moved to the origin and turned to face +x."""

    def __init__(self, robot: Robot, clips: list[Clip], control_rate: float, fillers: Sequence[Clip] = ()) -> None:
        """`fillers` serve for starts and for the warm start, and are no part of the style."""
        styled, clips = len(clips), [clip.resampled(control_rate) for clip in (*clips, *fillers)]
        if short := [clip.name for clip in clips if clip.frames < 4]:
            raise InputError(f"clip '{short[0]}' is too short: it needs 4 frames at {control_rate:g} Hz.")
        velocities = [clip.qvel() for clip in clips]
        qpos, qvel = np.concatenate([clip.qpos for clip in clips]), np.concatenate(velocities)
        qacc = np.concatenate([np.gradient(velocity, 1 / control_rate, axis=0) for velocity in velocities])
        turn = -yaw_of(qpos[:, 3:7])
        qpos[:, :2], qpos[:, 3:7] = 0, quat_multiply(yaw_quat(turn), qpos[:, 3:7])
        qvel[:, :2], qacc[:, :2] = rotate_planar(qvel[:, :2], turn), rotate_planar(qacc[:, :2], turn)
        self.qpos, self.qvel, self.qacc = (array.astype(np.float32) for array in (qpos, qvel, qacc))

        features = Features(robot)
        self.kinematics = features.kinematics(self.qpos, self.qvel, self.qacc)
        self.features = features.amp(self.qpos, self.qvel, self.kinematics, self.qpos[:, 2])
        self.foot_height = sole_heights(robot, self.qpos).astype(np.float32)

        ends = np.cumsum([clip.frames for clip in clips])
        heights = np.split(self.foot_height, ends[:-1])
        self.down = np.concatenate([_down(clip, robot, height) for clip, height in zip(clips, heights, strict=True)])
        self.next = np.concatenate([end - c.frames + _successors(c) for c, end in zip(clips, ends, strict=True)])
        self.has_next = np.setdiff1d(np.arange(ends[-1]), ends - 1)  # frames that their clip goes on from
        self._styled = self.has_next[self.has_next < ends[styled - 1]]
        self.phase = np.concatenate([np.zeros(c.frames) if c.phase is None else c.phase % 1 for c in clips])
        measured = np.split(np.c_[qvel[:, :2], qvel[:, 5]], ends[:-1])
        commands = [_commands(clip, own, control_rate) for clip, own in zip(clips, measured, strict=True)]
        self.command = np.concatenate(commands).astype(np.float32)

    def pairs(self) -> np.ndarray:
        """(P, 2 F) features of consecutive frames; no pair spans two clips."""
        return np.concatenate([self.features[self._styled], self.features[self._styled + 1]], axis=1)


def _commands(clip: Clip, velocity: np.ndarray, rate: float) -> np.ndarray:
    """(T, 3) the command that a clip follows: the one it was made for, else its velocity averaged over a second."""
    if clip.command is not None:
        return np.tile(clip.command, (clip.frames, 1))
    frames, total = np.arange(clip.frames), np.cumsum(np.r_[np.zeros((1, 3)), velocity], axis=0)
    first, last = np.maximum(frames - int(rate / 2), 0), np.minimum(frames + int(rate / 2) + 1, clip.frames)
    return (total[last] - total[first]) / (last - first)[:, None]


def _successors(clip: Clip) -> np.ndarray:
    """(T,) the frame after each: a clip that keeps to a clock goes round its stride, any other stays on its last."""
    following = np.minimum(np.arange(clip.frames) + 1, clip.frames - 1)
    if clip.phase is not None and clip.phase[-1] - clip.phase[0] >= 0.9:
        following[-2:] = np.abs(clip.phase - (clip.phase[-1] - 1)).argmin()  # the last frame's velocity is one-sided
    return following


def _down(clip: Clip, robot: Robot, foot_height: np.ndarray) -> np.ndarray:
    """(T, feet) which feet carry weight. A generated clip's are right on the ground; captured ones hover."""
    return clip_contacts(clip, robot) if clip.command is None else foot_height < 0.004
