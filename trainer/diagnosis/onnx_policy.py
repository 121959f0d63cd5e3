"""ONNX policies, which can be run but not differentiated."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...diagnostics import Probe

# Of an input's spread. Smaller steps drown in float32 rounding, and larger ones blur the kinks of ReLU.
_STEP = 3e-3
_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_MEMORY = re.compile(r"(^|[\W_])(h|c|hx|cx|hidden|cell|rnn|lstm|gru|memory|carry)($|[\W_\d])", re.IGNORECASE)
_DIRECTION = re.compile(r"(?<![a-z])(in|out|input|output|prev|next|new)(?![a-z])|[\W_]")
RECURRENT = "Recurrent policies cannot be diagnosed, since their action is no function of one observation."


class DifferenceProbe(Probe):
    """Jacobians by central differences, with steps that suit the (B, D) observations `obs`."""

    def __init__(self, network: Callable[[Tensor], Tensor], obs: Tensor) -> None:
        super().__init__(network)
        spread = obs.std(0, correction=0)
        # An input that hardly varies still needs a step that float32 can add to it.
        self._steps = torch.diag(_STEP * torch.maximum(spread, 0.1 * obs.abs().mean(0)).clamp(min=0.1))

    def jacobians(self, obs: Tensor) -> Tensor:
        rows = []
        for state in obs:
            above, below = state + self._steps, state - self._steps
            change = self.network(above) - self.network(below)
            rows.append(change.T / (above - below).diagonal())  # the steps as they were rounded
        return torch.stack(rows)


class OnnxPolicy:
    """(B, D) -> (B, A), for a graph of any or of a fixed batch size, whose first output is the action.

    The D columns are the graph's inputs side by side, in its order.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._session = file, _open(file)
        self._inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self._output = outputs[0].name
        if len(self._inputs) > 1 and (memory := [x.name for x in self._inputs if _is_memory(x, outputs[1:])]):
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

    def __call__(self, obs: Tensor) -> Tensor:
        size = max(shape[0] for shape in self._shapes.values())
        size = size if size > 0 else len(obs)
        edges, answers = np.cumsum(list(self.widths.values()), dtype=int)[:-1], []
        for batch in np.resize(obs.numpy(), (-(-len(obs) // size), size, obs.shape[1])):
            feed = {
                x.name: part.astype(_DTYPES[x.type]).reshape(size, *self._shapes[x.name][1:])
                for x, part in zip(self._inputs, np.split(batch, edges, axis=1), strict=True)
            }
            answers.append(np.asarray(self._session.run([self._output], feed)[0]).reshape(size, -1))
        return torch.from_numpy(np.concatenate(answers)[: len(obs)]).float()

    def check(self, obs: Tensor) -> None:
        """Refuse unless it gives one action for each of the (B, D) observations."""
        file, width = self._file, sum(self.widths.values())
        if width not in (0, obs.shape[1]):
            parts = f" ({', '.join(f'{name} {n}' for name, n in self.widths.items())})" * (len(self.widths) > 1)
            raise InputError(
                f"{file} takes {width} inputs{parts}, and 'obs' has {obs.shape[1]}; record the actor's own."
            )
        try:
            once, again = self(obs[:3]), self(obs[:3])
        except Exception:
            raise InputError(
                f"{file} fails on observations of {obs.shape[1]} inputs; record the actor's own."
            ) from None
        if not torch.allclose(once, again, equal_nan=True):
            raise InputError(f"{file} gives two actions for one observation; export the policy's mean action.")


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


def _is_memory(given: Any, later_outputs: list[Any]) -> bool:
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
        for output in later_outputs
    )
