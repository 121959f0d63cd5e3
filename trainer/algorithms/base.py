"""The interfaces of learning algorithms, and of a learnt reward."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor

from ...tasks.environment import Step


class Algorithm(Protocol):
    """A way to learn in the `Env` that it was given, by calls of `collect` and `update` in turn. It touches no file."""

    iteration: int  # updates so far

    def collect(self) -> dict[str, float]:
        """Gather experience. Returns scalars by TensorBoard tag, as `update` does."""
        ...

    def update(self) -> dict[str, float]: ...


class RewardSource(Protocol):
    """A reward that is learnt beside the policy, and is mixed with the task's once a rollout is whole."""

    def record(self, index: int, step: Step) -> None: ...

    def mix(self, rewards: Tensor, ignored: Tensor) -> dict[str, float]:
        """Change the rollout's (T, N, 1) rewards in place."""
        ...

    def update(self, ignored: Tensor, generator: torch.Generator) -> dict[str, float]: ...

    def state_dict(self) -> dict[str, Any]:
        """What all ranks have in common."""
        ...

    def own_state(self) -> dict[str, Any]:
        """What is this rank's alone."""
        ...

    def load(self, shared: dict[str, Any], own: dict[str, Any] | None) -> None: ...

    def update_inputs(self) -> dict[str, Tensor]:
        """All that `update` reads besides its state, as live tensors."""
        ...


class Stopwatch(defaultdict[str, float]):
    """Seconds by name."""

    def __init__(self) -> None:
        super().__init__(float)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self[name] += time.perf_counter() - started
