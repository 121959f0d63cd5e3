"""The velocity task: hold a commanded forward, sideways and yaw velocity, in time with a gait clock if there is one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import look_up
from ...core.errors import InputError
from ...motion import Clip, Gait, MotionLibrary
from ...robots import Robot
from ..clips import clips_memory
from ..environment import Env
from ..rollout import Policy, Trajectory, follow, held
from ..task import CommandRanges, Recipe, Result, Setup, Task
from ..teacher import WarmStart
from . import ranking, references, walk_test
from .commands import AXES, SpeedLimits, command_bounds, draw_commands, trained_bounds, trained_to_stand
from .config import TaskConfig
from .road_report import describe_road
from .road_test import after_walk_test
from .teacher import ClipTeacher

log = logging.getLogger(__name__)


class Velocity(Task):
    Settings = TaskConfig
    command_size, command_signs = 3, (1, -1, -1)
    pass_text, fail_text = "is roadworthy", "is not roadworthy"
    ranking_rule = ranking.RULE

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.library = env.setup.library
        self.command_end = np.zeros(env.num_envs, np.int64)  # the step of the episode at which it changes
        # Sums over the episode, on terrain: the planar command times the velocity, and times itself.
        self.made, self.wanted = np.zeros(env.num_envs, np.float32), np.zeros(env.num_envs, np.float32)
        self._limits = SpeedLimits(self.settings.commands)
        self.speed_limit = self._limits.first(env.num_envs)  # of each robot's commands in training, m/s

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.command[ids] = self._draw_commands(len(ids), self.rng)
        return self.start_at(ids, self._draw_frames(len(ids), self.rng) if self.library else None)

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
        self.made[ids] = self.wanted[ids] = 0
        self.command_end[ids] = self.env.steps_within(self.settings.commands.hold, self.rng.random(len(ids)))

    def update(self) -> None:
        due, rng = self.state.steps >= self.command_end, self.env.step_rng
        if self.env.curriculum:
            self.made += np.vecdot(self.command[:, :2], self.state.kinematics.linear[:, :2])
            self.wanted += np.vecdot(self.command[:, :2], self.command[:, :2])
        limited = self.env.training and self._limits.grow
        if limited:
            earned = self._limits.earned(self.command, self.state.kinematics.linear)
            self.speed_limit[:] = np.maximum(self.speed_limit, earned * due)
        np.copyto(self.command, self._draw_commands(len(due), rng), where=due[:, None])
        if limited:
            self.command[:, :2] = self._limits.cut(self.command[:, :2], self.speed_limit)
        self.command_end += due * self.env.steps_within(self.settings.commands.hold, rng.random(len(due)))

    def forget(self) -> None:
        self.speed_limit[:] = self._limits.first(len(self.speed_limit))

    def _draw_commands(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.settings.commands.from_clips and self.library:
            return look_up(self.library.command, self._draw_frames(count, rng))
        return draw_commands(self.settings.commands, count, rng)

    def _draw_frames(self, count: int, rng: np.random.Generator) -> np.ndarray:
        assert self.library
        return (rng.random(count) * len(self.library.qpos)).astype(np.intp)

    def stuck(self) -> np.ndarray:
        """Who has made less than half of what brisk commands have asked for in this episode."""
        return (self.wanted > 0.3**2 * self.state.steps) & (self.made < self.wanted / 2)

    def scalars(self) -> dict[str, float]:
        error = self.state.kinematics.linear[:, :2] - self.command[:, :2]
        scalars = {"train/tracking_error": float(np.sqrt(np.vecdot(error, error).mean()))}
        if self._limits.grow:
            scalars["curriculum/commands"] = float(self.speed_limit.mean()) / self._limits.full
        return scalars

    def probe(self, policy: Policy, seconds: float) -> Trajectory:
        """Under the commands of the jitter test."""
        env = self.env
        env.reset(np.arange(env.num_envs))
        commands = np.resize(walk_test.jitter_commands(env.setup), self.command.shape)
        return follow(policy, env, held(commands, seconds, env.dt), fell=self.failed)

    # Settings, clips and the teacher

    @classmethod
    def choose_recipe(cls, robot: Robot, config_under: Callable[[Recipe], Any]) -> Recipe:
        """That for two legs or for more, with the changes for a run without a warm start. A subclass may name one."""
        if cls.recipe is not Task.recipe:
            return cls.recipe
        if fixed := [axis for axis, free in zip(AXES, robot.free_axes, strict=True) if not free]:
            log.info(f"{robot.name} has no joints to move {' or '.join(fixed)}, so by default it is not asked to.")
        amp = config_under(name := "biped" if robot.is_biped else "velocity").amp
        return name if amp.weight and amp.warm_start else f"{name}_no_warm_start"

    @classmethod
    def check_settings(cls, config: Any) -> None:
        if not config.amp.gaits:
            raise InputError("'amp.gaits' is empty; name a gait, or set amp.weight=0 to train without clips.")
        if config.task.commands.from_clips and not (config.amp.clips or config.amp.weight):
            raise InputError("'task.commands.from_clips' needs clips; set amp.clips.")

    @classmethod
    def fit_to_clips(cls, config: Any, robot: Robot, clips: list[Clip]) -> tuple[dict[str, Any], list[Clip]]:
        return references.fit_clock(config, robot, clips)

    @classmethod
    def tests_need_clips(cls, config: Any) -> bool:
        return config.task.commands.from_clips

    @classmethod
    def make_gait(cls, config: Any, robot: Robot) -> Gait | None:
        clocked = not config.amp.clips if config.task.clock is None else config.task.clock
        return references.clock_gait(config, robot) if clocked else None

    @classmethod
    def make_library(cls, config: Any, robot: Robot, clips: Sequence[Clip]) -> MotionLibrary | None:
        return references.velocity_library(config, robot, clips) if _uses_clips(config) else None

    @classmethod
    def library_memory(cls, config: Any, robot: Robot, clips: Sequence[Clip]) -> dict[str, float]:
        if not _uses_clips(config):
            return {}
        return clips_memory(config, robot, clips) | references.generator_memory(config, robot, clips)

    @classmethod
    def finish_setup(cls, setup: Setup, config: Any, clips: Sequence[Clip], files: Sequence[Path]) -> Setup:
        """Clips that only give commands are not started from."""
        return setup if config.amp.weight else replace(setup, settings=replace(setup.settings, reference_starts=0.0))

    @classmethod
    def warm_start(cls, config: Any, setup: Setup) -> WarmStart | None:
        amp = config.amp
        return WarmStart(ClipTeacher, amp.warm_start, amp.critic_lead) if amp.weight and amp.warm_start else None

    # What an export says

    @classmethod
    def command_ranges(cls, setup: Setup) -> CommandRanges:
        low, high = trained_bounds(setup)
        return CommandRanges(low, high, trained_to_stand(setup))

    def command_meaning(self) -> str:
        return "Forward and sideways velocity in m/s, and yaw rate in rad/s, wanted in the base frame."

    # The test, and choosing a checkpoint

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> Result:
        return after_walk_test(walk_test.evaluate(policy, setup, seed)[0], policy, setup, seed)

    @classmethod
    def list_failures(cls, result: Result) -> list[str]:
        failures = list(result["failures"])
        if road := result.get("road"):
            failures += [f"{failure['plant']}: {failure['message']}" for failure in road["failures"]]
        if road and road["skipped"] and not failures:
            failures.append(f"the road test was skipped, as {road['skipped']}")
        return failures

    @classmethod
    def describe(cls, result: Result) -> str:
        return f"{walk_test.describe(result)}\n{describe_road(result)}"

    @classmethod
    def short_trial(cls, policy: Policy, setup: Setup, seed: int = 0) -> Result:
        return ranking.short_trial(policy, setup, seed)

    @classmethod
    def finalists(cls, trials: list[Result]) -> set[int]:
        return ranking.finalists(trials)

    @classmethod
    def rank(cls, results: list[Result]) -> list[Result]:
        return ranking.in_order(results)

    @classmethod
    def examine(cls, policy: Policy, setup: Setup, seed: int = 0) -> tuple[Result, Trajectory]:
        result, run = walk_test.evaluate(policy, setup, seed)
        return result, run.after(walk_test.settle_steps(setup.robot, run.dt))

    @classmethod
    def table_cells(cls, result: Result) -> dict[str, str]:
        return ranking.table_cells(result)


def _uses_clips(config: Any) -> bool:
    return bool(config.amp.weight) or config.task.commands.from_clips
