"""A log as named arrays: an .npz, or a .pt as PACE writes it. Neither may hold code."""

import warnings
import zipfile
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from .log import MAX_BYTES, SECONDS, Channel, LogOptions, check_samples, in_seconds
from .names import JOINT_SIGNALS, TIME, array_signal, in_degrees, is_time, split_unit

_QUATERNIONS = {"wxyz": [0, 1, 2, 3], "xyzw": [3, 0, 1, 2]}
_HELPERS = ("dt", "joint_names", "dof_names", "foot_names", "format_version")


def read_arrays(file: Path, options: LogOptions, notes: list[str]) -> dict[str, Channel]:
    """Each array is (samples, columns), at the stamps of `time` or of its own `NAME_time`. Gains may be constants."""
    arrays = _load(file)
    channels, gains, keys, unused = {}, {}, {}, []
    for key, values in arrays.items():
        words, unit = split_unit(key)
        order = _QUATERNIONS.get(words[-1]) if words else None
        signal = array_signal(words[:-1] if order else words)
        if signal is None or (signal == "base_quat") != bool(order):  # a quaternion must say its order
            unused += [key] * (key not in _HELPERS and not (words and words[-1].lower() in TIME))
            continue
        if (other := keys.setdefault(signal, key)) != key:
            raise InputError(f"'{other}' and '{key}' both hold the signal '{signal}'; keep one.")
        if values.dtype.kind not in "biuf" or not values.size:
            raise InputError(f"'{key}' must hold numbers.")
        if values.ndim == 3 and 1 in values.shape[:2]:  # the one robot of a batched simulator
            values = values.reshape(-1, values.shape[2])
        if signal in ("kp", "kd") and values.ndim < 2:
            gains[signal] = values.reshape(1, -1).astype(np.float32)
            continue
        if values.ndim not in (1, 2):
            raise InputError(
                f"'{key}' has shape {values.shape}; a log is of one robot, so it must be (samples, columns)."
            )
        check_samples(len(values))
        values, time = values.reshape(len(values), -1), _stamps(arrays, key, len(values), options)
        if len(time) != len(values) or (order and values.shape[1] != 4):
            raise InputError(
                f"'{key}' has shape {values.shape}, and there are {len(time)} time stamps; it must be "
                f"(samples, columns). If it has a rate of its own, add '{key}_time'."
            )
        values = (values[:, order] if order else values).astype(np.float32, copy=False)
        channels[signal] = Channel(time, values, _names(arrays, signal, values.shape[1]), in_degrees(unit))
    if "pos" not in channels:
        raise InputError(
            f"it has no joint angles, such as 'dof_pos'; it holds {', '.join(list(arrays)[:12]) or 'nothing'}."
        )
    pos = channels["pos"]
    for signal, values in gains.items():
        values = values.repeat(pos.values.shape[1], axis=1) if values.size == 1 else values
        channels[signal] = Channel(np.nanmin(pos.time)[None], values, _names(arrays, signal, values.shape[1]))
    notes += [f"These arrays are not used: {', '.join(unused[:8])}{' and more' * (len(unused) > 8)}."] * bool(unused)
    return channels


def _load(file: Path) -> dict[str, np.ndarray]:
    if zipfile.is_zipfile(file):
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
        except zipfile.BadZipFile:
            size = 0  # loading it says what is wrong
        if size > MAX_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GiB; cut it into parts.")
    try:
        if file.suffix.lower() == ".npz":
            with np.load(file, allow_pickle=False) as content:
                return {key: np.asarray(content[key]) for key in content.files}
        import torch

        with warnings.catch_warnings(action="ignore"):
            content = torch.load(file, map_location="cpu", weights_only=True)
        return {str(k): np.asarray(v.detach().double() if torch.is_tensor(v) else v) for k, v in content.items()}
    except (OSError, MemoryError):
        raise
    except Exception:  # an unpickler fails in many ways
        raise InputError(
            "it is damaged, or is more than plain arrays by name; use np.savez, or torch.save of a dict of tensors."
        ) from None


def _stamps(arrays: dict[str, np.ndarray], key: str, count: int, options: LogOptions) -> np.ndarray:
    own, clocks = split_unit(key)[0], {}
    signal = array_signal(own)
    for name in arrays:
        words, unit = split_unit(name)
        if (
            words
            and is_time(words[-1:])
            and (words[:-1] in ([], own) or (signal and array_signal(words[:-1]) == signal))
        ):
            clocks[len(words)] = arrays[name], unit
    if not clocks and not options.rate and "dt" in arrays:
        if arrays["dt"].size != 1 or arrays["dt"].dtype.kind != "f" or not 1e-5 <= arrays["dt"].item() <= 0.2:
            raise InputError("'dt' must be the seconds between two samples, such as 0.005.")
        return np.arange(count) * arrays["dt"].item()
    stamps, unit = clocks[max(clocks)] if clocks else (None, "")
    if stamps is not None and stamps.dtype.kind not in "iuf":
        raise InputError("its time stamps must be numbers.")
    return in_seconds(None if stamps is None else stamps.ravel(), count, unit if unit in SECONDS else None, options)


def _names(arrays: dict[str, np.ndarray], signal: str, count: int) -> list[str] | None:
    keys = ["foot_names"] if signal == "contact" else ["joint_names", "dof_names"] if signal in JOINT_SIGNALS else []
    if (key := next((key for key in keys if key in arrays), None)) is None:
        return None
    if arrays[key].dtype.kind not in "US" or arrays[key].size != count:
        raise InputError(f"'{key}' must be {count} names, one for each column of '{signal}'.")
    return arrays[key].astype(str).ravel().tolist()
