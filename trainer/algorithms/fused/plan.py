"""From a torch network to the steps that csrc/layers.h runs, and the places of their weights and activations.

A mirrored network is f(x) = (g(x) + M g(M x)) / 2. With x split into an even part s and an odd part a, each with half
as many coordinates, g's first layer gives W s + W a and W s - W a: both for the price of one. Likewise the head needs
only its even half on the sum of the two hidden vectors, and its odd half on their difference.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from torch import Tensor, nn

from ....policies import Mirrored, SimBa
from .library import BLEND, LOG_STD_SLOT, Mode, Operation, Port, Step
from .packing import LINE, Layout, Table, entries, folded, folds, padded, panels, round_up, scaled

_THROUGH = {Mode.RELU: Mode.THROUGH_RELU, Mode.ELU: Mode.THROUGH_ELU}


class Plan:
    """For a SimBa, or linear layers with ELU or ReLU between them, in or out of a `Mirrored`.

    `parameters` lie in one vector in this order. On the way back, each gradient overwrites its activation.
    """

    def __init__(
        self, network: nn.Module, parameters: Sequence[Tensor], log_std: Tensor | None, layout: Layout
    ) -> None:
        self._entries, self._layout = entries(parameters), layout
        self._matrices = [Table() for _ in range(1 + layout.bfloat16)]  # with bfloat16, lower and upper halves of pairs
        self._vectors, self._slots, self._width = Table(), Table(), 0
        self._forward: list[Step] = []
        self._backward: list[Step] = []  # last step first
        self._odd: list[Step] = []  # these work a row further on
        known = [] if log_std is None else [self._entries[log_std]]
        self._slots.add(np.concatenate([np.zeros(LOG_STD_SLOT, BLEND), *known]))

        self.rows, self.folds = 1, None
        if isinstance(network, Mirrored):
            self.rows, self.folds, network = 2, (folds(network.inputs), folds(network.outputs)), network.network
        if isinstance(network, SimBa):
            self._simba(list(network))
        else:
            self._perceptron(list(network.children()))

        self.row_size = self._width | LINE  # an odd number of cache lines spreads a column over the cache
        for step in self._odd:
            step.source, step.target = step.source + self.row_size, step.target + self.row_size
        self.forward, steps = len(self._forward), self._forward + self._backward[::-1]
        self.steps = (Step * len(steps))(*steps)
        self.matrices = np.concatenate([table.entries for table in self._matrices])
        self.vectors, self.slots = self._vectors.entries, len(self._slots.entries)
        self.gradient = self._slots.transposed(sum(parameter.numel() for parameter in parameters))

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
        """The blocks add to one place, the stream."""
        embedding, *blocks, last_norm, head = layers
        width, stream = embedding.out_features, self._first(embedding, Mode.SET)
        sparse = self._layout.strip and width % self._layout.strip == 0
        for block in blocks:
            norm, expand, _, project = block.branch
            joins, scale = (Mode.ADD, block.scale) if block.residual else (Mode.SET, 1.0)
            normed, hidden = self._norm(norm, stream, width, joins), self._reserve(expand.out_features)
            zeros = hidden if sparse else None
            self._linear(normed, hidden, *self._weights(expand), Mode.RELU, Mode.SET, zeros=zeros)
            self._linear(hidden, stream, *self._weights(project, scale), joins, Mode.THROUGH_RELU, zeros=zeros)
        self._head(head, self._norm(last_norm, stream, width, Mode.SET), Mode.SET)

    def _first(self, layer: nn.Linear, activation: Mode) -> int:
        self.input = self._port(0, layer.in_features)
        place, (weight, bias) = self._reserve(layer.out_features), self._weights(layer)
        if self.folds is None:
            self._linear(self.input.place, place, weight, bias, activation, None)
            return place
        even, odd = self.folds[0]
        self._linear(self.input.place, place, folded(weight, even), bias, Mode.SET, None, "even")
        self._linear(self.input.place, place, folded(weight, odd), None, Mode.SET, None, "odd")
        self._elementwise(Operation.BUTTERFLY, place, place, layer.out_features, activation, Mode.SET)
        return place

    def _head(self, layer: nn.Linear, source: int, back: Mode) -> None:
        self.output = self._port(1, layer.out_features)
        place, (weight, bias) = self.output.place, self._weights(layer)
        if self.folds is None:
            self._linear(source, place, weight, bias, Mode.SET, back)
            return
        parts = source if back == Mode.SET else self._reserve(layer.in_features)
        self._elementwise(Operation.BUTTERFLY, source, parts, layer.in_features, Mode.SET, back)
        even, odd = (scaled(folded(weight.T, part).T, 0.5) for part in self.folds[1])
        self._linear(parts, place, even, folded(bias, self.folds[1][0]), Mode.SET, Mode.SET, "even")
        self._linear(parts, place, odd, None, Mode.SET, Mode.SET, "odd")

    def _linear(
        self,
        source: int,
        target: int,
        weight: np.ndarray,
        bias: np.ndarray | None,
        mode: Mode,
        back: Mode | None,
        part: Literal["even", "odd"] | None = None,
        zeros: int | None = None,
    ) -> None:
        """`weight` is (inputs, outputs). `back` is the mode of the gradient by the input, or None if nothing needs it.

        `zeros` is the source or the target, if that place holds zeros that are worth skipping.
        """
        rows = 1 if part else self.rows
        forward = self._product(source, target, weight, mode, rows, zeros)
        backward = [] if back is None else [self._product(target, source, weight.T, back, rows, zeros)]
        # Vectors run along the second factor, so a narrow head goes first.
        swap = zeros == target or (zeros is None and weight.shape[1] < min(self._layout.panel, len(weight)))
        factors = (target, source, weight.T) if swap else (source, target, weight)
        backward.append(self._weight_gradient(*factors, rows, zeros is not None))
        if bias is not None:
            forward.vector, slot = self._vectors.add(bias), self._slots.add(bias)
            backward.append(Step(Operation.BIAS_GRADIENT, Mode.ADD, target, target, 0, len(bias), rows, slot=slot))
        self._forward.append(forward)
        self._backward += backward
        if part == "odd":
            self._odd += [forward, *backward]

    def _product(self, source: int, target: int, weight: np.ndarray, mode: Mode, rows: int, zeros: int | None) -> Step:
        sparse = zeros == source
        operation, width = (
            (Operation.SPARSE_LINEAR, self._layout.strip) if sparse else (Operation.LINEAR, self._layout.panel)
        )
        depth = -(-len(weight) // len(self._matrices))  # in bfloat16, row k is paired with row k + depth
        places = [
            table.add(panels(weight[i * depth :][:depth], depth, width)) for i, table in enumerate(self._matrices)
        ]
        return Step(operation, mode, source, target, *weight.shape, rows, matrix=places[0], vector=-1)

    def _weight_gradient(self, source: int, target: int, weight: np.ndarray, rows: int, sparse: bool) -> Step:
        operation = Operation.SPARSE_GRADIENT if sparse else Operation.LINEAR_GRADIENT
        width = self._layout.strip if sparse else self._layout.panel
        slot = self._slots.add(panels(weight, round_up(len(weight), 2), width))
        return Step(operation, Mode.ADD, source, target, *weight.shape, rows, slot=slot)

    def _norm(self, layer: nn.Module, source: int, width: int, back: Mode) -> int:
        target = self._reserve(width)
        if not isinstance(layer, nn.LayerNorm):
            self._elementwise(Operation.COPY, source, target, width, Mode.SET, back)
            return target
        room = round_up(width, self._layout.lanes)
        both = padded(np.stack([self._entries[layer.weight], self._entries[layer.bias]]), 2, room)
        places = {"vector": self._vectors.add(both), "slot": self._slots.add(both), "kept": self._reserve(room + 3)}
        self._forward.append(Step(Operation.NORM, Mode.SET, source, target, width, width, self.rows, **places))
        self._backward.append(Step(Operation.NORM_GRADIENT, back, target, source, width, width, self.rows, **places))
        return target

    def _elementwise(self, operation: Operation, source: int, target: int, width: int, mode: Mode, back: Mode) -> None:
        self._forward.append(Step(operation, mode, source, target, width, width, self.rows))
        self._backward.append(Step(operation, back, target, source, width, width, self.rows))

    def _port(self, side: int, size: int, place: int | None = None) -> Port:
        even, odd = self.folds[side] if self.folds else (range(size), ())
        pairs = sum(int(i != j) for i, j, _ in odd)
        place = self._reserve(max(len(even), len(odd))) if place is None else place
        return Port(size, place, len(even), len(odd), pairs)

    def _reserve(self, width: int) -> int:
        place = self._width
        self._width += round_up(width, LINE)
        return place

    def _weights(self, layer: nn.Linear, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        return scaled(self._entries[layer.weight].T, scale), scaled(self._entries[layer.bias], scale)
