"""Rank a run's checkpoints, or measure a policy trained elsewhere on a recording. See docs/comparing.md."""

import argparse
import os

from ..core.errors import InputError

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="RUN_OR_POLICY", help="a run, or an rsl_rl, ONNX, TorchScript or torch.export file"
    )
    parser.add_argument("recording", nargs="?", metavar="RECORDING", help="for a policy: an .npz of obs and contacts")
    parser.add_argument("--checkpoint", help="for a run: only this iteration, `best` by tests, or file")
    parser.add_argument("--activation", help="for an rsl_rl checkpoint, unless recorded actions tell it")
    parser.add_argument(
        "--non-sensors", nargs="+", metavar="INPUT", help="for a policy: its named inputs that are not sensors"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the test's commands and sampled states (default 0)")
    parser.add_argument("--trust", action="store_true", help="run a torch export, or the modules that a run names")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def _check(args: argparse.Namespace, is_run: bool) -> None:
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}.")
    if not os.path.exists(os.path.expanduser(args.target)):
        raise InputError(f"{args.target} does not exist; give a run's folder or a policy's file.")
    if is_run and (args.recording or args.activation or args.non_sensors):
        raise InputError(
            f"{args.target} is a folder, and a run takes no recording or --activation, nor --non-sensors; name a file."
        )
    if not is_run and (args.checkpoint or not args.recording):
        raise InputError(
            f"{args.target} is a file: write `diagnose POLICY RECORDING.npz` for a policy, "
            "or `diagnose RUN --checkpoint FILE` for a checkpoint of a gaitscope run."
        )


def run(args: argparse.Namespace) -> None:
    _check(args, is_run := os.path.isdir(os.path.expanduser(args.target)))

    import torch

    from ..trainer.diagnosis.external import describe_policy, diagnose_policy
    from ..trainer.diagnosis.ranking import describe_run, diagnose_run
    from ..trainer.run import Run
    from ..trainer.store.folder import to_json

    torch.set_num_threads(1)
    if is_run:
        stored = Run.open(args.target)
        stored.trust_modules(args.trust)
        result = diagnose_run(stored, args.checkpoint, args.seed)
        text = describe_run(result, stored.task, args.trust)
    else:
        result = diagnose_policy(args.target, args.recording, args.activation, args.trust, args.seed, args.non_sensors)
        text = describe_policy(result)
    print(to_json({"format_version": FORMAT_VERSION, **result}) if args.json else text)
