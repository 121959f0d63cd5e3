"""The velocity task: hold a commanded forward, sideways and yaw velocity, in time with a gait clock if there is one."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..rollout import Policy, Trajectory, follow, held
from ..task import Setup, Task
from . import walk_test
from .commands import command_bounds
from .config import CommandConfig, TaskConfig
from .road_report import describe_road
from .road_test import after_walk_test

if TYPE_CHECKING:
    from ..environment import Env


def draw_commands(config: CommandConfig, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) forward, sideways and yaw commands."""
    low, high = command_bounds(config)
    share = ((rng.random((count, 3)) - config.ends / 2) / (1 - config.ends)).clip(0, 1)
    return (low + (high - low) * share) * (rng.random((count, 1)) >= config.standing)


class Velocity(Task):
    Settings = TaskConfig
    command_size, command_signs = 3, (1, -1, -1)

    def __init__(self, env: "Env") -> None:
        super().__init__(env)
        gait, self.library = env.setup.gait, env.setup.library
        self.start_phase = np.zeros(env.num_envs)
        self.command_end = np.zeros(env.num_envs, np.int64)  # the step of the episode at which it changes
        self._strides_per_step = self.robot.stride_frequency * (gait.tempo if gait else 1) * env.dt

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.command[ids] = self._draw_commands(len(ids))
        return self.start_at(ids, self.rng.integers(len(self.library.qpos), size=len(ids)) if self.library else None)

    def start_at(self, ids: np.ndarray, frames: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Most robots start at these frames of the library, with their commands; the rest start standing."""
        qpos, qvel = super().start(ids)
        self.start_phase[ids] = self.rng.random(len(ids))
        if frames is not None and (library := self.library):
            self.start_phase[ids] = library.phase[frames]
            rows = np.flatnonzero(self.rng.random(len(ids)) < self.settings.reference_starts)
            frames = frames[rows]
            qpos[rows], qvel[rows] = library.qpos[frames], library.qvel[frames]
            qpos[rows, 2] -= np.minimum(library.foot_height[frames].min(axis=1), 0)  # feet may be underground
            allowed = self._allowed(library.command[frames])
            self.command[ids[rows[allowed]]] = library.command[frames[allowed]]
        return qpos, qvel

    def _allowed(self, commands: np.ndarray) -> np.ndarray:
        """(n,) bool. A clip, or its mirror image, may move in ways that the ranges never ask for."""
        config = self.settings.commands
        low, high = command_bounds(config).astype(np.float32)
        within = ((commands >= low) & (commands <= high)).all(axis=1)
        return within | config.from_clips | (~commands.any(axis=1) & (config.standing > 0))

    def begin(self, ids: np.ndarray) -> None:
        self.command_end[ids] = self.env.draw_steps(self.settings.commands.hold, len(ids))

    def update(self) -> None:
        if len(ids := np.flatnonzero(self.state.steps >= self.command_end)):
            self.command[ids] = self._draw_commands(len(ids))
            self.command_end[ids] += self.env.draw_steps(self.settings.commands.hold, len(ids))

    def _draw_commands(self, count: int) -> np.ndarray:
        if self.settings.commands.from_clips and self.library:
            return self.library.command[self.rng.integers(len(self.library.command), size=count)]
        return draw_commands(self.settings.commands, count, self.rng)

    def phase(self) -> np.ndarray:
        return (self.start_phase + self.state.steps * self._strides_per_step) % 1

    def set_phase(self, phase: np.ndarray) -> None:
        """Put the gait clocks at (N,) `phase`."""
        self.start_phase[:] = phase - self.state.steps * self._strides_per_step

    def stuck(self) -> np.ndarray:
        """Who makes less than a third of a brisk command's speed."""
        command, velocity = self.command[:, :2], self.state.kinematics.linear[:, :2]
        wanted = np.vecdot(command, command)
        return (wanted > 0.3**2) & (np.vecdot(command, velocity) < wanted / 3)

    def scalars(self) -> dict[str, float]:
        error = self.state.kinematics.linear[:, :2] - self.command[:, :2]
        return {"train/tracking_error": float(np.sqrt(np.vecdot(error, error).mean()))}

    def probe(self, policy: Policy, seconds: float) -> Trajectory:
        """Forward and back, at the speed of the jitter test."""
        env = self.env
        env.stand(np.arange(env.num_envs))
        commands = np.resize([[0.5, 0, 0], [-0.5, 0, 0]], self.command.shape)
        return follow(policy, env, held(commands, seconds, env.dt), fell=self.failed)

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
        return after_walk_test(walk_test.evaluate(policy, setup, seed)[0], policy, setup, seed)

    @classmethod
    def describe(cls, result: dict[str, Any]) -> str:
        return f"{walk_test.describe(result)}\n{describe_road(result)}"
