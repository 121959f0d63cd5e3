"""The binding between Python and C++. Structs, constants and signatures are read from the C++, so they exist once."""

import ctypes
import math
import mmap
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

CSRC = Path(__file__).parent / "csrc"

_SCALARS = {"void": None, "int": ctypes.c_int, "float": ctypes.c_float, "Index": ctypes.c_longlong}
_HUGE_PAGE = 2**21  # bytes
_NoBytes: Any = ctypes.c_char * 0


@cache
def declarations(header: Path) -> Any:
    """A namespace of a header's structs, as ctypes structures, and of the values of its enums, by their C++ names.

    Members may be `int`, `float`, `Index`, earlier structs, arrays of those, and pointers, which take an `address`.
    Enums count from 0.
    """
    text, found = _code(header), {}
    for names in re.findall(r"enum \w+ \{(.*?)\};", text, re.DOTALL):
        found |= {name: value for value, name in enumerate(re.findall(r"\w+", names))}
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", text, re.DOTALL):
        members = []
        for kind, names in re.findall(r"(\w+)([^;]*);", body):
            for pointer, member, length in re.findall(r"(\*?) *(\w+)(?:\[(\d+)\])?", names):
                element = ctypes.c_void_p if pointer else (_SCALARS | found)[kind]
                members.append((member, element * int(length) if length else element))
        found[name] = type(name, (ctypes.Structure,), {"_fields_": members, "__slots__": ()})
    return SimpleNamespace(**found)


def bind(library: ctypes.CDLL, source: Path) -> None:
    """Give each `EXPORT` function of `source` its signature. A reference takes a struct, and a pointer an `address`."""
    for name, result, arguments in _signatures(source):
        if function := getattr(library, name, None):  # an `#if` may have left it out
            function.restype, function.argtypes = result, arguments


def address(array: Any, *shape: int) -> int:
    """The address of a contiguous NumPy array or CPU tensor, which the caller keeps alive.

    C++ trusts what it is given. So pass a `shape` for an array from elsewhere: it must then be float32 of that shape.
    """
    is_numpy = isinstance(array, np.ndarray)
    if shape and (array.shape != shape or array.dtype != (np.float32 if is_numpy else torch.float32)):
        raise ValueError(f"expected float32 of shape {shape}, not {array.dtype} of shape {tuple(array.shape)}.")
    if not (array.flags.c_contiguous if is_numpy else array.is_cpu and array.is_contiguous()):
        raise ValueError("expected a contiguous array on the CPU.")
    if not is_numpy:
        return array.data_ptr()
    # The first way takes a third of the time.
    return ctypes.addressof(_NoBytes.from_buffer(array)) if array.flags.writeable else array.ctypes.data


def zeros(*shape: int) -> torch.Tensor:
    """Float32 zeros for a kernel to read at random. On Linux, large ones lie in huge pages, which are found faster."""
    if (size := 4 * math.prod(shape)) < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.zeros(shape)
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(_NoBytes.from_buffer(memory)) % _HUGE_PAGE
    return torch.frombuffer(memory, dtype=torch.float32, count=size // 4, offset=start).view(shape)


def table(struct: Any, rows: Iterable[Mapping[str, Any]]) -> np.ndarray:
    """A NumPy array of a struct from `declarations`, with 0 in the members that a row leaves out."""
    rows = list(rows)
    result = np.zeros(len(rows), np.dtype(struct))
    for record, row in zip(result, rows, strict=True):
        for member, value in row.items():
            record[member] = value
    return result


@cache
def _signatures(source: Path) -> list[tuple[str, Any, list[Any]]]:
    headers = [header for header in (CSRC / "pool.h", source.with_name("interface.h")) if header.exists()]
    structs = {name: value for header in headers for name, value in vars(declarations(header)).items()}

    def ctype(declaration: str) -> Any:
        kind = re.findall(r"\w+", declaration)[0]
        if "&" in declaration:
            return ctypes.POINTER(structs[kind])
        return ctypes.c_void_p if "*" in declaration else _SCALARS[kind]

    return [
        (name, ctype(result), [ctype(argument) for argument in arguments.split(",") if argument])
        for result, name, arguments in re.findall(r"(?m)^EXPORT (\S+) (\w+)\(([^)]*)\)", _code(source))
    ]


def _code(file: Path) -> str:
    return re.sub(r"//.*|\bconst\b", "", file.read_text(encoding="utf-8"))
