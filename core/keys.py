"""The settings of a dataclass as a flat table, by dotted key."""

import dataclasses
import math
import types
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from .options import Declaration

_hints = cache(get_type_hints)


@dataclass(frozen=True, kw_only=True)
class Key(Declaration):
    """One setting: its declaration, with what the sections around it add, its type and its default."""

    hint: Any
    default: Any


def all_keys(group: Any) -> dict[str, Key]:
    """Every setting of a dataclass, or of an instance, whose sections and values then count as the defaults."""
    group, keys = group() if isinstance(group, type) else group, {}
    for field in dataclasses.fields(group):
        own, value = field.metadata.get("declaration", Declaration()), getattr(group, field.name)
        if not dataclasses.is_dataclass(value):
            keys[field.name] = Key(**vars(own), hint=_hints(type(group))[field.name], default=value)
            continue
        for name, key in all_keys(value).items():
            outer = {"no_effect": (*own.no_effect, *key.no_effect), "inherited": own.inherited and key.inherited}
            keys[f"{field.name}.{name}"] = dataclasses.replace(key, **outer)
    return keys


def split_key(keys: dict[str, Key], key: str) -> tuple[str, str]:
    """The setting that a dotted key is or lies in, or "" if none; and its entry there, if that is a mapping."""
    setting = key
    while setting and setting not in keys:
        setting = setting.rpartition(".")[0]
    return setting, key[len(setting) + 1 :]


def without_none(hint: Any) -> Any:
    """`X` for the type `X | None`, and any other type as it is."""
    others = set(get_args(hint)) - {type(None)} if get_origin(hint) in (Union, types.UnionType) else set()
    return others.pop() if len(others) == 1 else hint


def is_range(hint: Any) -> bool:
    return get_origin(hint) is tuple and get_args(hint) in ((int, int), (float, float))


def is_supported(hint: Any) -> bool:
    """Whether a setting may have this type."""
    origin, arguments = get_origin(hint := without_none(hint)), get_args(hint)
    if origin is Literal:
        return set(map(type, arguments)) in ({bool}, {int}, {float}, {str})
    if origin is dict:
        return arguments[0] is str and is_supported(arguments[1])
    if origin in (list, tuple):
        return len(set(arguments) - {...}) == 1 and is_supported(arguments[0])
    return hint in (bool, int, float, str, Any)


def allowed_values(hint: Any, low: float = -math.inf, high: float = math.inf) -> str:
    """The values of a type within limits, in words that follow "must be"."""
    if (plain := without_none(hint)) is not hint:
        return f"{allowed_values(plain, low, high)}, or null"
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin is dict:
        return f"a mapping of names to values, each {allowed_values(arguments[1], low, high)}"
    if origin in (list, tuple):
        count = f" of {len(arguments)}" if origin is tuple and ... not in arguments else ""
        shape = "a range [low, high]" if is_range(hint) else f"a list{count}"
        return f"{shape}, each {allowed_values(arguments[0], low, high)}"
    if hint not in (int, float):
        return {bool: "true or false", str: "text"}.get(hint, "a plain value")
    number = "a whole number" if hint is int else "a finite number"
    return number if math.isinf(low) else f"{number}, {allowed_range(low, high)}"


def allowed_range(low: float, high: float) -> str:
    return f"at least {low:.10g}" if math.isinf(high) else f"between {low:.10g} and {high:.10g}"
