"""What all of our C++ stands on: the compiler's driver and cache, the binding to Python, and the thread pool.

A library is a folder of C++ that includes `simd.h` and `pool.h` of csrc/. It is compiled for this CPU at first use.
"""

from ._binding import address, declarations, table, zeros
from ._cache import cache_dir, cached_file
from ._compiler import CompilerError, Target, load_library, vector_target
from ._pool import run_together, thread_team, working_seconds

__all__ = [
    "CompilerError",
    "Target",
    "address",
    "cache_dir",
    "cached_file",
    "declarations",
    "load_library",
    "run_together",
    "table",
    "thread_team",
    "vector_target",
    "working_seconds",
    "zeros",
]
