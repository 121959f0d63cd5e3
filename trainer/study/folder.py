"""A study's folder: `study.json`, and a folder of runs for each arm. The runs say how far the study has come."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from ...core.errors import InputError
from ...core.files import check_version
from ..store.folder import is_run, read_json, to_json, write_text
from .design import Design

FORMAT_VERSION = 1
_MANIFEST = "study.json"


@dataclass(frozen=True)
class Manifest:
    """The content of `study.json`."""

    arms: list[str] = field(default_factory=list)  # the folder of every arm that was ever planned, in order
    names: dict[str, str] = field(default_factory=dict)  # by folder, of the arms that now go by another name
    files: dict[str, dict[str, str]] = field(default_factory=dict)  # by arm or run: see `inputs.named_files`
    design: Design = field(default_factory=Design)
    paces: dict[str, list[float]] = field(default_factory=dict)  # by arm: see `pilots.measured_pace`

    @classmethod
    def read(cls, folder: Path) -> Self:
        """An empty one where there is no study."""
        if not is_study(folder):
            return cls()
        content = read_json(folder / _MANIFEST)
        check_version(content.get("format_version"), FORMAT_VERSION, f"study {folder}")
        arms, names, files = content.get("arms"), content.get("names", {}), content.get("files", {})
        design, paces = content.get("design", {}), content.get("paces", {})
        match arms, names, files, design, paces:
            case list(), dict(), dict(), dict(), dict() if all(map(_is_pace, paces.values())):
                if all(isinstance(name, str) for name in (*arms, *names.values())):
                    return cls(arms, names, files, Design.checked(design), paces)
        raise InputError(f"{folder / _MANIFEST} is damaged; restore it from a backup.")

    def write(self, folder: Path) -> None:
        write_text(folder / _MANIFEST, to_json({"format_version": FORMAT_VERSION, **asdict(self)}))


def _is_pace(value: object) -> bool:
    return isinstance(value, list) and [type(part) for part in value] == [float, float] and value[1] > 0


def is_study(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def arm_runs(folder: Path) -> dict[int, Path]:
    """The runs in an arm's folder, by rising seed."""
    runs = [run for run in folder.glob("seed_*") if run.name[5:].isdecimal() and is_run(run)]
    return dict(sorted((int(run.name[5:]), run) for run in runs))


def check_usable(folder: Path) -> None:
    """A study needs a folder that is missing, empty, or a study's."""
    if folder.is_dir() and not is_study(folder) and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"run_dir {folder} is not empty and holds no study; choose a new or empty folder.")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"run_dir {folder} is a file, or lies under one; choose a folder.")
