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
# Triton's coalescing pass walks the whole program for each of its own loads and stores, which takes minutes on a
# humanoid and gains nothing with a row to a thread. It does not see those that are written in PTX.
_PTX_TYPES = {"float32": ("f32", "f", 4), "float64": ("f64", "d", 8)}  # name, kind of register, and bytes


def _load(array: int, column: int, real: str, ptx: bool) -> str:
    if not ptx:
        return f"tl.load(p{array} + {column})"
    name, register, size = _PTX_TYPES[real]
    code = f"'ld.global.{name} $0, [$1+{size * column}];', '={register},l'"
    return f"tl.inline_asm_elementwise({code}, [p{array}.to(tl.int64)], tl.{real}, is_pure=False, pack=1)"


def _store(value: str, array: int, column: int, real: str, ptx: bool) -> str:
    if not ptx:
        return f"tl.store(p{array} + {column}, {value})"
    name, register, size = _PTX_TYPES[real]
    code = f"'st.global.{name} [$1+{size * column}], $2;', '=r,l,{register}'"
    return f"tl.inline_asm_elementwise({code}, [p{array}.to(tl.int64), {value}], tl.int32, is_pure=False, pack=1)"


def emit_triton(program: Program, real: str, ptx: bool) -> str:
    sizes = [*program.input_sizes, *map(len, program.outputs)]
    # Threads past the end repeat the last row, so that nothing needs a mask.
    lines = [f"row = tl.minimum(tl.program_id(0).to(tl.int64) * {_ROWS} + tl.arange(0, {_ROWS}), rows - 1)"]
    lines += [f"p{k} = array{k} + row * {size}" for k, size in enumerate(sizes)]
    stores: dict[int, list[str]] = {}
    for k, output in enumerate(program.outputs, len(program.input_sizes)):
        for column, i in enumerate(output):
            stores.setdefault(i, []).append(_store(f"v{i}", k, column, real, ptx))

    # An input is loaded at its first use and a result stored at once, to keep few values in registers.
    loads = {i: f"v{i} = {_load(a, b, real, ptx)}" for i, (op, a, b) in program.nodes.items() if op == "input"}
    for i, node in program.nodes.items():
        lines += [loads.pop(x) for x in (*operands(node), *([i] if i in stores else [])) if x in loads]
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
        interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        if device != "cuda" and not interpreted:
            raise ValueError(f"The 'triton' executor needs CUDA tensors, not {device}, or else TRITON_INTERPRET=1.")
        real, ptx = f"float{8 * dtype.itemsize}", not interpreted and not torch.version.hip
        # Triton reads a kernel's source from its file, and keeps its own cache of binaries.
        path = cached_file(
            f"{cache_key(key)}|{real}|{ptx}", ".py", lambda path: path.write_text(emit_triton(trace(key), real, ptx))
        )
        namespace = {"__name__": f"gaitscope_kernel_{path.stem}"}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        self._kernel: Any = namespace["kernel"]

    def __call__(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        first = inputs[0]
        with torch.cuda.device(first.device) if first.is_cuda else contextlib.nullcontext():
            self._kernel[(-(-len(first) // _ROWS),)](*inputs, *outputs, len(first), num_warps=1)
