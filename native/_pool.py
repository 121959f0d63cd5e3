"""The process's one pool of threads, which every library shares."""

import ctypes
import logging
from functools import cache
from typing import Any

from ._binding import CSRC, declarations
from ._compiler import CompilerError, Target, load_library

log = logging.getLogger(__name__)


@cache
def thread_team(count: int) -> Any:
    """The `Team` of csrc/pool.h: the calling thread, and up to `count - 1` of the pool's. Pass it to a library."""
    return declarations(CSRC / "pool.h").Team(_dispatcher() if count > 1 else None, count)


@cache
def _dispatcher() -> int | None:
    try:
        library = load_library(CSRC / "pool.cc", Target(16), ["-pthread"])
    except CompilerError as error:  # the kernels came from a cache that was filled on one thread
        log.warning(f"kernels run on one thread, since the thread pool cannot be built: {error}.")
        return None
    return ctypes.cast(library.dispatch, ctypes.c_void_p).value
