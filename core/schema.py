"""Filling a dataclass of settings from plain values, with every value checked once."""

import dataclasses
import math
import types
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .errors import InputError, shown, unknown
from .options import Idle, option, section
from .words import Word

__all__ = ["Key", "all_keys", "build", "option", "section"]

T = TypeVar("T")
_hints = cache(get_type_hints)
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "1": True, "0": False}


@dataclass(frozen=True)
class Key:
    """What was declared about one setting."""

    hint: Any
    default: Any  # MISSING for a list or a mapping
    metadata: Any  # the arguments of `option`
    idle: tuple[Idle, ...]  # its own conditions, and those of the sections around it


def all_keys(group: Any) -> dict[str, Key]:
    """Every setting of a dataclass, or of an instance with the sections that it really has, by dotted key."""
    return dict(_keys(group, "", ()))


def _keys(group: Any, prefix: str, idle: tuple[Idle, ...]) -> Iterator[tuple[str, Key]]:
    is_class = isinstance(group, type)
    hints = _hints(group if is_class else type(group))
    for field in dataclasses.fields(group):
        conditions = (*idle, *field.metadata.get("idle", ()))
        if "choose" in field.metadata:
            inner = _section_class(field) if is_class else getattr(group, field.name)
            yield from _keys(inner, f"{prefix}{field.name}.", conditions)
        else:
            yield prefix + field.name, Key(hints[field.name], field.default, field.metadata, conditions)


def _section_class(field: Any) -> type:
    return type(field.default_factory())


def build(cls: type[T], values: Any, prefix: str = "", known: tuple[str, ...] = ()) -> T:
    """An instance of the dataclass `cls` from nested plain values; what is missing keeps its default.

    `prefix` and `known`, the keys outside `cls`, serve the messages.
    """
    fields = {field.name: field for field in dataclasses.fields(cls)}  # pyright: ignore[reportArgumentType]
    if not isinstance(values, dict):
        example = f"{prefix}{next(iter(fields))}"
        raise InputError(f"'{prefix[:-1]}' is a group of keys, not a value; set one of them, such as '{example}'.")
    known = (*(key for key in known if not key.startswith(prefix)), *(prefix + key for key in all_keys(cls)))
    hints, arguments = _hints(cls), {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if name not in fields:
            while isinstance(value, dict) and value:
                inner, value = next(iter(value.items()))
                key = f"{key}.{inner}"
            page = "docs/config.md" if "robot" in known else ""
            raise unknown("key", key, [full for full in known if full.endswith(f".{name}")] or known, page)
        if "choose" in (metadata := fields[name].metadata):
            value = {} if value is None else value
            choose = metadata["choose"] if isinstance(value, dict) else None
            inner: Any = choose(value) if choose else _section_class(fields[name])
            arguments[name] = build(inner, value, f"{key}.", known)
        else:
            arguments[name] = _convert(value, hints[name], key, metadata)
    return cls(**arguments)


def _convert(value: Any, hint: Any, key: str, limits: Any) -> Any:
    if isinstance(value, Word):
        value = value.read_as(hint, key)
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
    return _number(value, hint, key, limits.get("low", -math.inf), limits.get("high", math.inf))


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
