"""Policies that can be run but not differentiated."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...diagnostics import Probe

# Of an input's spread. Smaller steps drown in float32 rounding, and larger ones blur the kinks of ReLU.
_STEP = 3e-3
_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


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


def onnx_policy(file: Path, obs: Tensor) -> Callable[[Tensor], Tensor]:
    """(B, D) -> (B, A), for a graph of any or of a fixed batch size, whose first output is the action."""
    try:
        import onnxruntime
    except ImportError:
        raise InputError("reading ONNX needs onnxruntime; install it with: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    except Exception:  # onnxruntime's errors share no other base
        raise InputError(
            f"{file} is not a whole ONNX, TorchScript, torch.export or rsl_rl policy; check the file, and keep any "
            ".data file of an ONNX export beside it."
        ) from None
    (first, *others), output = session.get_inputs() or [None], session.get_outputs()[0].name
    if first is None or others or len(first.shape) != 2 or first.type not in _DTYPES:
        found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in session.get_inputs())
        raise InputError(f"{file} takes {found}; export a feed-forward policy with one float32 input (batch, inputs).")
    batch, width = (size if isinstance(size, int) and size > 0 else None for size in first.shape)
    if width not in (None, obs.shape[1]):
        raise InputError(f"{file} takes {width} inputs, and 'obs' has {obs.shape[1]}; record the actor's own.")

    def policy(inputs: Tensor) -> Tensor:
        size = batch or len(inputs)
        padded = np.resize(inputs.numpy().astype(_DTYPES[first.type]), (-(-len(inputs) // size), size, inputs.shape[1]))
        answers = [np.asarray(session.run([output], {first.name: x})[0]) for x in padded]
        actions = np.concatenate([answer.reshape(size, -1) for answer in answers])
        return torch.from_numpy(actions[: len(inputs)]).float()

    try:
        once, again = policy(obs[:3]), policy(obs[:3])
    except Exception:
        raise InputError(f"{file} fails on observations of {obs.shape[1]} inputs; record the actor's own.") from None
    if not torch.allclose(once, again, equal_nan=True):
        raise InputError(f"{file} gives two actions for one observation; export the policy's mean action.")
    return policy
