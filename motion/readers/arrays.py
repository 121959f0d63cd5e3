"""The layouts that keep the root's pose and the joint angles in named arrays."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.files import check_version
from ..storage import FORMAT_VERSION, VERSION_KEY
from .recording import Content, Recording, names, numbers, scalar
from .unitree import G1_23, G1_WITHOUT_WRISTS

_ROOT_NAMES = ("pelvis", "base", "base_link", "trunk")


def check_own_version(file: Path, content: Content) -> None:
    version = scalar(file, content, VERSION_KEY)
    check_version(int(version) if version and version.is_integer() else None, FORMAT_VERSION, str(file))


def own(file: Path, content: Content, notes: list[str]) -> Recording:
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


def _three_arrays(file: Path, content: Content, layout: str, keys: str, quaternion: str, order: str) -> Recording:
    """The recording under three `keys`: the root's position, its quaternion and the joint angles."""
    position_key, rotation_key, angles_key = keys.split()
    position = numbers(file, content, position_key, (None, 3))
    rotation = numbers(file, content, rotation_key, (len(position), 4))
    angles = numbers(file, content, angles_key, (len(position), None))
    key = next((key for key in ("joints_list", "dof_names") if key in content), "joint_names")
    joint_names, fps = names(file, content, key, angles.shape[1]), scalar(file, content, "fps")
    return Recording(file, layout, fps, position, rotation, quaternion, angles, joint_names, order)


def gmr(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised GMR's layout: by convention xyzw, with joints in the model's order.")
    recording = _three_arrays(file, content, "gmr", "root_pos root_rot dof_pos", "xyzw", "model")
    if isinstance(content.get("local_body_pos"), np.ndarray) and content["local_body_pos"].ndim == 3:
        bodies = numbers(file, content, "local_body_pos", (None, None, 3))
        recording = replace(recording, bodies=bodies if len(bodies) == len(recording.angles) else None)
    if isinstance(links := content.get("link_body_list"), list):  # GMR serves many robots; the links tell which
        links = [link for link in links if isinstance(link, str)]
        kept = (v for v in recording.possible_variants if v.joints()[0].replace("_joint", "_link") in links)
        recording = replace(recording, variants=tuple(kept))
    return recording


def legged_lab(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised legged_lab's layout: by convention wxyz, with joints in Isaac's breadth-first order.")
    return _three_arrays(file, content, "legged_lab", "root_pos root_rot dof_pos", "wxyz", "breadth_first")


def amp_rsl_rl(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised amp_rsl_rl's layout: by convention xyzw.")
    return _three_arrays(file, content, "amp_rsl_rl", "root_position root_quaternion joint_positions", "xyzw", "model")


def asap(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised the layout of ASAP, PHC and PBHC: by convention xyzw, with joints in the model's order.")
    recording = _three_arrays(file, content, "asap", "root_trans_offset root_rot dof", "xyzw", "model")
    if recording.angles.shape[1] != len(G1_WITHOUT_WRISTS.joints()):
        return recording
    # `pose_aa` is the root's rotation, then axis times angle of each joint. The 14th joint is the waist's roll, about
    # x, in their G1; in Unitree's own with as many joints it is a shoulder's pitch, about y.
    turns = content.get("pose_aa")
    about_y = False
    if isinstance(turns, np.ndarray) and turns.dtype.kind == "f" and turns.ndim == 3 and turns.shape[1] > 14:
        about_y = bool(turns[:, 14, 1:2].any()) and not turns[:, 14, :1].any()
    return replace(recording, variants=(G1_23 if about_y else G1_WITHOUT_WRISTS,))


def _ends_in_quaternion(values: np.ndarray) -> bool:
    """Whether the last four columns have length 1 in every sound frame, as no four joint angles do."""
    norms = np.linalg.norm(values[:, -4:], axis=1)
    return bool(np.isfinite(norms).any() and not (np.abs(norms - 1) > 1e-3).any())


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
    if angles.shape[1] > 7 and _ends_in_quaternion(angles[:, :7]):
        notes.append(f"'{keys[0]}' starts with the root's pose, as Holosoma's does; the joints follow it.")
        angles = angles[:, 7:]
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


def isaac_lab(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised Isaac Lab's AMP layout: by convention wxyz, or xyzw since Isaac Lab 3.")
    keys = ["dof_positions", "body_positions", "body_rotations", "dof_names"]
    return _with_bodies(file, content, notes, "isaac_lab", keys)


def beyondmimic(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised the layout of BeyondMimic and mjlab: by convention wxyz.")
    return _with_bodies(file, content, notes, "beyondmimic", ["joint_pos", "body_pos_w", "body_quat_w", "joint_names"])


def _qpos(file: Path, content: Content, notes: list[str], layout: str) -> Recording:
    qpos = numbers(file, content, "qpos", (None, None))
    while qpos.shape[1] > 14 and "joint_names" not in content and _ends_in_quaternion(qpos):
        notes.append("The last 7 columns of 'qpos' are the pose of a free object, and are left out.")
        qpos = qpos[:, :-7]
    count = qpos.shape[1] - 7
    if count < 1:
        raise InputError(f"{file}: 'qpos' has {qpos.shape[1]} columns; it needs position, quaternion and joint angles.")
    listed = content.get("joint_names")
    with_root = isinstance(listed, list | tuple | np.ndarray) and getattr(listed, "ndim", 1) and len(listed) > count
    joint_names = names(file, content, "joint_names", count + bool(with_root))
    rates = (scalar(file, content, key) for key in ("fps", "frequency"))
    step = scalar(file, content, "dt")
    fps = next((rate for rate in rates if rate is not None), step and 1 / step)
    joint_names = joint_names and joint_names[-count:]
    return Recording(file, layout, fps, qpos[:, :3], qpos[:, 3:7], "wxyz", qpos[:, 7:], joint_names, "model")


def loco_mujoco(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised LocoMuJoCo's layout: by convention wxyz.")
    return _qpos(file, content, notes, "loco_mujoco")


def bare_qpos(file: Path, content: Content, notes: list[str]) -> Recording:
    notes.append("Recognised MuJoCo's qpos: by convention wxyz, with joints in the model's order.")
    return _qpos(file, content, notes, "qpos")
