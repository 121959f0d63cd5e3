"""Inspect, convert, generate, refine and audit motion clips."""

import argparse
import importlib

from ..core.errors import unknown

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
    from .motion_actions.words import describe_keys, read_words

    action = importlib.import_module(f".motion_actions.{args.action}", __package__)
    parser = args.parser_class(
        prog=f"gaitscope motion {args.action}",
        description=action.__doc__,
        epilog=describe_keys(action.Settings),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    action.add_arguments(parser)
    parser.add_argument("settings", nargs="*", default=[], metavar="key=value", help="see the keys below")
    return action.run(*read_words(parser, args.rest, action.Settings))
