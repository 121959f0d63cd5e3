"""The backflip example, really planned, and its plan replayed in plain MuJoCo."""

import json
from pathlib import Path

import pytest

from gaitscope.motion import load_clip
from gaitscope.motion.trajopt import load_plan
from gaitscope.robots import load_robot


def test_the_quadruped_turns_a_backflip(run_python, tmp_path):
    example, file = Path(__file__).parents[2] / "examples" / "backflip.py", tmp_path / "flip.npz"
    done = run_python(example, "quadruped", "--json", "--output", file)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["standing"] and figures["net_rotation_deg"] == pytest.approx(-360, abs=10)
    assert figures["flight_time"] == pytest.approx(figures["ballistic_time"], rel=0.1) and figures["flight_time"] > 0.4
    clip = load_clip(file, load_robot("quadruped"))
    assert load_plan(file, clip).torques.shape == (clip.frames - 1, 12)
