"""tests/release runs these examples as they were released. Today's import from today's paths."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", ["backflip.py", "identify_masses.py"])
def test_an_example_loads(name):
    assert callable(runpy.run_path(str(EXAMPLES / name))["main"])
