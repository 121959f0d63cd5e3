"""Which column of a table is what: by its header where that tells, else by Unitree's layout."""

import re
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ..options import ReadOptions
from .recording import Recording, say
from .tables import MIN_COLUMNS, Table
from .unitree import JOINT_NAMES, WIDTHS

_OWNER = r"(root|base|pelvis|trunk|body)?"
_POSITION = re.compile(_OWNER + r"(p|t|pos|position|trans|translate|translation)?([xyz])")
_ROTATION = re.compile(_OWNER + r"(q|r|quat|quaternion|rot|rotation|ori|orientation)q?([wxyz])")
_TIME = re.compile(r"t|time(stamp)?(s|sec|ms)?|seconds")
_COUNTER = re.compile(r"|frames?(id|no|index|number)?|index|idx|id|step|unnamed0")
_PLACEHOLDER = re.compile(r"[a-z]*\d+|[a-z]{1,2}")
_RATE = re.compile(r"\b(?:fps|frame ?rate)\W{1,4}(\d+(?:[.,]\d+)?)|\b(\d+(?:[.,]\d+)?) ?(?:hz|fps)\b", re.IGNORECASE)


def _without_unit(label: str) -> str:
    return re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", label.lstrip("# "))


def _find(labels: list[str], pattern: re.Pattern, axes: str) -> list[int] | None:
    found = {match[3]: index for index, label in enumerate(labels) if (match := pattern.fullmatch(label))}
    return [found[axis] for axis in axes] if set(found) == set(axes) else None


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


def _rate(file: Path, time: np.ndarray) -> float:
    steps = np.diff(time)
    usual = float(np.median(steps))
    if len(uneven := np.flatnonzero(~(np.abs(steps - usual) < 0.45 * usual))):
        raise InputError(
            f"{file}, frame {uneven[0] + 1}: the time column does not advance evenly. Repair it, or ignore it with "
            f"{say('fps=RATE')}."
        )
    return float(len(steps) / (time[-1] - time[0]))


def from_table(file: Path, table: Table, options: ReadOptions, notes: list[str]) -> Recording:
    values, header = table.values, table.header or []
    if values.shape[1] < MIN_COLUMNS:
        raise InputError(f"{file} has {values.shape[1]} columns; a clip needs position, quaternion and joint angles.")
    labels = [re.sub(r"[\W_]", "", _without_unit(label).lower()) for label in header]
    position, rotation = _find(labels, _POSITION, "xyz"), _find(labels, _ROTATION, "wxyz")
    quaternion = None
    if position and rotation:
        clocks = [i for i, label in enumerate(labels) if _TIME.fullmatch(label) or _COUNTER.fullmatch(label)]
        times = [i for i in clocks if _TIME.fullmatch(labels[i])]
    else:
        clocks = list(range(lead := _leading_columns(values)))
        times = [i for i in clocks if np.median(np.diff(values[:, i])) != 1]
        position = [lead, lead + 1, lead + 2]
    if rotation:
        quaternion = "".join(labels[i][-1] for i in sorted(rotation))
        quaternion, rotation = (quaternion, sorted(rotation)) if quaternion == "xyzw" else ("wxyz", rotation)
    else:
        rotation = [position[2] + offset for offset in range(1, 5)]
    joints = [i for i in range(values.shape[1]) if i not in (*position, *rotation, *clocks)]
    if not joints:
        raise InputError(f"{file} has no columns of joint angles.")
    named = header and not all(_PLACEHOLDER.fullmatch(labels[i]) for i in joints)

    fps = None
    if times and options.fps is None:
        milliseconds = header and re.search(r"(\b|_)ms\b", header[times[0]].lower())
        fps = _rate(file, values[:, times[0]] / (1000 if milliseconds else 1))
        notes.append(f"Column {times[0] + 1} is the time, which gives the rate.")
    elif (stated := _RATE.search(table.title)) and options.fps is None:
        fps = float((stated[1] or stated[2]).replace(",", "."))
        notes.append(f"The text above the numbers gives the rate: '{stated[0]}'.")
    if unitree := len(joints) in WIDTHS:
        notes.append("Recognised Unitree's CSV layout: position, quaternion, joints; by convention 30 Hz and xyzw.")
    return Recording(
        file,
        "unitree_csv" if unitree else "table",
        30.0 if fps is None and unitree else fps,
        values[:, position],
        values[:, rotation],
        quaternion or ("xyzw" if unitree else None),
        values[:, joints],
        joint_names=[_without_unit(header[i]) for i in joints] if named else None,
        joint_order="model" if unitree else None,
        usual_names=JOINT_NAMES.get(len(joints)),
    )
