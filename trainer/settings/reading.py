"""What the user states: a config file and `key=value` words, as nested plain values."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError, shown, unknown
from ...core.nested import Settings, flatten, merge, nest
from ...core.schema import build
from ...core.yaml_reader import parse_yaml, read_yaml
from ..config import Config
from .modules import require_trust
from .resolving import shipped, why_idle

# Taken as typed: a path or a name may hold `#`, `: ` or only digits.
_TEXT_KEYS = (
    "robot",
    "run_dir",
    "amp.read.source",
    "amp.read.clip",
    "init_from",
    "distill_from",
    "task.clip",
    "task.read.source",
    "task.read.clip",
)
_PATH_LISTS = ("amp.clips", "modules")  # the same, unless in brackets


def parse_overrides(words: Sequence[str]) -> Settings:
    pairs = []
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"{shown(word)} is not a setting; write key=value without spaces, such as seed=1.")
        literal = (key in _TEXT_KEYS or (key in _PATH_LISTS and not text.startswith("["))) and text not in ("", "null")
        pairs.append((key, text if literal else parse_yaml(text, f"the value of {shown(key)}")))
    return nest(flatten(nest(pairs)))


def split_arguments(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """A leading file name, if there is one, and the `key=value` words."""
    if words and ("=" not in words[0] or (words[0].endswith((".yaml", ".yml")) and os.path.isfile(words[0]))):
        return words[0], list(words[1:])
    return None, list(words)


def read_settings(
    file: str | os.PathLike | None, words: Sequence[str] | Settings = (), trust: bool = False
) -> Settings:
    """What the user stated, checked. `file` is a path, or the name of a config in `configs/tasks`."""
    stated = {}
    if file is not None:
        file = os.fspath(file)
        path = (names := shipped("tasks")).get(file, Path(os.path.expanduser(file)))
        if names and re.fullmatch(r"[\w-]+", file) and not os.path.exists(path):
            raise unknown("config", file, names)
        stated = nest(flatten(read_yaml(path, "config file")))
        require_trust(build(Config, stated).modules, trust, f"config file {path}")
        anchor_paths(stated, path.parent)
    overrides = nest(flatten(merge(words))) if isinstance(words, dict) else parse_overrides(words)
    if file in shipped("tasks"):  # what the words switch off in one of our files is no mistake of the user's
        config = build(Config, merge(stated, overrides))
        stated = nest((key, value) for key, value in flatten(stated) if not why_idle(config, key))
    return merge(stated, overrides)


def anchor_paths(stated: Settings, folder: Path) -> None:
    """A relative path in a config file that exists beside that file means that one. `stated` has been checked."""

    def anchored(value: Any, clips: bool) -> Any:
        if isinstance(value, list):
            return [anchored(item, clips) for item in value]
        if not isinstance(value, str) or not (clips or "." in value):  # a robot or module without a suffix is a name
            return value
        if os.path.exists(folder / value):
            return str(folder / value)
        pattern = os.path.join(glob.escape(str(folder)), value)
        return pattern if clips and glob.glob(pattern) else value

    amp, task = stated.get("amp") or {}, stated.get("task") or {}
    names = (stated, "robot"), (stated, "modules"), *((group.get("read") or {}, "source") for group in (amp, task))
    for group, key in (*names, (amp, "clips"), (task, "clip"), (stated, "init_from"), (stated, "distill_from")):
        if key in group:
            group[key] = anchored(group[key], key not in ("robot", "modules", "source"))
