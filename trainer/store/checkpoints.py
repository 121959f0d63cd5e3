"""Checkpoint files: written whole or not at all, checked when read, and pruned by one rule."""

import errno
import io
import logging
import re
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ...core.errors import InputError
from ...core.files import buffered, check_version
from .folder import files_in
from .migrations.checkpoints import migrate

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
_FOLDER = 0x10  # a zip entry's attribute, with which torch's reader would silently skip its data


class Damaged(InputError):
    """A checkpoint that cannot be read."""


def list_checkpoints(folder: Path) -> dict[int, Path]:
    """The checkpoints' files by iteration, oldest first."""
    names = ((re.fullmatch(r"iteration_(\d+)\.pt", file.name), file) for file in files_in(folder))
    return dict(sorted((int(match[1]), file) for match, file in names if match))


def checkpoint_path(folder: Path, iteration: int) -> Path:
    return folder / f"iteration_{iteration:06d}.pt"


def write_checkpoint(file: Path, state: dict[str, Any]) -> None:
    """Write `state`, which holds only tensors and plain values, in one step."""
    with buffered(file) as stream:
        torch.save({"format_version": FORMAT_VERSION, **state}, stream)


def read_checkpoint(file: Path) -> dict[str, Any]:
    """A checkpoint, read without running code. Only its bytes can make it `Damaged`; a failing disk is an OSError."""
    data = file.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # torch never compresses, so nothing can unpack to more than the file's size. It ignores the checksums.
            if any(entry.compress_type or entry.external_attr & _FOLDER for entry in archive.infolist()):
                raise zipfile.BadZipFile
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # a changed byte can make the zip and pickle readers raise nearly anything
        if isinstance(error, OSError | MemoryError) or "allocate memory" in str(error):
            raise
        if file.read_bytes() != data:
            raise OSError(errno.EIO, "it gave other bytes when it was read again; try again", str(file)) from None
        raise Damaged(f"checkpoint {file} is damaged, or holds more than tensors and plain values.") from None
    version = state.get("format_version") if isinstance(state, dict) else None
    check_version(version, FORMAT_VERSION, f"checkpoint {file}")
    if "learner" not in state:
        raise Damaged(f"{file} is not a gaitscope checkpoint.")
    try:
        return migrate(state) | {"format_version": FORMAT_VERSION}
    except (LookupError, TypeError):
        raise Damaged(f"{file} is not a gaitscope checkpoint.") from None


def prune_checkpoints(
    folder: Path, kept: Iterable[int], whole: int | None, slim: Mapping[int, dict[str, Any]] = {}
) -> None:
    """Delete the checkpoints that are not `kept`, and slim down the one that has just left the newest `whole`.

    `slim` may have its `networks_only` at hand, by iteration; reading it back takes longer than writing it did.
    """
    files, kept = list_checkpoints(folder), sorted(kept)
    for iteration in files.keys() - kept:
        files[iteration].unlink(missing_ok=True)
    if whole and len(files) > whole and (iteration := list(files)[-whole - 1]) in kept:
        with suppress(Damaged, OSError):  # it only saves room
            write_checkpoint(files[iteration], slim.get(iteration) or networks_only(read_checkpoint(files[iteration])))


def networks_only(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint without what only exact resuming needs, which is nineteen twentieths of the file."""
    learner = state["learner"]
    for adam in (learner["actor_adam"], learner["critic_adam"], (learner["amp"] or {}).get("adam", {})):
        adam |= {"mean": torch.zeros(()), "square": torch.zeros(()), "steps": 0}
    return state | {"ranks": [], "watch": None, "engines": None}


def read_newest(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, with a warning for each newer one that is not; None if there are none."""
    files = list(list_checkpoints(folder).values())
    for file in reversed(files):
        try:
            return read_checkpoint(file)
        except Damaged as error:
            if file == files[0]:
                raise InputError(f"no checkpoint in {folder} can be read; restore one from a backup.") from None
            log.warning(f"{error} Falling back to the one before.")
    return None


def set_aside_damaged(folder: Path, resumed: int) -> None:
    """Rename the checkpoints after the one that is resumed, so that they never count as the newest again."""
    newer = [file for iteration, file in list_checkpoints(folder).items() if iteration > resumed]
    for file in newer:
        with suppress(Damaged):
            read_checkpoint(file)
            raise InputError(f"checkpoint {file} could not be read at first, but is whole; try again.")
    for file in newer:
        file.replace(file.with_suffix(".damaged"))


def survivors(iterations: Iterable[int], keep: int) -> list[int]:
    """Which iterations to keep: the newest two, the first, and others spread evenly."""
    kept = sorted(iterations)
    while len(kept) > keep:
        gaps = {kept[i]: kept[i + 1] - kept[i - 1] for i in range(1, len(kept) - 2)}
        kept.remove(min(gaps, key=gaps.__getitem__))
    return kept
