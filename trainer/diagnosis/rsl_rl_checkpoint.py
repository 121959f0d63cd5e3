"""The actor of an rsl_rl checkpoint, rebuilt from its tensors alone."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from rsl_rl.utils import resolve_nn_activation
from torch import Tensor, nn

from ...core.errors import InputError, unknown
from ...diagnostics import Probe
from ...diagnostics.memory import flat_state, state_size, torch_state
from .exports import MAX_MISMATCH, mismatch
from .replay import Replay

ACTIVATIONS = ("elu", "selu", "relu", "crelu", "lrelu", "tanh", "sigmoid", "softplus", "gelu", "swish", "mish")
_NORMALIZER_EPS = 1e-2  # rsl_rl's, which its checkpoints do not hold


def load_actor(file: Path, replay: Replay, activation: str | None) -> tuple[Probe, list[str]]:
    """Its probe, and notes on what was inferred. If it is recurrent, `replay` gets its states."""
    probes = _probes(file, replay)
    return _with_activation(probes, file, activation, replay.trial, replay.answers)


def _with_activation(
    probes: dict[str, Probe], file: Path, given: str | None, obs: Tensor, actions: Tensor | None
) -> tuple[Probe, list[str]]:
    """A checkpoint does not name its activation. It is the given one, or the one that gives the recorded actions."""
    if given is not None and given.lower() not in probes:
        raise unknown("activation", given, probes)
    errors = {} if actions is None else {name: mismatch(probe.outputs(obs), actions) for name, probe in probes.items()}
    found = sorted((name for name in errors if errors[name] <= MAX_MISMATCH), key=lambda name: errors[name])
    if given is None and not found:
        raise InputError(
            f"{file} does not store its activation, and {'none gives' if errors else 'the recording has no'} "
            f"{'the recorded actions' if errors else 'actions to tell it by'}; add the one that it was trained with, "
            f"as in --activation elu. Valid: {', '.join(probes)}."
        )
    if given is None:
        return probes[found[0]], [f"The activation is {found[0]}, by the recorded actions."]
    if found and given.lower() not in found:
        raise InputError(f"{file} gives the recorded actions with {found[0]}, not {given}; leave --activation out.")
    return probes[given.lower()], []


def _probes(file: Path, replay: Replay) -> dict[str, Probe]:
    """The checkpoint's actor under each activation."""
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception:  # an unpickler fails in many ways on what is no pickle
        raise InputError(
            f"{file} is no checkpoint, or holds more than tensors and plain values; give a runner's model_N.pt, "
            "or an export to ONNX."
        ) from None
    state = _actor_state(content, file)
    indices = sorted(int(match[1]) for key in state if (match := re.fullmatch(r"mlp\.(\d+)\.weight", key)))
    layers = [(state.pop(f"mlp.{index}.weight"), state.pop(f"mlp.{index}.bias", None)) for index in indices]
    mean, std = state.get("obs_normalizer._mean"), state.get("obs_normalizer._std")
    noise = [state.pop(key) for key in list(state) if re.fullmatch(r"(distribution\.)?(log_)?std(_param)?", key)]
    rnn, inputs = _take_rnn(state), replay.width
    strangers = [key for key in state if not key.startswith("obs_normalizer.")]
    if strangers or not _is_plain(indices, layers, noise) or (rnn and rnn.hidden_size != layers[0][0].shape[1]):
        found = f" (it has '{strangers[0]}')" if strangers else ""
        raise InputError(
            f"the actor in {file} is not a plain MLP, GRU or LSTM with a Gaussian of learnt, constant noise{found}; "
            "export it to ONNX and diagnose that."
        )
    if (width := rnn.input_size if rnn else layers[0][0].shape[1]) != inputs:
        raise InputError(f"{file} takes {width} inputs, and 'obs' has {inputs}; record the actor's own observations.")
    if (mean is None) != (std is None) or any(values is not None and values.numel() != width for values in (mean, std)):
        raise InputError(f"the normaliser in {file} does not fit its network; restore the file from a backup.")
    linears = [_linear(*layer) for layer in layers]
    normalizer = None if mean is None or std is None else lambda obs: (obs - mean) / (std + _NORMALIZER_EPS)
    stacks = {name: [m for linear in linears for m in (linear, resolve_nn_activation(name))] for name in ACTIVATIONS}
    first = [_Recurrent(rnn)] if rnn else []
    if rnn:
        probe = Probe(first[0], normalizer, state_size=state_size(rnn))
        replay.remember(lambda rows: flat_state(first[0].step(probe.normalize(rows))[1]), probe.state_size)
    networks = {name: nn.Sequential(*first, *modules[:-1]) for name, modules in stacks.items()}
    return {name: Probe(network, normalizer, state_size=replay.state_size) for name, network in networks.items()}


