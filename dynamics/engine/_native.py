"""The C++ kernel, which is the same for every robot, and its structs as NumPy types."""

import ctypes
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .._cpp import compile_library

_FOLDER = Path(__file__).parent / "csrc"
_HEADERS = "simd algebra tables tree motors terrain collide constraints solver workspace constants"
_FLAGS = ["-fno-strict-aliasing", "-fno-math-errno"]


def source() -> str:
    names = [*(f"{name}.h" for name in _HEADERS.split()), "step.cc"]
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in names)


def load_kernel(vector_bytes: int, flags: list[str], notify: Callable[[str], None] | None) -> ctypes.CDLL:
    text = source()

    def announce() -> str:
        if notify:
            notify("Compiling the physics engine for this CPU. It takes a few seconds, once.")
        return text

    name = f"engine|{hashlib.sha256(text.encode()).hexdigest()}"
    kernel = compile_library(name, announce, [*flags, *_FLAGS, f"-DVECTOR_BYTES={vector_bytes}"])
    kernel.step.argtypes = kernel.restart.argtypes = [ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong]
    return kernel


@cache
def structs() -> dict[str, np.dtype]:
    """The structs of csrc/tables.h, by name."""
    text = re.sub(r"//.*", "", (_FOLDER / "tables.h").read_text(encoding="utf-8"))
    types: dict[str, np.dtype] = {"int": np.dtype(np.int32), "float": np.dtype(np.float32)}
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", text, re.DOTALL):
        members = [
            (member, np.uintp if pointer else types[kind], (int(length),) if length else ())
            for kind, names in re.findall(r"(\w+)([^;]*);", body)
            for pointer, member, length in re.findall(r"(\*?) *(\w+)(?:\[(\d+)\])?", names)
        ]
        types[name] = np.dtype(members, align=True)
    return types


def table(struct: str, rows: list[dict[str, Any]]) -> np.ndarray:
    """An array of a struct, with 0 in the members that a row leaves out."""
    result = np.zeros(len(rows), structs()[struct])
    for record, row in zip(result, rows, strict=True):
        for member, value in row.items():
            record[member] = value
    return result
