"""One module per command. Each imports what is heavy inside `run`, after its arguments have been read."""

import argparse
from typing import TYPE_CHECKING, Any

from ..core.startup import import_quickly

if TYPE_CHECKING:
    from ..trainer.run import Run


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """RUN, --checkpoint and --trust, for `open_run`."""
    parser.add_argument("run", metavar="RUN", help="a run's folder")
    parser.add_argument("--checkpoint", help="an iteration, `best` by tests, or a file (default: the newest)")
    parser.add_argument("--trust", action="store_true", help="run the Python modules that the run names")


def add_ground_arguments(parser: argparse.ArgumentParser, usual_direction: str) -> None:
    parser.add_argument("--direction", choices=("up", "down"), help=f"of stairs and slopes ({usual_direction})")
    parser.add_argument("--map-length", type=float, metavar="M", help="of map=FILE, from left to right")
    parser.add_argument(
        "--map-height", type=float, metavar="M", help="of map=FILE, from its lowest to its highest point"
    )


def open_run(args: argparse.Namespace) -> tuple["Run", dict[str, Any]]:
    """The run, ready to build from, and the chosen checkpoint."""
    if args.own_process:
        import_quickly("trainer.run")
    from ..trainer.run import Run

    run = Run.open(args.run)
    run.trust_modules(args.trust)
    return run, run.checkpoint(args.checkpoint)
