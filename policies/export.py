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

    def forward(self, obs: Tensor, state: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        return self.policy.mean(obs) if state is None else self.policy.step(obs, state)


def to_onnx(
    policy: PolicyModel, obs: Tensor, description: dict[str, Any], properties: dict[str, str] | None = None
) -> bytes:
    """A model from "obs" (B, D) to the mean action (B, A), with normaliser and mirror inside.

    The action has two names: "actions" as in mjlab, and "action". `description` is stored as JSON under the metadata
    key "gaitscope", beside any other `properties`. See `trace` for `obs`. A recurrent policy also takes "state"
    (B, S), and gives "next_state" as its last output.
    """
    content = trace(_Mean(policy), obs, batched=True, state_size=policy.state_size)
    import onnx

    model = onnx.load_from_string(content)
    model.graph.node.append(onnx.helper.make_node("Identity", ["actions"], ["action"]))
    model.graph.output.insert(1, onnx.ValueInfoProto(name="action", type=model.graph.output[0].type))
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description, allow_nan=False)} | (properties or {}))
    return model.SerializeToString()


def trace(network: nn.Module, obs: Tensor, batched: bool, state_size: int = 0) -> bytes:
    """`network` as ONNX, from "obs" to "actions"; unless `batched`, for exactly one row.

    Tracing silently freezes a network's branches and whatever it remembers. So the result is run on `obs`, (3 or more,
    D) on the CPU, row after row as on a robot, and must give the network's own actions. With a `state_size`, each
    row has a state, which the network has built up from other rows.
    """
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise ExportError("export needs the `onnx` extra: pip install onnx onnxruntime.") from None
    stream, modes = io.BytesIO(), {module: module.training for module in network.modules()}
    try:
        with torch.no_grad(), warnings.catch_warnings():
            given = {"obs": obs} | ({"state": _state_after(network.eval(), obs, state_size)} if state_size else {})
            expected = dict(zip(("actions", "next_state"), _outputs(network.eval(), [*given.values()]), strict=False))
            # The tracing exporter warns that it is the older one; it is ten times as quick and needs no onnxscript.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                network,
                tuple(values[: 2 if batched else 1] for values in given.values()),
                stream,  # pyright: ignore[reportArgumentType]
                input_names=[*given],
                output_names=[*expected],
                dynamic_axes={name: {0: "batch"} for name in (*given, *expected)} if batched else None,
                opset_version=17,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ExportError(f"torch cannot write this network as ONNX: {str(error).splitlines()[0]}") from None
    finally:
        for module, training in modes.items():
            module.training = training
    model = onnx.load_from_string(stream.getvalue())
    for port, example in zip(model.graph.output, expected.values(), strict=True):
        rows, columns = port.type.tensor_type.shape.dim  # torch may leave either unknown
        columns.dim_value = example.shape[1]
        if not batched:
            rows.dim_value = 1
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    wanted = np.hstack([*expected.values()])
    for size in (1, len(obs)) if batched else (1,):
        feeds = [{name: x[at : at + size].numpy() for name, x in given.items()} for at in range(0, len(obs), size)]
        try:
            actual = np.concatenate([np.hstack(session.run(None, feed)) for feed in feeds])  # pyright: ignore
        except Exception:  # onnxruntime's errors share no base; this one is from a frozen shape or an unused input
            actual = np.zeros(0)
        if actual.shape != wanted.shape or not np.allclose(actual, wanted, rtol=1e-3, atol=1e-3):
            raise ExportError(
                "the ONNX model does not act as the policy does; take data-dependent branches out of the network, "
                "and whatever mixes the rows of a batch."
            )
    return content


def _state_after(network: nn.Module, obs: Tensor, size: int) -> Tensor:
    state = torch.zeros(len(obs), size)
    for shift in (2, 1):
        _, state = network(obs.roll(shift, 0), state)
    return state


def _outputs(network: nn.Module, inputs: list[Tensor]) -> list[np.ndarray]:
    """The network's outputs, which must be finite, and the same after it has seen other inputs."""

    def run(inputs: list[Tensor]) -> list[np.ndarray]:
        outputs = network(*(values.clone() for values in inputs))
        return [values.numpy().copy() for values in ([outputs] if isinstance(outputs, Tensor) else outputs)]

    first, _, again = run(inputs), run([values.flip(0) for values in inputs]), run(inputs)
    if not np.isfinite(np.hstack(first)).all():
        raise ExportError("the policy's actions are not finite; export an earlier checkpoint.")
    if not np.allclose(np.hstack(first), np.hstack(again), rtol=1e-6, atol=1e-6):
        raise ExportError(
            "the network gives two actions for one observation, so it keeps a hidden state or draws noise, which an "
            "export would lose; declare the state by `state_size` and `forward(x, state)`, or train one without."
        )
    return first
