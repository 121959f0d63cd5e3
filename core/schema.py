"""Typed settings: dataclass fields with a description and a range, filled from plain values and checked once."""

import copy
import dataclasses
import math
import types
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .errors import InputError, shown, unknown

T = TypeVar("T")
_hints = cache(get_type_hints)
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "1": True, "0": False}


def option(default: Any, doc: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """A setting. Numbers, also those inside a list or mapping, must lie in [low, high]."""
    metadata = {"doc": doc, "low": low, "high": high}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def section(cls: type) -> Any:
    """A nested group of settings."""
    return dataclasses.field(default_factory=cls)


def all_keys(cls: type, prefix: str = "") -> dict[str, dataclasses.Field]:
    """Every setting under `cls`, by dotted key."""
    keys, hints = {}, _hints(cls)
    for field in dataclasses.fields(cls):
        if dataclasses.is_dataclass(hints[field.name]):
            keys |= all_keys(hints[field.name], f"{prefix}{field.name}.")
        else:
            keys[prefix + field.name] = field
    return keys


def build(cls: type[T], values: Any, prefix: str = "", root: type | None = None) -> T:
    """An instance of the dataclass `cls` from nested plain values; what is missing keeps its default."""
    root = root or cls
    fields = {field.name: field for field in dataclasses.fields(cls)}  # pyright: ignore[reportArgumentType]
    if not isinstance(values, dict):
        example = f"{prefix}{next(iter(fields))}"
        raise InputError(f"'{prefix[:-1]}' is a group of keys, not a value; set one of them, such as '{example}'.")
    hints, arguments = _hints(cls), {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if name not in fields:
            while isinstance(value, dict) and value:
                inner, value = next(iter(value.items()))
                key = f"{key}.{inner}"
            known = all_keys(root)
            raise unknown("key", key, [full for full in known if full.endswith(f".{name}")] or known)
        if dataclasses.is_dataclass(hints[name]):
            arguments[name] = build(hints[name], {} if value is None else value, f"{key}.", root)
        else:
            arguments[name] = _convert(value, hints[name], key, fields[name].metadata)
    return cls(**arguments)


def _convert(value: Any, hint: Any, key: str, limits: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        nothing = value is None or (value in ("None", "none") and arguments[0] is not str)
        return None if nothing else _convert(value, arguments[0], key, limits)
    if value is None:
        raise InputError(f"'{key}' has no value; give one or leave the key out.")
    if hint is Any:
        return value
    if origin is Literal:
        if value not in arguments:
            raise unknown(f"value of '{key}':", value, arguments)
        return value
    if origin is list:
        items = value if isinstance(value, list | tuple) else [value]
        return [_convert(item, arguments[0], key, limits) for item in items]
    if origin is tuple:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise InputError(f"'{key}' must be a range such as [0.5, 1.5], not {shown(value)}.")
        low, high = (_convert(item, arguments[0], key, limits) for item in value)
        if low > high:
            raise InputError(f"'{key}' must list its lower end first, not {shown(value)}.")
        return low, high
    if origin is dict:
        if not isinstance(value, dict):
            raise InputError(f"'{key}' must map names to values, such as {key}.NAME=1, not {shown(value)}.")
        return {str(name): _convert(item, arguments[1], f"{key}.{name}", limits) for name, item in value.items()}
    if hint is bool:
        if (word := str(value).strip().lower()) not in _WORDS:
            raise InputError(f"'{key}' must be true or false, not {shown(value)}.")
        return _WORDS[word]
    if hint is str:
        if isinstance(value, list | dict | bool | float) or "\0" in str(value):  # 1.10 would become '1.1'
            raise InputError(f"'{key}' must be text, not {shown(value)}; put it in quotes.")
        return str(value)
    return _number(value, hint, key, limits["low"], limits["high"])


def _number(value: Any, kind: type, key: str, low: float, high: float) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        if isinstance(value, str) and "," in value:
            raise InputError(f"'{key}' cannot be {shown(value)}; write decimals with a point, and lists as [1, 2].")
        wanted = "a whole number, such as 4096" if kind is int else "a finite number, such as 0.5 or 1e-3"
        raise InputError(f"'{key}' must be {wanted}, not {shown(value)}.")
    if not low <= number <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:.10g} and {high:.10g}"
        raise InputError(f"'{key}' must be {allowed}, not {shown(value)}.")
    return kind(number)
