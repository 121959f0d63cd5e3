"""The process's one pool of threads, which every library shares."""

import ctypes
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from ._binding import CSRC, declarations
from ._compiler import CompilerError, Target, load_library

log = logging.getLogger(__name__)


Result = TypeVar("Result")

_RangeFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong)


@cache
def thread_team(count: int) -> Any:
    """The `Team` of csrc/pool.h: the calling thread, and up to `count - 1` of the pool's. Pass it to a library."""
    library = _library() if count > 1 else None
    return declarations(CSRC / "pool.h").Team(library and ctypes.cast(library.dispatch, ctypes.c_void_p), count)


def run_together(functions: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Call Python functions side by side on the pool. A thread that is done helps with the others' kernels.

    The caller takes the first function. If any raise, the first one's error is raised once all have ended.
    """
    if threads < 2 or not (library := _library()):
        return [function() for function in functions]
    futures = [Future() for _ in functions]

    def call(_: object, index: int, end: int) -> int:
        try:
            futures[index].set_result(functions[index]())
        except BaseException as error:
            futures[index].set_exception(error)
        return 0

    library.dispatch(_RangeFunction(call), None, len(functions), 1, min(threads, len(functions)))
    return [future.result(0) for future in futures]


def working_seconds() -> tuple[float, float]:
    """The process's CPU time so far, less the pool's spinning; and the part of it in kernels that threads shared."""
    library = _library.cache_info().currsize and _library()
    waiting, kernels = (library.waiting_nanoseconds(), library.kernel_nanoseconds()) if library else (0, 0)
    return time.process_time() - waiting / 1e9, kernels / 1e9


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = load_library(CSRC / "pool.cc", Target(16), ["-pthread"])
    except CompilerError as error:
        log.warning(f"kernels run on one thread, since the thread pool cannot be built: {error}.")
        return None
    library.dispatch.argtypes = [_RangeFunction, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong, ctypes.c_int]
    return library
