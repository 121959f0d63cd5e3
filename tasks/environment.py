"""The one environment: an engine and a task, joined. It serves training, evaluation, probes and `play`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.errors import InputError
from ..robots.physics import PhysicsConfig
from ..robots.scene import careful_physics
from .actions import ACTION_LIMIT, ACTION_MODES, ActionMode
from .engines import Engine, PoolEngine, Scene, training_engine
from .engines.still import StillEngine
from .layout import Layout
from .observer import Observer
from .randomization import Variation
from .reward_sum import RewardSum
from .sensing import Sensing
from .sensors import SensorErrors
from .settings import Range
from .setup import Setup
from .state import State
from .terms.base import Stateful, arrays_of, restore_arrays
from .terrain import Curriculum, HeightField, Terrain

_WILD_SPEED = 1e3  # m/s or rad/s; MuJoCo objects only at 1e10, and far less would ruin a normaliser for good
_STATE_ARRAYS = ("steps", "action", "previous_action", "physics")


@dataclass
class Step:
    """What a control step gave, with a row per robot. The observations are `Env.obs` and `Env.critic_obs`."""

    reward: np.ndarray
    failed: np.ndarray  # bool, as are the next two; at most one of the three holds
    timed_out: np.ndarray
    diverged: np.ndarray  # its reward is 0, and its transition is not to be learnt from
    final_critic_obs: np.ndarray | None = None  # from before any reset; only on steps with a time-out
    amp_pairs: np.ndarray | None = None  # AMP features before and after the step, the latter from before any reset

    @property
    def done(self) -> np.ndarray:
        return self.failed | self.timed_out | self.diverged


class Env:
    """N robots. `step` runs whole episodes; tests and teachers `reset`, `observe` and `advance` by themselves."""

    def __init__(
        self,
        setup: Setup,
        num_envs: int,
        physics: PhysicsConfig,
        ground: HeightField | None = None,
        *,
        seed: int | Sequence[int] = 0,
        randomize: bool = False,
        max_delay: float = 0.0,
        engine: Callable[[Scene, int], Engine] | None = None,
    ) -> None:
        """Nominal robots, standing at the origin. `for_training` and `for_testing` are the usual ways to get one.

        `engine` makes the engine from the scene and the number of robots; by default it is the MuJoCo pool.
        """
        robot, settings = setup.robot, setup.settings
        self.setup, self.robot, self.settings, self.num_envs, self.ground = setup, robot, settings, num_envs, ground
        self.rng, self.dt = np.random.default_rng(seed), 1 / physics.control_rate
        self.randomization = settings.randomization if randomize and settings.randomization.enabled else None
        self.episode_steps = max(1, round(settings.episode_seconds / self.dt))
        self.curriculum: Curriculum | None = None
        self.training = False  # a task may then vary where episodes start
        self.pays_style = False  # whether steps give `amp_pairs`
        self.physics_seconds = 0.0

        self.scene = Scene.build(robot, physics, ground, max_delay)
        self.engine = engine(self.scene, num_envs) if engine else PoolEngine(self.scene, num_envs, setup.threads)
        self.actions: ActionMode = ACTION_MODES[settings.action](robot)
        self.sensing = Sensing(robot, ground, bool(settings.terrain.kinds))
        self.state = State.blank(robot, setup.gait, num_envs, self.actions.size, self.dt)
        self.sensors = SensorErrors(robot, num_envs)
        self.gain_factor = np.ones((num_envs, len(robot.pose)))
        self.loss_factor = np.ones((num_envs, 2))  # on the joints' damping, and on their dry friction
        self.qacc = np.zeros((num_envs, robot.model.nv), np.float32)
        self.episode_end, self.push_at = np.zeros((2, num_envs), np.int64)  # in steps of the episode
        self.age = np.zeros(())  # simulated time in episodes, s
        self.state.task = self.task = setup.task(self)
        if settings.action != "position" and self.task.actions_from != "pose":
            raise InputError(f"the task '{settings.name}' needs task.action=position; leave that key out.")
        self._stateful: dict[str, Stateful] = {}
        self._sense()
        self.stand(np.arange(num_envs))
        self._read_command()

        noise = self.randomization.noise if self.randomization else 0.0
        self.observer = Observer(settings.actor_obs, self.state, settings.history, noise, setup.modules, self.sensors)
        self.critic_observer = Observer(settings.critic_obs, self.state, modules=setup.modules)
        self.rewards = RewardSum(settings.rewards, self.state, self.task.reward_floor, setup.modules)
        for use, part in {"actor": self.observer, "critic": self.critic_observer, "reward": self.rewards}.items():
            self._stateful |= {f"{use}/{n}": term for n, term in part.readers.items() if isinstance(term, Stateful)}
        self.obs = np.zeros((num_envs, self.observer.size), np.float32)
        self.critic_obs, self.features = self.critic_observer.read(self.state), self._amp_features()

    @classmethod
    def for_training(cls, setup: Setup, num_envs: int, seed: int | Sequence[int] = 0) -> Self:
        """With the settings' physics, terrain and randomisation, in episodes that have begun."""
        settings = setup.settings
        terrain = Terrain(settings.terrain) if settings.terrain.kinds else None
        delay, engine = settings.randomization.delay[1], partial(training_engine, settings, setup.threads)
        env = cls(setup, num_envs, settings.physics, terrain, seed=seed, randomize=True, max_delay=delay, engine=engine)
        env.curriculum, env.pays_style = Curriculum(terrain, num_envs) if terrain else None, bool(setup.library)
        env.training = True
        env.restart()
        return env

    @classmethod
    def for_testing(cls, setup: Setup, num_envs: int, ground: HeightField | None = None, **options: Any) -> Self:
        """Under careful physics on the MuJoCo pool, whatever training used. `options` go to the constructor."""
        return cls(setup, num_envs, careful_physics(setup.settings.physics.control_rate), ground, **options)

    @classmethod
    def layout_of(cls, setup: Setup) -> Layout:
        """The `layout` of any environment of this setup, without a simulator."""
        return cls(setup, 1, setup.settings.physics, engine=StillEngine).layout()  # pyright: ignore[reportArgumentType]

    def layout(self) -> Layout:
        return Layout.of(self.robot, self.observer, self.critic_observer, self.actions, self.task.command_signs)

    def add_observer(self, use: str, names: Sequence[str], history: int) -> Observer:
        """One more view of the robots, without noise, such as a teacher's."""
        observer = Observer(names, self.state, history, modules=self.setup.modules)
        self._stateful |= {f"{use}/{n}": term for n, term in observer.readers.items() if isinstance(term, Stateful)}
        return observer

    # Episodes

    def step(self, action: np.ndarray, due: np.ndarray | None = None) -> Step:
        """Apply (N, A) actions, pay the rewards, start new episodes where one has ended, and observe.

        With the bool mask `due`, those robots start again instead, and count for nothing in this step. A caller that
        passes the last step's `done` so gets to see each episode's last observation.
        """
        state, task = self.state, self.task
        self.advance(action)
        self.age += self.dt
        diverged = self.engine.diverged | (np.abs(state.qvel).max(axis=1) > _WILD_SPEED)
        ignored = diverged if due is None else diverged | due
        failed = task.failed() & ~ignored
        crossed = self.curriculum.left_tile(state.qpos[:, :2]) if self.curriculum else np.zeros_like(failed)
        timed_out = ((state.steps >= self.episode_end) | crossed | task.finished()) & ~failed & ~ignored
        reward = self.rewards(state, ignored) - np.float32(self.settings.fall_penalty) * failed
        result = Step(reward, failed, timed_out, diverged if due is None else diverged & ~due)
        if self.pays_style:
            before, self.features = self.features, self._amp_features()
            result.amp_pairs = np.concatenate([before, self.features], axis=1)
        if len(ended := np.flatnonzero(result.done)):
            if timed_out.any():
                result.final_critic_obs = self.critic_observer.read(state)
            if self.curriculum:
                stuck = timed_out & ~crossed & task.stuck()
                self.curriculum.finish(ended, crossed[ended] & ~failed[ended], (failed | stuck)[ended], self.rng)
        if len(ended := ended if due is None else np.flatnonzero(due)):
            self.start(ended)
        task.update()
        pushed = self._push_some()
        if self.pays_style and (len(ended) or pushed):
            self.features = self._amp_features()
        self._observe_both()
        return result

    def restart(self) -> None:
        """Begin new episodes everywhere, of all lengths, so that time-outs do not come in waves."""
        self.start(np.arange(self.num_envs))
        self.episode_end[:] = self.rng.integers(1, self.episode_steps + 1, self.num_envs)
        self.features = self._amp_features()
        self._observe_both()

    def reseed(self, seed: int | Sequence[int]) -> None:
        """Forget the past: the episodes that start next depend on `seed` alone."""
        self.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        self.age[...] = 0
        self.task.forget()
        if self.curriculum:
            self.curriculum.level[:] = 0

    def start(self, ids: np.ndarray, xy: np.ndarray | float = 0.0) -> None:
        """Begin an episode of the task for these robots, moved by `xy` unless a curriculum places them."""
        qpos, qvel = self.task.start(ids)
        qpos[:, :2] += xy
        self.place(ids, qpos, qvel)
        self.task.begin(ids)
        self.episode_end[ids] = self.episode_steps
        self.push_at[ids] = self.draw_steps(self.settings.randomization.push_every, len(ids))

    def place(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """`reset` as training does: on the curriculum's tiles, and randomised."""
        if self.curriculum:
            qpos[:, :2] = self.curriculum.origins(ids) + self.rng.uniform(-0.2, 0.2, (len(ids), 2))
        config = self.randomization
        self.reset(ids, qpos, qvel, Variation.draw(self.robot, len(ids), config, self.rng) if config else None)

    def draw_steps(self, seconds: Range, count: int) -> np.ndarray:
        """(count,) random durations, in control steps."""
        return np.rint(self.rng.uniform(*seconds, count) / self.dt).astype(np.int64)

    def _push_some(self) -> bool:
        config = self.randomization
        if not config or not len(ids := np.flatnonzero(self.state.steps >= self.push_at)):
            return False
        speed = config.push_speed * min(1.0, float(self.age) / config.push_ramp if config.push_ramp else 1.0)
        self.push(ids, self.rng.uniform(-speed, speed, (len(ids), 2)))
        self.push_at[ids] += self.draw_steps(config.push_every, len(ids))
        return True

    def _amp_features(self) -> np.ndarray:
        state = self.state
        return self.sensing.features.amp(state.qpos, state.qvel, state.kinematics, state.height)

    def _observe_both(self) -> None:
        self.observe()
        self.critic_obs = self.critic_observer.read(self.state)

    # Single steps

    def stand(self, ids: np.ndarray, variation: Variation | None = None, xy: np.ndarray | None = None) -> None:
        """`reset` to the standing pose, at rest, at `xy` (n, 2) or the origin."""
        qpos = np.tile(self.robot.standing_qpos, (len(ids), 1))
        qpos[:, :2] = 0 if xy is None else xy
        self.reset(ids, qpos, np.zeros((len(ids), self.robot.model.nv)), variation)

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, variation: Variation | None = None) -> None:
        """Put robots into a state, whose height counts from the ground. Without `variation` their models stay."""
        state, parameters = self.state, {}
        if self.ground:
            qpos = qpos.copy()
            qpos[:, 2] += self.ground.height(qpos[:, None, :2] + self.robot.stance[:, :2]).max(axis=1)
        if variation:
            parameters, self.gain_factor[ids] = variation.parameters(self.scene), variation.gains
            for column, factor in enumerate((variation.damping, variation.joint_friction)):
                if factor is not None:
                    self.loss_factor[ids, column] = factor
            self.sensors.vary(ids, variation.encoder_offset, variation.imu_tilt, variation.gyro_bias)
            delay = parameters["delay"] / self.scene.substeps
            state.physics[ids] = np.array([variation.friction, variation.payload, delay]).T
        started = time.perf_counter()
        self.engine.reset(ids, qpos, qvel, parameters)
        self.physics_seconds += time.perf_counter() - started
        state.steps[ids] = state.action[ids] = state.previous_action[ids] = self.qacc[ids] = 0
        self._sense(ids)
        for term in self._stateful.values():
            term.reset(state, ids)

    def advance(self, action: np.ndarray) -> None:
        """Apply (N, A) actions for one control step."""
        state, engine = self.state, self.engine
        state.previous_action, state.action = state.action, np.asfortranarray(action).clip(-ACTION_LIMIT, ACTION_LIMIT)
        control, before = self.actions.control(state.action, state.qpos, self.gain_factor), engine.qvel.copy("K")
        if (origin := self.task.action_origin()) is not None:
            control["targets"] = control["targets"] + (origin - self.robot.pose)
        control["targets"] = control["targets"] - self.sensors.encoder_offset  # a motor servos on its encoder
        started = time.perf_counter()
        engine.step(**control)
        self.physics_seconds += time.perf_counter() - started
        state.steps += 1
        self.qacc = (engine.qvel - before) / self.dt  # the mean: the instantaneous one is mostly contact chatter
        self._sense()
        self._read_command()
        for term in self._stateful.values():
            term.update(state)

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add a planar (n, 2) velocity to the bases, in the world frame. The next observation shows it."""
        if len(ids):
            self.engine.push(ids, change := np.concatenate([velocity, np.zeros((len(ids), 1))], axis=1))
            kinematics = self.state.kinematics
            kinematics.linear[ids] += np.einsum("ni,nij->nj", change, kinematics.rotation[ids])
            kinematics.foot_vel[ids] += change[:, None]

    def observe(self) -> np.ndarray:
        """The actor's (N, D) observation, a new array each time. Once per step, since it moves the history on."""
        self._read_command()
        self.obs = self.observer.advance(self.obs, self.state, self.rng)
        return self.obs

    def substep_qpos(self) -> np.ndarray | None:
        """(N, substeps, nq) of the last step, if the engine is a `RecordingPool`."""
        record = self.engine.control.out.record if isinstance(self.engine, PoolEngine) else None
        return record and record.qpos

    def _sense(self, ids: np.ndarray | None = None) -> None:
        engine, self.state.torque = self.engine, self.engine.torque
        if ids is None:
            self.sensing.fill(self.state, engine.qpos, engine.qvel, self.qacc, engine.contact_force)
        else:
            self.sensing.fill_rows(self.state, ids, engine.qpos, engine.qvel, self.qacc, engine.contact_force)

    def _read_command(self) -> None:
        self.task.sense()
        self.state.set_command(self.task.command, self.task.phase())

    # Saving

    def get_state(self) -> dict[str, Any]:
        """All that the next steps depend on: arrays and plain values."""
        return {
            "engine": self.engine.get_state(),
            "env": arrays_of(self),
            "state": {name: getattr(self.state, name).copy() for name in _STATE_ARRAYS},
            "sensors": arrays_of(self.sensors),
            "task": arrays_of(self.task),
            "terms": {name: arrays_of(term) for name, term in self._stateful.items()},
            "rng": self.rng.bit_generator.state,
            "level": self.curriculum.level.copy() if self.curriculum else None,
        }

    def set_state(self, stored: dict[str, Any]) -> None:
        self.engine.set_state(stored["engine"])
        for owner, part in ((self, "env"), (self.state, "state"), (self.sensors, "sensors"), (self.task, "task")):
            restore_arrays(owner, stored[part])
        for name, term in self._stateful.items():
            restore_arrays(term, stored["terms"].get(name, {}))  # a resumed run may turn a reward on
        self.rng.bit_generator.state = stored["rng"]
        if self.curriculum:
            self.curriculum.level[:] = stored["level"]
        self._sense()
        self._read_command()

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
