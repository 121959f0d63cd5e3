"""What tests have found about a run's checkpoints, kept in `verdicts.json`. It is a cache, and may be deleted."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import replacing
from .folder import read_json

FORMAT_VERSION = 1
_MAX_ENTRIES = 200
_KEPT = (
    *("iteration", "failures", "success_rate", "fall_rate", "walks", "steps", "velocity_rmse", "jitter"),
    *("roadworthy", "push_margin", "latency_margin", "transfer_margin"),
)

Result = dict[str, Any]


class Verdicts:
    """Entries are found by all that a test depends on: weights, config, robot, modules, version, test and seed."""

    def __init__(self, folder: Path, seed: int = 0, test: str = "full") -> None:
        """`test` is "full" for the task's own, or the name of a shorter one."""
        self._file, self._suffix = folder / "verdicts.json", f"/{test}/{seed}"
        inputs = [folder / "config.yaml", *folder.glob("robot/*"), *folder.glob("modules/*.py")]
        self._setup = hashlib.sha256(metadata.version("gaitscope").encode())
        for file in sorted(filter(Path.is_file, inputs)):
            self._setup.update(file.read_bytes())

    def find(self, checkpoint: dict[str, Any]) -> Result | None:
        """The main figures of the result, if this checkpoint has been tested."""
        entry = (self._entries() or {}).get(self._key(checkpoint))
        return entry if isinstance(entry, dict) else None

    def find_or_test(self, checkpoint: dict[str, Any], test: Callable[[], Result]) -> Result:
        return self.find(checkpoint) or self.add(checkpoint, test())

    def add(self, checkpoint: dict[str, Any], result: Result) -> Result:
        """Store the main figures of a result, if the folder can be written to, and return them."""
        entry = {key: result[key] for key in _KEPT if key in result}
        entry["iteration"] = checkpoint["learner"]["iteration"]
        if "roadworthy" in result:
            entry["road"] = {key: result["road"][key] for key in ("skipped", "failures")}
            entry["smoothness"] = {"jitter/joint_hann": result["smoothness"]["jitter/joint_hann"]}
        entry = json.loads(json.dumps(entry), parse_constant=lambda _: None)  # JSON has no NaN
        if (entries := self._entries()) is not None:
            newest = list((entries | {self._key(checkpoint): entry}).items())[-_MAX_ENTRIES:]
            with suppress(OSError, InputError), replacing(self._file) as temporary:
                temporary.write_text(json.dumps({"format_version": FORMAT_VERSION, "entries": dict(newest)}))
        return entry

    def _entries(self) -> dict[str, Any] | None:
        """Empty if the file is missing or damaged; None if it is of a newer format, and so must be left alone."""
        try:
            content = read_json(self._file)
        except InputError:
            return {}
        if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
            return None
        return entries if isinstance(entries := content.get("entries"), dict) else {}

    def _key(self, checkpoint: dict[str, Any]) -> str:
        digest, learner = self._setup.copy(), checkpoint["learner"]
        for weights in learner["actor_state_dict"].values():
            digest.update(weights.cpu().numpy().tobytes())
        return f"{learner['iteration']}/{digest.hexdigest()[:32]}{self._suffix}"
