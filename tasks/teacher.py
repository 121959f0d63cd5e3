"""What a task gives the trainer for a warm start: a controller that the actor imitates before PPO."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .environment import Env


class Teacher(Protocol):
    """A controller that knows what the robots of an `Env` should do, and decides where they start."""

    def prepare(self) -> None:
        """Before a step: reset the robots that need it, and set the commands."""
        ...

    def actions(self) -> np.ndarray:
        """(N, A) for the present state."""
        ...

    def follow_up(self) -> None:
        """After a step."""
        ...


@dataclass(frozen=True)
class WarmStart:
    teacher: Callable[[Env], Teacher]
    rounds: int = 16  # of imitation
    critic_lead: int = 8  # iterations after it in which the actor waits for the critic
