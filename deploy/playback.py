"""One robot under a run's policy and careful physics, to be watched live or filmed."""

import time
from collections.abc import Iterator

import numpy as np

from ..core.errors import InputError
from ..core.rotations import yaw_of, yaw_quat
from ..robots.scene import build_scene, careful_physics
from ..tasks.course import Course
from ..tasks.environment import Env
from ..tasks.rollout import Policy
from ..tasks.setup import Setup
from ..tasks.state import STANDING_COMMAND
from ..tasks.task import CommandRanges
from ..tasks.terrain import HeightField, Terrain, shapes_of
from ..tasks.velocity.ground import course_ends, facing, steering

# Shares of the command ranges: forward, a turn, sideways, backward, a stop.
_TOUR = np.array([[0.7, 0, 0], [0.5, 0, 0.7], [0, 0.7, 0], [-0.5, 0, 0], [0, 0, 0]])
_PUSH_EVERY = 3.0  # s
_ONE = np.arange(1)


class Playback:
    """One simulated robot, which `step` advances. It starts before a `course`, or else on the run's terrain, in the
    middle of a tile of `kind`: in a pit if the `direction` is "up".

    If the task is `steered`, write a velocity into `command`: the robot gets the nearest that it was trained on. Any
    other task runs its own episodes.
    """

    def __init__(
        self,
        policy: Policy,
        setup: Setup,
        level: int | None = None,
        kind: str | None = None,
        direction: str | None = None,
        course: Course | None = None,
    ) -> None:
        settings, ranges = setup.settings, setup.task.command_ranges(setup)
        self.policy, self.robot, self.steered = policy, setup.robot, ranges is not None
        self.low, self.high, self.stands = ranges or CommandRanges(np.zeros(3), np.zeros(3), stands=True)
        self._qpos, self._steer = self.robot.standing_qpos[None].copy(), None
        if course:
            terrain, self._start = course, np.array([[course_ends(setup, course)[0], 0]])
            self._qpos[:, 3:7], self._steer = yaw_quat(np.array([facing(setup)])), steering(setup)
        else:
            terrain, self._start = _ground(setup, level, kind, direction)
        self.env = Env.for_testing(setup, 1, terrain)
        self.model = build_scene(
            self.robot, careful_physics(settings.physics.control_rate, self.robot), terrain, visuals=True
        )
        self._episode_steps = np.inf if setup.task.ends_by_itself else self.env.episode_steps
        self.command, self.falls = np.zeros(3, np.float32), 0
        self.ghosts: list[np.ndarray] = []  # of the last film, if its task has a reference
        self.restart()

    @property
    def qpos(self) -> np.ndarray:
        return self.env.state.qpos[0]

    @property
    def limits(self) -> np.ndarray:
        """(2, 3) the lowest and the highest command that a control may ask for, standing included."""
        ends = np.array([self.low, self.high, *[np.zeros(3)] * self.stands])
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    def trained_command(self) -> np.ndarray:
        """The command that the robot gets: `command`, or the nearest within the ranges."""
        standing = self.stands and np.linalg.norm(self.command) <= STANDING_COMMAND
        return self.command.copy() if standing else self.command.clip(self.low, self.high)

    def insist(self, command: list[float]) -> bool:
        """Set `command` and widen the ranges to it, for a user who asks for just that. Returns whether they grew."""
        self.command[:] = command
        if outside := not np.allclose(self.trained_command(), command, atol=0.01):
            self.low, self.high = np.minimum(self.low, command), np.maximum(self.high, command)
        return outside

    def restart(self) -> None:
        self.fallen = self._over = False
        if self.steered:
            self.env.reset(_ONE, self._qpos, xy=self._start)
        else:
            self.env.start_episodes(_ONE, xy=self._start)

    def reset(self) -> None:
        """Start again, and forget the falls."""
        self.falls = 0
        self.restart()

    def push(self, speed: float, angle: float) -> None:
        """Add `speed` in m/s to the base, towards `angle` in rad to the left of where it faces."""
        angle += float(yaw_of(self.qpos[3:7]))
        self.env.push(_ONE, speed * np.array([[np.cos(angle), np.sin(angle)]]))

    def step(self) -> None:
        """One control step. A robot that has fallen or has walked off the terrain starts again at the next one."""
        env, task = self.env, self.env.task
        if self._over:
            self.restart()
        if self.steered:
            task.command[:] = self.trained_command()
        env.advance(env.act(self.policy))
        self.fallen = bool((task.fallen() if self.steered else task.failed())[0] or env.diverged[0])
        self.falls += self.fallen
        done = not self.steered and (task.finished()[0] or env.state.steps[0] >= self._episode_steps)
        self._over = self.fallen or done or (env.ground and (np.abs(self.qpos[:2]) > env.ground.half_size).any())
        if env.diverged[0]:  # there is no pose to show
            self.restart()
        elif not self._over and not self.steered:
            task.update()

    def record(self, seconds: float, fps: float, command: list[float] | None, push: float = 0) -> Iterator[np.ndarray]:
        """A qpos for each frame of a film, with pushes of `push` m/s. With no command it crosses a course or tours."""
        frames, steps = max(1, round(seconds * fps)), 0
        low, high = self.limits
        tour = _TOUR * np.where(_TOUR > 0, high.clip(min=0), -low.clip(max=0))
        self.ghosts, period = [], round(_PUSH_EVERY / self.env.dt)
        for frame in range(frames):
            usual = self._steer(self.qpos[None])[0] if self._steer else tour[len(tour) * frame // frames]
            self.command[:] = command or usual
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


def _ground(
    setup: Setup, level: int | None, kind: str | None, direction: str | None
) -> tuple[HeightField | None, np.ndarray]:
    """The terrain of training, and the (1, 2) point to start at."""
    settings = setup.settings.terrain
    if kind and kind not in settings.kinds:
        raise InputError(
            f"this run did not train on '{kind}'; give it a size, as in {kind}={15 if kind == 'slopes' else 0.1}."
        )
    if not settings.kinds:
        if level is not None:
            raise InputError("this run trained on a flat floor; leave --level out.")
        return None, np.zeros((1, 2))
    if level is not None and not 0 <= level < settings.levels:
        raise InputError(f"--level must be between 0 and {settings.levels - 1} for this run, not {level}.")
    shapes = [(own, way) for own, way in shapes_of(settings) if kind in (own, None) and direction in (way, None)]
    row, terrain = settings.levels // 2 if level is None else level, Terrain(settings, height_map=setup.height_map)
    return terrain, terrain.origins[row, shapes_of(settings).index(shapes[0])][None]
