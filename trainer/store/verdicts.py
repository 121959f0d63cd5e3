"""Verdicts: what tests have found about a run's checkpoints. Each has a file of its own in the run's `verdicts/`.

The file's name holds a digest of all that the test depends on. So an edited input finds no verdict, undoing the edit
finds it again, and commands that test at the same time never write to the same file.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...tasks.task import TEST_DEFINITION
from .folder import read_json, to_json, write_text
from .identity import Identity, digest, digest_weights

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Verdict:
    """The outcome of a task's test for one checkpoint."""

    iteration: int
    seed: int
    text: str  # follows "The policy", such as "is roadworthy" or "fails its task"
    failures: list[str]  # every reason why the policy fails, in words
    figures: dict[str, Any]  # the test's whole result, as `gaitscope eval --json` prints it; a NaN is None

    @property
    def passed(self) -> bool:
        return not self.failures


def verdict_file(folder: Path, identity: Identity, checkpoint: dict[str, Any], seed: int, test: str) -> Path:
    """`test` is "full" for the task's own test, or "short" for the trial that picks finalists."""
    learner = checkpoint["learner"]
    key = digest([digest_weights(learner), asdict(identity.for_tests()), TEST_DEFINITION, FORMAT_VERSION])
    return folder / "verdicts" / f"{learner['iteration']:06d}-{test}-{seed}-{key}.json"


def read_verdict(file: Path) -> Verdict | None:
    """None if the file is missing, damaged or of another format."""
    with suppress(InputError, TypeError):
        content = read_json(file)
        if content.pop("format_version", None) == FORMAT_VERSION:
            return Verdict(**content)
    return None


def write_verdict(file: Path, verdict: Verdict) -> Verdict:
    """Store it, if the folder can be written to. Returns it as `read_verdict` would."""
    text = to_json({"format_version": FORMAT_VERSION, **asdict(verdict)})
    with suppress(OSError, InputError):
        file.parent.mkdir(exist_ok=True)
        write_text(file, text)
    return Verdict(**{key: value for key, value in json.loads(text).items() if key != "format_version"})
