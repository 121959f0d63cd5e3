"""Whether the robot, clips, modules and parent that a study names are still those of its runs.

A run's `identity` says whether they differ. For a robot or a clip that is not enough: gaitscope may have come to read
the same file differently, or a robot's name may have come to mean other values. The study then keeps its runs' copies.
Only a change that the user made is refused.
"""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.nested import as_settings, flatten
from ...motion import Clip
from ...robots import Robot
from ...robots.robot_file import is_yaml, per_joint, read_robot_file
from ...robots.source import names_a_file
from ...tasks.clips import clip_files
from ..config import Config
from ..run import Run
from ..store.folder import PARENT
from ..store.identity import digest, digest_files
from ..store.parent import Parent
from ..task_setup import task_of
from .keys import INPUT_KEYS


@dataclass(frozen=True)
class Inputs:
    """All that a new run starts from, as loaded."""

    config: Config
    robot: Robot
    clips: list[Clip]
    parent: Parent | None
    robot_copy: Path | None = None  # the folder in which another run has stored this very robot

    def stage(self, folder: Path) -> Run:
        run = Run.stage(folder, self.config, self.robot, self.clips, self.parent)
        if self.robot_copy:
            shutil.copytree(self.robot_copy, folder / "robot", copy_function=shutil.copyfile, dirs_exist_ok=True)
        return run


def named_files(config: Config) -> dict[str, str]:
    """Checksums of the user's own robot and clip files, as they are before gaitscope reads them."""
    return {part: _checksum(part, paths) for part, paths in _paths(config).items()}


def _paths(config: Config) -> dict[str, Any]:
    return {"robot": config.robot, "clips": task_of(config).clip_paths(config)}


def _checksum(part: str, paths: Any) -> str:
    if part == "clips":
        return digest_files([Path(file) for path in paths for file in clip_files(path)])
    if not names_a_file(paths):
        return digest(paths)
    files = [Path(paths).expanduser()]
    if is_yaml(paths) and names_a_file(model := read_robot_file(files[0]).model):
        files.append(Path(model))
    return digest_files([file for file in files if file.is_file()])


def is_untouched(run: Run, part: str, paths: Any, checksums: dict[str, str] | None) -> bool:
    """Whether the user has left the "robot" or the "clips" as they were when `run` was trained.

    `checksums` is `named_files` of that time. Where the study did not note that, the files go by their names, and a
    robot YAML also by the control values that it states.
    """
    if checksums is not None:
        return checksums.get(part) == _checksum(part, paths)
    then = run.config.robot if part == "robot" else run.config.amp.clips or getattr(run.config.task, "clip", [])
    if file_names(paths) != file_names(then):
        return False
    if part == "clips" or not is_yaml(paths):
        return True
    stated, robot = read_robot_file(Path(paths).expanduser()), run.robot
    stored = {key: getattr(robot, key) for key in ("kp", "kd", "torque_limit", "action_scale")}
    return all(np.allclose(per_joint(getattr(stated, k), k, robot.joint_names, v), v) for k, v in stored.items())


def file_names(paths: Any) -> list[str]:
    """The last part of a path, or of each in a list."""
    return [Path(str(path)).name for path in (paths if isinstance(paths, list) else [paths])]


def check_inputs(run: Run, inputs: Inputs, checksums: dict[str, str] | None) -> list[str]:
    """Refuse inputs that the user has changed since `run` was trained. Returns those that differ for other reasons."""
    with tempfile.TemporaryDirectory(prefix="gaitscope-") as scratch:
        differing = inputs.stage(Path(scratch)).identity.differences(run.identity)
    paths = _paths(inputs.config)
    named = [key for config in (inputs.config, run.config) for key, value in flatten(as_settings(config)) if value]
    kept = [part for part in paths if part in differing and is_untouched(run, part, paths[part], checksums)]
    if part := next((part for part in INPUT_KEYS if part in differing and part not in kept), None):
        key = next((key for key in named if key in INPUT_KEYS[part]), part)
        fix = "name the checkpoint that it started from" if part == "parent" else "set it back"
        raise InputError(
            f"what '{key}' names has changed since {run.folder} was trained; {fix} (the run's copy is "
            f"{run.folder / (PARENT if part == 'parent' else part)}), or choose another run_dir."
        )
    return kept
