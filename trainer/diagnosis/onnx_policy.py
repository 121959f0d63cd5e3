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
RECURRENT = "Recurrent policies cannot be diagnosed, since their action is no function of one observation."


class OnnxPolicy:
    """A graph of any or of a fixed batch size, as a function from (B, D) observations to its outputs by name.

    The D columns are the graph's inputs side by side, in its order.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._session = file, _open(file)
        self._inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self._outputs = [x.name for x in outputs if x.type.startswith("tensor(") and x.type != "tensor(string)"]
        if len(self._inputs) > 1 and (memory := [x.name for x in self._inputs if _is_memory(x, outputs)]):
            raise InputError(f"{file} is recurrent: it takes its memory as {', '.join(memory)}. {RECURRENT}")
        self._shapes = {x.name: [n if isinstance(n, int) and n > 0 else -1 for n in x.shape] for x in self._inputs}
        open_width = any(-1 in shape[1:] for shape in self._shapes.values())
        if (
            not self._inputs
            or any(len(x.shape) < 2 or x.type not in _DTYPES for x in self._inputs)
            or (open_width and [len(x.shape) for x in self._inputs] != [2])
        ):
            found = ", ".join(f"{x.name} {x.type} {x.shape}" for x in self._inputs) or "nothing"
            raise InputError(f"{file} takes {found}; export it with float32 inputs of shape (batch, a fixed width).")
        self.widths = {} if open_width else {name: math.prod(shape[1:]) for name, shape in self._shapes.items()}
        """The columns that each input takes; empty for one input of any width."""

    def __call__(self, obs: Tensor) -> dict[str, Tensor]:
        size = max(shape[0] for shape in self._shapes.values())
        size = size if size > 0 else len(obs)
        edges, answers = np.cumsum(list(self.widths.values()), dtype=int)[:-1], []
        for batch in np.resize(obs.detach().numpy(), (-(-len(obs) // size), size, obs.shape[1])):
            feed = {
                x.name: part.astype(_DTYPES[x.type]).reshape(size, *self._shapes[x.name][1:])
                for x, part in zip(self._inputs, np.split(batch, edges, axis=1), strict=True)
            }
            answers.append(self._session.run(self._outputs, feed))
        return {
            name: torch.from_numpy(np.stack(parts).reshape(len(answers) * size, -1)[: len(obs)])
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


def _is_memory(given: Any, outputs: list[Any]) -> bool:
    """An input that comes back as an output: by its name, or as the (layers, batch, units) of a torch RNN."""

    def stem(name: str) -> str:
        return _DIRECTION.sub("", name.lower())

    return any(
        output.shape[-1:] == given.shape[-1:]
        and (
            _MEMORY.search(given.name)
            or stem(output.name) == stem(given.name)
            or len(given.shape) == len(output.shape) == 3
        )
        for output in outputs
        if len(outputs) > 1 and not ACTION_NAME.fullmatch(output.name)
    )
