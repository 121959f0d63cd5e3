"""What a run keeps of the run that it starts from, so that it stands alone once that is gone."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from ...core.files import existing_file
from ...core.nested import as_settings
from ...tasks.layout import Layout
from ..config import Config
from ..settings import restore
from .checkpoints import read_checkpoint, write_checkpoint

Columns = dict[str, list[list[int]]]  # by term, its columns in each frame, newest first


@dataclass(frozen=True)
class Parent:
    config: Config
    learner: dict[str, Any]  # as in its checkpoint
    layout: Layout
    columns: dict[str, Columns]  # of the "actor" and the "critic"

    def save(self, file: Path) -> None:
        write_checkpoint(file, vars(self) | {"config": as_settings(self.config), "layout": asdict(self.layout)})

    @classmethod
    def load(cls, file: Path) -> Self:
        state = read_checkpoint(existing_file(file, "the copy of the parent run", 2**36))
        return cls(restore(state["config"]), state["learner"], Layout.from_plain(state["layout"]), state["columns"])
