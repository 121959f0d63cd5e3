"""What the releases promised: all that release 1 or 2 stored opens, and programs that follow release 2's docs run.

Mend the product when one of these tests fails. Expected values change only where the release's result was wrong.
"""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def read():
    """The functions of readings.py."""
    return SimpleNamespace(**runpy.run_path(str(HERE / "readings.py")))


@pytest.fixture
def version():
    """The folder of stored files. A test may take this as a parameter."""
    return "version_2"


@pytest.fixture
def stored(version, tmp_path, monkeypatch):
    """Work in a copy of the stored files. Gives what the release computed from them."""
    monkeypatch.chdir(shutil.copytree(HERE / "stored" / version, tmp_path / "stored"))
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def assert_holds(read):
    """Every value of the release's nested result is in today's, which may have more. Remarks may be reworded."""

    def check(found, released, **tolerance):
        found = read.dotted(found)
        for key, value in read.dotted(released).items():
            assert key in found
            if key in ("notes", "messages", "failures"):
                continue
            if np.asarray(value).dtype.kind == "f":
                assert np.asarray(found[key]) == pytest.approx(np.asarray(value), **tolerance), key
            else:
                assert found[key] == value, key

    return check
