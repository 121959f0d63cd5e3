"""Which layout a file's keys tell, whether a .npz, a pickle or JSON holds them, and which of its clips is meant."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError, shown, unknown
from ..options import ReadOptions
from ..storage import VERSION_KEY
from . import arrays, rows
from .recording import Content, Recording, hint

_Layout = Callable[[Path, Content, list[str]], Recording]
_LISTED = 12  # names of clips in a message


def human_skeleton(file: Path, kind: str, script: str) -> InputError:
    return InputError(
        f"{file} is {kind}, the motion of a human skeleton, and must be retargeted to the robot first. GMR does that "
        f"(github.com/YanjieZe/GMR, scripts/{script}), and gaitscope reads the .pkl that it writes."
    )


def _smpl(file: Path, content: Content, notes: list[str]) -> Recording:
    raise human_skeleton(file, "AMASS or other SMPL data", "smplx_to_robot.py")


def _old_loco_mujoco(file: Path, content: Content, notes: list[str]) -> Recording:
    raise InputError(
        f"{file} is a dataset of LocoMuJoCo before 1.0, which holds no rate and whose root joints only its own models "
        "define. Use a trajectory of LocoMuJoCo 1.0 or later."
    )


# The first that fits. One entry's keys, all present, tell a layout; they are few, so that a file is told what it lacks.
_LAYOUTS: dict[tuple[str, ...], _Layout] = {
    (VERSION_KEY,): arrays.own,
    ("dof_positions", "body_rotations"): arrays.isaac_lab,
    ("body_pos_w", "body_quat_w"): arrays.beyondmimic,
    ("root_trans_offset dof",): arrays.asap,
    ("root_pos key_body_pos", "root_pos loop_mode"): arrays.legged_lab,
    ("root_rot", "root_pos"): arrays.gmr,
    ("Frames", "FrameDuration"): rows.json_frames,
    ("frames loop_mode",): rows.mimickit,
    ("joints_list", "root_quaternion"): arrays.amp_rsl_rl,
    ("qpos split_points", "qpos jnt_type"): arrays.loco_mujoco,
    ("qpos",): arrays.bare_qpos,
    ("poses trans", "betas", "pose_body", "body_pose", "smpl_poses", "pose_quat_global", "pose_aa gender"): _smpl,
    ("root_trans_offset",): arrays.asap,
    ("q_pelvis_tx", "q_trunk_tx"): _old_loco_mujoco,
}


def _layout(content: object) -> _Layout | None:
    if not isinstance(content, dict):
        return None
    told = (layout for signs, layout in _LAYOUTS.items() if any(content.keys() >= set(s.split()) for s in signs))
    return next(told, None)


def _clips(file: Path, content: Content) -> dict[str, Content]:
    """The clips that a file holds, by name."""
    layout = _layout(content)
    if layout is None:
        return {name: clip for name, clip in content.items() if _layout(clip)}
    qpos, ends = content.get("qpos"), content.get("split_points")
    if layout is arrays.loco_mujoco and isinstance(qpos, np.ndarray) and isinstance(ends, np.ndarray) and ends.size > 2:
        if ends.ndim != 1 or ends.dtype.kind not in "iu" or not qpos.ndim or not ends.size <= ends[-1] == len(qpos):
            raise InputError(f"{file}: 'split_points' must list each clip's first frame, then the number of frames.")
        return {str(i): {**content, "qpos": qpos[ends[i] : ends[i + 1]]} for i in range(ends.size - 1)}
    return {file.stem: content}


def from_mapping(file: Path, content: Content, options: ReadOptions, notes: list[str]) -> Recording:
    clips = _clips(file, content)
    if not clips:
        found = ", ".join(shown(key[:30]) for key in list(content)[:8]) or "none"
        raise InputError(
            f"{file} is in no layout that gaitscope knows; its keys are: {found}. The simplest to write is GMR's: "
            "fps, root_pos, root_rot (xyzw) and dof_pos."
        )
    name = _chosen(file, list(clips), options.clip, notes)
    layout = _layout(clips[name])
    assert layout is not None
    recording = layout(file, clips[name], notes)
    return replace(recording, name=name) if len(clips) > 1 else recording


def _chosen(file: Path, names: list[str], wanted: str | None, notes: list[str]) -> str:
    """The only clip, or the one that has the wanted name or, failing that, is alone in containing it."""
    if len(names) == 1:
        if wanted not in (None, names[0]):  # one set of options may serve several files
            notes.append("The file holds one clip, so the option `clip` is not used.")
        return names[0]
    found = [wanted] if wanted in names else [name for name in names if (wanted or "") in name]
    if not found:
        raise InputError(f"{file}: {unknown('clip', wanted, (shown(name)[1:-1] for name in names))}")
    if len(found) > 1:
        listed = ", ".join(map(shown, found[:_LISTED])) + ", ..." * (len(found) > _LISTED)
        which = f" with {shown(wanted)} in their names" if wanted else ""
        raise InputError(f"{file} holds {len(found)} clips{which}: {listed}. Choose one with {hint('clip=NAME')}.")
    notes.append(f"Of {len(names)} clips, {shown(found[0])} is read.")
    return found[0]
