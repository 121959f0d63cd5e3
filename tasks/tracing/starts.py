"""The starts of episodes, drawn ahead by the task's own NumPy code, for the native step to copy under a mask."""

import ast
import inspect
import textwrap
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..engines.still import StillEngine
from ..environment import Env
from ..saving import copy_arrays
from ..terms.user_terms import is_built_in, memory_of
from ..terrain import HeightField
from .graph import Untraceable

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
        for part, owner in self._parts.items():
            for name, values in copy_arrays(owner, getattr(owner, "SAVED", None)).items():
                if values.shape[:1] == (count,) and np.shape(getattr(live[part], name))[:1] == (env.num_envs,):
                    self.places.append((part, name))
                else:
                    setattr(owner, name, np.copy(getattr(live[part], name)))
        self._refuse_hidden_state()
        self.columns = self._find_columns()
        width = env.robot.model.nq + sum(map(len, self.columns.values()))
        self.table = np.zeros((count, width), np.float32)
        bank.rng = bank.task.rng = env.rng

    def draw(self) -> None:
        """New starts, from the live environment's random numbers."""
        self._env.age[...] = self._live.age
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

    def _refuse_hidden_state(self) -> None:
        """A trace would freeze whatever a task or a term changes outside the arrays that have a row per robot."""
        bank = self._env
        bank.start_episodes(self._ids)
        before = dict(self._other_values())
        bank.episode_end[::2] = 1
        bank.step(np.ones((len(self._ids), bank.actions.size), np.float32))
        for name, value in self._other_values():
            if before.get(name) != value:
                raise Untraceable(f"{name} changes, and is not an array with a row for each robot")
        for part, owner in list(self._parts.items())[3:]:  # a curriculum may change only once the robots succeed
            for name in _assigned_later(owner):
                if (part, name) not in self.places:
                    title = getattr(owner, "__name__", type(owner).__name__)
                    raise Untraceable(f"{title}'s `{name}` may change, and is not an array with a row for each robot")

    def _other_values(self) -> Iterator[tuple[str, Any]]:
        bank = self._env
        for part, owner in list(self._parts.items())[3:]:
            title = getattr(owner, "__name__", type(owner).__name__)
            values = {name: value for name, value in vars(owner).items() if (part, name) not in self.places}
            for function in () if is_built_in(owner) else (owner, *vars(type(owner)).values()):
                cells = enumerate(getattr(function, "__closure__", None) or ())
                values |= {function.__code__.co_freevars[index]: cell.cell_contents for index, cell in cells}
                values |= {name: x for name, x in getattr(function, "__globals__", {}).items() if name[:2] != "__"}
            yield from ((f"{title}'s `{name}`", _summary(x)) for name, x in values.items() if x is not bank.rng)


def _assigned_later(owner: Any) -> Iterator[str]:
    """The attributes and globals that a user's task or term assigns outside its constructor, by its source."""
    members = [item for cls in type(owner).__mro__ for name, item in vars(cls).items() if name != "__init__"]
    for function in filter(inspect.isfunction, [owner, *members]):
        if is_built_in(function):
            continue
        with suppress(OSError, SyntaxError):  # no source
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
                if isinstance(node, ast.Global | ast.Nonlocal):
                    yield from node.names
                if isinstance(getattr(node, "ctx", None), ast.Store):
                    while isinstance(node, ast.Subscript):
                        node = node.value
                    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                        yield node.attr


def _summary(value: Any, depth: int = 3) -> Any:
    """Something that differs once the value has changed."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if depth and isinstance(value, list | tuple | deque | set | dict):
        return [_summary(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)]
    return id(value)
