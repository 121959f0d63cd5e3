"""Builds and loads the C++ in csrc/, and declares its structures. One library serves networks of every shape."""

import ctypes
import hashlib
import re
from ctypes import c_float, c_int, c_longlong, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ....dynamics import compile_library, vector_target

Operation = IntEnum(
    "Operation",
    "LINEAR LINEAR_GRADIENT BIAS_GRADIENT COPY BUTTERFLY NORM NORM_GRADIENT SPARSE_LINEAR SPARSE_GRADIENT",
    start=0,
)
Mode = IntEnum("Mode", "SET ADD RELU ELU THROUGH_RELU THROUGH_ELU", start=0)
Goal = IntEnum("Goal", "INFER SQUARED_ERROR SMOOTH_L1 SURROGATE", start=0)
LOSS_SLOT, DIVERGENCE_SLOT, LOG_STD_SLOT = 1, 2, 3

BLEND = np.dtype([("i", "i4"), ("j", "i4"), ("a", "f4"), ("b", "f4")])
BLEND_LINE = np.dtype([("place", "i4"), ("i", "i4"), ("stride", "i4"), ("a", "f4")])
FOLD = np.dtype([("i", "i4"), ("j", "i4"), ("sign", "f4")])


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Step(ctypes.Structure):
    _fields_ = _fields(c_int, "operation mode source target inputs outputs rows matrix vector slot kept")


class Port(ctypes.Structure):
    _fields_ = [*_fields(c_int, "size place even odd pairs"), ("folds", c_void_p)]


class Network(ctypes.Structure):
    _fields_ = [
        *_fields(Port, "input output"),
        *_fields(c_int, "rows row_size tile forward steps slots"),
        *_fields(c_void_p, "step matrices vectors mean scale"),
    ]


class Objective(ctypes.Structure):
    _fields_ = [
        ("goal", c_int),
        *_fields(c_float, "clip entropy"),
        *_fields(c_void_p, "outputs actions noise targets old_means old_log_probs advantages log_std old_log_std"),
    ]


class Record(ctypes.Structure):
    _fields_ = [*_fields(c_void_p, "source target"), ("width", c_longlong)]


class Job(ctypes.Structure):
    _fields_ = [
        *_fields(c_void_p, "network obs rows"),
        *_fields(c_longlong, "count chunk"),
        ("gradients", c_void_p),
        ("objective", Objective),
        ("records", Record * 2),
    ]


def source() -> str:
    """All of csrc/ as one text, since the kernel cache compiles a single file."""
    names = ("simd.h", "product.h", "sparse.h", "layers.h", "losses.h", "network.cc")
    text = "".join((Path(__file__).parent / "csrc" / name).read_text(encoding="utf-8") for name in names)
    return re.sub(r'(?m)^#include ".*$', "", text)


def target(bfloat16: bool) -> tuple[int, tuple[str, ...]]:
    """This CPU's vector bytes and compiler flags. Without instructions for bfloat16, the library emulates them."""
    vector_bytes, flags = vector_target()
    if bfloat16 and vector_bytes == 64 and torch.cpu._is_avx512_bf16_supported():
        flags.append("-mavx512bf16")
    return vector_bytes, tuple(flags)


@cache
def load(bfloat16: bool, vector_bytes: int, flags: tuple[str, ...]) -> ctypes.CDLL:
    """Raises `CompilerError` if the library is not in the cache and cannot be built."""
    text = source()
    options = [f"-DVECTOR_BYTES={vector_bytes}", f"-DBFLOAT16={bfloat16:d}", "-O3", "-fno-math-errno", *flags]
    library = compile_library(f"fused|{hashlib.sha256(text.encode()).hexdigest()}", lambda: text, options)
    library.run_chunks.argtypes = library.add_chunks.argtypes = [c_void_p, c_longlong, c_longlong]
    library.blend.argtypes = [c_void_p, c_void_p, c_longlong, c_void_p, c_void_p]
    if bfloat16:
        library.pair_halves.argtypes = [c_void_p, c_longlong, c_void_p]
    library.changed.argtypes = [c_void_p, c_void_p, c_longlong]
    library.adam.argtypes = [c_longlong, *[c_void_p] * 4, *[c_float] * 3]
    library.add_moments.argtypes = [c_void_p, c_longlong, c_longlong, c_void_p, c_void_p]
    return library
