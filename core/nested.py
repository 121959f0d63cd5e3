"""Settings as nested mappings of plain values, and as dotted keys."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .errors import InputError, shown
from .yaml_reader import MAX_DEPTH

Settings = dict[str, Any]


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def nest(pairs: Iterable[tuple[str, Any]]) -> Settings:
    """Dotted keys as nested mappings."""
    settings: Settings = {}
    for key, value in pairs:
        *groups, name = key.split(".")
        if len(groups) >= MAX_DEPTH:
            raise InputError(f"the key {shown(key)} nests deeper than the limit of {MAX_DEPTH} levels.")
        node = settings
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise InputError(f"{shown(key)} is set, and so is {shown(group)} as a whole; keep one.")
        if name in node:
            raise InputError(f"{shown(key)} is given twice; keep one.")
        node[name] = value
    return settings


def merge(*layers: Any) -> Settings:
    """A copy of all layers in one. Later ones win; mappings are merged by name, and lists are replaced."""
    merged: Settings = {}
    for layer in layers:
        for name, value in as_settings(layer).items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both else value
    return merged


def as_settings(value: Any) -> Any:
    """A copy in plain values: mappings for dataclasses, text for keys and paths, and lists for tuples."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(name): as_settings(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [as_settings(item) for item in value]
    if tolist := getattr(value, "tolist", None):  # NumPy's numbers and arrays
        return tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
