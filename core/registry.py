"""The registry of the parts that settings name: rewards, observations, networks and tasks."""

import logging
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")
FILE_MODULE = "gaitscope_user_"  # begins the `__name__` of each file in a run's `modules`
log = logging.getLogger(__name__)


class Registry(dict[str, T], Generic[T]):
    """The parts of one kind, by name. As a dict it holds the built-in ones, and the latest of each other name.

    A run gets the parts of its own Python modules first, so what is registered later never changes it. Nor does
    a run's file take the place of a part that a script or a notebook has defined.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._by_module: dict[tuple[str, str], tuple[T, Any]] = {}
        self._modules: dict[str, str] = {}  # by name, the module of the dict's entry

    def add(self, source: Any, entry: T, name: str = "") -> None:
        """Register `entry` for the function or class `source`, by default under its name."""
        name, module = name or source.__name__, source.__module__
        self._by_module[module, name] = entry, source
        holder = self._modules.get(name, FILE_MODULE) if name in self else FILE_MODULE
        if is_built_in(holder) and not is_built_in(module):
            log.warning(
                f"the {self.kind} '{name}' is built in, so yours acts only in runs that name its file in `modules`; "
                "give it another name to use it anywhere."
            )
        elif holder.startswith(FILE_MODULE) or not module.startswith(FILE_MODULE):
            self[name], self._modules[name] = entry, module

    def own(self, name: str, modules: Sequence[str]) -> T | None:
        """The part of that name which one of these Python modules has registered, if any."""
        found = [self._by_module[module, name][0] for module in modules if (module, name) in self._by_module]
        return found[-1] if found else None

    def find(self, name: str, modules: Sequence[str]) -> T:
        """The part as a run with these Python modules has it."""
        return self.own(name, modules) or self[name]

    def loose_source(self, name: str, modules: Sequence[str]) -> Any:
        """The function or class that `find` rests on, if it is neither built in nor from one of these modules."""
        module = self._modules.get(name)
        if name not in self or module is None or is_built_in(module) or self.own(name, modules):
            return None
        return self._by_module[module, name][1]


def is_built_in(module: str) -> bool:
    return module.startswith("gaitscope.")
