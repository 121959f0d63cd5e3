"""Arrays of symbols that NumPy code can work on unchanged. They have two rows: the traced robot, and another."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from .graph import OTHER, Graph, Memory, Scalar, Untraceable, apply

ROWS = 2

_add, _subtract, _multiply, _divide, _minimum, _maximum, _less, _less_equal, _equal, _unequal, _where, _floor, _sqrt = (
    partial(apply, name)
    for name in [
        "Add",
        "Subtract",
        "Multiply",
        "Divide",
        "Minimum",
        "Maximum",
        "Less",
        "LessEqual",
        "Equal",
        "NotEqual",
        "Where",
        "Floor",
        "Sqrt",
    ]
)


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
        return reduce(_multiply, [x] * int(exponent))
    return apply("Power", x, exponent)


def _truncate(x: Scalar) -> Scalar:
    return _where(_less(x, 0), _multiply(_floor(_multiply(x, -1)), -1), _floor(x))


# NumPy's universal functions on single numbers, by name. Flags are 0 and 1.
_RULES: dict[str, Callable[..., Scalar]] = {
    **{
        name: partial(apply, name.title())
        for name in ["absolute", "rint", "exp", "log", "sin", "cos", "tanh", "arccos", "arctan2"]
    },
    **dict.fromkeys(["positive", "conjugate"], lambda x: x),
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "negative": lambda x: _multiply(x, -1),
    "minimum": _minimum,
    "maximum": _maximum,
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "sqrt": _sqrt,
    "square": lambda x: _multiply(x, x),
    "hypot": lambda x, y: _sqrt(_add(_multiply(x, x), _multiply(y, y))),
    "power": _power,
    "log1p": lambda x: apply("Log", _add(x, 1)),
    "tan": lambda x: _divide(apply("Sin", x), apply("Cos", x)),
    "arcsin": lambda x: _subtract(math.pi / 2, apply("Arccos", x)),
    "arctan": lambda x: apply("Arctan2", x, 1),
    **dict.fromkeys(["radians", "deg2rad"], lambda x: _multiply(x, math.pi / 180)),
    **dict.fromkeys(["degrees", "rad2deg"], lambda x: _multiply(x, 180 / math.pi)),
    "floor": _floor,
    "ceil": lambda x: _multiply(_floor(_multiply(x, -1)), -1),
    "trunc": _truncate,
    "floor_divide": lambda x, y: _floor(_divide(x, y)),
    "remainder": lambda x, y: _subtract(x, _multiply(_floor(_divide(x, y)), y)),
    "sign": lambda x: _subtract(_less(0, x), _less(x, 0)),
    "less": _less,
    "less_equal": _less_equal,
    "greater": lambda x, y: _less(y, x),
    "greater_equal": lambda x, y: _less_equal(y, x),
    "equal": _equal,
    "not_equal": _unequal,
    "isnan": lambda x: _unequal(x, x),
    "isfinite": lambda x: _less(apply("Absolute", x), math.inf),
    "bitwise_and": _multiply,
    "bitwise_or": _maximum,
    "bitwise_xor": _unequal,
    **dict.fromkeys(["invert", "logical_not"], lambda x: _equal(x, 0)),
    "logical_and": lambda x, y: _where(x, _unequal(y, 0), 0),
    "logical_or": lambda x, y: _where(x, 1, _unequal(y, 0)),
}


def _plain(value: Any) -> np.ndarray:
    if isinstance(value, _MaskedRows):
        raise Untraceable("it computes with rows that a mask has picked (np.where does not)")
    return np.asarray(value).astype(object, copy=False)


def traced(value: Any) -> "Traced":
    return _plain(value).view(Traced)


def _each(rule: Callable[..., Scalar], *values: Any) -> "Traced":
    return traced(np.frompyfunc(rule, len(values), 1)(*map(_plain, values)))


def _reduce(ufunc: np.ufunc, values: Any, axis: Any = 0, keepdims: bool = False, **options: Any) -> "Traced":
    if options.get("where", True) is not True:
        raise Untraceable(f"np.{ufunc.__name__}.reduce has no rule for `where`")
    rule, values, initial = _RULES[ufunc.__name__], _plain(values), options.get("initial", ufunc.identity)
    axes = tuple(range(values.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    moved = np.moveaxis(values, axes, range(len(axes)))
    parts = list(moved.reshape(math.prod(moved.shape[: len(axes)]), 1, *moved.shape[len(axes) :]))
    if initial is not None:
        parts.insert(0, np.full((1, *moved.shape[len(axes) :]), float(initial)))
    result = traced(reduce(partial(_each, rule), parts)[0, ...])
    return traced(np.expand_dims(result, axes)) if keepdims else result


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> "Traced":
    if ord not in (None, 2) or (ord and np.size(axis) > 1):
        raise Untraceable(f"a norm of order {ord} has no rule")
    return traced(np.sqrt(_reduce(np.add, x * x, axis, keepdims)))


def _filled(value: float, like: Any, dtype: Any = None, *, shape: Any = None, **_: Any) -> "Traced":
    return traced(np.full(like.shape if shape is None else shape, value))


def _copy_to(target: "Traced", source: Any, casting: str = "", where: Any = True) -> None:
    target[...] = _each(_where, where, source, target)


def _concatenate(parts: Any, axis: int = 0, out: Any = None, **_: Any) -> "Traced":
    return traced(np.concatenate([*map(_plain, parts)], axis, out=out if out is None else out.view(np.ndarray)))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: lambda *args: _each(_where, *args) if len(args) == 3 else bool(OTHER),
    np.copyto: _copy_to,
    np.concatenate: _concatenate,
    np.einsum: lambda formula, *operands, **_: traced(np.einsum(formula, *map(_plain, operands))),
    np.linalg.norm: _norm,
    np.linalg.vector_norm: _norm,
    np.empty_like: partial(_filled, 0.0),
    np.zeros_like: partial(_filled, 0.0),
    np.ones_like: partial(_filled, 1.0),
}


@dataclass
class _MaskedRows:
    """What `x[mask]` gives. It serves only in `y[mask] = x[mask]`."""

    values: "Traced"
    mask: "Traced"

    def __array_ufunc__(self, *_: Any, **__: Any) -> None:
        _plain(self)


class Traced(np.ndarray):
    """An array of `Symbol`s and floats, on which NumPy's functions record what they would do."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **options: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        name = ufunc.__name__
        if name in ("matmul", "vecdot"):
            result = traced(
                ufunc(*map(_plain, args)) if name == "matmul" else np.sum(args[0] * args[1], options.get("axis", -1))
            )
        elif name not in _RULES or method not in ("__call__", "reduce", "outer"):
            raise Untraceable(f"np.{name}{f'.{method}' * (method != '__call__')} has no rule")
        elif method == "reduce":
            result = _reduce(ufunc, *args, **options)
        elif method == "outer":
            result = _each(_RULES[name], _plain(args[0])[(..., *[None] * np.ndim(args[1]))], args[1])
        else:
            result = _each(_RULES[name], *args)
        if out is None or not isinstance(out[0], Traced):
            return result  # so `plain += traced` gives a new array
        _copy_to(out[0], result, where=True if method == "reduce" else options.get("where", True))
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](*args, **options)
        result = super().__array_function__(function, types, args, options)
        return traced(result) if isinstance(result, np.ndarray) and result.dtype == object else result

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        kind = np.dtype(dtype).kind
        return self != 0 if kind == "b" else np.trunc(self) if kind in "iu" else self.copy()

    def pick_from(self, table: np.ndarray, axis: int) -> "Traced":
        """For `core.arrays.look_up`."""
        return traced(np.moveaxis(Table(own_row(self)[0].graph, np.moveaxis(table, axis, 0))[self], 0, axis))  # pyright: ignore

    def __getitem__(self, index: Any) -> Any:
        whole, mask = _without_mask(index)
        values = super().__getitem__(whole)
        return values if mask is None else _MaskedRows(values, mask)  # pyright: ignore[reportArgumentType]

    def __setitem__(self, index: Any, values: Any) -> None:
        whole, mask = _without_mask(index)
        if mask is None:
            return super().__setitem__(index, _plain(values) if np.ndim(values) else values)
        if isinstance(values, _MaskedRows) and values.mask is mask:
            values = values.values
        elif _plain(values).size > 1:
            raise Untraceable("it writes several values to the rows of a mask (np.where does not)")
        entries = index if isinstance(index, tuple) else (index,)
        axis = [entry is mask for entry in entries if entry is not None].index(True)
        flags = _plain(mask).reshape((1,) * axis + mask.shape + (1,) * (self.ndim - axis - mask.ndim))
        super().__setitem__(whole, _each(_where, np.broadcast_to(flags, self.shape)[whole], values, self[whole]))


