"""Scalar expression graphs: what an algorithm turns into when it runs on symbols.

A scalar is a float or a `Symbol`. Arithmetic folds constants, keeps signs outside the graph, and shares equal terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

# ("input", tensor, column), ("const", value, None), or an operation on one or two earlier nodes.
Node: TypeAlias = tuple[str, Any, Any]


class Graph:
    """Nodes in an order in which they can be evaluated."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}
        self.inputs: list[list[Symbol]] = []

    def node(self, op: str, a: Any, b: Any = None) -> int:
        node = (op, a, b)
        index = self._index.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def add_input(self, size: int) -> list[Symbol]:
        symbols = [Symbol(self, self.node("input", len(self.inputs), column)) for column in range(size)]
        self.inputs.append(symbols)
        return symbols

    def lift(self, x: Scalar) -> Symbol:
        return x if isinstance(x, Symbol) else Symbol(self, self.node("const", abs(float(x))), x < 0)


class Symbol:
    """A node of a graph, or its negative."""

    __slots__ = ("graph", "index", "negated")

    def __init__(self, graph: Graph, index: int, negated: bool = False) -> None:
        self.graph, self.index, self.negated = graph, index, negated

    def __neg__(self) -> Symbol:
        return Symbol(self.graph, self.index, not self.negated)

    def __add__(self, other: Scalar) -> Scalar:
        if other == 0:
            return self
        other = self.graph.lift(other)
        a, b = (self, other) if self.index <= other.index else (other, self)
        if a.negated == b.negated:
            return Symbol(self.graph, self.graph.node("add", a.index, b.index), a.negated)
        return 0.0 if a.index == b.index else Symbol(self.graph, self.graph.node("sub", a.index, b.index), a.negated)

    def __mul__(self, other: Scalar) -> Scalar:
        if not isinstance(other, Symbol):
            if other == 0:
                return 0.0
            if abs(other) == 1:
                return self if other > 0 else -self
            other = self.graph.lift(other)
        a, b = (self.index, other.index) if self.index <= other.index else (other.index, self.index)
        return Symbol(self.graph, self.graph.node("mul", a, b), self.negated != other.negated)

    def __sub__(self, other: Scalar) -> Scalar:
        return self + -other

    def __rsub__(self, other: Scalar) -> Scalar:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


Scalar: TypeAlias = float | Symbol


def reciprocal(x: Scalar) -> Scalar:
    if isinstance(x, Symbol):
        return Symbol(x.graph, x.graph.node("reciprocal", x.index), x.negated)
    return 1 / x


def sin_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    """Both at once, so a "cos" node always follows the "sin" of the same angle."""
    if isinstance(x, Symbol):
        return Symbol(x.graph, x.graph.node("sin", x.index), x.negated), Symbol(x.graph, x.graph.node("cos", x.index))
    return math.sin(x), math.cos(x)


def operands(node: Node) -> tuple[int, ...]:
    op, a, b = node
    if op in ("input", "const"):
        return ()
    return (a,) if b is None else (a, b)


def pull_back(graph: Graph, seeds: Sequence[tuple[Scalar, Scalar]], wanted: Sequence[int]) -> list[list[Scalar]]:
    """Reverse-mode derivative: for (value, weight) pairs, the gradient of Σ weight·value in the `wanted` inputs."""
    adjoint: list[Scalar] = [0.0] * len(graph.nodes)
    pending: dict[int, list[Scalar]] = {}
    for value, weight in seeds:
        if isinstance(value, Symbol):
            pending.setdefault(value.index, []).append(-weight if value.negated else weight)
    for index in reversed(range(len(adjoint))):
        bar = adjoint[index] = sum(pending.get(index, ()), adjoint[index])
        op, a, b = graph.nodes[index]
        if bar == 0 or op in ("input", "const"):
            continue
        if op in ("add", "sub"):
            adjoint[a] += bar
            adjoint[b] += bar if op == "add" else -bar
        elif op == "mul":
            for this, other in ((a, b), (b, a)):
                if graph.nodes[this][0] != "const":
                    adjoint[this] += bar * Symbol(graph, other)
        elif op == "reciprocal":
            adjoint[a] -= bar * (Symbol(graph, index) * Symbol(graph, index))
        else:
            sin, cos = sin_cos(Symbol(graph, a))
            adjoint[a] += bar * (cos if op == "sin" else -sin)
    return [[adjoint[x.index] for x in graph.inputs[tensor]] for tensor in wanted]


@dataclass(frozen=True)
class Program:
    """What the executors run: the nodes that the outputs need, by index and in order, for one row of the batch."""

    nodes: dict[int, Node]
    input_sizes: list[int]
    outputs: list[list[int]]


def prune(graph: Graph, outputs: Sequence[Sequence[Scalar]]) -> Program:
    def materialise(x: Scalar) -> int:
        if not isinstance(x, Symbol):
            return graph.node("const", float(x))
        if not x.negated:
            return x.index
        return graph.node("neg", x.index)

    columns = [[materialise(x) for x in output] for output in outputs]
    live = {index for output in columns for index in output}
    for index in reversed(range(len(graph.nodes))):
        if index in live:
            live.update(operands(graph.nodes[index]))
    return Program({i: graph.nodes[i] for i in sorted(live)}, [len(x) for x in graph.inputs], columns)
