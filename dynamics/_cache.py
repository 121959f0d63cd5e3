"""Generated files on disk: built once under a lock, published atomically, and checked before they are loaded."""

import atexit
import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path


def cache_dir() -> Path:
    """Where kernels are kept: `GAITSCOPE_CACHE`, or else the user's cache folder. It is safe to delete."""
    if override := os.environ.get("GAITSCOPE_CACHE"):
        return Path(override).expanduser().absolute() / "kernels"
    if sys.platform == "win32":
        root = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        root = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root), "gaitscope", "kernels").absolute()


def cached_file(identity: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """The file for `identity`, calling `build(path)` to write it if there is no sound copy.

    A file's name ends with the hash of its contents. Loading a truncated library would crash the process.
    """
    stem = _hash(f"{_generator_version()}|{identity}".encode())
    folder = cache_dir() / stem
    if found := _find(folder, suffix):
        return found
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = _stand_in(cache_dir()) / stem
        folder.mkdir(exist_ok=True)

    from filelock import FileLock

    with FileLock(folder / "lock"):
        if found := _find(folder, suffix):
            return found
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, "kernel" + suffix)
            build(built)
            return built.replace(folder / (_hash(built.read_bytes()) + suffix))


def _find(folder: Path, suffix: str) -> Path | None:
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if path.suffix == suffix and path.stem == _hash(path.read_bytes()):
                return path
    return None


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


@cache
def _generator_version() -> str:
    """Any change to this package invalidates what it generated."""
    package = Path(__file__).parent
    return _hash(b"".join(path.read_bytes() for path in sorted([*package.glob("*.py"), *package.glob("csrc/*")])))


@cache
def _stand_in(unwritable: Path) -> Path:
    warnings.warn(
        f"Cannot write to {unwritable}, so kernels are rebuilt in every process. Set GAITSCOPE_CACHE to a writable "
        "folder.",
        stacklevel=2,
    )
    folder, owner = tempfile.mkdtemp(prefix="gaitscope-"), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    return Path(folder)
