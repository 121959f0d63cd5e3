"""A run's folder as a place: whether it holds a run, may take one, or is in use. Nothing here needs torch."""

import errno
import fcntl
import json
import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import DISK_FULL, PARTIAL, check_version, existing_file, replacing
from ...core.yaml_reader import read_yaml
from ..config import Config
from ..settings import restore

FORMAT_VERSION = 3
PARENT, HEIGHT_MAP = "parent.pt", "terrain/height_map.npy"
INPUTS = ("robot", "clips", "modules", "terrain", PARENT, "layout.json", "run.json")  # written before config.yaml
_LOCK, _MARKER = ".lock", ".lock-marker"
# What only the lock's holder writes. Other commands write films, exports and reports into the folder at any time.
_LOCKED_FILES = ("config.yaml", "layout.json", "run.json", "summary.json", "study.json", "nonfinite_*.pt")


def read_json(file: Path) -> dict[str, Any]:
    data = existing_file(file, "the file", 2**26).read_bytes()
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise InputError(f"{file} is damaged; restore it from a backup.")
    return content


def to_json(content: Any) -> str:
    """Strict JSON: NaN and infinities become null."""

    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value  # a user's test may give NumPy's numbers
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(content), indent=2)


def write_text(file: Path, text: str) -> None:
    with replacing(file) as temporary:
        temporary.write_text(text, encoding="utf-8")


def files_in(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """The visible files with these suffixes, by name. `glob` would take a read error for an empty folder."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in sorted(names) if name.endswith(suffixes) and not name.startswith(".")]


def is_run(folder: Path) -> bool:
    return (folder / "config.yaml").is_file() and (folder / "run.json").is_file()


def stored_config(folder: Path) -> Config:
    """The config of the run in `folder`."""
    if not os.path.isdir(folder):
        raise InputError(f"run {folder} does not exist or is not a folder; give the folder that `train` printed.")
    if (folder / "run.json").is_file():  # first, since a newer format may keep its config elsewhere
        check_version(read_json(folder / "run.json").get("format_version"), FORMAT_VERSION, f"run {folder}")
    if _died_at_birth(folder):
        raise InputError(f"run {folder} was stopped before it began; start it again with the same command.")
    if not is_run(folder):
        raise InputError(f"{folder} is not a gaitscope run: it lacks config.yaml or run.json.")
    stored = read_yaml(folder / "config.yaml", "config file")
    try:
        return restore(stored, folder)
    except InputError as error:
        raise InputError(f"{folder / 'config.yaml'}: {error}") from None


def _died_at_birth(folder: Path) -> bool:
    names = {entry.name for entry in folder.iterdir() if not entry.name.startswith(PARTIAL)}
    return _LOCK in names and names <= {_LOCK, _MARKER, *INPUTS}


@contextmanager
def undone_on_failure(folder: Path) -> Iterator[None]:
    """Around filling a new run's folder. If a write fails, as on a full disk, its inputs are taken away again."""
    try:
        yield
    except OSError:
        for path in (folder / name for name in INPUTS):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def check_unused(folder: Path) -> None:
    """A new run needs a folder that is missing, empty, or left by a run that died before its config was written."""
    if any(os.path.lexists(path) and not os.path.isdir(path) for path in (folder, *folder.parents)):
        raise InputError(f"run_dir {folder} is a file, or lies under one; choose a folder.")
    names = {entry.name for entry in folder.iterdir()} if os.path.isdir(folder) else set()
    if "config.yaml" in names and "run.json" in names:
        quoted = shlex.quote(str(folder))
        raise InputError(f"{folder} already holds a run; choose another run_dir, or go on with `--resume {quoted}`.")
    if names and not _died_at_birth(folder):
        raise InputError(f"run_dir {folder} is not empty; choose a new or empty folder.")


def new_folder(name: str) -> Path:
    """Make a folder under `runs/` that is named after `name` and the time, and that no other process gets."""
    stem = re.sub(r"[^\w.-]", "_", f"{name[:60]}-{time.strftime('%Y%m%d-%H%M%S')}")
    for count in range(1, 10_000):
        try:
            (folder := Path("runs") / (stem if count == 1 else f"{stem}-{count}")).mkdir(parents=True)
            return folder
        except FileExistsError:
            continue
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            break
    raise InputError("cannot make a new folder under runs/; set run_dir.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the right to write into a run. The system frees the lock when its process dies, however it dies."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(open(folder / _LOCK, "a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another process is training in {folder}; stop it first, or choose another run_dir."
            ) from None
        except OSError as error:
            if error.errno in DISK_FULL:
                raise OSError(error.errno, error.strerror, str(folder)) from error
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise InputError(f"cannot write into {folder} ({error.strerror}); choose another run_dir.") from None
            stack.enter_context(_marked(folder))
        for pattern in (*(PARTIAL + name for name in _LOCKED_FILES), f"checkpoints/{PARTIAL}iteration_*.pt"):
            for leftover in folder.glob(pattern):
                leftover.unlink()
        yield


def _marked(folder: Path) -> AbstractContextManager[object]:
    """A marker file in place of the lock, for a file system that has no locks, as some NFS and Lustre mounts."""
    from filelock import SoftFileLock, Timeout

    try:
        return SoftFileLock(folder / _MARKER).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another process is training in {folder}, or was killed there: this file system has no locks that would "
            f"tell. Stop it, or delete {folder / _MARKER}."
        ) from None
