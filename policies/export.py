"""A policy as one ONNX file: raw observations in, actions out, and a description of both in its metadata."""

import io
import json
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .model import PolicyModel

METADATA_KEY = "gaitscope"


class ExportError(ValueError):
    """The policy cannot be written as ONNX that acts as it does."""


class _Mean(nn.Module):
    def __init__(self, policy: PolicyModel) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: Tensor) -> Tensor:
        return self.policy.mean(obs)


def to_onnx(
    policy: PolicyModel, obs: Tensor, description: dict[str, Any], properties: dict[str, str] | None = None
) -> bytes:
    """A model from "obs" (B, D) to the mean action (B, A), with normaliser and mirror inside.

    The action has two names: "actions" as in mjlab, and "action". `description` is stored as JSON under the metadata
    key "gaitscope", beside any other `properties`. See `trace` for `obs`.
    """
    content = trace(_Mean(policy), obs, batched=True)
    import onnx

    model = onnx.load_from_string(content)
    model.graph.node.append(onnx.helper.make_node("Identity", ["actions"], ["action"]))
    model.graph.output.add(name="action", type=model.graph.output[0].type)
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description, allow_nan=False)} | (properties or {}))
    return model.SerializeToString()


def trace(network: nn.Module, obs: Tensor, batched: bool) -> bytes:
    """`network` as ONNX, from "obs" to "actions"; unless `batched`, for exactly one row.

    Tracing silently freezes a network's branches and whatever it remembers. So the result is run on `obs`, (3 or more,
    D) on the CPU, row after row as on a robot, and must give the network's own actions.
    """
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise ExportError("export needs the `onnx` extra: pip install onnx onnxruntime.") from None
    stream, modes = io.BytesIO(), {module: module.training for module in network.modules()}
    try:
        with torch.no_grad(), warnings.catch_warnings():
            expected = _actions(network.eval(), obs)
            # The tracing exporter warns that it is the older one; it is ten times as quick and needs no onnxscript.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                network,
                (obs[: 2 if batched else 1],),
                stream,  # pyright: ignore[reportArgumentType]
                input_names=["obs"],
                output_names=["actions"],
                dynamic_axes={name: {0: "batch"} for name in ("obs", "actions")} if batched else None,
                opset_version=17,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ExportError(f"torch cannot write this network as ONNX: {str(error).splitlines()[0]}") from None
    finally:
        for module, training in modes.items():
            module.training = training
    model = onnx.load_from_string(stream.getvalue())
    rows, columns = model.graph.output[0].type.tensor_type.shape.dim  # torch may leave either unknown
    columns.dim_value = expected.shape[1]
    if not batched:
        rows.dim_value = 1
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for size in (1, len(obs)) if batched else (1,):
        actual = np.concatenate([np.asarray(session.run(None, {"obs": part.numpy()})[0]) for part in obs.split(size)])
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-3, atol=1e-3):
            raise ExportError(
                "the ONNX model does not act as the policy does; take data-dependent branches out of the network, "
                "and whatever mixes the rows of a batch."
            )
    return content


def _actions(network: nn.Module, obs: Tensor) -> np.ndarray:
    """The network's actions at `obs`, which must be finite, and the same after it has seen other observations."""
    first, _, again = (network(rows.clone()).numpy().copy() for rows in (obs, obs.flip(0), obs))
    if not np.isfinite(first).all():
        raise ExportError("the policy's actions are not finite; export an earlier checkpoint.")
    if not np.allclose(first, again, rtol=1e-6, atol=1e-6):
        raise ExportError(
            "the network gives two actions for one observation, so it keeps a hidden state or draws noise, which an "
            "export would lose; train one without, and give it the past through task.history."
        )
    return first
