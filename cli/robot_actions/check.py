"""Show what gaitscope infers about a robot, stand it in simulation, draw it, and write a YAML to correct."""

import argparse
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.files import PICTURES
from ..outputs import output_file
from ..robot import file_stem

if TYPE_CHECKING:
    import numpy as np

    from ...robots import Robot

_YAMLS = (".yaml", ".yml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="YAML", help="the robot YAML to write (default: NAME.yaml, here)")
    parser.add_argument("--force", action="store_true", help="replace that YAML even if it was edited")
    picture = parser.add_mutually_exclusive_group()
    picture.add_argument("--picture", metavar="PNG", help="the picture to write (default: NAME_check.png by the YAML)")
    picture.add_argument("--no-picture", action="store_true", help="draw nothing")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def run(args: argparse.Namespace) -> None:
    from ...robots import load_robot
    from ...robots.robot_file import is_yaml
    from ...trainer.evaluation.robot_check import describe_robot, robot_facts, stand_test
    from ...trainer.store.folder import to_json

    robot = load_robot(source := args.robot, args.trust)
    stem = file_stem(robot.name)
    file = output_file(args.output or (source if is_yaml(source) else f"{stem}.yaml"), "--output", _YAMLS)
    picture = output_file(args.picture or file.with_name(f"{stem}_check.png"), "--picture", PICTURES)
    facts, (stand, qpos) = robot_facts(robot), stand_test(robot)
    written, yaml_message = _write_yaml(robot, source, file, args.force, args.trust)
    reason = "--no-picture was given." if args.no_picture else _draw(robot, qpos, picture)
    if args.json:
        files = {"yaml": str(file), "yaml_written": written, "picture": None if reason else str(picture)}
        print(to_json(facts | {"stand": stand, **files, "no_picture_because": reason}))
        return
    print(describe_robot(facts, stand))
    print(f"No picture: {reason}" if reason else f"Wrote {picture}.", yaml_message, sep="\n")


def _write_yaml(robot: "Robot", source: str, file: Path, force: bool, trust: bool) -> tuple[bool, str]:
    """Whether `file` now holds what was shown, and what to tell the user."""
    from ...robots.robot_file import is_yaml
    from ...robots.saving import robot_yaml, write_robot_yaml

    train = f"gaitscope train {shlex.quote(f'robot={file}')}" + " --trust" * trust
    if is_yaml(source) and file.exists() and file.samefile(os.path.expanduser(source)) and not force:
        return False, f"To train it: {train}"
    model = model_for(source, file)
    if file.exists() and not force and file.read_bytes().splitlines() != robot_yaml(robot, model).encode().splitlines():
        return False, f"Kept {file}, which differs from the above; --force replaces it, and --output names another."
    write_robot_yaml(robot, file, model)
    return True, f"Wrote {file}. Correct it if need be, check it in turn, then: {train}"


def model_for(source: str, file: Path) -> str:
    """The `model` key of a YAML at `file` for the robot `source`. A path is relative if the two can move together."""
    from ...robots.robot_file import stated_by
    from ...robots.source import names_a_file

    if not names_a_file(source := stated_by(source).model):
        return source
    model = Path(os.path.expanduser(source))
    model, folder = model.parent.resolve() / model.name, file.parent.resolve()
    if not any(model.is_relative_to(near) for near in (folder, folder.parent) if near != near.parent):
        return model.as_posix()
    relative = Path(os.path.relpath(model, folder)).as_posix()
    return relative if model.suffix and not relative.startswith("~") else f"./{relative}"


def _draw(robot: "Robot", qpos: "np.ndarray", file: Path) -> str | None:
    """The robot after the stand test, from its right and from the front left. Returns why not, if it cannot be."""
    from ...deploy.render import camera_distance, render_frames, write_picture
    from ...robots.physics import PhysicsConfig
    from ...robots.scene import build_scene

    model, distance = build_scene(robot, PhysicsConfig(), visuals=True), camera_distance(robot)
    try:
        views = [next(render_frames(model, qpos[None], (440, 400), distance, azimuth)) for azimuth in (90, 215)]
    except InputError as error:
        return str(error)
    write_picture(views, file)
    return None
