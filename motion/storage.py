"""Our own clip format: a versioned .npz of plain arrays."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import replacing
from ..robots import Robot
from .clip import Clip
from .feet import feet_from_base

FORMAT_VERSION = 1
VERSION_KEY = "gaitscope_clip_version"
EXTRA = "extra_"


def save_clip(
    clip: Clip, path: str | Path, extras: Mapping[str, np.ndarray] | None = None, robot: Robot | None = None
) -> None:
    """Write `clip` without loss, in one step. `extras` are further named arrays, which `load_extras` returns.

    Given the clip's `robot`, a quadruped's foot positions are stored too: other robots then follow those.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() != ".npz":
        raise InputError(f"{file} is not a clip's name; end it in .npz.")
    arrays = {
        VERSION_KEY: FORMAT_VERSION,
        "name": clip.name,
        "fps": float(clip.fps),
        "qpos": clip.qpos,
        "joint_names": clip.joint_names,
        "phase": clip.phase,
        "command": clip.command,
        "feet": feet_from_base(robot, clip.qpos[:, 7:]) if robot and robot.kind == "quadruped" else None,
    } | {EXTRA + name: array for name, array in (extras or {}).items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as temporary, open(temporary, "wb") as stream:
        np.savez(stream, allow_pickle=False, **{key: value for key, value in arrays.items() if value is not None})
