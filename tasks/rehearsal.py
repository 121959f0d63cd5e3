"""Trying a user's task and terms on a few robots, so that a mistake in them gets one message before training."""

import json
import numbers
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, first_line, shown
from ..policies import Policy
from .environment import Env
from .saving import copy_arrays
from .setup import Setup
from .task import CommandRanges, Task
from .terms.observations import OBSERVATIONS
from .terms.rewards import REWARDS
from .terms.user_terms import is_built_in, memory_of

_ROBOTS, _STEPS = 5, 3  # five is no size of a vector, and no count of feet
_FLAGS = ("fallen", "failed", "finished", "stuck", "succeeded")
_QUERIES = (*_FLAGS, "phase", "action_origin", "ghost", "scalars", "export_metadata")  # they change nothing
_METHODS = (*_QUERIES, "__init__", "start", "begin", "sense", "update", "forget")
_VERDICT = ("test", "describe", "list_failures", "rank", "table_cells")


def rehearse(setup: Setup, with_test: bool = True, state_size: int = 0) -> None:
    """Raise an `InputError` for what is wrong with the user's code. A test of their own is run once `with_test`.

    Its policy holds still, and has this `state_size`.
    """
    settings, task = setup.settings, setup.task
    terms = [REWARDS.find(name, setup.modules) for name in settings.rewards if name in REWARDS]
    observed = [name for name in (*settings.actor_obs, *settings.critic_obs) if name in OBSERVATIONS]
    terms += [OBSERVATIONS.find(name, setup.modules).read for name in observed]
    if not (modules := {source.__module__ for source in (*task.__mro__[:-1], *terms) if not is_built_in(source)}):
        return
    own = {name: _checked(task, name) for name in _METHODS if not is_built_in(getattr(task, name))}
    checked = replace(setup, task=type(task.__name__, (task,), own), threads=1)
    with _blaming(modules):
        with Env(checked, _ROBOTS, settings.physics, randomize=True) as env:
            _run_episodes(env)
        if with_test and not all(is_built_in(getattr(task, name)) for name in _VERDICT):
            _run_test(setup, _Still(env.observer.size, env.actions.size, state_size))


@contextmanager
def _blaming(modules: set[str]) -> Iterator[None]:
    """An exception becomes a message, with the line of the user's modules that it came from."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = [at for at in traceback.walk_tb(error.__traceback__) if at[0].f_globals.get("__name__") in modules]
        place = "trying your task and terms"
        if frames:
            code, line = frames[-1][0].f_code, frames[-1][1]
            place = f"{code.co_qualname} ({Path(code.co_filename).name}, line {line})"
        raise InputError(f"{place} raised {type(error).__name__}: {first_line(error)}.") from error


def _run_episodes(env: Env) -> None:
    task, rng = env.task, np.random.default_rng(0)
    _check_command(type(task).__name__, task)
    env.reseed(0)
    env.training = True
    env.start_staggered()
    env.episode_end[:2] = 1, 2
    for _ in range(_STEPS):
        action = rng.normal(0, 0.3, (_ROBOTS, env.actions.size)).astype(np.float32)
        env.advance(action)
        for name, read in env.rewards.readers.items():
            who = f"the reward '{name}'"
            _expect(who, _reading(env, who, read, env.state), (_ROBOTS,))
        for observer in (env.observer, env.critic_observer):
            for name, read in observer.readers.items():
                who = f"the observation '{name}'"
                _expect(who, _reading(env, who, read, env.state), (_ROBOTS, observer.sizes[name]))
        for name in _QUERIES:
            getattr(task, name)()
        env.step(action)
    owners = {f"the term '{name.partition('/')[2]}'": memory_of(term) for name, term in env.stateful.items()}
    for who, owner in (owners | {type(task).__name__: task}).items():
        for name, array in copy_arrays(owner).items():
            if array.dtype.kind not in "biuf" or array.itemsize > 8:
                raise InputError(
                    f"the array `{name}` of {who} holds {array.dtype}, and a checkpoint stores only numbers and flags; "
                    "use numbers, or a tuple for what never changes."
                )
    if (ranges := task.command_ranges(env.setup)) is not None:
        if not isinstance(ranges, CommandRanges) or task.command.shape[1] != 3:
            raise InputError(f"{type(task).__name__}.command_ranges must give a CommandRanges, for a command of 3.")
        _expect(f"{type(task).__name__}.command_ranges", np.array(ranges[:2]), (2, 3))
    if not is_built_in(task.probe):
        task.probe(lambda _: np.zeros((_ROBOTS, env.actions.size), np.float32), _STEPS * env.dt)


class _Still(Policy):
    def __init__(self, inputs: int, actions: int, state_size: int) -> None:
        self.observation_size, self._actions, self.state_size = inputs, actions, state_size

    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((len(obs), self._actions), np.float32), state


def _run_test(setup: Setup, policy: Policy) -> None:
    task, name = setup.task, setup.task.__name__
    result = task.test(policy, setup, 0)
    if not isinstance(result, dict) or not _is_texts(result.get("failures")):
        raise InputError(f"{name}.test must give a dict whose 'failures' is a list of texts, empty for a pass.")
    _expect_json(f"{name}.test", result)
    if not _is_texts(task.list_failures(result)) or not isinstance(task.describe(result), str):
        raise InputError(f"{name}.list_failures must give a list of texts, and {name}.describe a text.")
    task.table_cells(task.rank([result | {"iteration": 0}, result | {"iteration": 1}])[0])


def _checked(cls: type[Task], name: str) -> Callable[..., Any]:
    """The task's method, which then checks what it gives and what it leaves in `command`."""
    method, who = getattr(cls, name), f"{cls.__name__}.{name}"

    def checked(task: Task, *args: Any, **options: Any) -> Any:
        call = partial(method, task, *args, **options)
        value = _reading(task.env, who, call) if name in _QUERIES else call()
        if hidden := vars(task).keys() & set(_METHODS):
            raise InputError(f"{who} sets self.{min(hidden)}, which is a method of every task; use another name.")
        if not hasattr(task, "command"):
            raise InputError(f"{who} must begin with super().__init__(env).")
        _check_command(who, task)
        model = task.robot.model
        shapes = {"phase": (_ROBOTS,), "action_origin": (_ROBOTS, model.nv - 6), "ghost": (_ROBOTS, model.nq)}
        if name in _FLAGS:
            _expect(who, value, (_ROBOTS,), flags=True)
        elif name == "phase" or (name in shapes and value is not None):
            _expect(who, value, shapes[name])
        elif name == "start":
            _check_start(who, value, (len(args[0]), model.nq), (len(args[0]), model.nv))
        elif name == "export_metadata":
            _expect_json(who, value)
        elif name == "scalars" and not _is_figures(value):
            raise InputError(f"{who} must give a dict of single numbers by tag, not {shown(value)}.")
        return value

    return checked


