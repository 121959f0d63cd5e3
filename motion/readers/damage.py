"""Frames that cannot be right. `first` is the file's number for the recording's frame 0."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import InputError
from .recording import Recording, hint

_MAX_ANGLE = 4 * np.pi
_MAX_DISTANCE = 1e4  # m
_MAX_SPEED = 30.0  # of the root, m/s
_JOINT_JUMP = 1.5  # rad from one frame to the next


def _refuse(recording: Recording, first: int, bad: np.ndarray, fault: str, fix: str = "") -> None:
    if len(frames := np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))):
        fix = fix or f"Repair it, or keep a sound part with {hint('frames=[FIRST,LAST]')}."
        raise InputError(f"{recording.file}, frame {first + frames[0]}: {fault}. {fix}")


def check_values(recording: Recording, first: int) -> None:
    """Refuse values that are not finite or are absurd, and rotations that are no unit quaternions."""
    parts = {
        "the root's position": recording.position,
        "the root's quaternion": recording.rotation,
        "a joint angle": recording.angles,
        "a foot's position": recording.feet,
        "a body's position": recording.bodies,
        "the phase": recording.phase,
    }
    for what, values in parts.items():
        if values is not None:
            _refuse(recording, first, ~np.isfinite(values), f"{what} is not a finite number")
            _refuse(recording, first, np.abs(values) > _MAX_DISTANCE, f"{what} is beyond {_MAX_DISTANCE:g}")
    if recording.command is not None and not np.isfinite(recording.command).all():
        raise InputError(f"{recording.file}: 'command' must be three finite numbers.")
    stretched = np.abs(np.linalg.norm(recording.rotation, axis=1) - 1) > 0.1
    fix = "Check that the root's position is followed by a quaternion." if stretched.all() else ""
    _refuse(recording, first, stretched, "the root's quaternion does not have length 1", fix)
    wound = np.abs(recording.angles) > _MAX_ANGLE
    fix = f"If they are degrees, give {hint('angles=degrees')}." if wound.any(axis=1).mean() > 0.5 else ""
    _refuse(recording, first, wound, "a joint angle is more than two turns", fix)


def repair_first_frame(recording: Recording, first: int, notes: list[str]) -> Recording:
    """`recording` without a glitch in its first frame, which retargeters leave as they start from a default pose."""
    if len(recording.angles) < 8:
        return recording
    pose = np.c_[recording.angles[:12], 3 * recording.position[:12]]  # a metre counts as three radians
    steps = np.abs(np.diff(pose, axis=0)).max(axis=1)
    if steps[0] < max(0.3, 5 * steps[1:].max()):
        return recording
    notes.append(f"Frame {first} is a glitch, far from those after it; it is replaced by their continuation.")
    changed: dict[str, Any] = {"rotation": np.r_[recording.rotation[1:2], recording.rotation[1:]]}
    for key in ("position", "angles", "feet", "bodies"):
        if (values := getattr(recording, key)) is not None:
            changed[key] = np.concatenate([2 * values[1:2] - values[2:3], values[1:]])
    return replace(recording, **changed)


def report_jumps(recording: Recording, first: int, notes: list[str]) -> None:
    """Refuse a root that jumps. A joint that does is only noted, since retargeted wrists flip in sound files too."""
    assert recording.fps is not None
    moved = np.linalg.norm(np.diff(recording.position, axis=0), axis=1)
    jumped = moved > max(_MAX_SPEED / recording.fps, 0.25)
    fix = "Positions must be in metres, and the rate right." if jumped.mean() > 0.3 else ""
    _refuse(recording, first + 1, jumped, f"the root jumps by {moved[jumped.argmax()]:.3g} m", fix)
    turned = np.abs(np.diff(recording.angles, axis=0)).max(axis=1)
    if len(frames := np.flatnonzero(turned > _JOINT_JUMP)):
        notes.append(
            f"At frame {first + frames[0] + 1} a joint jumps by {turned[frames[0]]:.2g} rad ({len(frames)} such "
            "frames); the option `frames` keeps a sound part."
        )
