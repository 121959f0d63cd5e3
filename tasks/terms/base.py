"""What observation and reward terms share, and terms that remember."""

from collections.abc import Callable

import numpy as np

from ..state import State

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
