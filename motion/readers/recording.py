"""What a clip file holds, before it is fitted to a robot, and the checks that every layout's arrays go through."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ..options import MAX_FRAMES, MAX_VALUES
from .unitree import Variant, variants_with

Content = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Recording:
    """A clip file's motion, in the file's conventions until `conventions` converts it. What it omits is None."""

    file: Path
    format: str
    fps: float | None
    position: np.ndarray  # (T, 3) of the root
    rotation: np.ndarray  # (T, 4) of the root
    quaternion: str | None  # the order of `rotation`; "converted" if the file has none, and this is wxyz
    angles: np.ndarray  # (T, J)
    joint_names: list[str] | None = None
    joint_order: str | None = None  # of nameless columns, by the layout's convention
    variants: tuple[Variant, ...] | None = None  # those of Unitree's humanoids that the layout leaves possible
    legs: list[str] | None = None  # their order, by that convention
    feet: np.ndarray | None = None  # (T, 4, 3) in the base frame, in any order
    bodies: np.ndarray | None = None  # (T, B, 3) in the base frame, in any order
    name: str | None = None
    phase: np.ndarray | None = None
    command: np.ndarray | None = None
    usual_rate: bool = False  # whether `fps` is only what the layout usually has

    @property
    def possible_variants(self) -> tuple[Variant, ...]:
        """Whose nameless columns these may be, where they are not the robot's own."""
        return variants_with(self.angles.shape[1]) if self.variants is None else self.variants


def mean_speed(position: np.ndarray, fps: float) -> float:
    """The mean horizontal speed along (T, 2 or more) root positions, m/s."""
    return float(np.linalg.norm(np.diff(position[:, :2], axis=0), axis=1).mean() * fps)


def quaternions(angles: np.ndarray, euler: str | None) -> np.ndarray:
    """(T, 4) wxyz from (T, 3) Euler angles or rotation vectors. Damaged ones give NaN, which is refused by frame."""
    sound = (np.abs(angles) < 1e6).all(axis=1, keepdims=True)
    angles = np.where(sound, angles, 0)
    rotation = Rotation.from_euler(euler, angles) if euler else Rotation.from_rotvec(angles)
    return np.where(sound, rotation.as_quat(scalar_first=True), np.nan)


def hint(setting: str) -> str:
    """A reading option as a message offers it, with the prefix that it has in a training config."""
    return f"{setting} (amp.read.{setting} when training)"


def check_frame_count(file: Path, frames: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"{file} has more than the limit of {MAX_FRAMES:,} frames; split it.")
    if frames < 2:
        raise InputError(f"{file} has {frames} frame(s); a clip needs at least 2.")


def numbers(file: Path, content: Content, key: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """`content[key]` as float64 of the given shape, in which None is any size. The first axis counts frames."""
    if (value := content.get(key)) is None:
        raise InputError(f"{file} has no '{key}', which its layout needs.")
    if isinstance(value, list | tuple):
        value = _stacked(file, key, value, len(shape))
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        raise InputError(f"{file}: '{key}' must be an array of numbers.")
    if value.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape[1:], value.shape[1:], strict=True)
    ):
        wanted = ", ".join(["frames", *("any" if size is None else str(size) for size in shape[1:])])
        raise InputError(f"{file}: '{key}' has shape {value.shape}; it must be ({wanted}).")
    check_frame_count(file, len(value))
    if shape[0] not in (None, len(value)):
        missing = min(len(value), shape[0] or 0)
        raise InputError(f"{file}, frame {missing}: '{key}' has {len(value)} frames, and other arrays {shape[0]}.")
    if 0 in value.shape or value.size > MAX_VALUES:
        raise InputError(f"{file}: '{key}' has shape {value.shape}; it must hold 1 to {MAX_VALUES:,} values.")
    with np.errstate(all="ignore"):
        return value.astype(np.float64)


def _stacked(file: Path, key: str, rows: list | tuple, depth: int) -> np.ndarray:
    """Nested lists as an array. Sizes are checked first: a pickle's lists can repeat one another without end."""
    check_frame_count(file, len(rows))
    too_many = InputError(f"{file}: '{key}' holds more than the limit of {MAX_VALUES:,} values.")
    if sum(len(row) for row in rows if isinstance(row, list | tuple)) > MAX_VALUES:
        raise too_many
    frames, values = [], 0
    for index, row in enumerate(rows):
        level = [row]
        for _ in range(depth - 1):
            lists = [item for item in level if isinstance(item, list | tuple)]
            if (values := values + sum(map(len, lists))) > MAX_VALUES:
                raise too_many
            level = [inner for item in lists for inner in item]
        try:
            if any(item is None or isinstance(item, list | tuple | bool) for item in level):
                raise ValueError
            frames.append(np.array(row, dtype=np.float64))
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"{file}, frame {index}: '{key}' holds something that is not a number.") from None
    usual = max(frames[:3], key=lambda frame: sum(frame.shape == other.shape for other in frames[:3]))
    for index, frame in enumerate(frames):
        if frame.shape != usual.shape:
            raise InputError(f"{file}, frame {index}: '{key}' has {frame.size} values, and other frames {usual.size}.")
    return np.stack(frames)


def scalar(file: Path, content: Content, key: str) -> float | None:
    """`content[key]` as one number, which may be wrapped in an array or a list; None where it is absent."""
    if (value := content.get(key)) is None:
        return None
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    elif isinstance(value, list) and len(value) == 1:
        value = value[0]
    try:
        return float(value)  # pyright: ignore[reportArgumentType]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{file}: '{key}' must be one number.") from None


def names(file: Path, content: Content, key: str, count: int) -> list[str] | None:
    """`content[key]` as `count` strings; None where it is absent."""
    if (value := content.get(key)) is None:
        return None
    if isinstance(value, np.ndarray) and value.shape == (count,):
        value = value.tolist()
    if not isinstance(value, list | tuple) or len(value) != count or any(not isinstance(v, str | bytes) for v in value):
        raise InputError(f"{file}: '{key}' must list {count} names, one for each column.")
    return [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in value]
