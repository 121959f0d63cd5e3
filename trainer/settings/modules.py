"""The user's Python modules, which register terms, networks and tasks."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError, shown
from ...core.files import existing_file


def require_trust(modules: Sequence[str], trust: bool, source: str) -> None:
    if modules and not trust:
        raise InputError(f"{source} names Python code to run ({', '.join(modules)}); add --trust if you trust it.")


def module_file(name: str) -> Path | None:
    """The file of an entry of `modules`, or None if it names an importable module."""
    return existing_file(name, "module", 2**24) if name.endswith(".py") else None


def module_name(name: str) -> str:
    """The `__name__` under which an entry of `modules` runs. Files of one name but other contents are kept apart."""
    if (file := module_file(name)) is None:
        return name
    return f"gaitscope_user_{file.stem}_{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"


def import_modules(modules: Sequence[str]) -> None:
    """Run the user's modules, which register their terms, networks and tasks."""
    files = [Path(name).name for name in modules if name.endswith(".py")]
    if len(set(files)) < len(files):
        raise InputError("two files in 'modules' have the same name, and a run stores them side by side; rename one.")
    for name in modules:
        if (file := module_file(name)) is None:
            try:
                importlib.import_module(name)
            except (ModuleNotFoundError, TypeError, ValueError) as error:
                raise InputError(
                    f"cannot import {shown(name)} of 'modules' ({error}); give the path of its .py file."
                ) from None
            continue
        spec = importlib.util.spec_from_file_location(module_name(name), file)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
