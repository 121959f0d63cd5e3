"""Tasks by name. Looking up a built-in task's settings imports neither NumPy, MuJoCo nor torch."""

import importlib
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.errors import InputError, unknown
from ..core.options import option
from ..core.schema import all_keys
from .settings import TaskSettings

if TYPE_CHECKING:
    from .task import Task

# The folder of each, with the names of its settings and of its class.
_BUILT_IN = {
    "velocity": ("TaskConfig", "Velocity"),
    "tracking": ("TrackingConfig", "Tracking"),
    "getup": ("GetupConfig", "Getup"),
    "paper": ("PaperConfig", "Paper"),
}
_REGISTERED: dict[str, type["Task"]] = {}
_BY_MODULE: dict[tuple[str, str], type["Task"]] = {}
T = TypeVar("T", bound=type["Task"])


def task(cls: T) -> T:
    """Register a subclass of `Task` as `task.name=NAME`, where `WalkToGoal` has the name `walk_to_goal`."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
    if name in _BUILT_IN:
        raise InputError(f"the task '{name}' is built in; give the class {cls.__name__} another name.")
    cls.Settings = dataclass(cls.Settings) if "__dataclass_fields__" not in vars(cls.Settings) else cls.Settings
    _REGISTERED[name] = _BY_MODULE[cls.__module__, name] = cls
    return cls


def _built_in(name: str, which: int) -> Any:
    return getattr(importlib.import_module(f"{__package__}.{name}"), _BUILT_IN[name][which])


def check_task(name: str) -> None:
    if name not in _BUILT_IN and name not in _REGISTERED:
        raise unknown("value of 'task.name':", name, [*_BUILT_IN, *_REGISTERED])


def task_class(name: str, modules: Sequence[str] = ()) -> type["Task"]:
    """The task as a run with these Python modules has it."""
    check_task(name)
    if own := [_BY_MODULE[module, name] for module in modules if (module, name) in _BY_MODULE]:
        return own[-1]
    return _built_in(name, 1) if name in _BUILT_IN else _REGISTERED[name]


def settings_class(values: dict[str, Any]) -> type[TaskSettings]:
    """The class for the stated `task` section.

    A user's task is unknown until its module has been trusted and run. Until then its own keys are taken as they are,
    so that its runs can be listed and reported.
    """
    name = str(values.get("name", "velocity"))
    if name in _BUILT_IN:
        return _built_in(name, 0)
    if name in _REGISTERED:
        return _REGISTERED[name].Settings
    shared = {key.partition(".")[0] for key in all_keys(TaskSettings)}
    own = [(key, Any | None, option(None, "")) for key in map(str, values) if key not in shared and _is_field(key)]
    return make_dataclass("UnknownTask", own, bases=(TaskSettings,))


def _is_field(key: str) -> bool:
    return key.isidentifier() and not keyword.iskeyword(key) and not key.startswith("_")
