"""The CUDA executor: a program as a Triton kernel, one row to a thread."""

import contextlib
import importlib.util
import os
from collections.abc import Sequence
from typing import Any

import torch

from ..native import cached_file
from ._graph import Program, operands
from ._request import cache_key, trace

_EXPRESSIONS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-{}",
    "reciprocal": "1.0 / {}",
    "sin": "tl.sin({})",
    "cos": "tl.cos({})",
}
# One warp a block: a thread needs every register it can get, and 4,096 rows then reach 128 multiprocessors.
_ROWS = 32


def emit_triton(program: Program, real: str) -> str:
    sizes = [*program.input_sizes, *map(len, program.outputs)]
    lines = [f"row = tl.program_id(0).to(tl.int64) * {_ROWS} + tl.arange(0, {_ROWS})", "live = row < rows"]
    lines += [f"p{k} = array{k} + row * {size}" for k, size in enumerate(sizes)]
    stores: dict[int, list[str]] = {}
    for k, output in enumerate(program.outputs, len(program.input_sizes)):
        for column, i in enumerate(output):
            stores.setdefault(i, []).append(f"tl.store(p{k} + {column}, v{i}, mask=live)")

    # An input is loaded at its first use and a result stored at once, to keep few values in registers.
    loads = {i: (a, b) for i, (op, a, b) in program.nodes.items() if op == "input"}
    for i, node in program.nodes.items():
        for x in (*operands(node), *([i] if i in stores else [])):
            if x in loads:
                lines.append("v{} = tl.load(p{} + {}, mask=live, other=1.0)".format(x, *loads.pop(x)))
        if node[0] == "const":  # typed, or Triton may round it to float32
            lines.append(f"v{i} = tl.full(({_ROWS},), {node[1]!r}, tl.{real})")
        elif node[0] != "input":
            lines.append(f"v{i} = " + _EXPRESSIONS[node[0]].format(*(f"v{x}" for x in operands(node))))
        lines += stores.get(i, [])

    arrays = [f"array{k}" for k in range(len(sizes))]
    head = [
        "import triton",
        "import triton.language as tl",
        # One binary for every batch size and alignment.
        f"@triton.jit(do_not_specialize={[*arrays, 'rows']!r})",
        f"def kernel({', '.join(arrays)}, rows):",
    ]
    return "\n".join([*head, *("    " + line for line in lines), ""])


class TritonKernel:
    def __init__(self, key: str, device: str, dtype: torch.dtype) -> None:
        if importlib.util.find_spec("triton") is None:
            raise ImportError("the 'triton' executor needs the triton package")
        if device != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise ValueError(f"The 'triton' executor needs CUDA tensors, not {device}, or else TRITON_INTERPRET=1.")
        real = f"float{8 * dtype.itemsize}"
        # Triton reads a kernel's source from its file, and keeps its own cache of binaries.
        path = cached_file(
            f"{cache_key(key)}|{real}", ".py", lambda path: path.write_text(emit_triton(trace(key), real))
        )
        namespace = {"__name__": f"gaitscope_kernel_{path.stem}"}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        self._kernel: Any = namespace["kernel"]

    def __call__(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        first = inputs[0]
        with torch.cuda.device(first.device) if first.is_cuda else contextlib.nullcontext():
            self._kernel[(-(-len(first) // _ROWS),)](*inputs, *outputs, len(first), num_warps=1)
