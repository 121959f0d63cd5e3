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