class _Recurrent(nn.Module):
    """One step of a torch GRU or LSTM, on rows of an input and a state."""

    def __init__(self, rnn: nn.RNNBase) -> None:
        super().__init__()
        self.rnn = rnn

    def forward(self, rows: Tensor) -> Tensor:
        return self.step(rows)[0][0]

    def step(self, rows: Tensor) -> Any:
        inputs, state = rows.tensor_split([self.rnn.input_size], 1)
        return self.rnn(inputs[None], torch_state(self.rnn, state))


def _take_rnn(state: dict[str, Tensor]) -> nn.RNNBase | None:
    """rsl_rl's own GRU or LSTM, whose tensors leave `state`. Anything else stays there."""
    own = {key.removeprefix("rnn.rnn."): values for key, values in state.items() if key.startswith("rnn.rnn.")}
    try:
        (gates, inputs), units = own["weight_ih_l0"].shape, own["weight_hh_l0"].shape[1]
        rnn = {3: nn.GRU, 4: nn.LSTM}[gates // units](inputs, units, len(own) // 4, device="meta")
        rnn.load_state_dict(own, assign=True)
    except (LookupError, ValueError, RuntimeError, ZeroDivisionError):
        return None
    for key in own:
        del state[f"rnn.rnn.{key}"]
    return rnn


def _actor_state(content: Any, file: Path) -> dict[str, Tensor]:
    """The actor's tensors, under the names that rsl_rl gives them today."""

    def part(key: str) -> dict[str, Tensor]:
        state = content.get(key) if isinstance(content, dict) else None
        items = state.items() if isinstance(state, dict) else ()
        return {str(name): values.float() for name, values in items if isinstance(values, Tensor)}

    if state := part("actor_state_dict") or part("student_state_dict"):
        return state
    if state := part("model_state_dict"):  # rsl_rl 3 and older keep actor and critic in one module
        renamed = {
            re.sub(r"^memory_a\.", "rnn.", re.sub(r"^actor\.", "mlp.", key)).removeprefix("actor_"): values
            for key, values in state.items()
            if not key.startswith(("critic", "memory_c."))
        }
        return renamed | {f"obs_normalizer.{key}": values for key, values in part("obs_norm_state_dict").items()}
    if isinstance(content, dict) and "learner" in content:
        raise InputError(f"{file} is a checkpoint of a gaitscope run; give the run's folder, and --checkpoint FILE.")
    raise InputError(f"{file} is not an rsl_rl checkpoint: it has neither actor_state_dict nor model_state_dict.")


def _is_plain(indices: list[int], layers: list[tuple[Tensor, Tensor | None]], noise: list[Tensor]) -> bool:
    """Linear layers that chain, with one activation between each two, and that end in the mean action."""
    if not layers or indices != list(range(0, 2 * len(layers), 2)) or len(noise) != 1:
        return False
    if any(weight.ndim != 2 or bias is None or bias.shape != weight.shape[:1] for weight, bias in layers):
        return False
    needed = [*(weight.shape[1] for weight, _ in layers[1:]), noise[0].numel()]
    return needed == [len(weight) for weight, _ in layers]


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
