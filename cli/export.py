"""Write a run's policy as ONNX that describes itself, or for Unitree's runner. docs/deploying.md explains both."""

import argparse
import logging
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.files import replacing
from . import add_run_arguments, open_run
from .outputs import output_file

if TYPE_CHECKING:
    from ..deploy.export import Export
    from ..trainer.store.verdicts import Verdict

log = logging.getLogger(__name__)
_REASONS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--for", dest="runner", choices=["unitree"], help="write the folder that Unitree's C++ runner loads"
    )
    parser.add_argument(
        "--force", action="store_true", help="with --for, write it even for a policy that fails its test"
    )
    parser.add_argument(
        "--output", metavar="PATH", help="the .onnx or folder to write (default: RUN/policy.onnx, or RUN/unitree)"
    )


def run(args: argparse.Namespace) -> None:
    stored, checkpoint = open_run(args)

    from ..deploy.export import Export
    from ..policies import ExportError

    try:
        (_write_bundle if args.runner else _write_onnx)(Export.of(stored, checkpoint), args)
    except ExportError as error:
        raise InputError(str(error)) from None


def _write_onnx(export: "Export", args: argparse.Namespace) -> None:
    file = output_file(args.output or export.run.folder / "policy.onnx", "--output", (".onnx",))
    content, facts = export.onnx(), export.description
    with replacing(file) as temporary:
        temporary.write_bytes(content)
    print(
        f"Wrote {file}: iteration {facts['iteration']}, {facts['observation_size']} observations to "
        f"{len(facts['joint_names'])} actions at {facts['control_rate']:g} Hz."
    )
    if size := export.actor.state_size:
        print(f"It is recurrent: the program that runs it must feed `next_state` ({size} numbers) back as `state`.")
    for term in facts["observations"]:
        if term["custom"]:
            print(f"The program that runs it must compute your observation '{term['name']}'.")
    _report(export, args)


def _write_bundle(export: "Export", args: argparse.Namespace) -> None:
    from ..deploy.unitree import check_folder

    check_folder(folder := Path(os.path.expanduser(args.output or export.run.folder / "unitree")))
    robot = export.unitree_robot()
    if (edits := export.run.edits(export.checkpoint)) and not args.force:
        raise InputError(
            f"the policy did not train with the run's present {', '.join(edits)}; undo that edit, or add --force."
        )
    if export.verdict is None:
        log.info(f"Iteration {export.description['iteration']} has no verdict. Testing it can take a minute.")
        export = export.tested()
    if export.verdict and not export.verdict.passed and not args.force:
        raise InputError(
            f"{_failures(export.verdict)} Train for longer, or try `--checkpoint best`; --force writes it all the same."
        )
    export.unitree().write(folder)
    print(f"Wrote {folder}: iteration {export.description['iteration']}, for a {robot.name}.")
    _report(export, args)
    print("Put it in place of the runner's whole `config` folder, so that standing up ends in the policy's pose.")


def _report(export: "Export", args: argparse.Namespace) -> None:
    """Print the trained commands and the verdict, and warn of a policy that is not known to pass."""
    from ..deploy.metadata import ranges_text

    facts, verdict = export.description, export.verdict
    if ranges := facts["command_ranges"]:
        print(f"It was trained on commands of {ranges_text(ranges.values())}.")
    if verdict is None:
        words = ["gaitscope", "eval", args.run, "--checkpoint", args.checkpoint or str(facts["iteration"])]
        command = shlex.join(words + ["--trust"] * args.trust)
        log.warning(f"iteration {facts['iteration']} is not tested. Run `{command}`, and export it again.")
    elif verdict.passed:
        print(f"The policy {verdict.text}.")
    else:
        log.warning(f"{_failures(verdict)} Do not try it on a robot.")
    if ranges and not facts["trained_to_stand"] and not (verdict and verdict.passed):
        log.warning("training never told it to stand still, which released sticks do; see task.commands.standing.")


def _failures(verdict: "Verdict") -> str:
    """One sentence with the first few reasons for which a policy fails."""
    reasons, more = verdict.failures[:_REASONS], len(verdict.failures) - _REASONS
    rest = [f"and {more} more, which `gaitscope eval` lists"] if more > 0 else []
    return f"iteration {verdict.iteration} {verdict.text}: {'; '.join(reasons + rest)}."
