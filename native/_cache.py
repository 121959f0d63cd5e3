"""The kernel cache: files that are built once, published atomically, and checked before they are loaded."""

import atexit
import contextlib
import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

_LONGEST_BUILD = 120  # s: how long to wait for another process that builds the same file


def cache_dir() -> Path:
    """The folder of compiled kernels: under `GAITSCOPE_CACHE`, or else in the user's cache. It is safe to delete."""
    if override := os.environ.get("GAITSCOPE_CACHE"):
        return Path(override).expanduser().absolute() / "kernels"
    if sys.platform == "win32":
        root = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        root = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root), "gaitscope", "kernels").absolute()


def cached_file(identity: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """The file for `identity`, which `build(path)` writes if there is no sound copy.

    If the cache is full or read-only, a warning says so and the file goes into a temporary folder. If that fails too,
    the `OSError` names both places.
    """
    root, stem = cache_dir(), digest(identity.encode())
    try:
        return _find(root / stem, suffix) or _build(root / stem, suffix, build)
    except OSError as error:
        cause = error.strerror or str(error)
    try:
        return _build(_stand_in(root, cause) / stem, suffix, build)
    except OSError as error:
        places = f"{root} (the kernel cache, which GAITSCOPE_CACHE moves) or the temporary folder (TMPDIR)"
        raise OSError(error.errno, cause, places) from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _find(folder: Path, suffix: str) -> Path | None:
    """A file's name is the hash of its contents, since loading a truncated library would crash the process."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if path.suffix == suffix and path.stem == digest(path.read_bytes()):
                return path
    return None


def _build(folder: Path, suffix: str, build: Callable[[Path], object]) -> Path:
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, contextlib.ExitStack() as stack:
        # The lock only spares work, so a file system without locks does without.
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(folder / "lock", timeout=_LONGEST_BUILD))
        if found := _find(folder, suffix):
            return found
        build(built := Path(scratch, "kernel" + suffix))
        return built.replace(folder / (digest(built.read_bytes()) + suffix))


@cache
def _stand_in(unwritable: Path, cause: str) -> Path:
    """A temporary folder that lasts as long as this process."""
    folder, owner = tempfile.mkdtemp(prefix="gaitscope-"), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    log.warning(
        f"cannot write to the kernel cache {unwritable}: {cause}. Kernels are rebuilt in every process until you "
        "make room there, or set GAITSCOPE_CACHE to another folder."
    )
    return Path(folder)
