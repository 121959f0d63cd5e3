"""Reading the files that users name, and writing files so that a crash never leaves half of one."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import chardet

from .errors import InputError

PICTURES, VIDEOS = (".png", ".jpg", ".jpeg"), (".mp4", ".gif")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # the disk, a quota, a limit on a file's size
PARTIAL = ".partial-"  # before the name of a file that is being written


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
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read()
    except UnicodeError:
        raise InputError(f"{file} is not a text file; save it as UTF-8.") from None


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Makes an OSError name `path`. A write that fails names no file, and a copy that fails names its source."""
    try:
        yield
    except OSError as error:
        of_another = error.filename and error.errno not in DISK_FULL and PARTIAL not in str(error.filename)
        if of_another or (error.filename and isinstance(error.__cause__, OSError)):  # the second: named further inside
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; on success it takes the place of `path` in one step."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe would be replaced, not written to
        raise InputError(f"{path} is not a regular file, and cannot be written; choose another name.")
    temporary = path.with_name(PARTIAL + path.name)
    try:
        with writing(path):
            yield temporary
            with open(temporary, "rb+") as written:
                os.fsync(written.fileno())
            os.replace(temporary, path)
        _sync_folder(path.parent)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def buffered(path: Path) -> Iterator[io.BytesIO]:
    """`replacing` by way of memory, for a writer that hides a failed write, as torch and Pillow's JPEG encoder do."""
    yield (buffer := io.BytesIO())
    with replacing(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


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
