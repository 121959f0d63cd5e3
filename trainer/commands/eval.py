"""Test whether a run's policy walks, under careful physics."""

import argparse

from ...tasks.errors import InputError
from . import add_run_arguments, open_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the test's commands (default 0)")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}.")
    stored, checkpoint = open_run(args)

    from ..evaluation import describe, evaluate
    from ..run import to_json

    result, _ = evaluate(stored.actor(checkpoint).mean, stored.config, stored.robot, args.seed)
    result["iteration"] = checkpoint["learner"]["iteration"]
    print(to_json(result) if args.json else f"Iteration {result['iteration']} of {stored.folder}\n{describe(result)}")