def _without_mask(index: Any) -> tuple[Any, Traced | None]:
    """The index with all rows in place of a traced mask, and that mask."""
    entries = index if isinstance(index, tuple) else (index,)
    if not (masks := [entry for entry in entries if isinstance(entry, Traced)]):
        return index, None
    if len(masks) > 1 or not all(entry is masks[0] or entry is None or isinstance(entry, slice) for entry in entries):
        raise Untraceable("it picks entries by a robot's value")
    return tuple(part for e in entries for part in ([slice(None)] * e.ndim if e is masks[0] else [e])), masks[0]


def own_row(values: Any) -> list[Scalar]:
    """The traced robot's entries of a (ROWS, ...) array."""
    return list(_plain(values)[:1].ravel())


def with_other_row(symbols: Any, *shape: int) -> Traced:
    """The (ROWS, *shape) array of the traced robot's entries."""
    both = np.full((ROWS, len(symbols)), OTHER, object)
    both[0] = symbols
    return traced(both.reshape(ROWS, *shape))


def read(graph: Graph, memory: Memory, *shape: int) -> Traced:
    return with_other_row(graph.effect("Read", (), math.prod(shape), memory), *shape)


def write(graph: Graph, memory: Memory, values: Any) -> None:
    graph.effect("Write", own_row(values), 0, memory)


class Table:
    """A constant array, or one that is filled before each rollout, whose rows may be picked by traced indices."""

    def __init__(self, graph: Graph, values: np.ndarray) -> None:
        self._graph, self._values, self.shape = graph, np.ascontiguousarray(values, np.float32), values.shape

    def __len__(self) -> int:
        return self.shape[0]

    def ravel(self) -> "Table":
        return Table(self._graph, self._values.ravel())

    def __getitem__(self, index: Any) -> Traced:
        indices = index if isinstance(index, tuple) else (index,)
        sizes, rest = self.shape[: len(indices)], self.shape[len(indices) :]
        if math.prod(sizes) > 2**24:
            raise Untraceable("a table has more rows than a float can number")
        rows = traced(sum(part * math.prod(sizes[axis + 1 :]) for axis, part in enumerate(indices)))
        memory = self._values.reshape(math.prod(sizes), math.prod(rest))
        picked = [x for row in own_row(rows) for x in self._graph.effect("Pick", [row], memory.shape[1], memory)]
        return with_other_row(picked, *rows.shape[1:], *rest)
