"""Fit each joint's damping, friction, armature and encoder offset, and the delay, to the log of a hanging robot.

With torques in the log, the motors' strength is fitted too, and the log of a standing robot gives its payload.
The result is a robot YAML to train on. See docs/hardware.md.
"""

import argparse
import hashlib
import shlex
from pathlib import Path

from ...core.errors import InputError
from ...core.files import PICTURES, replacing
from ..outputs import output_file
from ..robot import file_stem
from .check import model_for

_HEADER = "# Written by `gaitscope robot fit`, which will not replace it once it is edited. Checksum: {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a CSV, .npz, .pt, ROS bag or MCAP with joint targets and angles")
    parser.add_argument(
        "settings",
        nargs="*",
        default=[],
        metavar="key=value",
        help="the recording's gains kp and kd (default: the log's, else the robot's), and what the log leaves unsaid: "
        "joints, angles, time_unit, rate, topic, target_topic",
    )
    parser.add_argument("--output", metavar="YAML", help="the robot YAML to write (default: NAME_fitted.yaml, here)")
    parser.add_argument("--force", action="store_true", help="replace that YAML even if it was edited")
    parser.add_argument("--plot", metavar="FILE", help="the picture to write (default: a PNG beside the YAML)")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def run(args: argparse.Namespace) -> None:
    from ...core.schema import build
    from ...core.words import parse_words
    from ...core.yaml_reader import dump_yaml
    from ...hardware.fit import FitOptions, fit_log
    from ...hardware.fit.plot import plot_fit
    from ...robots import load_robot
    from ...robots.saving import robot_content
    from ...trainer.store.folder import to_json

    options = build(FitOptions, parse_words(args.settings, "kp=20"))
    robot = load_robot(args.robot, args.trust)
    stem = file_stem(robot.name).removesuffix("_fitted")
    file = output_file(args.output or f"{stem}_fitted.yaml", "--output", (".yaml", ".yml"))
    picture = output_file(args.plot or file.with_name(f"{file.stem}_fit.png"), "--plot", (*PICTURES, ".svg", ".pdf"))
    _keep_edits(file, args.force)
    fit = fit_log(robot, args.log, options)
    text = dump_yaml(fit.updated(robot_content(robot, model_for(args.robot, file))))
    _keep_edits(file, args.force)  # it may have been edited meanwhile
    with replacing(file) as temporary:
        temporary.write_text(f"{_header(text.encode().splitlines())}\n{text}", encoding="utf-8")
    plot_fit(fit, picture)
    if args.json:
        print(to_json(fit.summary() | {"yaml": str(file), "plot": str(picture)}))
        return
    train = f"gaitscope train {shlex.quote(f'robot={file}')}" + " --trust" * args.trust
    print(fit.describe(), f"Wrote {picture} and {file}. To train on it: {train}", sep="\n")


def _header(lines: list[bytes]) -> str:
    return _HEADER.format(hashlib.sha256(b"\n".join(lines)).hexdigest()[:12])


def _keep_edits(file: Path, force: bool) -> None:
    lines = file.read_bytes().splitlines() if file.is_file() and not force else []
    if lines and lines[0] != _header(lines[1:]).encode():
        raise InputError(
            f"{file} was edited, or not written by a fit; --force replaces it, and --output names another."
        )
