"""From a torch network to the steps that csrc/layers.h runs, and the places of their weights and activations.

A mirrored network is f(x) = (g(x) + M g(M x)) / 2. With x split into an even part s and an odd part a, each with half
as many coordinates, g's first layer gives W s + W a and W s - W a: both for the price of one. Likewise the head needs
only its even half on the sum of the two hidden vectors, and its odd half on their difference.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from ....policies import Mirrored, SimBa
from .library import C
from .packing import BLEND, LINE, Layout, Table, entries, folded, folds, padded, panels, round_up, scaled

_THROUGH = {C.kRelu: C.kThroughRelu, C.kElu: C.kThroughElu}


class Plan:
    """The steps for a SimBa, or for linear layers with ELU or ReLU between them, in or out of a `Mirrored`.

    `parameters` lie in one vector in this order. On the way back, each gradient overwrites its activation.
    """

    def __init__(
        self, network: nn.Module, parameters: Sequence[Tensor], log_std: Tensor | None, layout: Layout
    ) -> None:
        self._entries, self._layout = entries(parameters), layout
        self._matrices = [Table() for _ in range(1 + layout.bfloat16)]  # with bfloat16, lower and upper halves of pairs
        self._vectors, self._slots, self._width = Table(), Table(), 0
        self._forward: list[Any] = []
        self._backward: list[Any] = []  # last step first
        self._odd: list[Any] = []  # these work a row further on
        known = [] if log_std is None else [self._entries[log_std]]
        self._slots.add(np.concatenate([np.zeros(C.kLogStdSlot, BLEND), *known]))

        self.rows, self.folds, self.sparse = 1, None, False
        self.clock = network.clock if isinstance(network, Mirrored) else None
        if isinstance(network, Mirrored):
            self.rows, self.folds, network = 2, (folds(network.inputs), folds(network.outputs)), network.network
        self._add_steps(network)

        self.row_size = self._width | LINE  # an odd number of cache lines spreads a column over the cache
        for step in self._odd:
            step.source, step.target = step.source + self.row_size, step.target + self.row_size
        self.forward, steps = len(self._forward), self._forward + self._backward[::-1]
        self.steps = np.frombuffer((C.Step * len(steps))(*steps), C.Step)
        self.matrices = [table.entries for table in self._matrices]
        self.vectors, self.slots = self._vectors.entries, len(self._slots.entries)
        self.gradient = self._slots.transposed(sum(parameter.numel() for parameter in parameters))

    def _add_steps(self, network: nn.Module) -> None:
        if isinstance(network, SimBa):
            self._simba(list(network))
        else:
            self._perceptron(list(network.children()))

    def _perceptron(self, layers: list) -> None:
        linears = layers[::2]
        activation = C.kRelu if any(isinstance(layer, nn.ReLU) for layer in layers) else C.kElu
        if len(linears) == 1:
            self.output = self._port(1, linears[0].out_features, self._first(linears[0], C.kSet))
            return
        place = self._first(linears[0], activation)
        for layer in linears[1:-1]:
            source, place = place, self._reserve(layer.out_features)
            self._linear(source, place, *self._weights(layer), activation, _THROUGH[activation])
        self._head(linears[-1], place, _THROUGH[activation])

    def _simba(self, layers: list) -> None:
        """The blocks add to one place, the stream."""
        embedding, *blocks, last_norm, head = layers
        width, stream = embedding.out_features, self._first(embedding, C.kSet)
        self.sparse = self._layout.strip > 0 and width % self._layout.strip == 0
        for block in blocks:
            norm, expand, _, project = block.branch
            joins, scale = (C.kAdd, block.scale) if block.residual else (C.kSet, 1.0)
            normed, hidden = self._norm(norm, stream, width, joins), self._reserve(expand.out_features)
            zeros = hidden if self.sparse else None
            self._linear(normed, hidden, *self._weights(expand), C.kRelu, C.kSet, zeros=zeros)
            self._linear(hidden, stream, *self._weights(project, scale), joins, C.kThroughRelu, zeros=zeros)
        self._head(head, self._norm(last_norm, stream, width, C.kSet), C.kSet)

    def _first(self, layer: nn.Linear, activation: int) -> int:
        self.input = self._port(0, layer.in_features)
        place, (weight, bias) = self._reserve(layer.out_features), self._weights(layer)
        if self.folds is None:
            self._linear(self.input.place, place, weight, bias, activation, None)
            return place
        even, odd = self.folds[0]
        self._linear(self.input.place, place, folded(weight, even), bias, C.kSet, None, "even")
        self._linear(self.input.place, place, folded(weight, odd), None, C.kSet, None, "odd")
        self._elementwise(C.kButterfly, place, place, layer.out_features, activation, C.kSet)
        return place

    def _head(self, layer: nn.Linear, source: int, back: int) -> None:
        self.output = self._port(1, layer.out_features)
        place, (weight, bias) = self.output.place, self._weights(layer)
        if self.folds is None:
            self._linear(source, place, weight, bias, C.kSet, back)
            return
        parts = source if back == C.kSet else self._reserve(layer.in_features)
        self._elementwise(C.kButterfly, source, parts, layer.in_features, C.kSet, back)
        even, odd = (scaled(folded(weight.T, part).T, 0.5) for part in self.folds[1])
        self._linear(parts, place, even, folded(bias, self.folds[1][0]), C.kSet, C.kSet, "even")
        self._linear(parts, place, odd, None, C.kSet, C.kSet, "odd")

    def _linear(
        self,
        source: int,
        target: int,
        weight: np.ndarray,
        bias: np.ndarray | None,
        mode: int,
        back: int | None,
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
            backward.append(C.Step(C.kBiasGradient, C.kAdd, target, target, 0, len(bias), rows, slot=slot))
        self._forward.append(forward)
        self._backward += backward
        if part == "odd":
            self._odd += [forward, *backward]

    def _product(self, source: int, target: int, weight: np.ndarray, mode: int, rows: int, zeros: int | None) -> Any:
        sparse = zeros == source
        operation, width = (C.kSparseLinear, self._layout.strip) if sparse else (C.kLinear, self._layout.panel)
        depth = -(-len(weight) // len(self._matrices))  # in bfloat16, row k is paired with row k + depth
        places = [
            table.add(panels(weight[i * depth :][:depth], depth, width)) for i, table in enumerate(self._matrices)
        ]
        return C.Step(operation, mode, source, target, *weight.shape, rows, matrix=places[0], vector=-1)

    def _weight_gradient(self, source: int, target: int, weight: np.ndarray, rows: int, sparse: bool) -> Any:
        operation = C.kSparseGradient if sparse else C.kLinearGradient
        width = self._layout.strip if sparse else self._layout.panel
        slot = self._slots.add(panels(weight, round_up(len(weight), 2), width))
        return C.Step(operation, C.kAdd, source, target, *weight.shape, rows, slot=slot)

    def _norm(self, layer: nn.Module, source: int, width: int, back: int) -> int:
        target = self._reserve(width)
        if not isinstance(layer, nn.LayerNorm):
            self._elementwise(C.kCopy, source, target, width, C.kSet, back)
            return target
        room = round_up(width, self._layout.lanes)
        both = padded(np.stack([self._entries[layer.weight], self._entries[layer.bias]]), 2, room)
        places = {"vector": self._vectors.add(both), "slot": self._slots.add(both), "kept": self._reserve(room + 3)}
        self._forward.append(C.Step(C.kNorm, C.kSet, source, target, width, width, self.rows, **places))
        self._backward.append(C.Step(C.kNormGradient, back, target, source, width, width, self.rows, **places))
        return target

    def _elementwise(self, operation: int, source: int, target: int, width: int, mode: int, back: int) -> None:
        self._forward.append(C.Step(operation, mode, source, target, width, width, self.rows))
        self._backward.append(C.Step(operation, back, target, source, width, width, self.rows))

    def _port(self, side: int, size: int, place: int | None = None) -> Any:
        even, odd = self.folds[side] if self.folds else (range(size), ())
        pairs = sum(int(i != j) for i, j, _ in odd)
        place = self._reserve(max(len(even), len(odd))) if place is None else place
        return C.Port(size, place, len(even), len(odd), pairs)

    def _reserve(self, width: int) -> int:
        place = self._width
        self._width += round_up(width, LINE)
        return place

    def _weights(self, layer: nn.Linear, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        return scaled(self._entries[layer.weight].T, scale), scaled(self._entries[layer.bias], scale)


class SlopePlan(Plan):
    """The steps for the gradient of a ReLU network's one output by its input, as a function of the weights.

    With each ReLU's mask held, that gradient is a linear network of the transposed weights, fed by the head's weights.
    """

    def _add_steps(self, network: nn.Module) -> None:
        layers: list[Any] = list(network.children())[::2]
        self.input, head = self._port(0, layers[0].in_features), layers[-1]
        masks = [self.input.place]
        for layer in layers[:-1]:
            masks.append(self._reserve(layer.out_features))
            weight, bias = self._weights(layer)
            self._forward.append(step := self._product(masks[-2], masks[-1], weight, C.kRelu, 1, None))
            step.vector = self._vectors.add(bias)
        self.output = self._port(1, self.input.size)
        place = self.input.place
        for layer, mask in reversed(list(zip(layers, masks, strict=True))):
            own, is_first = self._weights(layer)[0].T, mask == self.input.place
            weight, bias = (own[:0], own[0]) if layer is head else (own, None)  # a layer of no inputs
            source, place = place, self.output.place if is_first else self._reserve(layer.in_features)
            self._linear(source, place, weight, bias, C.kSet, None if layer is head else C.kSet)
            if not is_first:
                source, place = place, self._reserve(layer.in_features)
                self._mask(source, place, mask, layer.in_features)

    def _mask(self, source: int, target: int, activation: int, width: int) -> None:
        """target = source where the activation is positive, and the same for their gradients on the way back."""
        for steps, (start, end) in ((self._forward, (source, target)), (self._backward, (target, source))):
            moves = (C.kSet, activation), (C.kThroughRelu, start)
            own = [C.Step(C.kCopy, mode, origin, end, width, width, 1) for mode, origin in moves]
            steps += own if steps is self._forward else own[::-1]
