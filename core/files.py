"""Reading the files that users name, and writing files so that a crash never leaves half of one."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

PICTURES, VIDEOS = (".png", ".jpg", ".jpeg"), (".mp4", ".gif")


def existing_file(path: str | Path, what: str, max_bytes: int) -> Path:
    """`path` with `~` expanded, once it is known to be a regular file of at most `max_bytes`."""
    file = Path(os.path.expanduser(path))
    if os.path.isdir(file):
        raise InputError(f"{what} {file} is a folder; name the file itself.")
    if not os.path.isfile(file):
        raise InputError(f"{what} {file} does not exist; check the path.")
    if not os.access(file, os.R_OK):
        raise InputError(f"{what} {file} cannot be read; check its permissions.")
    if file.stat().st_size > max_bytes:
        raise InputError(f"{what} {file} is larger than the limit of {max_bytes / 2**20:g} MiB.")
    return file


def read_text(file: Path) -> str:
    """The text of a file as editors save it: UTF-8 or UTF-16, with or without a mark, or Windows-1252."""
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{file} is not a text file; save it as UTF-8.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; on success it takes the place of `path` in one step."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe would be replaced, not written to
        raise InputError(f"{path} is not a regular file, and cannot be written; choose another name.")
    temporary = path.with_name(f".partial-{path.name}")
    try:
        yield temporary
        with open(temporary, "rb+") as written:
            os.fsync(written.fileno())
        os.replace(temporary, path)
        _sync_folder(path.parent)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on the systems and disks that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_version(found: object, supported: int, what: str) -> None:
    """Refuse a stored format that this gaitscope does not know."""
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise InputError(f"{what} has no valid format version; it is damaged or was not written by gaitscope.")
    if found > supported:
        raise InputError(f"{what} has format version {found}, newer than this gaitscope's {supported}; upgrade it.")
