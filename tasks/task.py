"""What a task is: all that makes one thing to learn differ from another."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.text import number, printable
from ..diagnostics.shake import describe_shake
from ..motion import Clip, Gait, MotionLibrary
from ..robots import Robot
from .clips import clip_files, clips_memory, read_clip, style_library
from .environment import Env
from .misses import missed
from .rollout import Policy, Trajectory, drive, record
from .settings import TaskSettings
from .setup import Setup
from .shake import measure_shake
from .teacher import WarmStart

Result = dict[str, Any]  # of a test: plain values for JSON
Recipe = str | Mapping[str, Any]  # a shipped recipe's name, or settings as in a config file, which may `extend` one

TEST_DEFINITION = 3  # raise it when a built-in test changes, so that stored verdicts expire
TEST_ROBOTS = 64
_EXAMINED_SECONDS = 4.0
_FALLEN_TILT = 0.5  # cosine of 60 degrees
_LOW_TRUNK = 0.5  # share of the standing height; with feet-only collisions nothing else stops a sinking trunk


class CommandRanges(NamedTuple):
    """The forward, sideways and yaw commands that a policy was trained on, in m/s and rad/s."""

    low: np.ndarray  # (3,)
    high: np.ndarray  # (3,)
    stands: bool  # whether it was also told to stand still, which may lie outside the ranges

    def clip(self, commands: np.ndarray) -> np.ndarray:
        """The nearest trained ones to (..., 3) commands."""
        return np.where(self.stands & ~commands.any(axis=-1, keepdims=True), 0.0, commands.clip(self.low, self.high))


def success_failures(rate: float) -> list[str]:
    """The `failures` of a test that 90% of the robots must pass."""
    return [] if rate >= 0.9 else [f"the share of robots that succeeded is {missed(100 * rate, 90, 0, '%')}"]


class Task:
    """All that is particular to one thing to learn. Subclass it, and override what differs.

    An instance runs the episodes of one `Env`, which calls `start` and `begin` for the robots that need an episode, and
    then in every control step `sense`, `failed`, `finished` and `update`. Every array among its attributes is saved
    with a checkpoint. The class methods give its clips, teacher and test; their `config` is all of a run's settings.
    """

    Settings: ClassVar[type[TaskSettings]] = TaskSettings
    recipe: ClassVar[Recipe] = "basic"
    command_size: ClassVar[int] = 0
    command_signs: ClassVar[tuple[float, ...] | None] = None  # what a left-right mirror does to each entry
    reward_floor: ClassVar[float | None] = 0.0  # with it, ending an episode early never pays
    scales_observations: ClassVar[bool] = True  # by each term's `scale`; otherwise they are in SI units
    actions_from: ClassVar[Literal["pose", "joints", "reference"]] = "pose"  # for an export, what `action_origin` is
    # Whether a `finished` episode takes the next one's value. An end that never varies has none of its own.
    repeats: ClassVar[bool] = False
    ends_by_itself: ClassVar[bool] = False  # whether `play` waits for `finished`, however long an episode takes
    pass_text: ClassVar[str] = "does its task"  # these two follow "The policy"
    fail_text: ClassVar[str] = "fails its task"
    ranking_rule: ClassVar[str] = (
        "Checkpoints that pass the task's test come first, and then they are ordered by their success rate. Of equals, "
        "the later comes first."
    )

    def __init__(self, env: Env) -> None:
        self.env, self.robot, self.settings, self.state, self.rng = env, env.robot, env.settings, env.state, env.rng
        self.command = np.zeros((env.num_envs, self.command_size), np.float32, order="F")
        self.start_phase = np.zeros(env.num_envs)  # of the gait clock, when the episode started
        gait, self._standing = env.setup.gait, self.robot.standing_qpos[None]
        self._strides_per_step = self.robot.stride_frequency * gait.tempo * env.dt if gait else 0.0

    # Episodes

    def start(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, nq) and (n, nv) states in which episodes start, by default standing. Heights are over the ground."""
        return self._standing.repeat(len(ids), axis=0), np.zeros((len(ids), self.robot.model.nv))

    def begin(self, ids: np.ndarray) -> None:
        """These robots are now in their starting state: draw their goals, and set their timers."""

    def note_ends(self, count: int) -> None:
        """So many episodes have ended in a native rollout: update what `start` learns from all robots together."""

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

    def command_standing(self) -> bool:
        """Tell all robots to stand still, for the shake margin. False if the task has no way to say that."""
        if ranges := self.command_ranges(self.env.setup):
            self.command[:] = ranges.clip(np.zeros(3))
        return bool(ranges) or not self.command.size

    def phase(self) -> np.ndarray:
        """(N,) of the gait clock, in [0, 1)."""
        strides = self.start_phase + self.state.steps * self._strides_per_step
        return strides - np.floor(strides)  # several times as fast as `% 1`

    def set_phase(self, phase: np.ndarray) -> None:
        """Put the gait clocks at (N,) `phase`."""
        self.start_phase[:] = phase - self.state.steps * self._strides_per_step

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
        env.start_episodes(np.arange(env.num_envs))
        return record(policy, env, round(seconds / env.dt), lambda _: self.update(), self.failed)

    # Settings, clips and the teacher

    @classmethod
    def choose_recipe(cls, robot: Robot, config_under: Callable[[Recipe], Any]) -> Recipe:
        """The recipe for this robot. `config_under` gives all of the run's settings, were it to have some recipe."""
        return cls.recipe

    @classmethod
    def check_settings(cls, config: Any) -> None:
        """Raise an `InputError` for settings that do not go together."""

    @classmethod
    def clip_paths(cls, config: Any) -> list[str]:
        """The files, folders or patterns of the user's clips. A run stores its own copies of them."""
        return list(config.amp.clips)

    @classmethod
    def read_clips(cls, config: Any, robot: Robot, trust: bool = False) -> list[Clip]:
        files = [file for path in cls.clip_paths(config) for file in clip_files(path)]
        return [read_clip(file, robot, config.amp.read, trust) for file in files]

    @classmethod
    def fit_to_clips(cls, config: Any, robot: Robot, clips: list[Clip]) -> tuple[dict[str, Any], list[Clip]]:
        """The settings that follow from the clips, by dotted key, and the clips as the run is to store them."""
        return {}, clips

    @classmethod
    def clip_extras(cls, config: Any, clip: Clip) -> dict[str, np.ndarray] | None:
        """Arrays to store in the run's copy of this clip."""

    @classmethod
    def tests_need_clips(cls, config: Any) -> bool:
        """Whether tests, `play` and exports need the clips too, and not training alone."""
        return True

    @classmethod
    def make_gait(cls, config: Any, robot: Robot) -> Gait | None:
        """The gait of the clock, for the observation `clock` and the rewards that keep to it."""

    @classmethod
    def make_library(cls, config: Any, robot: Robot, clips: Sequence[Clip]) -> MotionLibrary | None:
        """The motions whose style AMP rewards: by default the user's clips, if `amp.weight` is above 0."""
        if config.amp.weight and not clips:
            raise InputError(f"the task '{config.task.name}' has no clips of its own; give amp.clips, or amp.weight=0.")
        return style_library(config, robot, clips) if config.amp.weight else None

    @classmethod
    def library_memory(cls, config: Any, robot: Robot, clips: Sequence[Clip]) -> dict[str, float]:
        """Bytes that `make_library` takes, by the keys that decide them."""
        return clips_memory(config, robot, clips) if config.amp.weight else {}

    @classmethod
    def finish_setup(cls, setup: Setup, config: Any, clips: Sequence[Clip], files: Sequence[Path]) -> Setup:
        """The setup with whatever else the task needs. For training, `files` are the run's copies of the clips."""
        return setup

    @classmethod
    def warm_start(cls, config: Any, setup: Setup) -> WarmStart | None:
        """The teacher that a new run's actor imitates before PPO, if there is one."""

    # What an export says

    @classmethod
    def command_ranges(cls, setup: Setup) -> CommandRanges | None:
        """The trained ranges, if `command` is a velocity that a user may steer. Sweeps and terrain tests need one."""

    def command_meaning(self) -> str | None:
        """What the entries of `command` are, for whoever has to compute them on a robot."""
        return inspect.getdoc(self)

    def export_metadata(self) -> dict[str, Any]:
        """Plain values for JSON, which are added to an export's metadata."""
        return {}

    # The test, and choosing a checkpoint

    @classmethod
    def test(cls, policy: Policy, setup: Setup, seed: int = 0) -> Result:
        """The task's own test, under careful physics. `failures` lists what is wrong, in words; none is a pass.

        By default 64 robots try one episode each, and 90% must have `succeeded`.
        """
        with Env.for_testing(setup, TEST_ROBOTS, seed=seed) as env:
            env.start_episodes(np.arange(TEST_ROBOTS))
            running, success, failure = np.ones(TEST_ROBOTS, bool), *np.zeros((2, TEST_ROBOTS), bool)
            for step in drive(policy, env, env.episode_steps):
                failure |= running & (env.task.failed() | env.diverged)
                ends = running & ~failure & (env.task.finished() | (step == env.episode_steps))
                success |= ends & env.task.succeeded()
                running &= ~failure & ~ends
                if not running.any():
                    break
                env.task.update()
        rate = float(success.mean())
        found = {"success_rate": rate, "fall_rate": float(failure.mean()), "failures": success_failures(rate)}
        return found | measure_shake(policy, setup).figures()

    @classmethod
    def list_failures(cls, result: Result) -> list[str]:
        """Every reason, in words, for which a result of `test` is no pass. The policy passes if there is none."""
        return list(result["failures"])

    @classmethod
    def describe(cls, result: Result) -> str:
        """The result of `test`, for a terminal."""
        failures = cls.list_failures(result)
        lines = [f"The policy {cls.fail_text}:" if failures else f"The policy {cls.pass_text}."]
        lines += [f"  - {failure}" for failure in failures]
        if "success_rate" in result:
            falls = number(result.get("fall_rate"), ".0%")
            lines.append(f"  success {result['success_rate']:.0%}, failed episodes {falls}")
        if result.get("shake_margin") is not None:
            lines.append(f"  shake margin {printable(describe_shake(result))}")
        return "\n".join(lines)

    @classmethod
    def short_trial(cls, policy: Policy, setup: Setup, seed: int = 0) -> Result:
        """A few cheap figures of a checkpoint, for `finalists`."""
        return {}

    @classmethod
    def finalists(cls, trials: list[Result]) -> set[int]:
        """The iterations that are worth a `test`, at least one. `trials` have their `iteration`, oldest first."""
        return {trial["iteration"] for trial in trials}

    @classmethod
    def rank(cls, results: list[Result]) -> list[Result]:
        """Results that have their `iteration`, best first, by `ranking_rule`."""

        def key(row: Result) -> tuple[Any, ...]:
            return bool(row["failures"]), -(row.get("success_rate") or 0), len(row["failures"]), -row["iteration"]

        return sorted(results, key=key)

    @classmethod
    def examine(cls, policy: Policy, setup: Setup, seed: int = 0) -> tuple[Result, Trajectory]:
        """What `rank` needs of a checkpoint that is no finalist, and typical motion on which to measure its health."""
        with Env.for_testing(setup, TEST_ROBOTS) as env:
            return {}, env.task.probe(policy, min(setup.settings.episode_seconds, _EXAMINED_SECONDS))

    @classmethod
    def table_cells(cls, result: Result) -> dict[str, str]:
        """A result's cells in a table of checkpoints, by heading."""
        return {"passes": "no" if result["failures"] else "yes", "success": number(result.get("success_rate"), ".0%")}
