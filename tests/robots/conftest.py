from pathlib import Path

import pytest

from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN

CASES = Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def case():
    """The path of a file in `cases`, or of a built-in robot."""
    return lambda name: BUILT_IN.get(name, CASES / name)


@pytest.fixture
def edited(case, tmp_path):
    """Load a case after replacing texts in it, given as (old, new) pairs, and under the robot YAML's given lines."""

    def load(name, *changes, yaml=None):
        text, file = case(name).read_text(), tmp_path / case(name).name
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        file.write_text(text)
        if yaml is not None:
            (tmp_path / "robot.yaml").write_text(f"model: {file.name}\n{yaml}\n")
        return load_robot(file if yaml is None else tmp_path / "robot.yaml")

    return load
