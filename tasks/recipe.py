"""What a task needs to choose its recipe."""

from collections.abc import Mapping
from typing import Any, Protocol

from .setup import Setup

Recipe = str | Mapping[str, Any]  # a shipped recipe's name, or settings as in a config file, which may `extend` one


class Trial(Protocol):
    """The run that is being set up, for a task that chooses between recipes."""

    def states(self, key: str) -> bool:
        """Whether the user, a parent run or a study that has begun has set this dotted key."""
        ...

    def config(self, recipe: Recipe) -> Any:
        """All of the run's settings, were it to have this recipe."""
        ...

    def setup(self, recipe: Recipe, changes: Mapping[str, Any]) -> Setup:
        """Its `Setup` without the user's clips, with other values at these dotted keys."""
        ...
