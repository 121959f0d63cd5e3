"""Runs this folder's tests on the extension in a given build folder. `make sanitize` calls it."""

import importlib.util
import os
import sys
from pathlib import Path

import mujoco  # noqa: F401 (loads the library that the extension needs)
import pytest

if __name__ == "__main__":
    os.environ.pop("LD_PRELOAD", None)  # child processes use the installed extension
    (library,) = Path(sys.argv[1]).resolve().glob("_core*.so")
    spec = importlib.util.spec_from_file_location("gaitscope.sim._core", library)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    # Capturing at the level of sys leaves a sanitizer's report on the terminal.
    sys.exit(pytest.main([str(Path(__file__).parent), "-q", "--capture=sys", *sys.argv[2:]]))
