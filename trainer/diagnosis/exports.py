"""An exported policy as a plain function from a batch of observations to a batch of actions."""

import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...core.errors import InputError, first_line
from ...diagnostics.jacobians import Network
from .onnx_policy import ACTION_NAME

MAX_MISMATCH = 0.01
_TRIAL_STATES = 64

Export = Callable[[Tensor], Any]
"""Takes (B, D) observations, and returns a tensor, or any nest of tuples and dicts of them."""


def mismatch(computed: Tensor, recorded: Tensor) -> float:
    """The RMS difference of two (B, A) sets of actions, as a share of the recorded ones' spread."""
    if computed.shape != recorded.shape:
        return math.inf
    return float((computed - recorded).square().mean().sqrt() / recorded.std(correction=0).clamp(min=1e-9))


def load_torch_export(file: Path, kind: str) -> Export:
    """A TorchScript or torch.export file. This runs its code."""
    try:
        with warnings.catch_warnings(action="ignore"), open(file, "rb") as data:
            return torch.jit.load(data, "cpu").eval() if kind == "TorchScript" else torch.export.load(data).module()
    except Exception as error:  # the file's own code may raise anything
        raise InputError(f"{file} cannot be loaded ({first_line(error)}); export it again.") from None


def action_network(export: Export, file: Path, obs: Tensor, actions: Tensor | None) -> tuple[Network, list[str]]:
    """The export's action, tried on (B, D) recorded observations; and a note on which of several outputs that is.

    It is the output that gives the recorded `actions`, or else the one that is named like an action, or else the
    first that is not a single number.
    """
    obs, actions = obs[:_TRIAL_STATES], None if actions is None else actions[:_TRIAL_STATES]

    def row_by_row(batch: Tensor) -> dict[str, Tensor]:
        rows = [_tensors(export(row.clone())) for row in batch.split(1)]
        return {name: torch.stack([row[name].flatten() for row in rows]) for name in rows[0]}

    try:
        with torch.no_grad():
            outputs, backwards = row_by_row(obs), row_by_row(obs.flip(0))
    except Exception as error:  # the file's own code may raise anything
        raise failure(file, obs.shape[1], error) from None
    if not outputs:
        raise InputError(f"{file} returns no tensor; export a function from observations to actions.")
    reasons = {
        "it gives the recorded actions": lambda n: (
            actions is not None and mismatch(outputs[n], actions) <= MAX_MISMATCH
        ),
        "it is named like one": ACTION_NAME.fullmatch,
        "it is the first that is not a single number": lambda name: outputs[name].shape[1] > 1,
        "it is the first": lambda _: True,
    }
    name, reason = next((name, reason) for reason, holds in reasons.items() for name in outputs if holds(name))
    if not torch.allclose(outputs[name], backwards[name].flip(0), equal_nan=True):
        raise InputError(
            f"{file} gives two actions for one observation, so it draws noise or hides a state; export the mean "
            "action, and keep any state in registered buffers."
        )
    several = any(not torch.equal(values, outputs[name]) for values in outputs.values())
    notes = [f"Of the outputs {', '.join(outputs)}, the action is taken to be {name}: {reason}."] * several

    def at_once(batch: Tensor) -> Tensor:
        return _tensors(export(batch))[name].reshape(len(batch), -1)

    try:
        takes_batches = mismatch(at_once(obs.clone()).detach(), outputs[name]) < 1e-3
    except Exception:  # its batch size is fixed
        takes_batches = False
    return at_once if takes_batches else lambda batch: row_by_row(batch)[name], notes


def failure(file: Path, width: int, error: Exception) -> InputError:
    cause = first_line(str(error).strip().rpartition("\n")[2] or repr(error))  # TorchScript says it last
    return InputError(
        f"{file} fails on one observation of shape (1, {width}): {cause}. Check that the recording is this "
        "policy's, and export it for any batch size or for 1."
    )


def _tensors(output: Any, name: str = "") -> dict[str, Tensor]:
    """Copies of the tensors in a nest, by key, field or position."""
    if isinstance(output, Tensor):
        return {name: output.to(torch.float32, copy=True)}
    if isinstance(output, tuple | list):
        output = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    parts = output.items() if isinstance(output, Mapping) else ()
    return {n: values for key, part in parts for n, values in _tensors(part, f"{name}.{key}".lstrip(".")).items()}
