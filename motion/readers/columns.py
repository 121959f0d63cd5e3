"""Which column of a table is what: by its header where that tells, else by Unitree's layout."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError, shown
from ..options import ReadOptions
from .header import DEGREES, LENGTHS, TIMES, Label, read_labels, stated_rate, timed_rate
from .recording import Recording, hint, quaternions
from .tables import MIN_COLUMNS, Table
from .unitree import G1_WITHOUT_WRISTS, variant_of, variants_with

_OWNER = r"(root|base|pelvis|trunk|body)?"
_POSITION = re.compile(_OWNER + r"(p|t|pos|position|trans|translate|translation)?([xyz])")
_ROTATION = re.compile(_OWNER + r"(q|r|quat|quaternion|rot|rotation|ori|orientation)q?([wxyz])")
_EULER = re.compile(_OWNER + r"((rot|rotation|ori|euler)?(roll|pitch|yaw)|(rotate|euler|rpy)[xyz])")
_VECTOR = re.compile(_OWNER + r"(rotvec|rotationvector|axisangle|aa|expmap)[xyz]")
_EULER_OR_VECTOR = re.compile(_OWNER + r"(r|rot|rotation|ori|orientation)[xyz]")
_TIME = re.compile(r"t|time(stamp)?(s|sec|ms)?|seconds")
_COUNTER = re.compile(r"|frames?(id|no|index|number)?|index|idx|id|step|unnamed0")
_PLACEHOLDER = re.compile(r"[a-z]*\d+|[a-z]{1,2}")


def _find(
    file: Path, labels: dict[int, Label], pattern: re.Pattern, axes: Iterable[str | tuple[str, ...]]
) -> list[int] | None:
    """The column of each axis; None unless all are there."""
    keys = {index: label.key for index, label in labels.items() if pattern.fullmatch(label.key)}
    found = [[index for index, key in keys.items() if key.endswith(axis)] for axis in axes]
    if not all(found):
        return None
    if twice := next((columns for columns in found if len(columns) > 1), None):
        both = " and ".join(f"{index + 1} ({shown(labels[index].text)})" for index in twice[:2])
        raise InputError(f"{file}: columns {both} could each be the root's; rename or delete one.")
    return [columns[0] for columns in found]


def _three_angles(file: Path, labels: dict[int, Label]) -> list[int] | None:
    """The columns of a root's orientation that is not a quaternion, about x, y and z."""
    axes = [("x", "roll"), ("y", "pitch"), ("z", "yaw")]
    return next(filter(None, (_find(file, labels, kind, axes) for kind in (_EULER, _VECTOR, _EULER_OR_VECTOR))), None)


def _from_three_angles(file: Path, angles: np.ndarray, label: Label, degrees: bool, notes: list[str]) -> np.ndarray:
    """(T, 4) wxyz. `label` is the first column's; without a unit of its own, it has the joints'."""
    if not label.unit and not degrees and (np.abs(angles) > 4 * np.pi).any():
        raise InputError(
            f"{file}: the root turns more than twice if {shown(label.text)} and the next two are radians. If all "
            f"angles are degrees, give {hint('angles=degrees')}; otherwise end those three names in (deg) or (rad)."
        )
    angles = np.radians(angles) if label.unit in DEGREES or (degrees and not label.unit) else angles
    euler, vector = quaternions(angles, "xyz"), quaternions(angles, None)
    if _VECTOR.fullmatch(label.key):
        notes.append("The root's orientation is a rotation vector, as the header says.")
        return vector
    if not _EULER.fullmatch(label.key) and (np.abs((euler * vector).sum(axis=1)) < np.cos(np.radians(1) / 2)).any():
        raise InputError(
            f"{file}: {shown(label.text)} and the next two could be Euler angles or a rotation vector. Name them roll, "
            "pitch and yaw, or rotvec_x, rotvec_y and rotvec_z."
        )
    notes.append("The root's orientation is roll, pitch and yaw: about the world's x, y and z axes, in that order.")
    return euler


def _with_bones_seed_units(labels: dict[int, Label], values: np.ndarray, position: list[int]) -> dict[int, Label]:
    """Centimetres and degrees, for columns that state no unit. Some programs keep its header, and write SI units."""
    length = "cm" if np.median(values[:, position[2]]) > 5 else "m"
    angle = "deg" if (np.abs(values[:, [i for i in labels if i not in position]]) > 4 * np.pi).any() else "rad"
    return {i: replace(label, unit=label.unit or (length if i in position else angle)) for i, label in labels.items()}


def _leading_columns(values: np.ndarray) -> int:
    """How many columns, a counter or the time, come before the root: they rise, and the quaternion has norm 1."""

    def misfit(lead: int) -> float:
        norms = np.linalg.norm(values[:, lead + 3 : lead + 7], axis=1)
        return float(np.median(np.nan_to_num(np.abs(norms - 1), nan=1.0)))

    lead = 0
    while lead < min(2, values.shape[1] - MIN_COLUMNS) and np.mean(np.diff(values[:, lead]) > 0) > 0.9:
        lead += 1
    best = min(range(lead + 1), key=lambda count: round(misfit(count), 4))
    return best if misfit(best) < 0.01 else 0


