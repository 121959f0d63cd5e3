"""A probe of a policy file: an rsl_rl checkpoint, ONNX, TorchScript or a torch export."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ...core.files import existing_file
from ...diagnostics import Probe
from .buffers import BufferedPolicy
from .exports import action_network, failure, load_torch_export
from .onnx_policy import OnnxPolicy
from .replay import Replay
from .rsl_rl_checkpoint import load_actor

MAX_BYTES = 2**30
_RAW = (
    "An export hides its normaliser and its features. If it has a normaliser, only the ranks per standard deviation "
    "compare with those of training."
)


@dataclass(frozen=True)
class LoadedPolicy:
    kind: str
    probe: Probe
    notes: list[str]


def named_inputs(path: str) -> dict[str, int]:
    """The width of each input, in order, of an ONNX policy that has several. Empty for any other policy."""
    file = existing_file(path, "policy", MAX_BYTES)
    widths = OnnxPolicy(file).widths if _kind(file) == "ONNX" else {}
    return widths if len(widths) > 1 else {}


def load_policy(path: str, replay: Replay, activation: str | None, trust: bool) -> LoadedPolicy:
    """The policy, tried on the recording. If it is recurrent, `replay` gets its states. The content tells its kind."""
    file = existing_file(path, "policy", MAX_BYTES)
    kind = _kind(file)
    if kind == "rsl_rl":
        return LoadedPolicy(kind, *load_actor(file, replay, activation))
    if activation is not None:
        raise InputError(f"--activation is for rsl_rl checkpoints; {file} is {kind}, and holds its own.")
    if kind == "ONNX":
        (export := OnnxPolicy(file)).check_width(replay.width)
    elif trust:
        export = load_torch_export(file, kind)
    else:
        raise InputError(f"{file} is {kind}, and loading it runs code from the file; add --trust if you trust it.")
    try:
        stateful = export if isinstance(export, OnnxPolicy) else BufferedPolicy(export, replay.trial)
        if stateful.state_size:
            replay.remember((export := stateful).advance, stateful.state_size)
    except InputError:
        raise
    except Exception as error:  # the file's own code may raise anything
        raise failure(file, replay.width, error) from None
    network, notes = action_network(export, file, replay.trial, replay.answers)
    return LoadedPolicy(kind, Probe(network, state_size=replay.state_size), [*notes, _RAW])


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
