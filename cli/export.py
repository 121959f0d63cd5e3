"""Write a run's policy as ONNX that describes itself, or for Unitree's runner. docs/deploying.md explains both."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.files import replacing
from . import add_run_arguments, open_run
from .outputs import output_file

if TYPE_CHECKING:
    from ..deploy.export import Export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--for", dest="runner", choices=["unitree"], help="write the folder that Unitree's C++ runner loads"
    )
    parser.add_argument(
        "--output", metavar="PATH", help="the .onnx or folder to write (default: RUN/policy.onnx, or RUN/unitree)"
    )


def run(args: argparse.Namespace) -> None:
    stored, checkpoint = open_run(args)

    from ..deploy.export import Export
    from ..policies import ExportError

    write = _write_bundle if args.runner else _write_onnx
    try:
        write(export := Export.of(stored, checkpoint), args.output)
    except ExportError as error:
        raise InputError(str(error)) from None
    if warning := export.warning():
        print(f"warning: {warning}", file=sys.stderr)


def _write_onnx(export: "Export", output: str | None) -> None:
    file, facts = output_file(output or export.run.folder / "policy.onnx", "--output", (".onnx",)), export.description
    content = export.onnx()
    with replacing(file) as temporary:
        temporary.write_bytes(content)
    print(
        f"Wrote {file}: iteration {facts['iteration']}, {facts['observation_size']} observations to "
        f"{len(facts['joint_names'])} actions at {facts['control_rate']:g} Hz."
    )
    for term in facts["observations"]:
        if term["custom"]:
            print(f"The program that runs it must compute your observation '{term['name']}'.")


def _write_bundle(export: "Export", output: str | None) -> None:
    folder = Path(os.path.expanduser(output or export.run.folder / "unitree"))
    if folder.suffix.lower() == ".onnx" or os.path.isfile(folder):
        raise InputError(f"--for unitree writes a folder, and {folder} names a file; choose another --output.")
    bundle = export.unitree()
    bundle.write(folder)
    print(f"Wrote {folder}: iteration {export.description['iteration']}, for a {bundle.robot}.")
    print(*bundle.notes, "Set the runner's `policy_dir` to it, and see the checklist in docs/deploying.md.", sep="\n")
