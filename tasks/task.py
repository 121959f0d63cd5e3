"""What a task is: all that makes one thing to learn differ from another."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ..motion import Clip, Gait, MotionLibrary
from ..robots import Robot
from .rollout import Policy, Trajectory, drive, record
from .settings import TaskSettings

if TYPE_CHECKING:
    from ..motion.trajopt import Plan
    from .environment import Env

TEST_ROBOTS = 64
_FALLEN_TILT = 0.5  # cosine of 60 degrees
_LOW_TRUNK = 0.5  # share of the standing height; with feet-only collisions nothing else stops a sinking trunk


@dataclass(frozen=True)
class Setup:
    """All that environments are made from. Training, evaluation and `play` share one, so they cannot disagree."""

    robot: Robot
    settings: Any  # the task's `Settings`
    gait: Gait | None = None  # of the gait clock, if there is one
    library: MotionLibrary | None = None  # reference clips, for starts and for AMP
    modules: tuple[str, ...] = ()  # the user's Python modules, by `__name__`
    threads: int = 0  # for the physics; 0 takes all cores
    clip: Clip | None = None  # the one that the tracking task follows
    plan: "Plan | None" = None  # of that clip, for its warm start


def success_failures(rate: float) -> list[str]:
    """The `failures` of a test that 90% of the robots must pass."""
    return [] if rate >= 0.9 else [f"{rate:.0%} of the robots succeeded, under 90%"]


class Task:
    """Subclass it, and override what differs. Every array among its attributes is saved with a checkpoint.

    An `Env` makes its task, and calls it in this order: `start` and `begin` for the robots that need an episode, and
    then in every control step `sense`, `failed`, `finished` and `update`.
    """

    Settings: ClassVar[type[TaskSettings]] = TaskSettings
    command_size: ClassVar[int] = 0
    command_signs: ClassVar[tuple[float, ...] | None] = None  # what a left-right mirror does to each entry
    reward_floor: ClassVar[float | None] = 0.0  # with it, ending an episode early never pays
    scales_observations: ClassVar[bool] = True  # by each term's `scale`; otherwise they are in SI units
    actions_from: ClassVar[Literal["pose", "joints", "reference"]] = "pose"  # for an export, what `action_origin` is

    def __init__(self, env: "Env") -> None:
        self.env, self.robot, self.settings, self.state, self.rng = env, env.robot, env.settings, env.state, env.rng
        self.command = np.zeros((env.num_envs, self.command_size), np.float32, order="F")
        self._standing = self.robot.standing_qpos[None]

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, nq) and (n, nv) states in which episodes start, by default standing. Heights are over the ground."""
        return self._standing.repeat(len(ids), axis=0), np.zeros((len(ids), self.robot.model.nv))

    def begin(self, ids: np.ndarray) -> None:
        """These robots are now in their starting state: draw their goals, and set their timers."""

    def forget(self) -> None:
        """Drop what earlier episodes have taught about where to start."""

    def action_origin(self) -> np.ndarray | None:
        """(N, J) the joint targets of a zero action in the coming step, if they are not the standing pose."""

    def ghost(self) -> np.ndarray | None:
        """(N, nq) poses for a video to show beside the robots', if there are any."""

    def sense(self) -> None:
        """The robots have moved. Bring `command` up to date, if it depends on where they are."""

    def update(self) -> None:
        """A control step is over and paid for: change the commands that are due."""

    def phase(self) -> np.ndarray:
        """(N,) of the gait clock, in [0, 1)."""
        return np.zeros(len(self.command))

    def fallen(self) -> np.ndarray:
        """(N,) bool: the trunk tilts past 60 degrees or touches the ground."""
        return (self.state.gravity[:, 2] > -_FALLEN_TILT) | self.state.trunk_contact

    def failed(self) -> np.ndarray:
        """(N,) bool: whose episode ends with `fall_penalty`. By default: fallen, or under half the standing height."""
        return self.fallen() | (self.state.height < _LOW_TRUNK * self.robot.height)

    def finished(self) -> np.ndarray:
        """(N,) bool: whose episode ends early at no cost, as if its time were up."""
        return np.zeros(len(self.command), bool)

    def stuck(self) -> np.ndarray:
        """(N,) bool: who should go down a level of the terrain, if their time is up now."""
        return np.zeros(len(self.command), bool)

    def succeeded(self) -> np.ndarray:
        """(N,) bool: who has done what the task asks, at the end of an episode that has not failed."""
        return np.ones(len(self.command), bool)

    def scalars(self) -> dict[str, float]:
        """Figures of the present instant for TensorBoard, by tag."""
        return {}

    def probe(self, policy: Policy, seconds: float) -> Trajectory:
        """A stretch of typical motion, the same at every call, in which training measures jitter."""
        env = self.env
        env.reseed(0)
        env.start(np.arange(env.num_envs))
        return record(policy, env, round(seconds / env.dt), lambda _: self.update(), self.failed)

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
        """The task's own test, under careful physics. `failures` lists what is wrong, in words; none is a pass.

        By default 64 robots try one episode each, and 90% must have `succeeded`.
        """
        from .environment import Env

        with Env.for_testing(setup, TEST_ROBOTS, seed=seed) as env:
            env.start(np.arange(TEST_ROBOTS))
            running, success, failure = np.ones(TEST_ROBOTS, bool), *np.zeros((2, TEST_ROBOTS), bool)
            for step in drive(policy, env, env.episode_steps):
                failure |= running & (env.task.failed() | env.engine.diverged)
                ends = running & ~failure & (env.task.finished() | (step == env.episode_steps))
                success |= ends & env.task.succeeded()
                running &= ~failure & ~ends
                if not running.any():
                    break
                env.task.update()
        rate = float(success.mean())
        return {"success_rate": rate, "fall_rate": float(failure.mean()), "failures": success_failures(rate)}

    @classmethod
    def describe(cls, result: dict[str, Any]) -> str:
        """The result of `test`, for a terminal."""
        verdict = "The policy fails its task:" if result["failures"] else "The policy does its task."
        figures = f"  success {result['success_rate']:.0%}, failed episodes {result['fall_rate']:.0%}"
        return "\n".join([verdict, *(f"  - {failure}" for failure in result["failures"]), figures])
