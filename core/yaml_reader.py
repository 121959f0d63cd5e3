"""YAML as people type it, read strictly: plain values only, no repeated keys, bounded size."""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from .errors import InputError, shown
from .files import existing_file, read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
MAX_NODES = 20_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` and `4_096` as numbers, and leaves dates, `1:30`, `010` and `2026_01` to the key's own type."""


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only `_Loader` would take for a number."""


_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"^[-+]?(0|[1-9][0-9]{0,30}|[1-9][0-9]{0,2}(_[0-9]{3}){1,9})$",
    "float": r"^[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$",
}
_PLAIN = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")}
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _name, _pattern in _NUMBERS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _name, re.compile(_pattern), list("-+0123456789."))
_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence(_TAG + "seq", items, flow_style=True))


def _check_size(text: str, source: str) -> None:
    """Walk the parser's events, which is flat, before anything recursive or exponential is built."""
    anchored: dict[str | None, tuple[int, int]] = {}  # size and depth
    opened: list[tuple[str | None, int]] = []
    depths, nodes = [0], 0  # for the document and each open collection, how deep it goes so far
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            depths.append(0)
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), depths.pop() + 1
            anchored[anchor], depths[-1] = (nodes - before, depth), max(depths[-1], depth)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in opened):
                raise InputError(f"{source}: the alias *{event.anchor} contains itself; write the values out.")
            size, depth = anchored.get(event.anchor, (1, 0))
            nodes, depths[-1] = nodes + size, max(depths[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1 + len(event.value) // 256, 0  # long text counts as many values
            nodes += anchored[event.anchor][0]
        if len(opened) + depths[-1] > MAX_DEPTH:
            raise InputError(f"{source} nests deeper than the limit of {MAX_DEPTH} levels.")
        if nodes > MAX_NODES:
            raise InputError(f"{source} holds more than the limit of {MAX_NODES:,} values, aliases expanded.")


def _check_nodes(node: yaml.Node, source: str, prefix: str = "") -> None:
    if node.tag not in _PLAIN:
        tag = shown(node.tag.replace(_TAG, "!!"))
        raise InputError(f"{source}, line {node.start_mark.line + 1}: the tag {tag} is not read; write a plain value.")
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_nodes(item, source, prefix)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{source}, line {key.start_mark.line + 1}: a key must be a name; check the brackets.")
            _check_nodes(key, source)
            name = f"{prefix}{key.value}"
            if name in seen:
                raise InputError(f"{source}, line {key.start_mark.line + 1}: {shown(name)} is given twice; keep one.")
            seen.add(name)
            _check_nodes(value, source, f"{name}.")


def parse_yaml(text: str, source: str) -> Any:
    """The plain value that `text` holds. `source` names it in messages."""
    try:
        _check_size(text, source)
        if (root := yaml.compose(text, _Loader)) is not None:
            _check_nodes(root, source)
        return None if root is None else _Loader("").construct_document(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "use spaces, not tabs" if "\\t" in str(error.problem) else "check indentation, brackets and quotes"
        if "double-quoted" in str(error.context) and "escape" in str(error.problem):
            hint = "put a path with backslashes in single quotes"
        raise InputError(f"{source}{where} is not valid YAML: {error.problem}; {hint}.") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:  # the last three: a wrong explicit tag
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())[:200]}.") from None


def dump_yaml(content: Any) -> str:
    """Text from which `parse_yaml` gives `content` back: mappings as blocks, and lists on one line."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def read_yaml(path: str | Path, what: str) -> dict[str, Any]:
    """The mapping in a YAML file; an empty file is an empty mapping."""
    file = existing_file(path, what, MAX_BYTES)
    # Text that was copied from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)(?:^|(?<=:))[ \xa0]+", lambda blanks: " " * len(blanks[0]), read_text(file))
    content = parse_yaml(text, str(file))
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{what} {file} must hold `key: value` lines, with a space after each colon.")
    return content or {}
