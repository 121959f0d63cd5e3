"""The newest policy of a run that is still training."""

from typing import Any

from ..core.errors import InputError
from ..policies import TorchPolicy
from ..trainer.run import Run


class Follower:
    """The `policy` of a checkpoint, which gives way to that of each newer one if it `follows`."""

    def __init__(self, run: Run, checkpoint: dict[str, Any], follows: bool) -> None:
        self.run, self.follows = run, follows
        self._damaged: tuple[int, ...] = ()  # the iteration, size and time of a file that is not worth reading again
        self._take(checkpoint)
        self._newest = self.iteration  # by the file's name

    def _take(self, checkpoint: dict[str, Any]) -> None:
        self.policy = TorchPolicy(self.run.actor(checkpoint))
        self.iteration: int = checkpoint["learner"]["iteration"]
        self._trouble = ""

    def check(self) -> bool:
        """Whether `policy` has changed. A file that cannot be read is tried again once it has changed."""
        files = self.run.checkpoints() if self.follows else {}
        newest, version = max(files, default=self._newest), ()
        if newest == self._newest:
            self._trouble = ""
            return False
        try:
            facts = files[newest].stat()
            if (version := (newest, facts.st_size, facts.st_ctime_ns)) == self._damaged:
                return False
            self._take(self.run.checkpoint(newest))
            self._newest = newest
        except (InputError, OSError) as error:  # half copied, pruned meanwhile, or on a disk that fails for a moment
            self._damaged = version if isinstance(error, InputError) else ()
            self._trouble = f" Iteration {newest} cannot be read."
        return not self._trouble

    def describe(self) -> str:
        return f"Iteration {self.iteration}{', following the run' * self.follows}.{self._trouble}"
