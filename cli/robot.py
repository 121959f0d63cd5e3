"""Work with a robot's model."""

import argparse
import importlib

from ..core.errors import unknown

# Each has a module in `robot_actions`, with `add_arguments(parser)` and `run(args) -> int | None`.
ACTIONS = {
    "check": "show what is inferred about a robot, stand it, draw it, and write a YAML to correct",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "actions:\n" + "\n".join(f"  {name:<7} {summary}" for name, summary in ACTIONS.items())
    parser.add_argument("action", metavar="ACTION", help=", ".join(ACTIONS))
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see ACTION --help").required = False
    parser.set_defaults(parser_class=type(parser))


def run(args: argparse.Namespace) -> int | None:
    if args.action not in ACTIONS:
        raise unknown("action", args.action, ACTIONS)
    action = importlib.import_module(f".robot_actions.{args.action}", __package__)
    parser = args.parser_class(prog=f"gaitscope robot {args.action}", description=action.__doc__, allow_abbrev=False)
    parser.add_argument("robot", metavar="ROBOT", help="a built-in or Menagerie name, or an MJCF, URDF or YAML file")
    parser.add_argument("--trust", action="store_true", help="expand a xacro file, which runs the Python in it")
    action.add_arguments(parser)
    return action.run(parser.parse_intermixed_args(args.rest))
