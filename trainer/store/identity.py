"""What a run is made of, by content: a moved or copied file is the same, and an edited one is not."""

import hashlib
import io
import json
import os
import zipfile
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...core.nested import as_settings, flatten
from ...core.yaml_reader import read_yaml
from ..config import Config
from ..settings import keys_marked


@dataclass(frozen=True)
class Identity:
    """Digests of a run's inputs, and its settings by dotted key, without those that are paths."""

    robot: str
    clips: str
    modules: str
    parent: str  # of the parent's weights; empty without one
    settings: dict[str, Any]
    terrain: str = field(default_factory=lambda: digest_files([]))  # of the height map; older identities lack it

    def for_tests(self) -> "Identity":
        """The part on which a test of given weights depends. Resuming a run changes none of it."""
        tested = {
            key: value
            for key, value in self.settings.items()
            if key.startswith(("task.", "network.", "amp.")) and not key.startswith("task.rewards")
        }
        return replace(self, parent="", settings=tested)

    def differences(self, other: "Identity") -> list[str]:
        """The inputs and then the settings that differ. A setting that only one knows is newer than the other."""
        inputs = [name for name, own in vars(self).items() if name != "settings" and own != vars(other)[name]]
        return inputs + [key for key, value in self.settings.items() if other.settings.get(key, value) != value]


def settings_without_paths(config: Config) -> dict[str, Any]:
    """Paths only tell where an input was found or where the run lies. Inputs are known by their digests."""
    paths = ["run_dir", *keys_marked(config, "path")]
    return {key: value for key, value in flatten(as_settings(config)) if key not in paths}


def digest(content: Any) -> str:
    """The digest of plain values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def digest_files(files: list[Path]) -> str:
    """The digest of files' names and contents."""
    return digest([(file.name, _content(file)) for file in files])


def source_of(module: str) -> list[Path]:
    """The file of an importable module, found without running it or its packages; none if it cannot be found."""
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    for name in inner:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
    return [Path(spec.origin)] if spec and spec.origin and os.path.isfile(spec.origin) else []


def _content(file: Path) -> Any:
    if file.suffix == ".yaml":  # a robot stays the same under another name, and with comments
        return repr({key: value for key, value in read_yaml(file, "robot file").items() if key != "name"})
    data = file.read_bytes()
    try:  # an archive's own bytes hold the time at which it was written
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return sorted((entry.filename, entry.file_size, entry.CRC) for entry in archive.infolist())
    except zipfile.BadZipFile:
        return hashlib.sha256(data).hexdigest()


def digest_weights(learner: dict[str, Any]) -> str:
    """The digest of the actor in a checkpoint's `learner`, with its normaliser."""
    weights = (tensor.cpu().numpy().tobytes() for tensor in learner["actor_state_dict"].values())
    return hashlib.sha256(b"".join(weights)).hexdigest()[:32]
