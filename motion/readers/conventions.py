"""From a file's own conventions to MuJoCo's. Options beat the layout's."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ...core.rotations import quat_multiply
from ..options import MAX_FPS, ReadOptions
from . import laikago
from .damage import check_values, repair_first_frame, report_jumps
from .header import named_rate
from .recording import Recording, hint

_Y_TO_Z = np.array([[1, 1, 0, 0]]) / np.sqrt(2)  # a quarter turn about x
_PER_FRAME = ("position", "rotation", "angles", "feet", "bodies", "phase")
_FIXED_BY_OUR_FORMAT = ("quaternion", "up", "angles", "legs", "joint_order", "joints")


def applicable(options: ReadOptions, recording: Recording, notes: list[str]) -> ReadOptions:
    """`options` without those that our own format leaves no room for; one set may serve files of several layouts."""
    given = [key for key in _FIXED_BY_OUR_FORMAT if getattr(options, key) is not None]
    if recording.format != "gaitscope" or not given:
        return options
    notes.append(f"gaitscope's own format fixes these, so the options are not used: {', '.join(given)}.")
    return replace(options, **dict.fromkeys(given))


def prepare(recording: Recording, options: ReadOptions, notes: list[str]) -> Recording:
    """`recording` cut and checked, with a rate and in radians. Its quaternions stay as the file has them."""
    first = options.frames[0] if options.frames else 0
    if options.fps is None and (recording.fps is None or recording.usual_rate):
        fps = named_rate(recording.file, recording.fps, notes)
        recording = replace(recording, fps=fps, usual_rate=recording.usual_rate and fps == recording.fps)
    recording = replace(_cut(recording, options, notes), fps=_rate(recording, options, notes))
    if options.angles == "degrees":
        recording = replace(recording, angles=np.radians(recording.angles))
    check_values(recording, first)
    if recording.format != "gaitscope":
        recording = repair_first_frame(recording, first, notes)
        report_jumps(recording, first, notes)
    return recording


def orient(recording: Recording, order: str, options: ReadOptions, notes: list[str]) -> Recording:
    """`recording` with its quaternions read in `order`: now wxyz, with z up and bodies in the base frame."""
    rotation = np.roll(recording.rotation, 1, axis=1) if order == "xyzw" else recording.rotation
    rotation = rotation / np.linalg.norm(rotation, axis=1, keepdims=True)
    recording = replace(recording, rotation=rotation, quaternion="wxyz")
    if recording.bodies is not None and recording.format != "gmr":  # whose bodies are in the base frame already
        matrices = Rotation.from_quat(rotation, scalar_first=True).as_matrix()
        recording = replace(recording, bodies=recording.bodies @ matrices)
    if options.up == "y":
        recording = _from_y_up(recording, notes)
    if recording.format == "motion_imitation" and laikago.is_laikago(recording.rotation):
        notes.append("The base's y axis is up, so the robot is Laikago: its feet follow from its known legs.")
        legs = [(options.legs or ["FR", "FL", "RR", "RL"]).index(leg) for leg in ("FR", "FL", "RR", "RL")]
        feet = laikago.feet(recording.angles.reshape(-1, 4, 3)[:, legs].reshape(-1, 12))
        recording = replace(recording, rotation=laikago.upright(recording.rotation), feet=feet[:, np.argsort(legs)])
    return recording


def _cut(recording: Recording, options: ReadOptions, notes: list[str]) -> Recording:
    if options.frames is None:
        return recording
    (first, last), count = options.frames, len(recording.position)
    if not first < last < count:
        raise InputError(f"{recording.file} has frames 0 to {count - 1}; 'frames' must keep at least two of them.")
    notes.append(f"Frames {first} to {last} of {count} are kept.")
    arrays: Any = {key: array for key in _PER_FRAME if (array := getattr(recording, key)) is not None}
    return replace(recording, **{key: array[first : last + 1] for key, array in arrays.items()})


def _rate(recording: Recording, options: ReadOptions, notes: list[str]) -> float:
    if options.fps is not None:
        instead = f", not {recording.fps:g} Hz; that sets how fast the frames play" if recording.fps else ""
        notes.append(f"The rate is {options.fps:g} Hz, by option{instead}.")
        return options.fps
    if recording.fps is None or not 1 <= recording.fps <= MAX_FPS:
        fault = "does not say its rate" if recording.fps is None else f"has a rate of {recording.fps:g} Hz"
        if recording.format == "table":
            fault = f"is a table with {recording.angles.shape[1]} joint columns, in no known layout, and {fault}"
        if recording.format == "bones_seed":
            fault += " (BONES-SEED's own files have 120 Hz, and other programs write its layout at any rate)"
        raise InputError(f"{recording.file} {fault}; give one from 1 to {MAX_FPS:,} Hz with {hint('fps=RATE')}.")
    return recording.fps


def _uprightness(wxyz: np.ndarray) -> float:
    """The median height of the base's unit z axis."""
    return float(np.median(1 - 2 * (wxyz[:, 1] ** 2 + wxyz[:, 2] ** 2)))


def _from_y_up(recording: Recording, notes: list[str]) -> Recording:
    """The world turned about x so that z is up; the base frame too, if its own y axis is the upright one."""

    def turned(points: Any) -> Any:
        return None if points is None else points[..., [0, 2, 1]] * [1, -1, 1]

    notes.append("The world is turned from y up to z up, by option.")
    rotation = quat_multiply(_Y_TO_Z, recording.rotation)
    recording = replace(recording, position=turned(recording.position), rotation=rotation)
    both = quat_multiply(rotation, _Y_TO_Z * [1, -1, -1, -1])
    if _uprightness(both) <= _uprightness(rotation) or recording.format == "motion_imitation":
        return recording
    notes.append("The base's frame was y up as well, and is turned alike, with x forward.")
    return replace(recording, rotation=both, feet=turned(recording.feet), bodies=turned(recording.bodies))
