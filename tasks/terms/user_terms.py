"""A user's terms, which get a read-only view of the state."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ...core import registry
from ...core.errors import InputError
from ..state import State
from .base import Reader, Stateful

T = TypeVar("T")


def is_built_in(source: Any) -> bool:
    """Whether a function or class is gaitscope's own."""
    return registry.is_built_in(getattr(source, "__module__", ""))


def instantiate(term: Reader | type[Stateful], state: State) -> Reader:
    """A registered term, ready to be read in the environment of `state`."""
    if not is_built_in(term):
        return UserTerm(term, state)
    return term(state) if isinstance(term, type) else term  # pyright: ignore[reportReturnType]


def memory_of(term: Stateful) -> object:
    """The object whose arrays a checkpoint holds of a term."""
    return term.own if isinstance(term, UserTerm) else term


class UserTerm(Stateful):
    """Runs a user's function or `Stateful` class, so that it cannot change what other terms and the networks see."""

    def __init__(self, term: Reader | type[Stateful], s: State) -> None:
        self._name, self._robot, self._view = term.__name__, _read_only(s.robot), copy.copy(s)
        with self._viewing(s) as view:
            self.own: Any = term(view) if isinstance(term, type) else term

    def reset(self, s: State, ids: np.ndarray) -> None:
        if isinstance(self.own, Stateful):
            with self._viewing(s) as view:
                self.own.reset(view, ids)

    def update(self, s: State) -> None:
        if isinstance(self.own, Stateful):
            with self._viewing(s) as view:
                self.own.update(view)

    def __call__(self, s: State) -> np.ndarray:
        with self._viewing(s) as view:
            return np.asarray(self.own(view))

    @contextmanager
    def _viewing(self, s: State) -> Iterator[State]:
        """The view is always the same object, since a term may have kept it."""
        vars(self._view).clear()
        vars(self._view).update(vars(_read_only(s)), robot=self._robot, kinematics=_read_only(s.kinematics))
        try:
            yield self._view
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise InputError(
                f"the term '{self._name}' writes to an array of the State, which the networks read too; "
                "change a copy instead: `v = v - x` for `v -= x`, or `.copy()`."
            ) from error


def _read_only(owner: T) -> T:
    """A shallow copy whose arrays are read-only views."""
    twin = copy.copy(owner)
    for name, value in vars(owner).items():
        if isinstance(value, np.ndarray):
            view = vars(twin)[name] = value.view()
            view.flags.writeable = False
    return twin
