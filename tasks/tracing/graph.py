"""The record of a traced step: the operations on one robot's numbers, and what is read and written between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

Memory = np.ndarray | str  # (rows, columns) or (steps, rows, columns); or the name of one of the engine's arrays


class Untraceable(Exception):
    """Why a step cannot run natively."""


@dataclass(eq=False)
class Node:
    operation: str  # csrc/interface.h's name for it, without the k; or "End" for the end of a "Skip"
    inputs: Sequence["Symbol"] = ()
    outputs: Sequence["Symbol"] = ()
    detail: Any = None  # a draw's number, a `Memory`, or a kernel's address and its memories


class Symbol:
    """One number of the traced robot. The second robot's are all `OTHER`, to catch a term that mixes the two."""

    __slots__ = ("graph",)

    def __init__(self, graph: "Graph | None") -> None:
        self.graph = graph

    def __add__(self, other: "Scalar") -> "Scalar":
        return apply("Add", self, other)

    def __mul__(self, other: "Scalar") -> "Scalar":
        return apply("Multiply", self, other)

    def __sub__(self, other: "Scalar") -> "Scalar":
        return apply("Subtract", self, other)

    def __truediv__(self, other: "Scalar") -> "Scalar":
        return apply("Divide", self, other)

    def __rsub__(self, other: float) -> "Scalar":
        return apply("Subtract", other, self)

    def __neg__(self) -> "Scalar":
        return apply("Multiply", self, -1.0)

    def _branch(self, *_: object) -> NoReturn:
        raise Untraceable("it branches on a robot's value, or picks rows by one (np.where does neither)")

    def _leave(self) -> NoReturn:
        raise Untraceable("it puts a robot's value into a plain number or array (np.zeros_like and np.stack do not)")

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _branch  # pyright: ignore[reportAssignmentType]
    __float__ = __int__ = _leave


Scalar = Symbol | float
OTHER = Symbol(None)
_NEUTRAL = {"Add": 0.0, "Subtract": 0.0, "Multiply": 1.0, "Divide": 1.0}
_NUMPY = {"LessEqual": "less_equal", "NotEqual": "not_equal"}


def apply(operation: str, *values: Any) -> Scalar:
    """An operation's result, with constants folded and equal operations shared."""
    args = [value if isinstance(value, Symbol) else float(value) for value in values]
    first, last = args[0], args[-1]
    if not (graphs := {arg.graph for arg in args if isinstance(arg, Symbol)}):
        with np.errstate(all="ignore"):
            return float(getattr(np, _NUMPY.get(operation, operation.lower()))(*args))
    if len(graphs) > 1:
        raise Untraceable("it mixes the values of several robots")
    if operation == "Where" and isinstance(first, float):
        return args[1] if first else last
    if operation in ("Add", "Multiply") and isinstance(first, float):
        return apply(operation, last, first)
    if isinstance(last, float) and last == _NEUTRAL.get(operation):
        return first
    graph = graphs.pop()
    return graph.pure(operation, args) if graph else OTHER


class Graph:
    """Nodes in the order in which they run."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[float, Symbol] = {}
        self._known: dict[tuple, Symbol] = {}
        self._draws = 0

    def pure(self, operation: str, args: Sequence[Scalar]) -> Symbol:
        inputs = self._lift(args)
        if (key := (operation, *map(id, inputs))) not in self._known:
            self._known[key] = Symbol(self)
            self.nodes.append(Node(operation, inputs, [self._known[key]]))
        return self._known[key]

    def random(self) -> Symbol:
        self._draws += 1
        self.nodes.append(Node("Random", (), [result := Symbol(self)], self._draws))
        return result

    def effect(
        self, operation: str, inputs: Sequence[Scalar] = (), outputs: int = 0, detail: Any = None
    ) -> list[Symbol]:
        results = [Symbol(self) for _ in range(outputs)]
        self.nodes.append(Node(operation, self._lift(inputs), results, detail))
        return results

    @contextmanager
    def only_if(self, flag: Scalar) -> Iterator[None]:
        """What is traced inside runs only for groups in which some robot has the flag. Use it only for those robots."""
        known = dict(self._known)
        self.effect("Skip", [flag])
        yield
        self.effect("End")
        self._known = known

    def _lift(self, args: Sequence[Any]) -> list[Symbol]:
        if any(arg is OTHER for arg in args):
            raise Untraceable("a robot gets the values of another")
        return [a if isinstance(a, Symbol) else self.constants.setdefault(float(a), Symbol(self)) for a in args]
