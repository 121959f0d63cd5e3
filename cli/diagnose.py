"""Measure a run's checkpoints, a policy trained elsewhere, or a real robot's log.

Write `diagnose RUN` to order a run's checkpoints, and `diagnose POLICY RECORDING` for another trainer's policy.
`diagnose POLICY.onnx DESCRIPTION.yaml` gives such a policy's shake margin. `diagnose LOG` gives each joint's jitter,
chatter and spectrum, and `diagnose RUN LOG` also simulates the log and checks the policy's port. See
docs/diagnostics.md, docs/other-trainers.md and docs/hardware.md.
"""

import argparse
import os
from typing import Any

from ..core.errors import InputError
from .outputs import output_file

FORMAT_VERSION = 1
_FLAGS = {  # those that each form of the command takes
    "RUN": ("checkpoint", "plot"),
    "POLICY RECORDING": ("activation", "non_sensors"),
    "POLICY DESCRIPTION": ("plot",),
    "LOG": ("plot", "settings"),
    "RUN LOG": ("checkpoint", "plot", "settings"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="RUN|POLICY|LOG", help="a run; an rsl_rl, ONNX, TorchScript or torch.export file; or a log"
    )
    parser.add_argument(
        "recording",
        nargs="?",
        metavar="RECORDING|DESCRIPTION|LOG",
        help="for a policy, an .npz of obs and contacts, or a YAML that describes its inputs; for a run, a robot's log "
        "(CSV, .npz, .pt, ROS bag or MCAP)",
    )
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="key=value",
        help="what a log leaves unsaid: joints, angles, time_unit, rate, topic, target_topic, command",
    )
    parser.add_argument("--checkpoint", help="for a run: only this iteration, `best` by tests, or file")
    parser.add_argument("--activation", help="for an rsl_rl checkpoint, unless recorded actions tell it")
    parser.add_argument(
        "--non-sensors", nargs="+", metavar="INPUT", help="for a policy: its named inputs that are not sensors"
    )
    parser.add_argument(
        "--plot",
        metavar="FILE",
        help="a PNG, SVG or PDF of a log's spectra, or of the shake margin's eigenvalues (for a run: RUN/shake.png)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the test's commands and sampled states (default 0)")
    parser.add_argument("--trust", action="store_true", help="run a torch export, or the modules that a run names")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def _form(args: argparse.Namespace) -> str:
    """Which of the five commands this is, once the arguments are known to fit it."""
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}.")
    if not os.path.exists(target := os.path.expanduser(str(args.target))):
        raise InputError(f"{args.target} does not exist; give a run's folder, a policy's file or a log.")
    words = [*filter(None, [args.recording]), *args.settings]
    files = [word for word in words if "=" not in word or os.path.exists(os.path.expanduser(word))]
    if len(files) > 1:
        raise InputError(f"diagnose takes one recording or log, not {' and '.join(files)}.")
    args.recording, args.settings = next(iter(files), None), [word for word in words if word not in files]
    is_run = os.path.isdir(target) and not os.path.isfile(os.path.join(target, "metadata.yaml"))  # that is a ROS 2 bag
    form = ("RUN LOG" if files else "RUN") if is_run else "POLICY RECORDING" if files else "LOG"
    if form == "POLICY RECORDING" and files[0].lower().endswith((".yaml", ".yml")):
        form = "POLICY DESCRIPTION"
    if form == "LOG" and (args.checkpoint or args.activation or target.lower().endswith((".onnx", ".pt2"))):
        raise InputError(
            f"{args.target} is a file: write `diagnose POLICY RECORDING.npz` or `diagnose POLICY DESCRIPTION.yaml` "
            "for a policy, or `diagnose RUN --checkpoint FILE` for a checkpoint of a gaitscope run."
        )
    for flag in {flag for flags in _FLAGS.values() for flag in flags} - set(_FLAGS[form]):
        if getattr(args, flag):
            given = args.settings[0] if flag == "settings" else f"--{flag.replace('_', '-')}"
            raise InputError(f"`diagnose {form}` takes no {given}; leave it out.")
    args.plot = args.plot and output_file(args.plot, "--plot", (".png", ".svg", ".pdf"))
    return form


def run(args: argparse.Namespace) -> None:
    form = _form(args)

    import torch

    from ..trainer.diagnosis.external import describe_policy, diagnose_policy
    from ..trainer.diagnosis.ranking import describe_run, diagnose_run
    from ..trainer.diagnosis.shaking import describe_described, diagnose_described
    from ..trainer.run import Run
    from ..trainer.store.folder import to_json

    torch.set_num_threads(1)
    if stored := Run.open(args.target) if form.startswith("RUN") else None:
        stored.trust_modules(args.trust)
    if form.endswith("LOG"):
        result, text = _diagnose_log(args, stored)
    elif stored:
        own = stored.folder / "shake.png" if os.access(stored.folder, os.W_OK) else None
        result = diagnose_run(stored, args.checkpoint, args.seed, args.plot or own)
        text = describe_run(result, stored.task, args.trust)
    elif form == "POLICY DESCRIPTION":
        result = diagnose_described(args.target, args.recording, args.plot)
        text = describe_described(result)
    else:
        result = diagnose_policy(args.target, args.recording, args.activation, args.trust, args.seed, args.non_sensors)
        text = describe_policy(result)
    print(to_json({"format_version": FORMAT_VERSION, **result}) if args.json else text)


def _diagnose_log(args: argparse.Namespace, stored: Any) -> tuple[dict[str, Any], str]:
    from ..core.schema import build
    from ..core.words import parse_words
    from ..hardware.diagnosis.plot import plot_spectra
    from ..hardware.diagnosis.summary import DiagnosisOptions, describe_log, diagnose_log, diagnose_port

    options = build(DiagnosisOptions, parse_words(args.settings, "angles=deg"))
    if stored:
        result = diagnose_port(stored, args.checkpoint, args.recording, options, args.seed)
    else:
        try:
            result = diagnose_log(args.target, options)
        except InputError as error:
            if not args.target.lower().endswith((".pt", ".pth")):
                raise
            raise InputError(f"{error} If it is a policy, write `diagnose POLICY RECORDING.npz`.") from None
    if args.plot and result["measured"]:
        plot_spectra(result, args.plot)
    return result, describe_log(result)
