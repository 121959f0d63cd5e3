"""The C++ library in csrc/, which serves networks of every shape."""

import ctypes
from functools import cache
from pathlib import Path

import torch

from ....native import Target, declarations, load_library, vector_target

_FOLDER = Path(__file__).parent / "csrc"
C = declarations(_FOLDER / "interface.h")


def target(bfloat16: bool) -> Target:
    """The instruction set to compile for. Without instructions for bfloat16, the library emulates them."""
    vector_bytes, flags = vector_target()
    native = bfloat16 and vector_bytes == 64 and torch.cpu._is_avx512_bf16_supported()
    return Target(vector_bytes, (*flags, "-mavx512bf16") if native else flags)


@cache
def load(bfloat16: bool, target: Target) -> ctypes.CDLL:
    """Raises `CompilerError` if the library is not in the cache and cannot be built."""
    return load_library(_FOLDER / "network.cc", target, [f"-DBFLOAT16={bfloat16:d}", "-O3"])
