"""The user's Python modules, which register terms, networks and tasks."""

import hashlib
import importlib
import importlib.util
import linecache
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ...core.errors import InputError, shown
from ...core.files import existing_file
from ...core.registry import FILE_MODULE
from ..store.migrations.modules import migrated

CAPTURED: set[bytes] = set()  # the files that this process has made of its own script's or notebook's parts


def foreign(entries: Sequence[str]) -> list[str]:
    """Those of a run's `stored_modules` that need trust: all but what this process has written itself."""
    return [entry for entry in entries if not ((file := module_file(entry)) and file.read_bytes() in CAPTURED)]


def require_trust(modules: Any, trust: bool, source: str) -> None:
    if modules and not trust:
        names = ", ".join(map(str, modules if isinstance(modules, list) else [modules]))
        raise InputError(f"{source} names Python code to run ({names}); add --trust if you trust it.")


def stored_modules(run: Path, modules: Sequence[str]) -> list[str]:
    """The entries of a run's `modules`, with the run's own copy in place of each file."""
    return [str(migrated(run / "modules" / Path(name).name)) if str(name).endswith(".py") else name for name in modules]


def module_file(name: str) -> Path | None:
    """The file of an entry of `modules`, or None if it names an importable module."""
    return existing_file(name, "module", 2**24) if name.endswith(".py") else None


def module_name(name: str) -> str:
    """The `__name__` under which an entry of `modules` runs. Files of one name but other contents are kept apart."""
    if (file := module_file(name)) is None:
        return name
    return f"{FILE_MODULE}{file.stem}_{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"


def import_modules(modules: Sequence[str]) -> None:
    """Run the user's modules, which register their terms, networks and tasks."""
    files = [Path(name).name for name in modules if name.endswith(".py")]
    if len(set(files)) < len(files):
        raise InputError("two files in 'modules' have the same name, and a run stores them side by side; rename one.")
    for name in modules:
        if file := module_file(name):
            _run_file(file, module_name(name))
            continue
        try:
            importlib.import_module(name)
        except (ModuleNotFoundError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot import {shown(name)} of 'modules' ({error}); give the path of its .py file."
            ) from None


def _run_file(file: Path, name: str) -> None:
    """From the source, since Python's cached bytecode misses an edit that keeps the file's size and second."""
    source = importlib.util.decode_source(file.read_bytes())
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    linecache.cache[str(file)] = len(source), None, source.splitlines(keepends=True), str(file)  # what has run
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except ModuleNotFoundError as error:
        raise InputError(f"{file} imports '{error.name}'; install that, or add its folder to PYTHONPATH.") from None
