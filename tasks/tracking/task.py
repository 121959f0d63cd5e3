"""The tracking task: move as a clip does, frame by frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import look_up
from ...core.errors import InputError
from ...motion import Clip
from ...motion.trajopt import load_plan
from ...robots import Robot
from ..clips import read_clip
from ..environment import Env
from ..rollout import Policy, Trajectory, record
from ..task import Setup, Task
from ..teacher import WarmStart
from . import terms  # noqa: F401  which registers them
from .clearance import Clearance
from .config import TrackingConfig
from .reference import Reference
from .success import describe_tracking, tracking_test
from .teacher import PlanTeacher

MAX_HEIGHT_ERROR, MAX_TILT_ERROR = 0.25, 0.8  # m; of the vertical part of gravity
SPEED_SCALE = 0.1  # of the joint velocities in the command
_FROM_THE_START, _EVENLY = 0.1, 0.4  # shares of training's episodes; the rest start where episodes have failed
_MEMORY = 2000  # episodes over which a failure is forgotten
_JOINT_SCATTER, _SPEED_SCATTER = 0.05, 0.15  # of a randomised start: rad; m/s and rad/s


class Tracking(Task):
    """The reference's next frame: its joint angles less default_pose, rad, then 0.1 times its joint velocities."""

    Settings = TrackingConfig
    recipe = "tracking"
    actions_from = "reference"
    ends_by_itself = True
    repeats = True  # no step starts at the last frame, so the critic's value of it would be free to diverge
    DERIVED = ("errors", "_compared")
    pass_text, fail_text = "follows its clip", "does not follow its clip"

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if env.ground or env.setup.clip is None:
            raise InputError("the tracking task needs task.clip, and a flat floor; leave task.terrain out.")
        robot, count = self.robot, env.num_envs
        robot.require_servos("the tracking task", allow=("passive",))
        self.reference = reference = Reference(robot, env.setup.clip, 1 / env.dt)
        joints, speeds = reference.qpos[:, 7:], reference.qvel[:, 6:]
        # By frame. With the second part of the targets, the PD controller does not brake the reference's own motion.
        self.tables = {
            "command": np.c_[joints - robot.pose, SPEED_SCALE * speeds].astype(np.float32),
            "targets": (joints + robot.kd / np.where(robot.kp, robot.kp, 1) * speeds).astype(np.float32),
        }
        self.command = np.zeros((count, 2 * len(robot.pose)), np.float32, order="F")
        self.first, self.origin = np.zeros(count, np.int64), np.zeros((count, 2), np.float32)
        self._second = round(1 / env.dt)
        self.failures = np.zeros(-(-reference.last // self._second))  # by second of the clip
        self.failed_at = np.zeros(count, np.int64)  # the frame of a failure that is not yet counted there, or 0
        self._compared = None

    @cached_property
    def clearance(self) -> Clearance:
        """Only training's reward needs it."""
        return Clearance(self.robot, self.reference.qpos)

    def frames(self, ahead: int = 0) -> np.ndarray:
        """(N,) the frame at which each robot should be, so many steps from now."""
        return np.minimum(self.first + self.state.steps + ahead, self.reference.last)

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training starts anywhere in the clip, and everything else at its first frame."""
        return self.start_at(ids, self._draw_frames(ids) if self.env.training else np.zeros(len(ids), np.int64))

    def note_ends(self, count: int) -> None:
        self.failures *= (1 - 1 / _MEMORY) ** count
        np.add.at(self.failures, (self.failed_at[self.failed_at > 0] - 1) // self._second, 1)
        self.failed_at[:] = 0

    def _draw_frames(self, ids: np.ndarray) -> np.ndarray:
        self.note_ends(len(ids))
        weights, last = self.failures + 1e-3, self.reference.last
        seconds = self.rng.choice(len(weights), len(ids), p=weights / weights.sum())
        # A failure's cause lies before it, perhaps in the second before.
        hard = self.rng.integers(
            np.maximum((seconds - 1) * self._second, 0), np.minimum((seconds + 1) * self._second, last)
        )
        kind = self.rng.random(len(ids))
        return np.where(kind < _EVENLY, self.rng.integers(last, size=len(ids)), hard) * (kind < 1 - _FROM_THE_START)

    def start_at(self, ids: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.first[ids] = frames
        qpos, qvel = self.reference.qpos[frames].astype(float), self.reference.qvel[frames].astype(float)
        qpos[:, :2], qpos[:, 2] = 0, qpos[:, 2] + self.reference.sunk[frames]
        if self.env.randomization:
            qpos[:, 7:] += self.rng.uniform(-_JOINT_SCATTER, _JOINT_SCATTER, qpos[:, 7:].shape)
            qvel[:, :6] += self.rng.uniform(-_SPEED_SCATTER, _SPEED_SCATTER, (len(ids), 6))
        qpos[:, 7:] = qpos[:, 7:].clip(*self.robot.joint_range.T)
        return qpos, qvel

    def begin(self, ids: np.ndarray) -> None:
        state, frames = self.state, self.first[ids]
        self.origin[ids] = state.qpos[ids, :2] - self.reference.qpos[frames, :2]
        fresh = self.reference.compare(frames, state.qpos[ids], state.qvel[ids], self.origin[ids])
        for name, values in vars(fresh).items():
            getattr(self.errors, name)[..., ids] = values

    def forget(self) -> None:
        self.failures[:] = self.failed_at[:] = self.state.steps[:] = 0

    def sense(self) -> None:
        state = self.state
        self.command[:] = look_up(self.tables["command"], self.frames(1))
        if self._compared is not state.kinematics:  # which is new after a step, and kept by a reset
            self._compared = state.kinematics
            self.errors = self.reference.compare(self.frames(), state.qpos, state.qvel, self.origin)
            np.copyto(self.failed_at, self.frames(), where=self.failed() & (state.steps > 0))

    def action_origin(self) -> np.ndarray:
        return look_up(self.tables["targets"], self.frames(1))

    def ghost(self) -> np.ndarray:
        qpos = self.reference.qpos[self.frames()]
        qpos[:, :2] += self.origin
        return qpos

    def failed(self) -> np.ndarray:
        heights = np.abs(self.errors.position[2, : self.reference.ends]).max(axis=0)
        return (heights > MAX_HEIGHT_ERROR) | (np.abs(self.errors.tilt) > MAX_TILT_ERROR)

    def finished(self) -> np.ndarray:
        return self.frames() == self.reference.last

    def scalars(self) -> dict[str, float]:
        return {"train/body_error": float(self.errors.body_distance().mean())}

    def probe(self, policy: Policy, seconds: float) -> Trajectory:
        env, ids = self.env, np.arange(self.env.num_envs)
        env.reset(ids, *self.start_at(ids, ids * self.reference.last // (2 * len(ids))))
        self.begin(ids)
        return record(policy, env, round(seconds / env.dt), lambda _: None, self.failed)

    @classmethod
    def check_settings(cls, config: Any) -> None:
        if not config.task.clip:
            raise InputError("the tracking task needs a clip; add task.clip=FILE.")
        if config.amp.clips:
            raise InputError("'amp.clips' has no effect on the tracking task, whose clip is task.clip; leave it out.")

    @classmethod
    def clip_paths(cls, config: Any) -> list[str]:
        return [config.task.clip]

    @classmethod
    def read_clips(cls, config: Any, robot: Robot, trust: bool = False) -> list[Clip]:
        task, rate = config.task, config.task.physics.control_rate
        try:
            clip = read_clip(task.clip, robot, task.read, trust)
        except InputError as error:  # which offers its options under the name that they have for AMP
            raise InputError(str(error).replace("(amp.read.", "(task.read.")) from None
        if clip.duration * rate < 3:
            raise InputError(f"{task.clip} is too short to track: it needs 4 frames at {rate:g} Hz.")
        return [clip]

    @classmethod
    def clip_extras(cls, config: Any, clip: Clip) -> dict[str, np.ndarray] | None:
        plan = load_plan(config.task.clip, clip)
        return plan and plan.extras()

    @classmethod
    def finish_setup(cls, setup: Setup, config: Any, clips: Sequence[Clip], files: Sequence[Path]) -> Setup:
        return replace(setup, clip=clips[0] if clips else None, plan=load_plan(files[0], clips[0]) if files else None)

    @classmethod
    def warm_start(cls, config: Any, setup: Setup) -> WarmStart | None:
        return WarmStart(PlanTeacher, config.task.warm_start) if setup.plan and config.task.warm_start else None

    def export_metadata(self) -> dict[str, Any]:
        """A row for each control step. `qpos` and `qvel` are MuJoCo's, for the base frame of `base.rotation`."""
        motors, qpos, qvel = self.robot.motor_joints, self.reference.qpos, self.reference.qvel
        tables = self.tables | {"targets": self.tables["targets"][:, motors]}
        tables |= {"qpos": qpos[:, np.r_[:7, 7 + motors]], "qvel": qvel[:, np.r_[:6, 6 + motors]]}
        return {"reference": {name: values.astype(float).round(6).tolist() for name, values in tables.items()}}

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
        return tracking_test(policy, setup, seed)

    @classmethod
    def describe(cls, result: dict[str, Any]) -> str:
        return describe_tracking(result)
