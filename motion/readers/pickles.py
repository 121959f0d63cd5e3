"""Pickles of arrays and plain values, joblib's too. Nothing that a file names is imported or called."""

import math
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from .opcodes import CheckedStream

_DEPTH = 8  # an object array of a dict of clips, each a dict of object arrays of frames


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


def _joblib_array(stream: CheckedStream) -> type:
    class JoblibArray(_Array):
        """Stands in for joblib's description of an array, which the array's bytes follow."""

        def __setstate__(self, state: Any) -> None:
            dtype, shape = state["dtype"], state["shape"]
            if dtype.code.startswith("O"):
                nested = CheckedStream(stream.data, stream.file, stream.position, stream.count)  # a pickle of its own
                self.value = _Unpickler(nested).load()
                stream.raw(nested.position - stream.position)
                stream.count = nested.count
                return
            if len(shape) > 8 or not all(isinstance(size, int) and 0 <= size <= len(stream.data) for size in shape):
                raise ValueError("it claims more data than it has")
            if state.get("numpy_array_alignment_bytes") is not None:
                stream.raw(stream.raw(1)[0])
            data = stream.raw(math.prod(shape) * np.dtype(dtype.code).itemsize)
            self.value = dtype.array(data, shape, state["order"] == "F")

    return JoblibArray


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: CheckedStream) -> None:
        super().__init__(stream, encoding="latin1")
        self.stream = stream

    def find_class(self, module: str, name: str) -> Any:
        # Each is a new function or class, since a pickle can set attributes on whatever it is given.
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *_: _Array()
            case "numpy", "dtype":
                return lambda *arguments: _Dtype(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: dtype.array(data, (), False).item()
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, shape, order: dtype.array(data, shape, order == "F")
            case "joblib.numpy_pickle", "NumpyArrayWrapper":
                return _joblib_array(self.stream)
            case "_codecs", "encode":
                return lambda text, _: text.encode("latin1")
            case (("builtins" | "__builtin__"), "bytes"):
                return lambda: b""
            case "collections", "OrderedDict":
                return lambda *pairs: dict(*pairs)
        raise InputError(
            f"{self.stream.file} asks for {module}.{name}, but a pickle may hold only NumPy arrays and plain values, "
            "since anything else can run code. Save it again with those alone, or as .npz."
        )


def _unwrapped(value: Any, depth: int, done: dict[int, Any]) -> Any:
    """`value` with arrays for their stand-ins, `depth` levels down. `done` keeps shared parts from multiplying."""
    if not depth or not isinstance(value, _Array | dict | list):
        return value
    if id(value) not in done:
        if isinstance(value, _Array):
            result = _unwrapped(value.value, depth - 1, done)
        elif isinstance(value, dict):
            named = ((key, item) for key, item in value.items() if isinstance(key, str | int))
            result = {str(key): _unwrapped(item, depth - 1, done) for key, item in named}
        elif value and isinstance(value[0], _Array):
            result = [_unwrapped(item, depth - 1, done) for item in value]
        else:
            result = value
        done[id(value)] = result
    return done[id(value)]


def read_pickle(data: bytes, file: Path) -> Any:
    """The array, or the dicts of arrays and plain values, that `data` holds."""
    try:
        return _unwrapped(_Unpickler(CheckedStream(data, file)).load(), _DEPTH, {})
    except InputError:
        raise
    except Exception as error:  # the unpickler documents no closed set of errors for damaged input
        raise InputError(f"{file} is a damaged pickle ({str(error)[:100]}); copy or export it again.") from None