def _check_command(who: str, task: Task) -> None:
    size = np.shape(task.command)[1] if np.ndim(task.command) == 2 else task.command_size
    _expect(f"{who}, in `command`,", task.command, (_ROBOTS, size))
    signs = task.command_signs
    if signs is not None and (np.shape(signs) != (size,) or not set(signs) <= {1, -1}):
        raise InputError(f"{type(task).__name__}.command_signs must have 1 or -1 for each of {size} entries.")


def _check_start(who: str, value: Any, *shapes: tuple[int, int]) -> None:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{who} must give two arrays, qpos and qvel, with a row for each of `ids`.")
    for part, array, shape in zip(("qpos", "qvel"), value, shapes, strict=True):
        _expect(f"{who}, as {part},", array, shape)
    if not np.linalg.norm(value[0][:, 3:7], axis=1).all():
        raise InputError(f"{who} gives a quaternion of zeros in qpos[:, 3:7]; begin with super().start(ids).")


def _reading(env: Env, who: str, read: Callable[..., Any], *args: Any) -> Any:
    """What `read` gives, provided that it leaves the state as it was."""
    parts = env.state, env.state.kinematics
    before, value = [copy_arrays(part) for part in parts], read(*args)
    for part, arrays in zip(parts, before, strict=True):
        if changed := [name for name, array in arrays.items() if getattr(part, name).tobytes() != array.tobytes()]:
            raise InputError(f"{who} writes to the State's `{changed[0]}`, which the networks read; change a copy.")
    return value


def _expect(who: str, value: Any, shape: tuple[int, ...], flags: bool = False) -> None:
    is_array = isinstance(value, np.ndarray)
    if not is_array or value.shape != shape or value.dtype.kind not in ("b" if flags else "biuf"):
        found = f"an array of {value.dtype} of shape {value.shape}" if is_array else shown(value)
        wanted = f"an array of {'bool' if flags else 'numbers'} of shape {shape} for {shape[0]} robots"
        raise InputError(f"{who} must give {wanted}, and gives {found}.")
    if not np.isfinite(value).all():
        raise InputError(f"{who} gives NaN or infinity; look for a division by 0, or a root of a negative number.")


def _expect_json(who: str, value: Any) -> None:
    try:
        json.dumps(dict(**value))
    except (TypeError, ValueError) as error:
        raise InputError(f"{who} must give a dict of plain values ({error}); use float() or .tolist().") from None


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(text, str) for text in value)


def _is_figures(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(k, str) and isinstance(v, numbers.Real) for k, v in value.items())
