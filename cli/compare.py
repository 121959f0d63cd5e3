"""Train arms x seeds under equal budgets, and write a report. Run it again to go on; see docs/comparing.md."""

import argparse
import os
import re

from ..core.errors import InputError
from ..core.startup import import_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gaitscope compare [STUDY] [key=value ...] [--ablate ARM] [--jobs N] [--ray [ADDRESS]] [--trust]"
    parser.epilog = (
        "The default study is from_random_weights. "
        "Keys: seeds (a count, or a list), run_dir (the study's folder), measures (a list of the figures to test), "
        "baseline (an arm), seconds (equal time in place of equal steps), and those of train, for every arm."
    )
    parser.add_argument("settings", nargs="*", help="a YAML, a shipped study or a study's folder; then keys")
    parser.add_argument("--ablate", metavar="ARM", help="compare this SimBa arm with itself, less each of its parts")
    parser.add_argument("--jobs", type=int, metavar="N", help="how many train at once (default: one a core, or a GPU)")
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

    if args.own_process:
        import_quickly("trainer.study.conduct")
    from ..trainer.settings import split_arguments
    from ..trainer.study.conduct import conduct
    from ..trainer.study.plan import read_study

    files, words = split_arguments(words)
    if files[1:]:
        raise InputError(f"'{files[1]}' is no key=value word, and there is one study; add a config by extends=FILE.")
    return conduct(read_study(next(iter(files), None), words, args.trust, args.ablate), args.jobs, address)
