"""The reference executor: one torch operation for each node, on any device."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._graph import operands
from ._request import trace

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "reciprocal": torch.reciprocal,
    "sin": torch.sin,
    "cos": torch.cos,
}


class EagerKernel:
    def __init__(self, key: str) -> None:
        self._program = program = trace(key)
        results = {i for output in program.outputs for i in output}
        last_reader = {x: i for i, node in program.nodes.items() for x in operands(node)}
        self._steps = [
            (i, _OPERATIONS[node[0]], arguments, {x for x in arguments if last_reader[x] == i} - results)
            for i, node in program.nodes.items()
            if (arguments := operands(node))
        ]

    def __call__(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        program, rows = self._program, inputs[0].shape[0]
        columns = [
            x.detach().view(rows, size).T.contiguous() for x, size in zip(inputs, program.input_sizes, strict=True)
        ]
        values: dict[int, Any] = {i: columns[a][b] for i, (op, a, b) in program.nodes.items() if op == "input"}
        values |= {i: a for i, (op, a, _) in program.nodes.items() if op == "const"}
        for i, operation, arguments, finished in self._steps:
            values[i] = operation(*[values[x] for x in arguments])
            for x in finished:
                del values[x]
        for tensor, output in zip(outputs, program.outputs, strict=True):
            transposed = tensor.new_empty(len(output), rows)
            for column, i in enumerate(output):
                transposed[column] = values[i]
            tensor.view(rows, len(output)).copy_(transposed.T)
