"""What release 1 (commit 1dd8b8e) promised. These tests use only what it documented, and pass on it too.

Mend the product when one fails. Expected values change only where the release's result was wrong.
"""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
STORED = HERE / "stored" / "version_1"


@pytest.fixture(scope="session")
def read():
    """The functions of readings.py."""
    return SimpleNamespace(**runpy.run_path(str(HERE / "readings.py")))


@pytest.fixture(scope="session")
def expected():
    """What the release computed from its stored files."""
    return json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of the stored files."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
