"""Train arms x seeds under equal budgets, and write a report. Run it again to go on; see docs/comparing.md."""

import argparse
import os
import re

from ..core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gaitscope compare [STUDY] [key=value ...] [--jobs N] [--ray [ADDRESS]] [--trust]"
    parser.epilog = "keys: seeds (a count, or a list), run_dir (the study's folder), and those of train, for every arm"
    parser.add_argument("settings", nargs="*", help="a YAML or shipped study (default from_random_weights), then keys")
    parser.add_argument("--jobs", type=int, metavar="N", help="how many train at once (default: one for each core)")
    parser.add_argument(
        "--ray",
        nargs="?",
        const="",
        metavar="ADDRESS",
        help="use Ray: HOST:PORT or `auto` (default: RAY_ADDRESS, or else a private Ray on this machine)",
    )
    parser.add_argument("--trust", action="store_true", help="run the Python modules that the study names")


def run(args: argparse.Namespace) -> int:
    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {args.jobs}.")
    words, address = args.settings, args.ray
    if address and not re.fullmatch(r"auto|local|ray://.+|[^=]+:\d+", address):  # a bare --ray took the next word
        words, address = [*words, address] if "=" in address else [address, *words], ""
    if address == "":
        address = os.environ.get("RAY_ADDRESS") or "local"

    from ..trainer.settings import split_arguments
    from ..trainer.study.conduct import conduct
    from ..trainer.study.plan import read_study

    files, words = split_arguments(words)
    return conduct(read_study(files[0] if files else None, [*files[1:], *words], args.trust), args.jobs, address)
