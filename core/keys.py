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
    """Every setting of a dataclass, or of an instance with the sections that it really has."""
    group, keys = group() if isinstance(group, type) else group, {}
    for field in dataclasses.fields(group):
        own = field.metadata.get("declaration", Declaration())
        if "section" not in field.metadata:
            default = field.default_factory() if callable(field.default_factory) else field.default
            keys[field.name] = Key(**vars(own), hint=_hints(type(group))[field.name], default=default)
            continue
        for name, key in all_keys(getattr(group, field.name)).items():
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
    return get_args(hint)[0] if get_origin(hint) in (Union, types.UnionType) else hint


def allowed_values(hint: Any, low: float = -math.inf, high: float = math.inf) -> str:
    """The values of a type within limits, in words that follow "must be"."""
    if (plain := without_none(hint)) is not hint:
        return f"{allowed_values(plain, low, high)}, or null"
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin in (list, tuple, dict):
        shape = {list: "a list", tuple: "a range [low, high]", dict: "a mapping of names to values"}[origin]
        return f"{shape}, each {allowed_values(arguments[0 if origin is tuple else -1], low, high)}"
    if hint not in (int, float):
        return {bool: "true or false", str: "text"}.get(hint, "a plain value")
    number = "a whole number" if hint is int else "a finite number"
    return number if math.isinf(low) else f"{number}, {allowed_range(low, high)}"


def allowed_range(low: float, high: float) -> str:
    return f"at least {low:.10g}" if math.isinf(high) else f"between {low:.10g} and {high:.10g}"
