"""A graph as instructions for csrc/rollout.cc."""

import ctypes
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...native import declarations, load_library, vector_target
from .graph import Graph, Memory, Node

_FOLDER = Path(__file__).parent / "csrc"
C = declarations(_FOLDER / "interface.h")


def load_interpreter() -> ctypes.CDLL:
    """It is the same for every task and robot."""
    return load_library(_FOLDER / "rollout.cc", vector_target(), ["-DREAL=float", "-O3", "-fno-trapping-math"])


@dataclass
class Program:
    instructions: list[list[int]] = field(default_factory=list)
    lists: list[int] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)  # of the ports
    kernels: list[int] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    slots: int = 0

    def add_list(self, entries: list[int]) -> list[int]:
        """Where it starts, and its length."""
        self.lists += entries
        return [len(self.lists) - len(entries), len(entries)]

    def add_port(self, memory: Memory) -> int:
        self.memories.append(memory)
        return len(self.memories) - 1


def assemble(graph: Graph) -> Program:
    """The nodes that matter, on as few slots as their order allows."""
    nodes, last_use = _live(graph.nodes)
    program = Program(constants=list(graph.constants), slots=len(graph.constants))
    slot = {id(symbol): index for index, symbol in enumerate(graph.constants.values())}
    free, skips = list[int](), list[int]()
    for node in nodes:
        for symbol in node.outputs:
            if id(symbol) in last_use:
                slot[id(symbol)] = free.pop() if free else program.slots
                program.slots = max(program.slots, slot[id(symbol)] + 1)
        inputs, outputs = ([slot.get(id(symbol), -1) for symbol in part] for part in (node.inputs, node.outputs))
        ended = {slot[id(symbol)] for symbol in node.inputs if last_use[id(symbol)] is node}
        free += sorted(index for index in ended if index >= len(program.constants))
        if node.operation == "End":
            start = skips.pop()
            program.instructions[start][3] = len(program.instructions) - start - 1
            continue
        if node.operation == "Skip":
            skips.append(len(program.instructions))
        fields = _fields(node, inputs, outputs, program)
        program.instructions.append([getattr(C, f"k{node.operation}"), *fields, *[0] * (4 - len(fields))])
    return program


def _live(nodes: list[Node]) -> tuple[list[Node], dict[int, Node]]:
    """The nodes whose work is used, and by a symbol's id the last of them that reads it."""
    live, last_use = [], {}
    for node in reversed(nodes):
        if not node.outputs or any(id(symbol) in last_use for symbol in node.outputs):
            live.append(node)
            last_use |= {id(symbol): node for symbol in node.inputs if id(symbol) not in last_use}
    return live[::-1], last_use


def _fields(node: Node, inputs: list[int], outputs: list[int], program: Program) -> list[int]:
    """An instruction's `out`, `a`, `b` and `c`."""
    match node.operation:
        case "Read" | "Pick":
            return [inputs[0] if inputs else 0, program.add_port(node.detail), *program.add_list(outputs)]
        case "Write":
            return [0, program.add_port(node.detail), *program.add_list(inputs)]
        case "Call":
            kernel, memories = node.detail
            program.kernels.append(kernel)
            return [0, len(program.kernels) - 1, *program.add_list([*map(program.add_port, memories)])]
        case "Random":
            return [*outputs, node.detail]
    return [*(outputs or [0]), *inputs]


def port(array: np.ndarray, first: int = 0) -> dict[str, int]:
    """The members of a `Port` for a float32 or bool array whose first row is robot `first`."""
    assert array.dtype in (np.float32, bool) and array.ndim in (2, 3)
    step, row, column = (0, *array.strides)[-3:]
    start = array.ctypes.data - first * row
    return {
        "start": start,
        "step": step,
        "row": row,
        "column": column,
        "rows": array.shape[-2],
        "flags": array.dtype == bool,
    }
