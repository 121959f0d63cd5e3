"""Turns arguments into exactly what the C++ core expects, or says what is wrong with them."""

import difflib
import operator
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from numpy.typing import DTypeLike

FLOAT = np.dtype(np.float64)
MAX_BYTES = 16 << 30  # of any one array that the pool makes


def unknown(kind: str, name: object, valid: Iterable[str]) -> ValueError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = [item for item in valid if item]
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0)
    advice = f"the nearest is {nearest[0]!r}" if nearest else f"the model has no named {kind}"
    return ValueError(f"unknown {kind} {name!r}; {advice}")


def choice(kind: str, value: str, valid: tuple[str, ...]) -> int:
    """The position of `value` among `valid`."""
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"{unknown(kind, value, valid)} (choose from {', '.join(valid)})")
    return valid.index(value)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """An integer in [low, high]."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be between {low} and {high}, not {number}")
    return number


def fits(what: str, size: int) -> None:
    """Refuses an array of `size` bytes before the system has to."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would take {size / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def numbers(name: str, value: Any, dtype: DTypeLike = FLOAT, copy: bool = False) -> np.ndarray:
    """A C-contiguous array of `dtype`, from anything numeric that converts without losing its kind."""
    try:
        given = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from None
    try:
        return given.astype(dtype, order="C", casting="same_kind", copy=copy or not given.flags.aligned)
    except TypeError:
        raise TypeError(f"{name} must hold {np.dtype(dtype)} values, not {given.dtype}") from None


def array(name: str, value: Any, shape: tuple[int, ...], dtype: DTypeLike = FLOAT, copy: bool = False) -> np.ndarray:
    """As `numbers`, with exactly this shape."""
    result = numbers(name, value, dtype, copy)
    if result.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {result.shape}")
    return result


def private(name: str, value: Any, shape: tuple[int, ...], dtype: DTypeLike = FLOAT) -> np.ndarray:
    """As `array`, and never a view, which could be of the very rows that a reset is about to overwrite."""
    result = array(name, value, shape, dtype)
    return result if result.base is None else result.copy()


def env_ids(value: Any, num_envs: int) -> np.ndarray | None:
    """int64 ids from ids or a mask; None stands for all. The core checks their range and that none repeats."""
    if value is None:
        return None
    ids = np.asarray(value)
    if ids.ndim != 1:
        raise ValueError(f"env_ids must be a list of ids or a mask, with one axis, not shape {ids.shape}")
    if ids.dtype.kind == "b":
        ids = np.flatnonzero(array("env_ids as a mask", ids, (num_envs,), bool))
    elif ids.dtype.kind not in "iu" and ids.size:
        raise TypeError(f"env_ids must be integers, not {ids.dtype}")
    return ids.astype(np.int64)  # a copy, so that no other thread can change it after it was checked


_KINDS = {
    "body": (mujoco.mjtObj.mjOBJ_BODY, "nbody"),
    "geom": (mujoco.mjtObj.mjOBJ_GEOM, "ngeom"),
    "joint": (mujoco.mjtObj.mjOBJ_JOINT, "njnt"),
    "keyframe": (mujoco.mjtObj.mjOBJ_KEY, "nkey"),
    "sensor": (mujoco.mjtObj.mjOBJ_SENSOR, "nsensor"),
    "site": (mujoco.mjtObj.mjOBJ_SITE, "nsite"),
}


def object_id(model: mujoco.MjModel, kind: str, key: str | int) -> int:
    """The id of a body, geom, joint, keyframe, sensor or site, from its name or id."""
    objtype, size = _KINDS[kind]
    count = getattr(model, size)
    if not isinstance(key, str):
        return integer(f"a {kind} id", key, 0, count - 1)
    found = mujoco.mj_name2id(model, objtype, key) if key else -1
    if found < 0:
        raise unknown(kind, key, (mujoco.mj_id2name(model, objtype, i) for i in range(count)))
    return found


def object_ids(model: mujoco.MjModel, kind: str, keys: Any) -> list[int]:
    """As `object_id`, for a list. A single name counts as a list of one."""
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        keys = [keys]
    return [object_id(model, kind, key) for key in keys]
