"""The .npz of observations and contacts that goes with a policy trained elsewhere."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, unknown
from ...core.files import check_version, existing_file

FORMAT_VERSION = 1
MAX_BYTES = 2**31  # unpacked
MAX_FEET = 32
_PER_STEP = {
    "obs": "inputs",
    "contacts": "feet",
    "actions": "actions",
    "joint_pos": "joints",
    "moving": "",
    "resets": "",
}
_FLAGS = ("contacts", "moving", "resets")


@dataclass(frozen=True)
class Recording:
    """Arrays are (T, N, ...): steps, then robots."""

    obs: np.ndarray
    contacts: np.ndarray
    foot_names: list[str]
    joint_names: list[str]
    input_names: list[str]
    """The group of each column of `obs`; empty if they are unknown."""
    actions: np.ndarray | None = None
    joint_pos: np.ndarray | None = None
    moving: np.ndarray | None = None
    resets: np.ndarray | None = None
    dt: float | None = None


def read_recording(path: str, inputs: Mapping[str, int]) -> tuple[Recording, list[str]]:
    """The checked recording, and a note on each array that was not used.

    `inputs` are the widths of a policy's several named inputs, if it has such. An array for each then replaces `obs`.
    """
    file = existing_file(path, "recording", MAX_BYTES)
    arrays = _load(file)
    check_version(_scalar(arrays.pop("format_version", FORMAT_VERSION)), FORMAT_VERSION, f"recording {file}")
    notes = []
    if inputs and ("obs" not in arrays or all(name in arrays for name in inputs)):
        arrays = _with_joined_inputs(arrays, inputs, file)
    elif inputs:
        notes.append(f"'obs' is taken to hold the policy's inputs side by side, in this order: {', '.join(inputs)}.")
    for key in ("obs", "contacts"):
        if key not in arrays:
            held = ", ".join(list(arrays)[:12]) or "nothing"
            raise InputError(f"recording {file} has no array '{key}'; it holds {held}. See docs/other-trainers.md.")
    if arrays["obs"].ndim not in (2, 3):
        raise InputError(
            f"'obs' in {file} must be (steps, robots, inputs) or (steps, inputs), not {arrays['obs'].shape}."
        )
    leading = arrays["obs"].shape[:-1]
    series = {key: _series(arrays[key], key, leading, file) for key in _PER_STEP if key in arrays}
    if (feet := series["contacts"].shape[-1]) > MAX_FEET:
        raise InputError(f"'contacts' in {file} has {feet} feet, over the limit of {MAX_FEET}; feet are its last axis.")
    dt = _scalar(arrays.get("dt"))
    if ("joint_pos" in series or "dt" in arrays) and not (type(dt) in (int, float) and 1e-5 <= dt <= 1):
        raise InputError(f"recording {file} needs 'dt', the seconds between two steps, such as 0.02.")
    joints = series["joint_pos"].shape[-1] if "joint_pos" in series else 0
    names = _names(arrays, "foot_names", feet, file), _names(arrays, "joint_names", joints, file) if joints else []
    known = [field.name for field in fields(Recording)]
    notes += [f"Not used: {unknown('array', key, known)}".partition(" Valid:")[0] for key in arrays if key not in known]
    groups = _input_names(arrays, inputs, file)
    return Recording(foot_names=names[0], joint_names=names[1], input_names=groups, dt=dt, **series), notes


def _with_joined_inputs(arrays: dict[str, np.ndarray], inputs: Mapping[str, int], file: Path) -> dict[str, np.ndarray]:
    """With an `obs` of the named inputs side by side, in their place."""
    if missing := [name for name in inputs if name not in arrays]:
        raise InputError(
            f"recording {file} has no array '{missing[0]}'; record each of the policy's inputs under its name "
            f"({', '.join(inputs)}), or all of them side by side as 'obs'."
        )
    leading = arrays.get("contacts", arrays[next(iter(inputs))]).shape[:-1]
    for name, width in inputs.items():
        values = arrays[name]
        if values.shape[: len(leading)] != leading or math.prod(values.shape[len(leading) :]) != width:
            raise InputError(f"'{name}' in {file} must have shape {(*leading, width)}, not {values.shape}.")
    obs = np.concatenate([arrays[name].reshape(*leading, width) for name, width in inputs.items()], axis=-1)
    # An input called `actions` holds the last actions, which are no answer to this step.
    return {key: values for key, values in arrays.items() if key not in inputs or key == "contacts"} | {"obs": obs}


def _input_names(arrays: dict[str, np.ndarray], inputs: Mapping[str, int], file: Path) -> list[str]:
    if (names := arrays.get("input_names")) is None:
        return [name for name, width in inputs.items() for _ in range(width)]
    if names.dtype.kind != "U" or names.shape != arrays["obs"].shape[-1:]:
        raise InputError(
            f"'input_names' in {file} must name the group of each of the {arrays['obs'].shape[-1]} inputs."
        )
    return names.tolist()


def _load(file: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_BYTES:
            with np.load(file, allow_pickle=False) as arrays:
                return {key: np.asarray(arrays[key]) for key in arrays.files}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError):
        raise InputError(
            f"recording {file} is not an .npz of plain arrays; write it with np.savez, without Python objects."
        ) from None
    raise InputError(f"recording {file} unpacks to more than the limit of {MAX_BYTES // 2**30} GiB; record less.")


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _series(values: np.ndarray, key: str, leading: tuple[int, ...], file: Path) -> np.ndarray:
    """As (T, N, ...), in float32 or bool."""
    last = [_PER_STEP[key]] if _PER_STEP[key] else []
    if values.shape[: len(leading)] != leading or values.ndim != len(leading) + len(last):
        wanted = ", ".join(map(str, [*leading, *last]))
        raise InputError(f"'{key}' in {file} must have shape ({wanted}) to go with 'obs', not {values.shape}.")
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"'{key}' in {file} must hold numbers, not {values.dtype if values.size else 'nothing'}.")
    if key in _FLAGS and not ((values == 0) | (values == 1)).all():
        hint = "; from forces, save `vertical_force > 1.0`" if key == "contacts" else ""
        raise InputError(f"'{key}' in {file} must be true or false{hint}.")
    values = values.astype(bool if key in _FLAGS else np.float32, copy=False)
    return values if len(leading) == 2 else values[:, None]


def _names(arrays: dict[str, np.ndarray], key: str, count: int, file: Path) -> list[str]:
    if key not in arrays:
        return [f"{key.removesuffix('_names')}{index}" for index in range(count)]
    names = arrays[key]
    if names.dtype.kind != "U" or names.shape != (count,) or len(set(names)) < count:
        raise InputError(f"'{key}' in {file} must be a list of {count} different names.")
    return names.tolist()
