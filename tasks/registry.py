"""Tasks by name. Looking up a built-in task's settings imports neither NumPy, MuJoCo nor torch."""

import importlib
import keyword
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, make_dataclass
from functools import cache
from typing import Any, TypeVar

from ..core.errors import InputError, unknown
from ..core.keys import all_keys, is_supported
from ..core.options import option
from ..core.registry import Registry
from .settings import TaskSettings

# The folder of each, with the names of its settings and of its class.
_BUILT_IN = {
    "velocity": ("TaskConfig", "Velocity"),
    "tracking": ("TrackingConfig", "Tracking"),
    "getup": ("GetupConfig", "Getup"),
    "paper": ("PaperConfig", "Paper"),
}
TASKS = Registry[Any]("task")  # the user's subclasses of `Task`
T = TypeVar("T", bound=type)


def task(cls: T) -> T:
    """Register a subclass of `Task` as `task.name=NAME`, where `WalkToGoal` has the name `walk_to_goal`."""
    name, own = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower(), vars(cls).get("Settings")
    if name in _BUILT_IN:
        raise InputError(f"the task '{name}' is built in; give the class {cls.__name__} another name.")
    if own and "__dataclass_fields__" not in vars(own):
        dataclass(own)
    for key, declared in all_keys(own).items() if own else ():
        if not is_supported(declared.hint):
            raise InputError(
                f"the setting '{key}' of {cls.__name__} cannot have the type {declared.hint}; use bool, int, float, "
                "str, a Literal, a dataclass, or list[X], tuple[X, X], dict[str, X] or X | None of one of those."
            )
    TASKS.add(cls, cls, name)
    return cls


def _built_in(name: str, which: int) -> Any:
    return getattr(importlib.import_module(f"{__package__}.{name}"), _BUILT_IN[name][which])


def task_class(name: str, modules: Sequence[str] = ()) -> Any:
    """The subclass of `Task`, as a run with these Python modules has it."""
    if name not in _BUILT_IN and name not in TASKS:
        raise unknown("value of 'task.name':", name, [*_BUILT_IN, *TASKS])
    return _built_in(name, 1) if name in _BUILT_IN else TASKS.find(name, modules)


def settings_class(name: str, modules: Sequence[str] = ()) -> type[TaskSettings]:
    return _built_in(name, 0) if name in _BUILT_IN else task_class(name, modules).Settings


def unloaded_settings(name: str, keys: Iterable[str]) -> type[TaskSettings]:
    """The class for a task's settings while the user's modules have not been run.

    It takes a user's own `keys` as they are, so that runs can be listed and reported without trusting them.
    """
    return _built_in(name, 0) if name in _BUILT_IN else _with_keys(tuple(dict.fromkeys(keys)))


@cache
def _with_keys(keys: tuple[str, ...]) -> type[TaskSettings]:
    shared = {field.name for field in fields(TaskSettings)}
    names = (key for key in keys if key.isidentifier() and not keyword.iskeyword(key) and not key.startswith("_"))
    own = [(name, Any, option(None, "")) for name in names if name not in shared]
    return make_dataclass("UnknownTask", own, bases=(TaskSettings,))
