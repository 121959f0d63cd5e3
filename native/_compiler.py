"""The driver of the system's C++ compiler."""

import ctypes
import errno
import logging
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from ._binding import CSRC, bind
from ._cache import cached_file, digest

log = logging.getLogger(__name__)

# No fast-math: it would lose NaNs, and linking with it makes the whole process flush denormals to zero.
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-math-errno", "-shared", "-fPIC", "-w")


class CompilerError(RuntimeError):
    """There is no C++ compiler that works."""


class Target(NamedTuple):
    """An instruction set: the width of its vectors in bytes, and the compiler's flags that enable it."""

    vector_bytes: int
    flags: tuple[str, ...] = ()


# Naming the instructions, not `-march=native`, makes the cache's key say exactly which CPUs can run the file.
_TARGETS = {
    "AVX512": Target(64, ("-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma")),
    "AVX2": Target(32, ("-mavx2", "-mfma")),
}


def vector_target() -> Target:
    """The widest instruction set of this CPU."""
    return _TARGETS.get(torch.backends.cpu.get_cpu_capability(), Target(16))


def load_library(
    source: Path,
    target: Target,
    flags: Sequence[str] = (),
    *,
    title: str = "",
    key: str = "",
    generate: Callable[[], str] | None = None,
) -> ctypes.CDLL:
    """The library of a C++17 file, with its `EXPORT` functions bound. It is compiled unless the cache has it.

    The file may include those beside it, and the headers of csrc/. It should call nothing in the C++ standard library
    but templates: under Anaconda, for one, Python has loaded an older libstdc++ than the compiler's.

    Args:
        title: Says in a message what is being compiled, if that takes long.
        generate: Gives the text of "generated.h". It is called only to compile, so `key` must change with that text.

    Raises:
        CompilerError: No compiler works.
    """
    files = {name: text for name, text in _read_folder(CSRC).items() if name.endswith(".h")}
    files |= _read_folder(source.parent)
    options = [*_FLAGS, *flags, *target.flags, f"-DVECTOR_BYTES={target.vector_bytes}", source.name]

    def build(library: Path) -> None:
        compiler, scratch = _find_compiler(), library.parent
        for name, text in (files | ({"generated.h": generate().encode()} if generate else {})).items():
            (scratch / name).write_bytes(text)
        if title:
            log.info(f"Compiling {title} for this CPU. It takes a few seconds, once.")
        result = subprocess.run(
            [*compiler, *options, "-o", library.name],
            cwd=scratch,
            env=os.environ | {"LC_ALL": "C", "TMPDIR": str(scratch)},
            capture_output=True,
            text=True,
            errors="replace",
        )
        for full in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(full) in result.stderr:
                raise OSError(full, os.strerror(full))
        if result.returncode or not library.exists():
            raise CompilerError(f"`{shlex.join(compiler)}` failed: {result.stderr.strip()[-400:] or 'no message'}")

    identity = key, digest(b"".join(files.values())), options, sys.platform, platform.machine(), platform.libc_ver()
    path = cached_file(repr(identity), ".dll" if sys.platform == "win32" else ".so", build)
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise CompilerError(f"a kernel cannot be loaded ({error}); GAITSCOPE_CACHE must allow execution") from None
    bind(library, source)
    return library


@cache
def _read_folder(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.suffix in (".h", ".cc")}


def _find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""), posix=os.name == "posix")
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if program := shutil.which(command[0]):
            return [os.path.abspath(program), *command[1:]]
    raise CompilerError(f"CXX names {chosen[0]!r}, which was not found" if chosen else "no C++ compiler was found")
