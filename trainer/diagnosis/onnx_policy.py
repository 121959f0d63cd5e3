"""ONNX policies, which can be run but not differentiated."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError

_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_MEMORY = re.compile(r"(^|[\W_])(h|c|hx|cx|hidden|cell|rnn|lstm|gru|memory|carry)($|[\W_\d])", re.IGNORECASE)
_DIRECTION = re.compile(r"(?<![a-z])(in|out|input|output|prev|next|new)(?![a-z])|[\W_]")
ACTION_NAME = re.compile(r"(?!.*(std|sigma|last|prev|prob|shape))(.*action.*|act|mu|mean)", re.IGNORECASE)


class OnnxPolicy:
    """A graph of any or of a fixed batch size, as a function from (B, D + state_size) rows to its outputs by name.

    The D columns are the graph's inputs side by side, in its order. Those that come back as outputs are its state.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._session = file, _open(file)
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self._next = _next_states(inputs, outputs, file)
        self._inputs = sorted(inputs, key=lambda x: x.name in self._next)
        self._outputs = [x.name for x in outputs if x.type.startswith("tensor(") and x.type != "tensor(string)"]
        shapes = {x.name: [n if isinstance(n, int) and n > 0 else -1 for n in x.shape] for x in self._inputs}
        # A torch RNN's state is (layers, batch, units).
        self._axes = {name: int(name in self._next and len(s) == 3 and s[0] > 0) for name, s in shapes.items()}
        for name in [name for name, axis in self._axes.items() if axis]:  # unless it is (batch, layers, units)
            self._axes[name] = int(shapes[name][1] in (-1, 1, *shapes[self._inputs[0].name][:1]))
        self._sizes = [shape.pop(self._axes[name]) if shape else 0 for name, shape in shapes.items()]
        self._shapes, open_width = shapes, any(-1 in shape for shape in shapes.values())
        if (
            len(self._inputs) == len(self._next)
            or any(len(x.shape) < 2 or x.type not in _DTYPES for x in self._inputs)
            or (open_width and [len(x.shape) for x in self._inputs] != [2])
        ):
            found = ", ".join(f"{x.name} {x.type} {x.shape}" for x in inputs) or "nothing"
            raise InputError(f"{file} takes {found}; export it with float32 inputs of shape (batch, a fixed width).")
        self._columns = {} if open_width else {name: math.prod(shape) for name, shape in shapes.items()}
        self.widths = {name: width for name, width in self._columns.items() if name not in self._next}
        """The columns that each input takes, but for the state; empty for one input of any width."""
        self.state_size = sum(self._columns[name] for name in self._next)

    def __call__(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: values for name, values in self._run(rows).items() if name not in self._next.values()}

    def advance(self, rows: Tensor) -> Tensor:
        """The next (B, state_size) state."""
        outputs = self._run(rows)
        return torch.cat([outputs[self._next[x.name]] for x in self._inputs if x.name in self._next], 1).float()

    def _run(self, rows: Tensor) -> dict[str, Tensor]:
        size = max(self._sizes) if max(self._sizes) > 0 else len(rows)
        edges, answers = np.cumsum(list(self._columns.values()), dtype=int)[:-1], []
        axes = {output: self._axes[name] for name, output in self._next.items()}
        for batch in np.resize(rows.detach().numpy(), (-(-len(rows) // size), size, rows.shape[1])):
            feed = {
                x.name: part.reshape(size, *self._shapes[x.name])
                .swapaxes(0, self._axes[x.name])
                .astype(_DTYPES[x.type], "C")
                for x, part in zip(self._inputs, np.split(batch, edges, axis=1), strict=True)
            }
            found = zip(self._outputs, self._session.run(self._outputs, feed), strict=True)
            answers.append([values.swapaxes(0, 1) if axes.get(name) else values for name, values in found])
        return {
            name: torch.from_numpy(np.stack(parts).reshape(len(answers) * size, -1)[: len(rows)])
            for name, parts in zip(self._outputs, zip(*answers, strict=True), strict=True)
            if parts[0].size and parts[0].size % size == 0
        }

    def check_width(self, inputs: int) -> None:
        """Refuse observations of another width than the graph's."""
        if (width := sum(self.widths.values())) not in (0, inputs):
            parts = f" ({', '.join(f'{name} {n}' for name, n in self.widths.items())})" * (len(self.widths) > 1)
            raise InputError(
                f"{self._file} takes {width} inputs{parts}, and 'obs' has {inputs}; record the actor's own."
            )


def _open(file: Path) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise InputError("reading ONNX needs onnxruntime; install it with: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    except Exception:  # onnxruntime's errors share no other base
        raise InputError(
            f"{file} is not a whole ONNX, TorchScript, torch.export or rsl_rl policy; check the file, and keep any "
            ".data file of an ONNX export beside it."
        ) from None


def _next_states(inputs: list[Any], outputs: list[Any], file: Path) -> dict[str, str]:
    """The inputs that come back as outputs, with those: by name, or as the (layers, batch, units) of a torch RNN.

    Where names do not tell which is which, the states are the last outputs, in the order of the inputs.
    """

    def stem(port: Any) -> str:
        return _DIRECTION.sub("", port.name.lower())

    def fits(given: Any, output: Any) -> bool:
        named = bool(_MEMORY.search(given.name)) or stem(output) == stem(given)
        if output.shape[-1:] == given.shape[-1:]:
            return named or len(given.shape) == len(output.shape) == 3
        return stem(output) == stem(given) and not all(isinstance(n, int) for n in output.shape[-1:])

    candidates = [x for x in outputs if not ACTION_NAME.fullmatch(x.name)] * (len(inputs) > 1 and len(outputs) > 1)
    found: dict[str, str] = {}
    for given in reversed(inputs):
        fitting = [output for output in candidates if fits(given, output)]
        if free := [output for output in fitting if output.name not in found.values()]:
            found[given.name] = next((output for output in free if stem(output) == stem(given)), free[-1]).name
        elif fitting and _MEMORY.search(given.name):
            raise InputError(f"{file} takes a state as {given.name} and does not give the next; export that too.")
    return found
