"""Work with a robot's model."""

import argparse
import importlib
import os
import re

from ..core.errors import unknown

# Each has a module in `robot_actions`, with `add_arguments(parser)` and `run(args) -> int | None`.
ACTIONS = {
    "check": "show what is inferred about a robot, stand it, draw it, and write a YAML to correct",
    "excite": "write joint targets to play on a hanging robot, for a log to fit",
    "fit": "fit the joints, the delay, the motors and a payload to a real robot's log, and write a YAML",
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
    args = parser.parse_intermixed_args(args.rest)
    args.robot = args.robot if os.path.exists(args.robot) else args.robot.removeprefix("robot=")  # as `train` has it
    return action.run(args)


def file_stem(name: str) -> str:
    """A robot's name as the start of a file's."""
    return re.sub(r"[^\w.-]+", "_", name).lstrip(".-")[:100] or "robot"
