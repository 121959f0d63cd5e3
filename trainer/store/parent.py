"""What a run keeps of the run that it starts from, so that it stands alone once that is gone."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from ...core.files import existing_file
from ...core.nested import as_settings
from ...tasks.layout import Layout
from ..config import Config
from ..settings import restore
from .checkpoints import read_checkpoint, write_checkpoint

Columns = dict[str, list[list[int]]]  # by term, its columns in each frame, newest first
Units = list[list[float]]  # the gains and the offsets that turn a vector's entries into physical quantities


@dataclass(frozen=True)
class Parent:
    config: Config
    learner: dict[str, Any]  # as in its checkpoint
    layout: Layout
    columns: dict[str, Columns]  # of the "actor" and the "critic"
    units: dict[str, Units]  # of those two and the "action"; if empty, they are taken to be the new run's
    from_pose: bool  # whether the actions of both runs count from the standing pose
    command: str | None  # what its command means, in words
    terrain: dict[str, list[float]]  # by kind of ground, the size that each robot had reached on the curriculum

    def save(self, file: Path) -> None:
        write_checkpoint(file, vars(self) | {"config": as_settings(self.config), "layout": asdict(self.layout)})

    @classmethod
    def load(cls, file: Path) -> Self:
        state = read_checkpoint(existing_file(file, "the copy of the parent run", 2**36))
        stored = {field.name: state[field.name] for field in fields(cls)}
        return cls(**stored | {"config": restore(state["config"]), "layout": Layout.from_plain(state["layout"])})
