"""From a file to a clip for one robot."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import check_version, existing_file
from ..robots import Robot
from .clip import Clip
from .options import MAX_BYTES, ReadOptions
from .storage import EXTRA, FORMAT_VERSION, VERSION_KEY


def load_clip(
    path: str | Path, robot: Robot, options: ReadOptions | None = None, notes: list[str] | None = None
) -> Clip:
    file = existing_file(path, "clip", MAX_BYTES)
    if file.suffix != ".npz" or VERSION_KEY not in (data := np.load(file)):
        raise InputError(f"{file} is not in gaitscope's clip format.")
    check_version(data[VERSION_KEY].item(), FORMAT_VERSION, str(file))
    if data["joint_names"].tolist() != robot.joint_names:
        raise InputError(f"{file} was made for another robot.")
    name, fps = str(data["name"]), float(data["fps"])
    return Clip(name, fps, data["qpos"], robot.joint_names, data.get("phase"), data.get("command"))


def load_extras(path: str | Path) -> dict[str, np.ndarray]:
    with np.load(existing_file(path, "clip", MAX_BYTES)) as data:
        return {key.removeprefix(EXTRA): data[key] for key in data if key.startswith(EXTRA)}
