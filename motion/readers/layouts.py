"""The layouts that are told by their keys, whether a .npz, a pickle or JSON holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.files import check_version
from ..storage import FORMAT_VERSION, VERSION_KEY
from .recording import Recording, names, numbers, scalar
from .unitree import JOINT_NAMES

Content = Mapping[str, Any]
_ROOT_NAMES = ("pelvis", "base", "base_link", "trunk")


def check_own_version(file: Path, content: Content) -> None:
    version = scalar(file, content, VERSION_KEY)
    check_version(int(version) if version and version.is_integer() else None, FORMAT_VERSION, str(file))


def _own(file: Path, content: Content, notes: list[str]) -> Recording:
    check_own_version(file, content)
    qpos = numbers(file, content, "qpos", (None, None))
    joint_names = names(file, content, "joint_names", qpos.shape[1] - 7)
    if not joint_names:
        raise InputError(f"{file} has no 'joint_names', which its layout needs.")
    shapes = {"feet": (len(qpos), 4, 3), "phase": (len(qpos),), "command": (3,)}
    optional: Any = {key: numbers(file, content, key, shape) for key, shape in shapes.items() if key in content}
    name, fps = str(content.get("name", file.stem)), scalar(file, content, "fps")
    return Recording(
        file, "gaitscope", fps, qpos[:, :3], qpos[:, 3:7], "wxyz", qpos[:, 7:], joint_names, name=name, **optional
    )


def _gmr(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised GMR's layout: by convention xyzw, with joints in the model's order.")
    position = numbers(file, content, "root_pos", (None, 3))
    rotation = numbers(file, content, "root_rot", (len(position), 4))
    angles = numbers(file, content, "dof_pos", (len(position), None))
    bodies = None
    if isinstance(content.get("local_body_pos"), np.ndarray) and content["local_body_pos"].ndim == 3:
        bodies = numbers(file, content, "local_body_pos", (None, None, 3))
    usual, links = JOINT_NAMES.get(angles.shape[1]), content.get("link_body_list")
    if usual and isinstance(links, list):  # GMR serves many robots; the links tell whether it is the usual one
        usual = usual if usual[0].replace("_joint", "_link") in [n for n in links if isinstance(n, str)] else None
    key = "dof_names" if "dof_names" in content else "joint_names"
    return Recording(
        file,
        "gmr",
        scalar(file, content, "fps"),
        position,
        rotation,
        "xyzw",
        angles,
        names(file, content, key, angles.shape[1]),
        joint_order="model",
        usual_names=usual,
        bodies=bodies if bodies is not None and len(bodies) == len(position) else None,
    )


def _with_bodies(file: Path, content: Content, notes: list[str], layout: str, keys: list[str]) -> Recording:
    """Joint angles and the world poses of all bodies, of which one is the root."""
    angles = numbers(file, content, keys[0], (None, None))
    positions = numbers(file, content, keys[1], (len(angles), None, 3))
    rotations = numbers(file, content, keys[2], (len(angles), positions.shape[1], 4))
    root = int(positions.shape[1] > 1 and not np.nan_to_num(positions[:, 0]).any())
    if body_names := names(file, content, "body_names", positions.shape[1]):
        root = next((body_names.index(name) for name in _ROOT_NAMES if name in body_names), root)
        notes.append(f"The root is the body '{body_names[root]}'.")
    elif root:
        notes.append("Body 0 stays at the origin, so it is the world, and body 1 is the root.")
    return Recording(
        file,
        layout,
        scalar(file, content, "fps"),
        positions[:, root],
        rotations[:, root],
        "wxyz",
        angles,
        names(file, content, keys[3], angles.shape[1]),
        bodies=positions - positions[:, root, None],
    )


def _isaac_lab(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised Isaac Lab's AMP layout: by convention wxyz.")
    keys = ["dof_positions", "body_positions", "body_rotations", "dof_names"]
    return _with_bodies(file, content, notes, "isaac_lab", keys)


def _beyondmimic(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised the layout of BeyondMimic and mjlab: by convention wxyz.")
    return _with_bodies(file, content, notes, "beyondmimic", ["joint_pos", "body_pos_w", "body_quat_w", "joint_names"])


def _frames(file: Path, content: Content, notes: list[str]) -> Recording:
    frames = numbers(file, content, "Frames", (None, None))
    if frames.shape[1] not in (19, 61):
        raise InputError(
            f"{file}: frames have {frames.shape[1]} values; gaitscope reads 19 (motion_imitation) and 61 "
            "(AMP_for_hardware). Save position, quaternion and joint angles as a CSV instead."
        )
    layout = "amp_for_hardware" if frames.shape[1] == 61 else "motion_imitation"
    notes.append(f"Recognised the {frames.shape[1]} columns of {layout}: by convention xyzw.")
    step = scalar(file, content, "FrameDuration")
    return Recording(
        file,
        layout,
        step and 1 / step,
        frames[:, :3],
        frames[:, 3:7],
        "xyzw",
        frames[:, 7:19],
        legs=["FR", "FL", "RR", "RL"],
        feet=frames[:, 19:31].reshape(-1, 4, 3) if frames.shape[1] == 61 else None,
    )


# Any one of its keys tells a layout, so that a file that lacks another is told which.
_LAYOUTS: dict[tuple[str, ...], Callable[[Path, Content, list[str]], Recording]] = {
    (VERSION_KEY,): _own,
    ("dof_positions", "body_rotations"): _isaac_lab,
    ("body_pos_w", "body_quat_w"): _beyondmimic,
    ("root_rot", "root_pos"): _gmr,
    ("Frames", "FrameDuration"): _frames,
}


def from_mapping(file: Path, content: Content, notes: list[str]) -> Recording:
    for keys, layout in _LAYOUTS.items():
        if any(key in content for key in keys):
            return layout(file, content, notes)
    found = ", ".join(key[:30] for key in list(content)[:8]) or "none"
    raise InputError(
        f"{file} is in no layout that gaitscope knows; its keys are: {found}. The simplest to write is GMR's: "
        "fps, root_pos, root_rot (xyzw) and dof_pos."
    )
