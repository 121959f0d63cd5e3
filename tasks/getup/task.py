"""The task of getting up: dropped any way round, come to stand."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..environment import Env
from ..rollout import Policy
from ..state import State
from ..task import Setup, Task
from ..terms.rewards import reward
from .config import GetupConfig

DROP_HEIGHT = 0.5  # m
TIME_LIMIT, STAY_SECONDS = 5.0, 1.0
_UPRIGHT, _TALL = math.cos(math.radians(15)), 0.8


class Getup(Task):
    """Getting up from any pose. There is no command, and an episode is over once the robot has stood for a second."""

    Settings = GetupConfig
    recipe = "getup"
    actions_from = "joints"

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if self.robot.is_biped:
            raise InputError(
                f"getup needs four legs or more, and {self.robot.name} has two; track a clip of it instead."
            )
        self.last_down = np.zeros(env.num_envs, np.int64)  # the last step of the episode at which it did not stand

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (qpos, qvel), robot, count = super().start(ids), self.robot, len(ids)
        low, high = np.where(np.isfinite(robot.joint_range), robot.joint_range, robot.pose[:, None] + [-np.pi, np.pi]).T
        dropped = self.rng.random(count) >= self.settings.upright_starts * self.env.training
        turn = self.rng.normal(size=(count, 4))
        turn /= np.linalg.norm(turn, axis=1, keepdims=True)
        scatter = self.rng.uniform(low, high, (count, len(low))) - robot.pose
        qpos[:, 7:] += scatter * np.where(dropped, 1, 0.2)[:, None]
        qpos[dropped, 2], qpos[dropped, 3:7] = DROP_HEIGHT, turn[dropped]
        feet = self.env.sensing.features.kinematics(*(x.astype(np.float32) for x in (qpos, qvel, qvel))).foot_pos
        qpos[:, 2] -= np.minimum((feet[..., 2] - robot.stance[:, 2]).min(axis=1), 0)  # a long leg may reach the ground
        return qpos, qvel

    def begin(self, ids: np.ndarray) -> None:
        self.last_down[ids] = 0

    def sense(self) -> None:
        state = self.state
        stands = (state.gravity[:, 2] < -_UPRIGHT) & (state.height >= _TALL * self.robot.height)
        self.last_down = np.where(stands, self.last_down, state.steps)

    def action_origin(self) -> np.ndarray:
        return self.state.qpos[:, 7:] + self.env.sensors.encoder_offset

    def failed(self) -> np.ndarray:
        return np.zeros(len(self.last_down), bool)

    def succeeded(self) -> np.ndarray:
        return self.state.steps - self.last_down >= round(STAY_SECONDS / self.env.dt)

    def finished(self) -> np.ndarray:
        return self.succeeded()

    def scalars(self) -> dict[str, float]:
        return {"train/standing": float((self.last_down < self.state.steps).mean())}

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
        settings = replace(setup.settings, episode_seconds=TIME_LIMIT + STAY_SECONDS)
        return super().test(policy, replace(setup, settings=settings), seed)


def _nearly_upright(s: State) -> np.ndarray:
    """1 when upright, falling to 0 at a tilt of 60 degrees."""
    return np.maximum(-2 * s.gravity[:, 2] - 1, 0)


@reward
def getup_upright(s: State) -> np.ndarray:
    """1 less the trunk's tilt as a share of a half turn. Unlike its cosine, it has a slope on the back too."""
    return np.arccos(np.clip(s.gravity[:, 2], -1, 1)) / np.pi


@reward
def getup_height(s: State) -> np.ndarray:
    """The share of the standing height, up to 1, once nearly upright."""
    return np.minimum(s.height / s.robot.height, 1) * _nearly_upright(s)


@reward
def getup_pose(s: State) -> np.ndarray:
    """Closeness to the standing pose, 1 / (1 + the squared distance in rad), once nearly upright."""
    return _nearly_upright(s) / (1 + np.einsum("nj,nj->n", s.joint_offset, s.joint_offset))
