"""The one environment: simulated robots, running the episodes of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.errors import InputError
from ..robots.physics import PhysicsConfig
from ..robots.scene import careful_physics
from .engines import training_engine
from .engines.still import StillEngine
from .layout import Layout
from .observer import Observer
from .randomization import Variation, delay_range
from .reward_sum import RewardSum
from .saving import copy_arrays, restore_arrays
from .settings import Range
from .setup import Setup
from .simulation import MakeEngine, Simulation
from .terms.base import Reader, Stateful
from .terms.user_terms import memory_of
from .terrain import Curriculum, HeightField, Terrain

_SCATTER = 0.2  # of a start on terrain, m
_FIRST_PUSH, _PUSH_GROWTH = 0.2, 0.06  # as a share of `push_speed`; the logarithm of the factor for each push


@dataclass
class Step:
    """What a control step gave, with a row per robot. The observations are `Env.obs` and `Env.critic_obs`."""

    reward: np.ndarray
    failed: np.ndarray  # bool, as are the next two; at most one of the three holds
    timed_out: np.ndarray
    diverged: np.ndarray  # its reward is 0, and its transition is not to be learnt from
    final_critic_obs: np.ndarray  # from before any reset
    amp_pairs: np.ndarray | None = None  # AMP features before and after the step, the latter from before any reset

    @property
    def done(self) -> np.ndarray:
        return self.failed | self.timed_out | self.diverged


class Env(Simulation):
    """N robots under a task. `step` runs whole episodes; tests and teachers `reset`, `observe` and `advance`."""

    SAVED = (*Simulation.SAVED, "episode_end", "push_at", "push_share", "age", "obs", "critic_obs", "features")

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
        engine: MakeEngine | None = None,
    ) -> None:
        """Nominal robots, standing at the origin. `for_training` and `for_testing` are the usual ways to get one."""
        settings = setup.settings
        if randomize:
            max_delay = max(max_delay, delay_range(setup.robot, settings.randomization)[1])
        super().__init__(setup, num_envs, physics, ground, max_delay, engine)
        state, self.rng = self.state, np.random.default_rng(seed)  # for starts, and for whatever a task draws
        # Each step takes as many numbers from this one, whatever has happened, so a robot's place in it is known ahead.
        (self.step_rng,) = self.rng.spawn(1)
        self.randomization = settings.randomization if randomize and settings.randomization.enabled else None
        self.episode_steps = max(1, round(settings.episode_seconds / self.dt))
        self.curriculum: Curriculum | None = None
        self.training = False  # a task may then vary where episodes start
        self.gives_amp_pairs = False
        self.episode_end, self.push_at = np.zeros((2, num_envs), np.int64)  # in steps of the episode
        self.push_share = np.full(num_envs, _FIRST_PUSH, np.float32)  # of `push_speed`, under `push_falls`
        self.age = np.zeros(())  # simulated time in episodes, s
        self.stateful: dict[str, Stateful] = {}  # the terms that remember, by use and name
        self._memories: dict[str, np.ndarray] = {}  # the states of recurrent policies, by use

        state.task = self.task = setup.task(self)
        if settings.action != "position" and self.task.actions_from != "pose":
            raise InputError(f"the task '{settings.name}' needs task.action=position; leave that key out.")
        self.sensing.fill(state, self.engine, self.qacc)
        self.reset(np.arange(num_envs))
        self._read_command()

        noise = self.randomization.noise if self.randomization else 0.0
        self.observer = Observer(settings.actor_obs, state, settings.history, noise, setup.modules, self.sensors)
        self.critic_observer = Observer(settings.critic_obs, state, modules=setup.modules)
        self.rewards = RewardSum(settings, state, self.task.reward_floor, setup.modules)
        for use, part in {"actor": self.observer, "critic": self.critic_observer, "reward": self.rewards}.items():
            self._keep_stateful(use, part.readers)
        self.obs = np.zeros((num_envs, self.observer.size), np.float32)
        self.critic_obs, self.features = self.critic_observer.read(state), self._amp_features()

    @classmethod
    def for_training(cls, setup: Setup, num_envs: int, seed: int | Sequence[int] = 0) -> Self:
        """With the settings' physics, terrain and randomisation, in episodes that have begun."""
        settings = setup.settings
        terrain = Terrain(settings.terrain, height_map=setup.height_map) if settings.terrain.kinds else None
        engine = partial(training_engine, settings, setup.threads)
        env = cls(setup, num_envs, settings.physics, terrain, seed=seed, randomize=True, engine=engine)
        env.curriculum = Curriculum(terrain, num_envs) if terrain else None
        env.training, env.gives_amp_pairs = True, bool(setup.library)
        env.start_staggered()
        return env

    @classmethod
    def for_testing(cls, setup: Setup, num_envs: int, ground: HeightField | None = None, **options: Any) -> Self:
        """Under careful physics on the MuJoCo pool, whatever training used. `options` go to the constructor."""
        physics = careful_physics(setup.settings.physics.control_rate, setup.robot)
        return cls(setup, num_envs, physics, ground, **options)

    @classmethod
    def layout_of(cls, setup: Setup) -> Layout:
        """The `layout` of any environment of this setup, without a simulator."""
        return cls(setup, 1, setup.settings.physics, engine=StillEngine).layout()  # pyright: ignore[reportArgumentType]

    def layout(self) -> Layout:
        return Layout.of(self.robot, self.observer, self.critic_observer, self.actions, self.task.command_signs)

    def add_observer(self, use: str, names: Sequence[str], history: int) -> Observer:
        """One more view of the robots, without noise, such as a teacher's."""
        observer = Observer(names, self.state, history, modules=self.setup.modules)
        self._keep_stateful(use, observer.readers)
        return observer

    def give_amp_pairs(self) -> None:
        """Have steps give `amp_pairs` from now on, whether or not there are clips."""
        self.gives_amp_pairs, self.features = True, self._amp_features()

    def _keep_stateful(self, use: str, readers: dict[str, Reader]) -> None:
        self.stateful |= {f"{use}/{name}": term for name, term in readers.items() if isinstance(term, Stateful)}

    # Episodes

    def step(self, action: np.ndarray, due: np.ndarray | None = None) -> Step:
        """Apply (N, A) actions, pay the rewards, start new episodes where one has ended, and observe.

        With the bool mask `due`, those robots start again instead, and count for nothing in this step. A caller that
        passes the last step's `done` so gets to see each episode's last observation.

        Every call does the same array operations on all robots, and masks say whom they concern. So tasks/tracing can
        record it; only `_start_where` and `_push_where` make a list of rows, and it has its own versions of those.
        """
        state, task = self.state, self.task
        self.advance(action)
        self.age += self.dt
        idle = np.zeros_like(self.diverged) if due is None else due
        ignored = self.diverged | idle
        failed = task.failed() & ~ignored
        crossed = self.curriculum.left_tile(state.qpos[:, :2]) if self.curriculum else np.zeros_like(failed)
        finished = task.finished() & ~failed & ~ignored
        timed_out = ((state.steps >= self.episode_end) | crossed | finished) & ~failed & ~ignored
        grown = self.grown(self.age)
        reward = self.rewards(state, ignored, grown) - np.float32(self.settings.fall_penalty) * grown * failed
        final_obs = self._if_sound(self.critic_observer.read(state), self.critic_obs)
        result = Step(reward, failed, timed_out, self.diverged & ~idle, final_obs)
        if self.gives_amp_pairs:
            before, self.features = self.features, self._if_sound(self._amp_features(), self.features)
            result.amp_pairs = np.concatenate([before, self.features], axis=1)
        if self.curriculum:
            stuck = timed_out & ~crossed & task.stuck()
            ventured = self.curriculum.left_tile(state.qpos[:, :2], share=0.5)
            self.curriculum.move(timed_out & ventured & ~stuck, failed | stuck, self.step_rng.random(self.num_envs))
        self._start_where(result.done if due is None else due)
        task.update()
        self._push_due(failed)
        self._observe_all()
        if task.repeats and due is None:
            result.final_critic_obs[finished] = self.critic_obs[finished]
        return result

    def start_episodes(
        self, ids: np.ndarray, xy: np.ndarray | float = 0.0, states: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        """Begin an episode for these robots, randomised if the environment is, and moved by `xy` or onto their tiles.

        They start where the task says, or in these (qpos, qvel) `states`.
        """
        if not (count := len(ids)):
            return
        (qpos, qvel), config = states or self.task.start(ids), self.randomization
        qpos, qvel = self.robot.linkage.settle(qpos, qvel, self.robot.pose)
        if self.curriculum:
            xy = self.tile_places(ids, self.rng.random((count, 2))) - qpos[:, :2]
        self.reset(ids, qpos, qvel, Variation.draw(self.robot, count, config, self.rng) if config else None, xy)
        self.task.begin(ids)
        self.episode_end[ids] = self.episode_steps
        self.push_at[ids] = self.steps_within(self.settings.randomization.push_every, self.rng.random(count))

    def start_staggered(self) -> None:
        """Begin new episodes everywhere, of all lengths, so that time-outs do not come in waves."""
        self.start_episodes(np.arange(self.num_envs))
        self.episode_end[:] = self.rng.integers(1, self.episode_steps + 1, self.num_envs)
        self._observe_all()

    def reseed(self, seed: int | Sequence[int]) -> None:
        """Forget the past: the episodes that start next depend on `seed` alone."""
        fresh = np.random.default_rng(seed)
        self.rng.bit_generator.state = fresh.bit_generator.state
        self.step_rng.bit_generator.state = fresh.spawn(1)[0].bit_generator.state
        self.age[...], self.push_share[:] = 0, _FIRST_PUSH
        self.task.forget()
        if self.curriculum:
            self.curriculum.level[:] = 0

    def grown(self, age: np.ndarray) -> np.ndarray | float:
        """The share of their full value that `task.ramp` gives the costs after so many simulated seconds."""
        ramp = self.settings.ramp
        return (np.minimum(age / ramp, 1) ** 2).astype(np.float32) if ramp else 1.0

    def scalars(self) -> dict[str, float]:
        """The task's figures for TensorBoard, and how far each curriculum has come, as a share of its full value."""
        scalars = self.task.scalars()
        if self.randomization and self.randomization.push_falls:
            scalars["curriculum/pushes"] = float(self.push_share.mean())
        if self.curriculum:
            scalars["train/terrain_level"] = level = float(self.curriculum.level.mean())
            last = len(self.curriculum.terrain.origins) - 1
            scalars["curriculum/terrain"] = level / last if last else 1.0
        return scalars

    def steps_within(self, seconds: Range, share: np.ndarray) -> np.ndarray:
        """Durations in control steps, which lie this `share` of the way through the range."""
        return np.rint((seconds[0] + (seconds[1] - seconds[0]) * share) / self.dt).astype(np.int64)

    def tile_places(self, ids: np.ndarray | slice, draws: np.ndarray) -> np.ndarray:
        """(n, 2) where these robots start: near the middles of their tiles, by (n, 2) uniform `draws`."""
        assert self.curriculum
        return self.curriculum.origins(ids) + _SCATTER * (2 * draws - 1)

    def _start_where(self, due: np.ndarray) -> None:
        self.start_episodes(np.flatnonzero(due))

    def _push_where(self, due: np.ndarray, velocity: np.ndarray) -> None:
        self.push(np.flatnonzero(due), velocity[due])

    def _push_due(self, failed: np.ndarray) -> None:
        if not (config := self.randomization):
            return
        due, draws = self.state.steps >= self.push_at, self.step_rng.random((self.num_envs, 3))
        grown = np.minimum(self.age / config.push_ramp, 1)[..., None] if config.push_ramp else 1
        if config.push_falls:
            change = _PUSH_GROWTH * (due - failed / config.push_falls)  # its mean is 0 at that share of falls
            self.push_share[:] = np.clip(self.push_share * np.exp(change), _FIRST_PUSH / 2, 1)
            grown = grown * self.push_share[:, None]
        self._push_where(due, config.push_speed * grown * (2 * draws[:, :2] - 1))
        self.push_at += due * self.steps_within(config.push_every, draws[:, 2])

    def _if_sound(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """`new`, with the rows of `old` for diverged robots. One wild row would ruin a normaliser for all."""
        new[self.diverged] = old[self.diverged]
        return new

    def _amp_features(self) -> np.ndarray:
        state = self.state
        return self.sensing.features.amp(state.qpos, state.qvel, state.kinematics, state.height)

    def _observe_all(self) -> None:
        self.observe()
        self.critic_obs = self.critic_observer.read(self.state)
        if self.gives_amp_pairs:
            self.features = self._amp_features()

    # Single steps

    def reset(
        self,
        ids: np.ndarray,
        qpos: np.ndarray | None = None,
        qvel: np.ndarray | None = None,
        variation: Variation | None = None,
        xy: np.ndarray | float = 0.0,
    ) -> None:
        super().reset(ids, qpos, qvel, variation, xy)
        for term in self.stateful.values():
            term.reset(self.state, ids)
        for memory in self._memories.values():
            memory[ids] = 0

    def advance(self, action: np.ndarray) -> None:
        """Apply (N, A) actions for one control step."""
        self.simulate(action, self.task.action_origin())
        self._read_command()
        for term in self.stateful.values():
            term.update(self.state)

    def observe(self) -> np.ndarray:
        """The actor's (N, D) observation, a new array each time. Once per step, since it moves the history on."""
        self._read_command()
        self.obs = self.observer.advance(self.obs, self.state, self.step_rng)
        return self.obs

    def act(self, policy: Callable[[np.ndarray], np.ndarray], obs: np.ndarray | None = None) -> np.ndarray:
        """A policy's (N, A) actions at `obs`, by default `observe()`. Once per step, since it moves the `memory` on."""
        obs = self.observe() if obs is None else obs
        if not (size := getattr(policy, "state_size", 0)):
            return policy(obs)
        memory = self.memory(size)
        action, memory[:] = policy.step(obs, memory)  # pyright: ignore[reportFunctionMemberAccess]
        return action

    def memory(self, size: int, use: str = "actor") -> np.ndarray:
        """The live (N, size) state with which a recurrent policy acts next. A reset makes a robot's row zeros."""
        if not size:
            return np.zeros((self.num_envs, 0), np.float32)
        if use not in self._memories or self._memories[use].shape[1] != size:
            self._memories[use] = np.zeros((self.num_envs, size), np.float32)
        return self._memories[use]

    def _read_command(self) -> None:
        self.task.sense()
        self.state.set_command(self.task.command, self.task.phase())

    # Saving

    def _declared_parts(self) -> dict[str, Any]:
        return {"env": self, "state": self.state, "sensors": self.sensors}

    def get_state(self) -> dict[str, Any]:
        """All that the next steps depend on: arrays and plain values."""
        return {name: copy_arrays(part, part.SAVED) for name, part in self._declared_parts().items()} | {
            "engine": self.engine.get_state(),
            "task": copy_arrays(self.task),
            "terms": {name: copy_arrays(memory_of(term)) for name, term in self.stateful.items()},
            "memories": {use: memory.copy() for use, memory in self._memories.items()},
            "rng": self.rng.bit_generator.state,
            "step_rng": self.step_rng.bit_generator.state,
            "level": self.curriculum.level.copy() if self.curriculum else None,
        }

    def set_state(self, stored: dict[str, Any]) -> None:
        self.engine.set_state(stored["engine"])
        for name, part in (self._declared_parts() | {"task": self.task}).items():
            restore_arrays(part, stored[name])
        for name, term in self.stateful.items():
            restore_arrays(memory_of(term), stored["terms"].get(name, {}))  # a resumed run may turn a reward on
        self._memories = {use: memory.copy() for use, memory in stored.get("memories", {}).items()}
        self.rng.bit_generator.state, self.step_rng.bit_generator.state = stored["rng"], stored["step_rng"]
        if self.curriculum:
            self.curriculum.level[:] = stored["level"]
        self.sense_again()

    def sense_again(self) -> None:
        """Bring the `State` up to date, after the engine and the saved arrays were changed from outside."""
        self.sensing.fill(self.state, self.engine, self.qacc)
        self._read_command()
