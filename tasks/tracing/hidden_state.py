"""Finding what a task or a term changes outside the arrays that have a row per robot, which a trace would freeze."""

import ast
import inspect
import textwrap
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..terms.user_terms import is_built_in
from .graph import Untraceable


def refuse_hidden_state(owners: dict[str, Any], places: Container[tuple[str, str]], step: Callable[[], Any]) -> None:
    """Raise `Untraceable` if anything but `places` changes in a `step`, or is assigned in a user's source.

    A step shows changes by any route, and the source shows those that come later, as a curriculum's do.
    An owner's `DERIVED` attributes are those that each step computes anew.
    """
    before = {part: list(_values(owner)) for part, owner in owners.items()}
    step()
    for part, owner in owners.items():
        changed = [name for name, value in _values(owner) if (name, value) not in before[part]]
        for name in (*changed, *_assigned_later(owner)):
            if (part, name) not in places and name not in getattr(owner, "DERIVED", ()):
                title = getattr(owner, "__name__", type(owner).__name__)
                raise Untraceable(f"{title}'s `{name}` may change, and is not an array with a row for each robot")


def _values(owner: Any) -> Iterator[tuple[str, Any]]:
    """Its attributes, and for a user's also the closures and globals of its functions."""
    values = {}
    for function in () if is_built_in(owner) else (owner, *vars(type(owner)).values()):
        cells = enumerate(getattr(function, "__closure__", None) or ())
        values |= {function.__code__.co_freevars[index]: cell.cell_contents for index, cell in cells}
        values |= {name: x for name, x in getattr(function, "__globals__", {}).items() if name[:2] != "__"}
    return ((name, _summary(value)) for name, value in (*values.items(), *vars(owner).items()))


def _assigned_later(owner: Any) -> Iterator[str]:
    """The attributes and globals that a user's task or term assigns outside its constructor, by its source."""
    members = [item for cls in type(owner).__mro__ for name, item in vars(cls).items() if name != "__init__"]
    for function in filter(inspect.isfunction, [owner, *members]):
        if is_built_in(function):
            continue
        with suppress(OSError, SyntaxError):  # no source
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
                if isinstance(node, ast.Global | ast.Nonlocal):
                    yield from node.names
                if isinstance(getattr(node, "ctx", None), ast.Store):
                    while isinstance(node, ast.Subscript):
                        node = node.value
                    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                        yield node.attr


def _summary(value: Any, depth: int = 3) -> Any:
    """Something that differs once the value has changed."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if depth and isinstance(value, list | tuple | deque | set | dict):
        return [_summary(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)]
    return id(value)
