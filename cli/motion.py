"""Inspect, convert, generate, refine and audit motion clips."""

import argparse
import importlib
import os
import re
import textwrap

from ..core.errors import unknown
from ..core.keys import all_keys
from ..core.schema import build
from ..core.words import parse_words

# Each has a module in `motion_actions` with a dataclass `Settings` of its key=value words, `add_arguments(parser)`,
# and `run(args, settings) -> int | None`.
ACTIONS = {
    "info": "say what a clip file holds, and how it fits a robot",
    "convert": "write a clip in gaitscope's format for a robot, with a preview",
    "generate": "write a clip of a periodic gait, with a preview",
    "refine": "track a clip under contact physics, and write a feasible one with its torques",
    "audit": "report a clip's slip and penetration, and the physics of its plan",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "actions:\n" + "\n".join(f"  {name:<9} {summary}" for name, summary in ACTIONS.items())
    parser.add_argument("action", metavar="ACTION", help=", ".join(ACTIONS))
    rest = parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see ACTION --help")
    rest.required = False
    parser.set_defaults(parser_class=type(parser))


def run(args: argparse.Namespace) -> int | None:
    if args.action not in ACTIONS:
        raise unknown("motion action", args.action, ACTIONS)
    action = importlib.import_module(f".motion_actions.{args.action}", __package__)
    parser = args.parser_class(
        prog=f"gaitscope motion {args.action}",
        description=action.__doc__,
        epilog=_describe_keys(action.Settings),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    action.add_arguments(parser)
    parser.add_argument("settings", nargs="*", default=[], metavar="key=value", help="see the keys below")
    parser.add_argument("--trust", action="store_true", help="expand a robot's xacro file, which runs the Python in it")
    words, others = [], []  # key=value words may stand anywhere, so they are taken out before the files are placed
    for word in args.rest:
        is_file = others[-1:] in (["--output"], ["--preview"], ["--plot"]) or os.path.isfile(word)
        (words if re.match(r"[\w.]+=", word) and not is_file else others).append(word)
    parsed = parser.parse_intermixed_args(others)
    words = [re.sub(r"^(amp|task)\.read\.", "", word) for word in words]  # as they are written when training
    return action.run(parsed, build(action.Settings, parse_words(words + parsed.settings, "robot=humanoid")))


def _describe_keys(cls: type) -> str:
    rows = []
    for key, field in sorted(all_keys(cls).items(), key=lambda item: item[0] != "robot"):
        text = field.doc + ("" if field.default is None else f" Default: {field.default}.")
        rows.append(textwrap.fill(text, 100, initial_indent=f"  {key:<12} ", subsequent_indent=" " * 15))
    return "keys:\n" + "\n".join(rows)
