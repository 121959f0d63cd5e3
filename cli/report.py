"""Write one HTML page that compares runs, with CSV and JSON beside it. See docs/comparing.md."""

import argparse
import os
from dataclasses import asdict
from pathlib import Path

from ..core.errors import InputError
from ..core.startup import import_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run, a study's folder, or a folder of runs")
    parser.add_argument("--output", metavar="FILE", help="default: report.html, in the folder if only one is given")
    parser.add_argument("--title", help="of the page")
    parser.add_argument("--measures", metavar="A,B", help="the figures to test, the weightiest first")
    parser.add_argument("--figures", choices=["svg", "pdf"], default="svg", help="the charts' files (default svg)")


def run(args: argparse.Namespace) -> None:
    folders = [Path(os.path.expanduser(name)) for name in args.runs]
    only = folders[0] if len(folders) == 1 else None
    file = Path(os.path.expanduser(args.output or (only or Path()) / "report.html"))
    if os.path.isdir(file):
        file /= "report.html"
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output must end in .html, not '{file.name}'; the CSV and JSON are written beside it.")
    if any(map(os.path.isfile, file.parents)):
        raise InputError(f"{file.parent} is a file or lies under one; give a folder.")

    if args.own_process:
        import_quickly("trainer.study.records")
    from ..trainer.study.design import Design
    from ..trainer.study.folder import Manifest
    from ..trainer.study.grouping import gather
    from ..trainer.study.records import publish

    design = Manifest.read(only).design if only else Design()
    if args.measures is not None:
        design = Design.checked(asdict(design) | {"measures": [name.strip() for name in args.measures.split(",")]})
    arms, unfinished = gather(folders)
    title = args.title or (only.resolve().name if only else "gaitscope report")
    publish(arms, file, title, design, unfinished, args.figures)
