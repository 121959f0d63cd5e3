"""What observation and reward terms share: their registry, and terms that remember."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ..state import State

T = TypeVar("T")
Reader = Callable[[State], np.ndarray]


class Stateful:
    """The base of a term that remembers. Register the class; each environment makes instances of its own.

    Every array among its attributes is saved with a checkpoint.
    """

    def __init__(self, s: State) -> None:
        """Make the arrays, with a row for each robot of `s`."""

    def reset(self, s: State, ids: np.ndarray) -> None:
        """These robots have started an episode."""

    def update(self, s: State) -> None:
        """A control step has passed. This comes once a step, and before the term is read."""

    def __call__(self, s: State) -> np.ndarray:
        raise NotImplementedError


def instantiate(term: Reader | type[Stateful], state: State) -> Reader:
    return term(state) if isinstance(term, type) else term  # pyright: ignore[reportReturnType]


def arrays_of(owner: object) -> dict[str, np.ndarray]:
    """Copies of the arrays among an object's attributes."""
    return {name: value.copy("K") for name, value in vars(owner).items() if isinstance(value, np.ndarray)}


def restore_arrays(owner: object, arrays: dict[str, np.ndarray]) -> None:
    """An array keeps the order in memory of the one that it replaces, since that decides how its sums round."""
    for name, value in arrays.items():
        setattr(owner, name, value.copy("F" if np.isfortran(np.asarray(getattr(owner, name, value))) else "C"))


class Registry(dict[str, T], Generic[T]):
    """Terms by name. A user's term never takes a built-in one's place outside the runs that name its module."""

    def __init__(self, what: str) -> None:
        self._what, self._built_in, self._by_module = what, set[str](), dict[tuple[str, str], T]()

    def add(self, source: Any, entry: T) -> None:
        """`source` is the decorated function or class."""
        name, module = source.__name__, source.__module__
        self._by_module[module, name] = entry
        if module.startswith("gaitscope."):
            self._built_in.add(name)
        elif name in self._built_in:
            warnings.warn(
                f"the {self._what} '{name}' is built in, so yours acts only in runs that name its file in `modules`; "
                "give it another name to use it anywhere.",
                stacklevel=3,
            )
            return
        self[name] = entry

    def find(self, name: str, modules: Sequence[str]) -> T:
        """The term as a run with these Python modules has it."""
        own = [self._by_module[module, name] for module in modules if (module, name) in self._by_module]
        return own[-1] if own else self[name]
