"""The CPU executor: compile a program with the system's C++ compiler, and call it."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch

from ._cache import cached_file
from ._request import signature, trace

# Vector bytes and flags for each instruction set that torch reports. Naming them, not `-march=native`, makes the
# cache key say exactly which CPUs can run the file.
_TARGETS = {
    "AVX512": (64, ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]),
    "AVX2": (32, ["-mavx2", "-mfma"]),
}
# No fast-math: it would lose NaNs, and linking with it makes the whole process flush denormals to zero.
_FLAGS = ["-std=c++17", "-O2", "-ffp-contract=fast", "-shared", "-fPIC", "-w"]

_GRAIN = 16_000  # vector instructions that a thread takes at a time: some microseconds
_WORTH_THREADS = 200_000  # below this the caller is done before a helper wakes


class CompilerError(RuntimeError):
    """There is no C++ compiler that works."""


def vector_target() -> tuple[int, list[str]]:
    """The width in bytes of this CPU's vectors, and the compiler flags that enable them."""
    vector_bytes, flags = _TARGETS.get(torch.backends.cpu.get_cpu_capability(), (16, []))
    return vector_bytes, list(flags)


class CppKernel:
    def __init__(self, key: str, itemsize: int) -> None:
        vector_bytes, flags = vector_target()

        def source() -> str:
            from ._emit_cpp import emit_cpp

            return emit_cpp(trace(key), itemsize, vector_bytes)

        library = compile_library(f"{key}|{itemsize}", source, flags)
        self._run = library.run
        self._run.argtypes = [ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong]
        self._pointers = ctypes.c_void_p * sum(map(len, signature(key)))
        cost = library.cost()
        self._serial_rows = max(64, _WORTH_THREADS // cost)
        self._grain = (_GRAIN // cost // 32 + 1) * 32

    def launch(self, addresses: Sequence[int], rows: int) -> None:
        """Run on contiguous arrays, inputs then outputs, with the GIL released."""
        pointers = self._pointers(*addresses)
        if rows <= self._serial_rows or (threads := torch.get_num_threads()) == 1:
            failed = self._run(pointers, 0, rows)
        else:
            run_on_pool, pool = _pool(os.getpid())
            failed = run_on_pool(pool, self._run, pointers, rows, self._grain, min(threads, rows // self._grain + 1))
        if failed:
            raise MemoryError("A dynamics kernel could not allocate its working memory.")

    def __call__(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        self.launch([x.data_ptr() for x in (*inputs, *outputs)], inputs[0].shape[0])


def run_on_threads(function: Callable[..., int], argument: int, count: int, grain: int, threads: int) -> int:
    """Call a library's `int function(void* argument, long long begin, long long end)` on ranges that cover `count`.

    Threads take `grain` at a time, with the GIL released, and sleep afterwards. The result is 0 if every call's was.
    """
    if (threads := min(threads, -(-count // grain))) <= 1:
        return function(argument, 0, count)
    run_on_pool, pool = _pool(os.getpid())
    return run_on_pool(pool, function, argument, count, grain, threads)


@cache
def _pool(pid: int) -> tuple[Callable[..., int], int | None]:
    """One for each process id, because threads do not survive a fork."""
    try:
        source = Path(__file__).parent / "csrc" / "threads.cc"
        library = compile_library("threads", source.read_text, ["-pthread"])
    except CompilerError:  # a cache that was filled elsewhere, by small batches only
        return lambda _, run, pointers, rows, *__: run(pointers, 0, rows), None
    library.make_pool.restype = ctypes.c_void_p
    library.run_on_pool.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_longlong, ctypes.c_longlong, ctypes.c_int]
    return library.run_on_pool, library.make_pool()


def compile_library(name: str, source: Callable[[], str], flags: Sequence[str]) -> ctypes.CDLL:
    """Load a C++17 library from the kernel cache; `source` is called only if it has to be built first.

    The cache knows a library by `name` and `flags`, so `name` must change with the source: put a hash of it there.
    Raises `CompilerError` if no compiler works.
    """

    def build(target: Path) -> None:
        compiler, path = _compiler(), target.with_suffix(".cc")
        path.write_text(source(), encoding="utf-8")
        command = [*compiler, *_FLAGS, *flags, path.name, "-o", target.name]
        result = subprocess.run(command, cwd=target.parent, capture_output=True, text=True, errors="replace")
        if result.returncode or not target.exists():
            raise CompilerError(f"`{shlex.join(compiler)}` failed: {result.stderr.strip()[-400:] or 'no message'}")

    system = f"{sys.platform}|{platform.machine()}|{platform.libc_ver()}|{list(flags)}"
    path = cached_file(f"{name}|{system}", ".dll" if sys.platform == "win32" else ".so", build)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise CompilerError(f"a kernel cannot be loaded ({error}); GAITSCOPE_CACHE must allow execution") from None


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""), posix=os.name == "posix")
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if program := shutil.which(command[0]):
            return [os.path.abspath(program), *command[1:]]
    raise CompilerError(f"CXX names {chosen[0]!r}, which was not found" if chosen else "no C++ compiler was found")
