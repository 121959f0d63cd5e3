"""One robot under a run's policy and careful physics, to be watched live or filmed."""

import time
from collections.abc import Iterator

import numpy as np

from ..core.errors import InputError, unknown
from ..core.rotations import yaw_of
from ..robots.scene import build_scene, careful_physics
from ..tasks.environment import Env
from ..tasks.rollout import Policy
from ..tasks.settings import TerrainConfig
from ..tasks.task import Setup
from ..tasks.terrain import Terrain
from ..tasks.velocity import TaskConfig
from ..tasks.velocity.task import command_bounds

# Shares of the command ranges: forward, a turn, sideways, backward, a stop.
_TOUR = np.array([[0.7, 0, 0], [0.5, 0, 0.7], [0, 0.7, 0], [-0.5, 0, 0], [0, 0, 0]])
_PUSH_EVERY = 3.0  # s
_ONE = np.arange(1)


class Playback:
    """Call `step`. On terrain the robot starts in the middle of a tile of `kind`.

    A velocity is `steered`: write it into `command`. Any other task runs its own episodes.
    """

    def __init__(self, policy: Policy, setup: Setup, level: int | None = None, kind: str | None = None) -> None:
        settings = setup.settings
        self.policy, self.robot, self.steered = policy, setup.robot, isinstance(settings, TaskConfig)
        terrain, self._start = _ground(settings.terrain, level, kind)
        self.env = Env.for_testing(setup, 1, terrain)
        self.model = build_scene(self.robot, careful_physics(settings.physics.control_rate), terrain, visuals=True)
        self.low, self.high = command_bounds(settings.commands) if self.steered else np.zeros((2, 3))
        self._episode_steps = np.inf if setup.clip else self.env.episode_steps
        self.command, self.falls = np.zeros(3, np.float32), 0
        self.ghosts: list[np.ndarray] = []  # of the last film, if its task has a reference
        self.restart()

    @property
    def qpos(self) -> np.ndarray:
        return self.env.state.qpos[0]

    def restart(self) -> None:
        if self.steered:
            self.env.stand(_ONE, xy=self._start)
        else:
            self.env.start(_ONE, xy=self._start)

    def push(self, speed: float, angle: float) -> None:
        """Add `speed` in m/s to the base, towards `angle` in rad to the left of where it faces."""
        angle += float(yaw_of(self.qpos[3:7]))
        self.env.push(_ONE, speed * np.array([[np.cos(angle), np.sin(angle)]]))

    def step(self) -> None:
        """One control step. A robot that has fallen, or has walked off the terrain, starts again."""
        env, task = self.env, self.env.task
        if self.steered:
            task.command[:] = self.command
        env.advance(self.policy(env.observe()))
        fell = bool((task.fallen() if self.steered else task.failed())[0] or env.engine.diverged[0])
        self.falls += fell
        over = not self.steered and (task.finished()[0] or env.state.steps[0] >= self._episode_steps)
        if fell or over or (env.ground and (np.abs(self.qpos[:2]) > env.ground.half_size).any()):
            self.restart()
        elif not self.steered:
            task.update()

    def record(self, seconds: float, fps: float, command: list[float] | None, push: float = 0) -> Iterator[np.ndarray]:
        """A qpos for each frame of a film, under one command or else a tour, and pushes of `push` m/s."""
        frames, steps = max(1, round(seconds * fps)), 0
        tour = np.clip(_TOUR * np.where(_TOUR > 0, self.high, -self.low), self.low, self.high)
        self.ghosts, period = [], round(_PUSH_EVERY / self.env.dt)
        for frame in range(frames):
            self.command[:] = command or tour[len(tour) * frame // frames]
            while steps < round(frame / fps / self.env.dt):
                self.step()
                steps += 1
                if push and steps % period == period // 3:
                    self.push(push, (steps // period + 1) * np.pi / 2)
            if (ghost := self.env.task.ghost()) is not None:
                self.ghosts.append(ghost[0])
            yield self.qpos.copy()


def real_time(dt: float, seconds: float | None) -> Iterator[int]:
    """Count from 1, once every `dt` by the clock, for `seconds` or without end."""
    steps, due = 0, time.monotonic()
    while seconds is None or steps * dt < seconds:
        yield (steps := steps + 1)
        due = max(due + dt, time.monotonic() - 0.1)  # a slow machine plays slowly rather than in bursts
        time.sleep(max(due - time.monotonic(), 0))


def _ground(settings: TerrainConfig, level: int | None, kind: str | None) -> tuple[Terrain | None, np.ndarray]:
    """The terrain of training, and the (1, 2) point to start at."""
    if not settings.kinds:
        if level is not None or kind:
            raise InputError("this run trained on a flat floor; leave --level and --ground out.")
        return None, np.zeros((1, 2))
    if level is not None and not 0 <= level < settings.levels:
        raise InputError(f"--level must be between 0 and {settings.levels - 1} for this run, not {level}.")
    if kind and kind not in settings.kinds:
        raise unknown("ground of this run:", kind, settings.kinds)
    terrain = Terrain(settings)
    row = settings.levels // 2 if level is None else level
    return terrain, terrain.origins[row, terrain.kinds.index(kind) if kind else 0][None]
