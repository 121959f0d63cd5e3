"""The newest policy of a run that is still training."""

from typing import Any

from ..core.errors import InputError
from ..policies import TorchPolicy
from ..trainer.store.run import Run


class Follower:
    """`policy` starts as that of `checkpoint`, and stays so unless `follows`."""

    def __init__(self, run: Run, checkpoint: dict[str, Any], follows: bool) -> None:
        self.run, self.follows = run, follows
        self._take(checkpoint)
        self._tried = self.iteration

    def _take(self, checkpoint: dict[str, Any]) -> None:
        self.policy = TorchPolicy(self.run.actor(checkpoint))
        self.iteration: int = checkpoint["learner"]["iteration"]
        self._trouble = ""

    def check(self) -> bool:
        """Whether `policy` has changed. One that cannot be read, or was pruned meanwhile, leaves it as it is."""
        newest = max(self.run.checkpoints(), default=self._tried)
        if not self.follows or newest == self._tried:
            return False
        self._tried = newest
        try:
            self._take(self.run.checkpoint(newest))
        except (InputError, OSError):
            self._trouble = f" Iteration {newest} cannot be read."
        return not self._trouble

    def describe(self) -> str:
        return f"Iteration {self.iteration}{', following the run' * self.follows}.{self._trouble}"
