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


def to_onnx(policy: PolicyModel, obs: Tensor, description: dict[str, Any]) -> bytes:
    """A model from "obs" (B, D) to "action" (B, A), the mean action, with normaliser and mirror inside.

    `description` is stored as JSON under the metadata key "gaitscope". The result is run on `obs`, (3 or more, D)
    raw observations on the CPU, and must give the policy's own actions: tracing freezes a network's branches silently.
    """
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise ExportError("export needs the `onnx` extra: pip install onnx onnxruntime.") from None
    stream, training, batched = io.BytesIO(), policy.training, {0: "batch"}
    try:
        with torch.no_grad(), warnings.catch_warnings():
            expected = _Mean(policy).eval()(obs).numpy()
            # The tracing exporter warns that it is the older one; it is ten times as quick and needs no onnxscript.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _Mean(policy).eval(),
                (obs[:2],),
                stream,  # pyright: ignore[reportArgumentType]
                input_names=["obs"],
                output_names=["action"],
                dynamic_axes={"obs": batched, "action": batched},
                opset_version=17,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ExportError(f"torch cannot write this network as ONNX: {str(error).splitlines()[0]}") from None
    finally:
        policy.train(training)
    if not np.isfinite(expected).all():
        raise ExportError("the policy's actions are not finite; export an earlier checkpoint.")
    model = onnx.load_from_string(stream.getvalue())
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = expected.shape[1]
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description, allow_nan=False)})
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    actual = np.asarray(session.run(None, {"obs": obs.numpy()})[0])
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-3, atol=1e-3):
        raise ExportError("the ONNX model does not act as the policy does; take data-dependent branches out of it.")
    return content
