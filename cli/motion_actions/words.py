"""The `key=value` words of a motion action."""

import argparse
import os
import re
import textwrap
from dataclasses import dataclass
from typing import Any

from ...core.errors import InputError
from ...core.schema import all_keys, build, option
from ...core.yaml_reader import parse_yaml
from ...motion.options import ReadOptions

ROBOT = "A built-in name, a Menagerie name, or the path of a model or robot YAML."
_TEXT_KEYS = ("robot", "source", "clip")  # taken as typed, since they may be paths


@dataclass
class ClipSettings(ReadOptions):
    """The keys of an action that reads a clip."""

    robot: str = option("quadruped", ROBOT)


def describe_keys(cls: type) -> str:
    rows = []
    for key, field in sorted(all_keys(cls).items(), key=lambda item: item[0] != "robot"):
        text = field.metadata["doc"] + ("" if field.default is None else f" Default: {field.default}.")
        rows.append(textwrap.fill(text, 100, initial_indent=f"  {key:<12} ", subsequent_indent=" " * 15))
    return "keys:\n" + "\n".join(rows)


def read_words(parser: argparse.ArgumentParser, words: list[str], cls: type) -> tuple[argparse.Namespace, Any]:
    """The parsed arguments, and an instance of `cls` from the `key=value` words, which may stand anywhere."""
    values, others = {}, []
    for word in words:
        after_flag = others[-1:] in (["--output"], ["--preview"])
        if after_flag or not re.match(r"[\w.]+=", word) or os.path.isfile(word):
            others.append(word)
            continue
        key, _, text = word.removeprefix("amp.read.").partition("=")
        if key in values:
            raise InputError(f"'{key}' is given twice; keep one.")
        values[key] = text if key in _TEXT_KEYS and text else parse_yaml(text, f"the value of '{key}'")
    args = parser.parse_intermixed_args(others)
    if args.settings:
        raise InputError(f"'{args.settings[0]}' is not a setting; write key=value, such as robot=humanoid.")
    return args, build(cls, values)
