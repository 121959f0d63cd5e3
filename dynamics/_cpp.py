"""The CPU executor: a program as a compiled C++ library."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..native import address, load_library, thread_team, vector_target
from ._request import cache_key, signature, trace

_SOURCE = Path(__file__).parent / "csrc" / "kernel.cc"
_WORTH_THREADS = 200_000  # vector instructions: below this the caller is done before a helper wakes


class CppKernel:
    def __init__(self, key: str, itemsize: int) -> None:
        target = vector_target()

        def generate() -> str:
            from ._emit_cpp import emit_cpp

            return emit_cpp(trace(key), target.vector_bytes // itemsize)

        real = "float" if itemsize == 4 else "double"
        library = load_library(_SOURCE, target, [f"-DREAL={real}"], key=cache_key(key), generate=generate)
        self._run, self._serial_rows = library.run, max(64, _WORTH_THREADS // library.cost())
        self.address = ctypes.cast(library.run, ctypes.c_void_p).value or 0
        self._pointers = ctypes.c_void_p * sum(map(len, signature(key)))

    def __call__(
        self, inputs: Sequence[torch.Tensor | np.ndarray], outputs: Sequence[torch.Tensor | np.ndarray]
    ) -> None:
        """Fill contiguous outputs from contiguous inputs, with the GIL released."""
        rows = inputs[0].shape[0]
        team = thread_team(torch.get_num_threads() if rows > self._serial_rows else 1)
        if self._run(self._pointers(*map(address, (*inputs, *outputs))), rows, team):
            raise MemoryError("A dynamics kernel could not allocate its working memory.")
