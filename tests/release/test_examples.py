"""The files in examples/ here are release 1's, byte for byte. Never edit them."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent / "examples"
XARM = "cmeel.prefix/share/example-robot-data/robots/xarm_description/urdf/xarm7.urdf"


@pytest.fixture
def run_example(monkeypatch, capsys, tmp_path):
    """Run a script as `python` would, in this process, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        capsys.readouterr()
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        except SystemExit as stop:
            assert not stop.code
        return capsys.readouterr().out

    return run


def test_the_quadruped_turns_a_backflip(run_example, read):
    figures = json.loads(run_example("backflip.py", "quadruped", "--json", "--output", "flip.npz"))
    assert figures["standing"] and figures["net_rotation_deg"] == pytest.approx(-360, abs=10)
    assert figures["flight_time"] == pytest.approx(figures["ballistic_time"], rel=0.1) and figures["flight_time"] > 0.4
    clip, plan = read.clip_and_plan("flip.npz")
    assert plan.torques.shape == (len(clip.qpos) - 1, 12)


def test_masses_are_identified(run_example):
    arms = [file for folder in sys.path if (file := Path(folder, XARM)).is_file()]
    if not arms:
        pytest.skip("example-robot-data is not installed")
    report = run_example("identify_masses.py", arms[0])
    assert "not identifiable from these torques: link_base, link1\n" in report
    assert float(re.search(r"mean error over 5 seeds: ([\d.]+)%", report)[1]) < 1


def test_the_released_runner_walks_a_new_export_of_the_spine_quadruped(run_example, read):
    pytest.importorskip("onnxruntime")
    robot, quick = EXAMPLES / "spine_quadruped.xml", ["iterations=1", "evaluate=false", "diagnostics.enabled=false"]
    read.printed("train", f"robot={robot}", *quick, "threads=1", "run_dir=run")
    read.printed("export", "run")
    result = json.loads(run_example("deploy_onnx.py", "run/policy.onnx", robot, "--command", 0.5, 0, 0, "--seconds", 4))
    assert not result["fell"]
    np.testing.assert_allclose(result["velocity"], [0.5, 0, 0], atol=0.2)


def test_custom_terms_train_and_see_the_released_state(run_python, read, tmp_path):
    """In a new process, since what a module registers stays registered."""
    modules = f"modules=[{EXAMPLES / 'custom_terms.py'},{EXAMPLES.parent / 'state_term.py'}]"
    words = [modules, "task.rewards.checked_state=0.5", "iterations=1", "num_envs=8", "amp.warm_start=0"]
    words += ["evaluate=false", "diagnostics.enabled=false", "run_dir=run", "--trust"]
    done = run_python("-B", "-m", "gaitscope.trainer", "train", EXAMPLES / "custom_terms.yaml", *words, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    latest = json.loads((tmp_path / "run" / "summary.json").read_text())["latest"]
    assert latest["reward/narrow_stance"] < 0 and latest["reward/checked_state"] == pytest.approx(0.5)
    (gate,) = (array for key, array in read.weights(tmp_path / "run").items() if re.match(r"actor.*gate.weight", key))
    assert gate.shape == (192, 3 + 2 + 1 + read.settings(tmp_path / "run")["task.history"] * 42)
