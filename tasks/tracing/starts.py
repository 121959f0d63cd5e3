"""The starts of episodes, drawn ahead by the task's own NumPy code, for the native step to copy under a mask."""

from typing import Any

import numpy as np

from ..engines.still import StillEngine
from ..environment import Env
from ..saving import copy_arrays
from ..terms.user_terms import memory_of
from ..terrain import HeightField
from .graph import Untraceable
from .hidden_state import refuse_hidden_state

Place = tuple[str, str]  # of an array: the name of a part of the environment, and its attribute


def parts_of(env: Env) -> dict[str, Any]:
    """The objects that hold an environment's saved arrays."""
    terms = {name: memory_of(term) for name, term in env.stateful.items()}
    return {"env": env, "state": env.state, "sensors": env.sensors, "task": env.task} | terms


class StartBank:
    """Rows of starts, of which a robot whose episode ends takes one by chance.

    `places` are all the arrays with a row per robot. `columns` says for those that a start sets which columns it does,
    and `table` has those columns side by side, after qpos.
    """

    def __init__(self, env: Env) -> None:
        count = next(size for size in range(max(64, env.num_envs // 4), 2**31) if size != env.num_envs)
        self._live, self._ids = env, np.arange(count)
        still: Any = StillEngine
        self._env = bank = Env(env.setup, count, env.settings.physics, randomize=True, engine=still)
        bank.training, self._parts, live = True, parts_of(bank), parts_of(env)
        self.engine: Any = bank.engine
        self.places: list[Place] = []
        self._shared: list[Place] = []  # the other arrays
        for part, owner in self._parts.items():
            for name, values in copy_arrays(owner, getattr(owner, "SAVED", None)).items():
                if values.shape[:1] == (count,) and np.shape(getattr(live[part], name))[:1] == (env.num_envs,):
                    self.places.append((part, name))
                else:
                    setattr(owner, name, np.copy(getattr(live[part], name)))
                    self._shared.append((part, name))
        bank.task.note_ends = lambda count: None  # these episodes never ran
        bank.start_episodes(self._ids)
        refuse_hidden_state(dict(list(self._parts.items())[3:]), self.places, self._step_with_ends)
        self.columns = self._find_columns()
        width = env.robot.model.nq + sum(map(len, self.columns.values()))
        self.table = np.zeros((count, width), np.float32)

    def draw(self, key: int) -> None:
        """New starts, which follow from `key` and from the live arrays that all robots share."""
        live = parts_of(self._live)
        for part, name in self._shared:
            setattr(self._parts[part], name, getattr(live[part], name))
        self._env.rng.bit_generator.state = np.random.PCG64(key).state
        self._env.start_episodes(self._ids)
        parts = [self._array(place)[:, columns] for place, columns in self.columns.items()]
        np.concatenate([self.engine.qpos, *parts], axis=1, out=self.table, casting="unsafe")

    def _array(self, place: Place) -> np.ndarray:
        return getattr(self._parts[place[0]], place[1]).reshape(len(self._ids), -1)

    def _find_columns(self) -> dict[Place, np.ndarray]:
        """Start twice with the same random numbers from different pasts, and see what is set and what is left."""
        bank, trials = self._env, []
        for disturbed in (False, True):
            if disturbed:
                self._disturb()
            bank.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
            before = {place: self._array(place).copy() for place in self.places}
            bank.start_episodes(self._ids, 3.0 * bool(bank.ground))
            moved = np.c_[self.engine.qpos[:, 3 * bool(self._live.curriculum) :], self.engine.qvel]
            trials.append((before, {place: self._array(place).copy() for place in self.places}, moved))
        (before, after, start), (other_before, other_after, other_start) = trials
        bank.ground, self.engine.contact_force[:], columns = None, 0, {}
        if not np.array_equal(start, other_start):
            raise Untraceable(f"{type(bank.task).__name__}.start depends on what has happened before")
        for place in self.places:
            is_set = (after[place] == other_after[place]).all(axis=0)
            is_left = ((after[place] == before[place]) & (other_after[place] == other_before[place])).all(axis=0)
            if not (is_set | is_left).all():
                owner = type(self._parts[place[0]]).__name__
                raise Untraceable(f"what a start puts into {owner}'s `{place[1]}` depends on the past or on the ground")
            if is_set.any():
                columns[place] = np.flatnonzero(is_set)
        return columns

    def _disturb(self) -> None:
        bank = self._env
        for part, name in self.places:
            values = getattr(self._parts[part], name)
            values[...] = ~values if values.dtype == bool else values + 1
        self.engine.qpos[:, :3] += 0.1
        self.engine.qvel[:] += 0.1
        self.engine.contact_force[:] = 10
        bank.sensing.fill(bank.state, bank.engine, bank.qacc)
        if self._live.curriculum:
            bank.ground = HeightField(np.full((2, 2), 0.1), 1.0)

    def _step_with_ends(self) -> None:
        bank = self._env
        bank.episode_end[::2] = 1
        bank.step(np.ones((len(self._ids), bank.actions.size), np.float32))