def _rate(file: Path, table: Table, labels: dict[int, Label], times: list[int], notes: list[str]) -> float | None:
    """The frame rate that the time columns give, or else the title."""
    rates = {}
    for column in times:
        unit = "ms" if labels[column].key.endswith("ms") else labels[column].unit
        seconds = table.values[:, column] * TIMES.get(unit, 1.0)
        if unit.startswith("frame") or abs(np.median(np.diff(seconds)) - 1) < 1e-6:
            notes.append(f"Column {column + 1} counts frames.")
        else:
            rates[column] = timed_rate(file, seconds)
    if not rates:
        return stated_rate(file, table.title, notes)
    if max(rates.values()) > 1.01 * min(rates.values()):
        both = " and ".join(str(column + 1) for column in rates)
        raise InputError(f"{file}: the time columns {both} disagree; give the rate with {hint('fps=RATE')}.")
    column, rate = next(iter(rates.items()))
    notes.append(f"Column {column + 1} is the time, which gives the rate.")
    return rate


def _in_metres_and_radians(
    values: np.ndarray, labels: dict[int, Label], position: list[int], joints: list[int], notes: list[str]
) -> np.ndarray:
    factors = {i: LENGTHS.get(labels[i].unit, 1.0) for i in position}
    factors |= {i: np.pi / 180 for i in joints if labels[i].unit in DEGREES}
    if units := sorted({labels[i].unit for i, factor in factors.items() if factor != 1}):
        notes.append(f"Columns in {' and '.join(units)} are converted.")
    return values * [factors.get(i, 1.0) for i in range(values.shape[1])]


def from_table(file: Path, table: Table, options: ReadOptions, notes: list[str]) -> Recording:
    values = table.values
    if values.shape[1] < MIN_COLUMNS:
        raise InputError(f"{file} has {values.shape[1]} columns; a clip needs position, quaternion and joint angles.")
    labels = dict(enumerate(read_labels(table.header or [""] * values.shape[1], table.units)))
    if derived := [index for index, label in labels.items() if label.is_derived]:
        left_out = ", ".join(shown(labels[index].text) for index in derived)
        notes.append(f"These columns are no part of a pose, and are left out: {left_out}.")
    pose = {index: label for index, label in labels.items() if index not in derived}
    position, rotation = _find(file, pose, _POSITION, "xyz"), _find(file, pose, _ROTATION, "wxyz")
    quaternion, three = None, _three_angles(file, pose) if position and not rotation else None
    if position and (rotation or three):
        times = [i for i, label in pose.items() if _TIME.fullmatch(label.key)]
        clocks = times + [i for i, label in labels.items() if _COUNTER.fullmatch(label.key)]
    else:
        clocks = times = list(range(lead := _leading_columns(values)))
        position = [lead, lead + 1, lead + 2]
    if rotation:
        derived += [i for i, label in pose.items() if re.fullmatch("(root|base)?(roll|pitch|yaw)", label.key)]
        quaternion = "".join(labels[i].key[-1] for i in sorted(rotation))
        quaternion, rotation = (quaternion, sorted(rotation)) if quaternion == "xyzw" else ("wxyz", rotation)
    else:
        rotation = three or [position[2] + offset for offset in range(1, 5)]
    joints = [i for i in range(values.shape[1]) if i not in (*position, *rotation, *clocks, *derived)]
    if not joints:
        raise InputError(f"{file} has no columns of joint angles.")
    named = table.header and not all(_PLACEHOLDER.fullmatch(labels[i].key) for i in joints)
    joint_names = [labels[i].name for i in joints] if named else None
    if bones_seed := bool(three and labels[three[0]].key == "rootrotatex"):
        notes.append("Recognised BONES-SEED's layout: position, Euler angles and joints.")
        labels |= _with_bones_seed_units({i: labels[i] for i in (*position, *rotation, *joints)}, values, position)
    values = _in_metres_and_radians(values, labels, position, [] if options.angles else joints, notes)

    fps = _rate(file, table, labels, times, notes) if options.fps is None else None
    if three:
        degrees = options.angles == "degrees" or (not options.angles and labels[joints[0]].unit in DEGREES)
        wxyz = _from_three_angles(file, values[:, three], labels[three[0]], degrees, notes)
        layout = "bones_seed" if bones_seed else "table"
        return Recording(file, layout, fps, values[:, position], wxyz, "converted", values[:, joints], joint_names)
    variants = tuple(variant for variant in variants_with(len(joints)) if variant is not G1_WITHOUT_WRISTS)
    # Whatever a header says outranks the count of the columns.
    unitree = bool(variants and quaternion != "wxyz" and (joint_names is None or variant_of(joint_names)))
    if unitree:
        notes.append("Recognised Unitree's CSV layout: position, quaternion, joints; by convention 30 Hz and xyzw.")
    return Recording(
        file,
        "unitree_csv" if unitree else "table",
        30.0 if fps is None and unitree else fps,
        values[:, position],
        values[:, rotation],
        quaternion or ("xyzw" if unitree else None),
        values[:, joints],
        joint_names,
        joint_order="model" if variants else None,
        variants=variants if unitree else None,
        usual_rate=fps is None and unitree,
    )
