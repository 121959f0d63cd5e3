"""Robots, clips and modules by what they hold: a moved file is the same, and an edited one is not."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.yaml_reader import dump_yaml, read_yaml
from ...robots import Robot, load_robot
from ...robots.robot_file import FORMAT_VERSION, read_robot_file
from ...robots.saving import joint_values, torque_curves
from ..store.run import Run

PATH_KEYS = ("robot", "amp.clips", "amp.read.source", "modules", "task.clip", "task.read.source")
_MODEL_FIELDS = (
    *("body_parentid", "body_mass", "body_pos", "body_quat", "body_ipos", "jnt_pos", "jnt_axis", "jnt_range"),
    *("jnt_stiffness", "qpos0", "geom_bodyid", "geom_type", "geom_size", "geom_pos", "geom_quat", "geom_contype"),
    *("geom_conaffinity", "geom_condim", "geom_friction", "geom_solref", "geom_solimp", "mesh_vert"),
)


def robot_version(runs: Iterable[Path]) -> int:
    """The oldest format of these runs' stored robots."""
    return min((read_robot_file(run / "robot" / "robot.yaml").format_version for run in runs), default=FORMAT_VERSION)


def load_robot_as_of(robot: str, version: int) -> Robot:
    """What a robot's file leaves open is inferred by the rules of this format version, as in a study's first runs."""
    if version == FORMAT_VERSION:
        return load_robot(robot)
    file = Path(os.path.expanduser(robot))
    if file.suffix.lower() in (".yaml", ".yml"):
        content = read_yaml(file, "robot file") | {"model": read_robot_file(file).model}
    else:
        content = {"model": str(file.absolute()) if file.is_file() else robot}
    with tempfile.TemporaryDirectory() as folder:
        (dated := Path(folder, f"{file.stem}.yaml")).write_text(
            dump_yaml({"format_version": version} | content), "utf-8"
        )
        return load_robot(dated)


def difference(a: Run, b: Run, key: str) -> str | None:
    """How the stored input that `key` names differs between two runs, such as "'kp'"; None if it does not."""
    folder, read = INPUTS[key]
    if key == "modules" and _importable(a) != _importable(b):
        return "their names"
    if _checksums(a.folder / folder) == _checksums(b.folder / folder):  # which spares loading them
        return None
    first, second = read(a), read(b)
    return next((name for name in first | second if not _same(first.get(name), second.get(name))), None)


def _checksums(folder: Path) -> list[Any]:
    """Of an archive, those of its entries: its own bytes hold the time of writing."""

    def of(file: Path) -> Any:
        if not zipfile.is_zipfile(file):
            return file.read_bytes()
        with zipfile.ZipFile(file) as archive:
            return [(entry.filename, entry.CRC) for entry in archive.infolist()]

    return [(file.name, of(file)) for file in sorted(folder.glob("*")) if file.is_file()]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        # Release 1 stored six digits of a model.
        return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-4, atol=1e-5))
    return type(a) is type(b) and a == b


def _robot(run: Run) -> dict[str, Any]:
    robot, model = run.robot, run.robot.model
    axes = Rotation.from_quat(model.body_iquat, scalar_first=True).as_matrix()  # ambiguous where two moments are equal
    inertia = axes * model.body_inertia[:, None] @ axes.mT
    values = {"joints": robot.joint_names, "feet": robot.foot_geoms, **joint_values(robot)}
    values |= {"torque_curve": torque_curves(robot), "imu_tilt": robot.sensors.imu_tilt}
    values |= {"gyro_bias": robot.sensors.gyro_bias}
    values |= {key: np.array(getattr(robot, key)) for key in ("stride_frequency", "step_height")}
    values |= {field: getattr(model, field) for field in _MODEL_FIELDS} | {"body_inertia": inertia}
    return {f"'{name}'": value for name, value in values.items()}


def _clips(run: Run) -> dict[str, Any]:
    clips = run.clips()
    frames = {f"clip {index}": np.r_[clip.fps, clip.qpos.ravel()] for index, clip in enumerate(clips, 1)}
    return {"their number": len(clips), **frames}


def _modules(run: Run) -> dict[str, Any]:
    return {file.name: file.read_bytes() for file in sorted((run.folder / "modules").glob("*.py"))}


def _importable(run: Run) -> list[str]:
    return [name for name in run.config.modules if not name.endswith(".py")]


# By the key that names it: an input's folder in a run, and its content by the name that a message gives each part.
INPUTS: dict[str, tuple[str, Callable[[Run], dict[str, Any]]]] = {
    "robot": ("robot", _robot),
    "amp.clips": ("clips", _clips),
    "modules": ("modules", _modules),
}
