"""Pickles of arrays and plain values. Nothing that a file names is imported or called, not even NumPy's own helpers."""

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError

_MAX_OPCODES = 5_000_000
_MAX_TUPLES = 20_000  # hashing a tuple recurses in C, with no limit on depth


class _Dtype:
    """Stands in for numpy.dtype, whose own `__setstate__` trusts its input."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufUSO]\d{1,5}", code):
            raise ValueError(f"arrays of type '{code}' are not supported")
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple) -> None:
        self.byte_order = ">" if state[1] == ">" else "<"

    def array(self, data: Any, shape: tuple, fortran: bool) -> Any:
        if self.code.startswith("O"):
            return data if shape else data[0]
        data = data.encode("latin1") if isinstance(data, str) else data
        array = np.frombuffer(data, self.byte_order + self.code).reshape(shape, order="F" if fortran else "C")
        return check_text(array)


class _Array:
    """Stands in for an ndarray, which a pickle makes empty and fills later."""

    value: Any = None

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.value = dtype.array(data, shape, fortran)


def check_text(array: np.ndarray) -> np.ndarray:
    """`array`, unless it is text with bytes that are no characters, on which NumPy fails only when they are used."""
    if array.dtype.kind == "U":
        array.tobytes().decode("utf-32-be" if array.dtype.byteorder == ">" else "utf-32-le")
    return array


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, file: Path) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self.file = file

    def find_class(self, module: str, name: str) -> Any:
        # Each is a new function, since a pickle can set attributes on whatever it is given.
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *_: _Array()
            case "numpy", "dtype":
                return lambda *arguments: _Dtype(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: dtype.array(data, (), False).item()
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, shape, order: dtype.array(data, shape, order == "F")
            case "_codecs", "encode":
                return lambda text, _: text.encode("latin1")
            case (("builtins" | "__builtin__"), "bytes"):
                return lambda: b""
            case "collections", "OrderedDict":
                return lambda *pairs: dict(*pairs)
        raise InputError(
            f"{self.file} asks for {module}.{name}, but a pickle may hold only NumPy arrays and plain values, since "
            "anything else can run code. Save it again with pickle.dump and those alone, or as .npz."
        )


def _check_size(data: bytes, file: Path) -> None:
    """Walk the opcodes first: the unpickler allocates whatever length or memo index the file claims."""
    tuples = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        tuples += opcode.name.startswith("TUPLE")
        if count > _MAX_OPCODES or tuples > _MAX_TUPLES:
            raise InputError(
                f"{file} holds more than the limit of {_MAX_OPCODES:,} loose values or {_MAX_TUPLES:,} tuples; "
                "store the frames as whole NumPy arrays."
            )
        if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(data):
            raise ValueError("it claims more data than it has")


def _unwrapped(value: Any, depth: int) -> Any:
    if isinstance(value, _Array):
        return value.value
    if isinstance(value, dict) and depth == 2:
        return {key: _unwrapped(item, 1) for key, item in value.items() if isinstance(key, str)}
    if isinstance(value, list) and value and isinstance(value[0], _Array) and depth:
        return [_unwrapped(item, 0) for item in value]
    return value


def read_pickle(data: bytes, file: Path) -> Any:
    """The array, or the dict of arrays and plain values, that `data` holds."""
    try:
        if b"joblib.numpy_pickle" in data[:4096]:  # its arrays lie outside the opcodes, and would read as damage
            _Unpickler(b"", file).find_class("joblib", "numpy_pickle")
        _check_size(data, file)
        return _unwrapped(_Unpickler(data, file).load(), 2)
    except InputError:
        raise
    except Exception as error:  # the unpickler documents no closed set of errors for damaged input
        raise InputError(f"{file} is a damaged pickle ({str(error)[:100]}); copy or export it again.") from None
