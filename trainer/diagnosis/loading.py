"""A probe of a policy file: an rsl_rl checkpoint, ONNX, TorchScript or a torch export."""

import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from rsl_rl.utils import resolve_nn_activation
from torch import Tensor, nn

from ...core.errors import InputError, unknown
from ...core.files import existing_file
from ...diagnostics import Probe
from .onnx_policy import RECURRENT, DifferenceProbe, OnnxPolicy

MAX_BYTES = 2**30
ACTIVATIONS = ("elu", "selu", "relu", "crelu", "lrelu", "tanh", "sigmoid", "softplus", "gelu", "swish", "mish")
_NORMALIZER_EPS = 1e-2  # rsl_rl's, which its checkpoints do not hold
_RAW = (
    "An export hides its normaliser and its features. If it has a normaliser, only the ranks per standard deviation "
    "compare with those of training."
)


@dataclass(frozen=True)
class Loaded:
    kind: str
    probe: Probe
    notes: list[str]


def named_inputs(path: str) -> dict[str, int]:
    """The width of each input, in order, of an ONNX policy that has several. Empty for any other policy."""
    file = existing_file(path, "policy", MAX_BYTES)
    widths = OnnxPolicy(file).widths if _kind(file) == "ONNX" else {}
    return widths if len(widths) > 1 else {}


def load_policy(path: str, obs: Tensor, activation: str | None, trust: bool) -> Loaded:
    """The policy, tried on some of the recording's (B, D) finite observations. The file's content tells its kind."""
    file = existing_file(path, "policy", MAX_BYTES)
    kind = _kind(file)
    if activation is not None and kind != "rsl_rl":
        raise InputError(f"--activation is for rsl_rl checkpoints; {file} is {kind}, and holds its own.")
    if kind == "rsl_rl":
        return _rsl_rl(file, obs.shape[1], activation)
    if kind == "ONNX":
        (policy := OnnxPolicy(file)).check(obs)
        return Loaded(kind, DifferenceProbe(policy, obs), [_RAW])
    if not trust:
        raise InputError(f"{file} is {kind}, and loading it runs code from the file; add --trust if you trust it.")
    return Loaded(kind, Probe(_torch_program(file, kind, obs)), [_RAW])


def _kind(file: Path) -> str:
    try:
        with zipfile.ZipFile(file) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"policy {file} unpacks to more than the limit of {MAX_BYTES // 2**20} MiB.")
    except zipfile.BadZipFile:
        return "rsl_rl" if file.suffix.lower() in (".pt", ".pth") else "ONNX"
    if "constants.pkl" in names:
        return "TorchScript"
    return "torch.export" if names & {"archive_format", "serialized_exported_program.json"} else "rsl_rl"


def _torch_program(file: Path, kind: str, obs: Tensor) -> Callable[[Tensor], Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"), open(file, "rb") as data:
            module = torch.jit.load(data, "cpu").eval() if kind == "TorchScript" else torch.export.load(data).module()
        with torch.no_grad():
            first, again = module(obs[:1].clone()).clone(), module(obs[:1].clone())
    except Exception:  # the file's own code may raise anything
        raise InputError(
            f"{file} cannot be loaded, or does not map one observation of shape (1, {obs.shape[1]}) to one tensor; "
            "check that the recording is this policy's, and export it for any batch size or for 1."
        ) from None
    if not torch.allclose(first, again, equal_nan=True):
        raise InputError(
            f"{file} gives two actions for one observation, so it is recurrent or noisy; export a feed-forward "
            "policy's mean action."
        )
    try:
        module(obs[:3].clone())
    except (RuntimeError, AssertionError):  # its batch size is fixed
        return lambda batch: torch.cat([module(row) for row in batch.split(1)])
    return module


def _rsl_rl(file: Path, inputs: int, activation: str | None) -> Loaded:
    if (name := (activation or "elu").lower()) not in ACTIVATIONS:
        raise unknown("activation", activation, ACTIVATIONS)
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
    strangers = [key for key in state if not key.startswith("obs_normalizer.")]
    if memory := [key for key in strangers if re.search(r"(^|\.)(rnn|lstm|gru|memory\w*)\.", key)]:
        raise InputError(f"the actor in {file} is recurrent (it has '{memory[0]}'). {RECURRENT}")
    if strangers or not _is_plain(indices, layers, noise):
        found = f" (it has '{strangers[0]}')" if strangers else ""
        raise InputError(
            f"the actor in {file} is not a plain MLP with a Gaussian of learnt, constant noise{found}; "
            "export it to ONNX and diagnose that."
        )
    if (width := layers[0][0].shape[1]) != inputs:
        raise InputError(f"{file} takes {width} inputs, and 'obs' has {inputs}; record the actor's own observations.")
    if (mean is None) != (std is None) or any(values is not None and values.numel() != width for values in (mean, std)):
        raise InputError(f"the normaliser in {file} does not fit its network; restore the file from a backup.")
    modules = [module for layer in layers for module in (_linear(*layer), resolve_nn_activation(name))][:-1]
    normalizer = None if mean is None or std is None else lambda obs: (obs - mean) / (std + _NORMALIZER_EPS)
    notes = [] if activation else ["A checkpoint does not name its activation. ELU is assumed; see --activation."]
    return Loaded("rsl_rl", Probe(nn.Sequential(*modules), normalizer), notes)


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
            re.sub(r"^actor\.", "mlp.", key).removeprefix("actor_"): values
            for key, values in state.items()
            if not key.startswith("critic")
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
