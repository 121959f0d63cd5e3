"""From a torch network to the steps that csrc/layers.h runs, and to tables that pack weights and unpack gradients.

A mirrored network is f(x) = (g(x) + M g(M x)) / 2. With x split into an even part s and an odd part a, each with half
as many coordinates, g's first layer gives W s + W a and W s - W a: both for the price of one. Likewise the head needs
only its even half on the sum of the two hidden vectors, and its odd half on their difference.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from ....policies import Mirrored, Reflection, SimBa
from .library import BLEND, FOLD, LOG_STD_SLOT, Mode, Operation, Port, Step

_THROUGH = {Mode.SET: Mode.SET, Mode.RELU: Mode.THROUGH_RELU, Mode.ELU: Mode.THROUGH_ELU}


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _folds(reflection: Reflection) -> list[np.ndarray]:
    """The coordinates x[i] + sign x[j] of a vector's even part, and those of its odd part."""
    pairs = list(enumerate(zip(reflection.source.tolist(), reflection.sign.tolist(), strict=True)))
    return [
        np.array([(i, j, parity * sign) for i, (j, sign) in pairs if i < j or (i == j and sign == parity)], FOLD)
        for parity in (1, -1)
    ]


def _folded(rows: np.ndarray, folds: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Rows of parameters, projected on the folds: a fold's squared length is 2, or 4 if it names one place twice."""
    out = rows[folds["i"]]
    out["j"] = rows[folds["j"]]["i"]
    out["a"].T[:] = scale * np.where(folds["i"] == folds["j"], 0.25, 0.5)
    out["b"].T[:] = out["a"].T * folds["sign"]
    return out


def _padded(table: np.ndarray, *shape: int) -> np.ndarray:
    out = np.zeros(shape, BLEND)
    out[tuple(map(slice, table.shape))] = table
    return out


class _Table:
    """A growing list of BLEND entries, in parts that start on cache lines."""

    def __init__(self) -> None:
        self.entries = np.zeros(0, BLEND)

    def add(self, part: np.ndarray) -> int:
        place = len(self.entries)
        self.entries = np.concatenate([self.entries, _padded(part.ravel(), round_up(part.size, 16))])
        return place


class Plan:
    """For a SimBa, or linear layers with ELU or ReLU between them, in or out of a `Mirrored`.

    `parameters` lie in one vector in this order. Vectors have `lanes` floats, and matrices panels of `panel` columns.
    """

    def __init__(
        self,
        network: nn.Module,
        parameters: Sequence[Tensor],
        log_std: Tensor | None,
        lanes: int,
        panel: int,
        bfloat16: bool,
    ) -> None:
        ends = np.cumsum([parameter.numel() for parameter in parameters])
        self._starts = {id(p): end - p.numel() for p, end in zip(parameters, ends, strict=True)}
        self._lanes, self._panel, self._bfloat16 = lanes, panel, bfloat16
        self._matrices = [_Table() for _ in range(1 + bfloat16)]  # with bfloat16, the lower and upper halves of pairs
        self._vectors, self._slots, self._width = _Table(), _Table(), 0
        self._forward: list[Step] = []
        self._backward: list[Step] = []  # last step first
        self._odd: list[Step] = []  # these work a row further on
        known = np.zeros(0, BLEND) if log_std is None else self._parameter(log_std)
        self._slots.add(np.concatenate([np.zeros(LOG_STD_SLOT, BLEND), known]))

        self.rows, self.folds = 1, None
        if isinstance(network, Mirrored):
            self.rows, self.folds, network = 2, (_folds(network.inputs), _folds(network.outputs)), network.network
        if isinstance(network, SimBa):
            self._simba(list(network))
        else:
            self._perceptron(list(network.children()))

        self.row_size = round_up(self._width, 16) | 16  # an odd number of cache lines spreads a column over the cache
        for step in self._odd:
            step.source, step.target = step.source + self.row_size, step.target + self.row_size
        self.forward, steps = len(self._forward), self._forward + self._backward[::-1]
        self.steps = (Step * len(steps))(*steps)
        self.matrices = np.concatenate([table.entries for table in self._matrices])
        self.vectors, self.slots = self._vectors.entries, len(self._slots.entries)
        self.gradient = self._transposed_slots(int(ends[-1]))

    def _perceptron(self, layers: list) -> None:
        linears = layers[::2]
        activation = Mode.RELU if any(isinstance(layer, nn.ReLU) for layer in layers) else Mode.ELU
        if len(linears) == 1:
            self.output = self._port(1, linears[0].out_features, self._first(linears[0], Mode.SET))
            return
        place = self._first(linears[0], activation)
        for layer in linears[1:-1]:
            source, place = place, self._reserve(layer.out_features)
            self._linear(source, place, *self._weights(layer), activation, _THROUGH[activation])
        self._head(linears[-1], place, _THROUGH[activation])

    def _simba(self, layers: list) -> None:
        """The blocks add to one place, the stream, which on the way back holds the gradient."""
        embedding, *blocks, last_norm, head = layers
        width, stream = embedding.out_features, self._first(embedding, Mode.SET)
        for block in blocks:
            norm, expand, _, project = block.branch
            joins, scale = (Mode.ADD, block.scale) if block.residual else (Mode.SET, 1.0)
            normed, hidden = self._norm(norm, stream, width, joins), self._reserve(expand.out_features)
            self._linear(normed, hidden, *self._weights(expand), Mode.RELU, Mode.SET)
            self._linear(hidden, stream, *self._weights(project, scale), joins, Mode.THROUGH_RELU)
        self._head(head, self._norm(last_norm, stream, width, Mode.SET), Mode.SET)

    def _first(self, layer: nn.Linear, activation: Mode) -> int:
        self.input = self._port(0, layer.in_features)
        place, (weight, bias) = self._reserve(layer.out_features), self._weights(layer)
        if self.folds is None:
            self._linear(self.input.place, place, weight, bias, activation, None)
            return place
        even, odd = self.folds[0]
        self._linear(self.input.place, place, _folded(weight, even), bias, Mode.SET, None, "even")
        self._linear(self.input.place, place, _folded(weight, odd), None, Mode.SET, None, "odd")
        self._elementwise(Operation.BUTTERFLY, place, place, layer.out_features, activation, Mode.SET)
        return place

    def _head(self, layer: nn.Linear, source: int, back: Mode) -> None:
        self.output = self._port(1, layer.out_features)
        place, (weight, bias) = self.output.place, self._weights(layer)
        if self.folds is None:
            return self._linear(source, place, weight, bias, Mode.SET, back)
        parts = source if back == Mode.SET else self._reserve(layer.in_features)
        self._elementwise(Operation.BUTTERFLY, source, parts, layer.in_features, Mode.SET, back)
        even, odd = self.folds[1]
        self._linear(parts, place, _folded(weight.T, even, 0.5).T, _folded(bias, even), Mode.SET, Mode.SET, "even")
        self._linear(parts, place, _folded(weight.T, odd, 0.5).T, None, Mode.SET, Mode.SET, "odd")

    def _linear(
        self,
        source: int,
        target: int,
        weight: np.ndarray,
        bias: np.ndarray | None,
        mode: Mode,
        back: Mode | None,
        part: str | None = None,
    ) -> None:
        """`weight` is (inputs, outputs). `back` puts the gradient by the input, if one is needed, over the input."""
        (inputs, outputs), rows = weight.shape, 1 if part else self.rows
        forward = Step(Operation.LINEAR, mode, source, target, inputs, outputs, rows, self._matrix(weight), -1)
        learn = Step(Operation.LINEAR_GRADIENT, Mode.ADD, source, target, inputs, outputs, rows, bias_slot=-1)
        learn.slot = self._slots.add(self._panels(weight, round_up(inputs, 2)))
        if bias is not None:
            forward.vector, learn.bias_slot = self._vectors.add(bias), self._slots.add(bias)
        backward = [learn]
        if back is not None:
            backward.insert(0, Step(Operation.LINEAR, back, target, source, outputs, inputs, rows, vector=-1))
            backward[0].matrix = self._matrix(weight.T)
        self._forward.append(forward)
        self._backward += backward
        if part == "odd":
            self._odd += [forward, *backward]

    def _norm(self, layer: nn.Module, source: int, width: int, back: Mode) -> int:
        target = self._reserve(width)
        if not isinstance(layer, nn.LayerNorm):
            self._elementwise(Operation.COPY, source, target, width, Mode.SET, back)
            return target
        padded = round_up(width, self._lanes)
        both = _padded(np.stack([self._parameter(layer.weight), self._parameter(layer.bias)]), 2, padded)
        places = {"vector": self._vectors.add(both), "slot": self._slots.add(both), "kept": self._reserve(padded + 3)}
        self._forward.append(Step(Operation.NORM, Mode.SET, source, target, width, width, self.rows, **places))
        self._backward.append(Step(Operation.NORM_GRADIENT, back, target, source, width, width, self.rows, **places))
        return target

    def _elementwise(self, operation: Operation, source: int, target: int, width: int, mode: Mode, back: Mode) -> None:
        self._forward.append(Step(operation, mode, source, target, width, width, self.rows))
        self._backward.append(Step(operation, back, target, source, width, width, self.rows))

    def _port(self, side: int, size: int, place: int | None = None) -> Port:
        even, odd = map(len, self.folds[side]) if self.folds else (size, 0)
        return Port(size, self._reserve(max(even, odd)) if place is None else place, even, odd)

    def _reserve(self, width: int) -> int:
        place = self._width
        self._width += round_up(width, 16)
        return place

    def _parameter(self, parameter: Tensor, scale: float = 1.0) -> np.ndarray:
        table = np.zeros(parameter.numel(), BLEND)
        table["i"] = table["j"] = self._starts[id(parameter)] + np.arange(len(table))
        table["a"] = scale
        return table.reshape(parameter.shape)

    def _weights(self, layer: nn.Linear, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        return self._parameter(layer.weight, scale).T, self._parameter(layer.bias, scale)

    def _panels(self, matrix: np.ndarray, rows: int) -> np.ndarray:
        panels = -(-matrix.shape[1] // self._panel)
        return _padded(matrix, rows, panels * self._panel).reshape(rows, panels, self._panel).transpose(1, 0, 2)

    def _matrix(self, weight: np.ndarray) -> int:
        """In bfloat16, row k is paired with row k + depth."""
        depth = -(-len(weight) // len(self._matrices))
        places = [table.add(self._panels(weight[i * depth :][:depth], depth)) for i, table in enumerate(self._matrices)]
        return places[0]

    def _transposed_slots(self, count: int) -> np.ndarray:
        """Each parameter's gradient from the slots. A parameter enters at most two: an even and an odd one."""
        entries, table = self._slots.entries, np.zeros(count, BLEND)
        parameters, factors = np.concatenate([entries["i"], entries["j"]]), np.concatenate([entries["a"], entries["b"]])
        terms = np.flatnonzero(factors)
        first = terms[np.unique(parameters[terms], return_index=True)[1]]
        for slot, factor, chosen in (("i", "a", first), ("j", "b", np.setdiff1d(terms, first, assume_unique=True))):
            table[slot][parameters[chosen]], table[factor][parameters[chosen]] = chosen % len(entries), factors[chosen]
        return table
