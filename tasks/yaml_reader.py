"""YAML as people type it, read strictly: plain values only, no repeated keys, bounded size."""

import re
from pathlib import Path
from typing import Any

import yaml

from .errors import InputError
from .files import existing_file, read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
MAX_NODES = 20_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number, and leaves dates, `1:30` and `010` to the key's own type."""


_RETYPED = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in _RETYPED]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(_RETYPED[1], re.compile(r"^[-+]?(0|[1-9][0-9_]{0,30})$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    _RETYPED[2],
    re.compile(r"^[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$"),
    list("-+0123456789."),
)


def _check_size(text: str, source: str) -> None:
    """Walk the parser's events, which is flat, before anything recursive or exponential is built."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    nodes = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            if anchor:
                sizes[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in opened):
                raise InputError(f"{source}: the alias *{event.anchor} contains itself; write the values out.")
            nodes += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.ScalarEvent):
            nodes += 1
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{source} nests deeper than the limit of {MAX_DEPTH} levels.")
        if nodes > MAX_NODES:
            raise InputError(f"{source} holds more than the limit of {MAX_NODES:,} values, aliases expanded.")


def _check_keys(node: yaml.Node, source: str, prefix: str = "") -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item, source, prefix)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            name = f"{prefix}{key.value}"
            if name in seen:
                raise InputError(f"{source}, line {key.start_mark.line + 1}: '{name}' is given twice; keep one.")
            seen.add(name)
            _check_keys(value, source, f"{name}.")


def parse_yaml(text: str, source: str) -> Any:
    """The plain value that `text` holds. `source` names it in messages."""
    try:
        _check_size(text, source)
        if (root := yaml.compose(text, _Loader)) is not None:
            _check_keys(root, source)
        return yaml.load(text, _Loader)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "indent with spaces" if "\\t" in str(error.problem) else "check indentation, brackets and quotes"
        raise InputError(f"{source}{where} is not valid YAML: {error.problem}; {hint}.") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last three: a wrong explicit tag
        raise InputError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from None


def read_yaml(path: str | Path, what: str) -> dict[str, Any]:
    """The mapping in a YAML file; an empty file is an empty mapping."""
    file = existing_file(path, what, MAX_BYTES)
    content = parse_yaml(read_text(file), str(file))
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{what} {file} must hold `key: value` lines, with a space after each colon.")
    return content or {}
