"""A module for a run to store, made of the parts that a script or a notebook registered outside its `modules`."""

import ast
import atexit
import hashlib
import inspect
import linecache
import os
import shutil
import symtable
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, first_line
from ...core.registry import Registry
from .modules import CAPTURED, import_modules, module_name


def capture(used: Sequence[tuple[Registry, str]], modules: Sequence[str]) -> list[str]:
    """`modules`, and a new file if some of the `used` parts, by registry and name, come from none of them.

    That file has been run, so the run trains with exactly what it stores.
    """
    names, statements = [*map(module_name, modules)], {}
    loose = [(registry, name, registry.loose_source(name, names)) for registry, name in used]
    loose = [part for part in loose if part[2] is not None and not _imported_by(names, part[2].__module__)]
    if not loose:
        return list(modules)
    registry, name, _ = loose[0]
    try:
        for registry, name, source in loose:  # noqa: B007  the message below names the one that failed
            _define(source, statements)
        text = "\n\n".join(statements.values()) + "\n"
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="gaitscope-"), ignore_errors=True)
        file = Path(folder, f"captured_{hashlib.sha256(text.encode()).hexdigest()[:8]}.py")
        file.write_bytes(text.encode())
        CAPTURED.add(text.encode())
        import_modules([str(file)])
        for registry, name, _ in loose:
            if registry.own(name, [module_name(str(file))]) is None:
                raise ValueError("no decorator registers it")
    except Exception as error:  # the captured source is the user's, and may raise anything
        raise InputError(
            f"the {registry.kind} '{name}' is defined outside 'modules', and the run cannot store it "
            f"({first_line(error)}); put it in a .py file, and name that in `modules`."
        ) from None
    return [*modules, str(file)]


def _imported_by(modules: Sequence[str], module: str) -> bool:
    """Whether running one of these modules brings in the package of that one."""
    values = [value for name in modules for value in vars(sys.modules[name]).values()]
    homes = [value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "") for value in values]
    return module != "__main__" and module.partition(".")[0] in {str(n).partition(".")[0] for n in (*modules, *homes)}


def _define(source: Any, statements: dict[str, str]) -> None:
    """Add the definition of a function or class, after statements that give it the global names that it uses."""
    if getattr(source, "__closure__", None):
        raise ValueError("it uses variables of the function around it")
    if not _bind(source.__name__, text := _source_text(source), statements):
        return
    space = getattr(source, "__globals__", None) or vars(sys.modules[source.__module__])
    for name in _global_names(symtable.symtable(text, source.__name__, "exec")):
        if name not in space or (value := space[name]) is source:
            continue
        home = getattr(value, "__module__", "") if name == getattr(value, "__name__", "") else ""
        if home and (home == source.__module__ or not _is_installed(home)):
            _define(value, statements)
        else:
            _bind(name, _binding(name, value), statements)
    statements[source.__name__] = statements.pop(source.__name__)


def _bind(name: str, statement: str, statements: dict[str, str]) -> bool:
    """Add the statement that defines a name. Returns whether it is new."""
    new = name not in statements
    if statements.setdefault(name, statement) != statement:
        raise ValueError(f"'{name}' means something else in another part of the run")
    return new


@cache  # a script that trains one run after another may be edited meanwhile
def _source_text(source: Any) -> str:
    """A class is looked up by one of its methods, since `inspect` does not find those of a notebook's cells."""
    for code in (method.__code__ for method in vars(source).values() if inspect.isfunction(method)):
        lines = linecache.getlines(code.co_filename)
        for node in ast.walk(ast.parse("".join(lines))):
            if not isinstance(node, ast.ClassDef) or node.name != source.__name__:
                continue
            if node.lineno <= code.co_firstlineno <= (node.end_lineno or 0):
                start = min(part.lineno for part in (node, *node.decorator_list))
                return textwrap.dedent("".join(lines[start - 1 : node.end_lineno]))
    return textwrap.dedent(inspect.getsource(source))


def _is_installed(module: str) -> bool:
    """Whether a process that starts elsewhere can import it too, unlike a file beside the user's script."""
    top, spec = module.partition(".")[0], getattr(sys.modules.get(module), "__spec__", None)
    beside = PathFinder.find_spec(top, [sys.path[0], os.getcwd()])
    local = top != "gaitscope" and spec and beside and beside.origin == getattr(sys.modules.get(top), "__file__", "")
    return top != "__main__" and bool(spec) and not local


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _global_names(child)


def _binding(name: str, value: Any) -> str:
    """A statement that gives `name` this value: a module, something that can be imported, or plain data."""
    if inspect.ismodule(value) and _is_installed(value.__name__):
        return f"import {value.__name__} as {name}"
    home, own_name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
    if home and own_name and _is_installed(home):
        return f"from {home} import {own_name} as {name}"
    if isinstance(value, np.ndarray | np.generic):
        return f"import numpy\n{name} = numpy.array({value.tolist()!r}, {value.dtype.name!r})[()]"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise ValueError(f"it uses '{name}', which is neither plain data nor installed") from None
    return f"{name} = {value!r}"
