"""A study's jobs: one for each seed of each arm."""

from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ..config import Config
from ..run import Run
from ..store.checkpoints import list_checkpoints
from ..store.folder import is_run


@dataclass(frozen=True)
class Job:
    """One seed of one arm."""

    arm: str
    config: Config
    folder: Path
    source: Path  # the run, stored or staged, whose robot, clips, modules and parent it starts from

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    def iteration(self) -> int:
        """Of the newest checkpoint."""
        return max(list_checkpoints(self.folder / "checkpoints"), default=0)

    def trained(self) -> bool:
        return is_run(self.folder) and is_trained(Run(self.folder, self.config))

    def finished(self) -> bool:
        """Whether it is trained, and tested if its config asks for that."""
        try:
            return self.trained() and not (self.config.evaluate and Run.open(self.folder).verdict() is None)
        except InputError:  # the job will fail with this message
            return False


def is_trained(run: Run) -> bool:
    """Whether it has done all the iterations of its config."""
    try:
        summary = run.summary()
    except InputError:  # resuming writes a new one
        return False
    return summary.get("status") == "finished" and summary.get("iteration") == run.config.iterations
