"""The files in examples/ here are release 2's, byte for byte. Never edit them."""

import filecmp
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent / "examples"
TODAYS = Path(__file__).parents[2] / "examples"
XARM = "cmeel.prefix/share/example-robot-data/robots/xarm_description/urdf/xarm7.urdf"


def copies(name):
    """The released example, and today's if that differs."""
    return [EXAMPLES / name] + [TODAYS / name] * (not filecmp.cmp(EXAMPLES / name, TODAYS / name, shallow=False))


@pytest.fixture
def run_example(monkeypatch, capsys, tmp_path):
    """Run a script as `python` would, in this process, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [*map(str, (name, *words))])
        capsys.readouterr()
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        except SystemExit as stop:
            assert not stop.code
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("script", copies("backflip.py"))
def test_the_quadruped_turns_a_backflip(script, run_example, read):
    figures = json.loads(run_example(script, "quadruped", "--json", "--output", "flip.npz"))
    assert figures["standing"] and figures["net_rotation_deg"] == pytest.approx(-360, abs=10)
    assert figures["flight_time"] == pytest.approx(figures["ballistic_time"], rel=0.1) and figures["flight_time"] > 0.4
    clip, plan = read.clip_and_plan("flip.npz")
    assert plan.torques.shape == (len(clip.qpos) - 1, 12)


@pytest.mark.parametrize("script", copies("identify_masses.py"))
def test_masses_are_identified(script, run_example):
    arms = [file for folder in sys.path if (file := Path(folder, XARM)).is_file()]
    if not arms:
        pytest.skip("example-robot-data is not installed")
    report = run_example(script, arms[0])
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


TINY = ["iterations=1", "num_envs=8", "threads=1", "diagnostics.enabled=false", "evaluate=false", "run_dir=run"]


def test_custom_terms_train(run_example, read):
    read.printed("train", EXAMPLES / "custom_terms.yaml", *TINY, "amp.warm_start=0", "--trust")
    assert json.loads(Path("run/summary.json").read_text())["latest"]["reward/narrow_stance"] < 0
    (gate,) = (array for key, array in read.weights("run").items() if re.match(r"actor.*gate.weight", key))
    assert gate.shape == (192, 3 + 2 + 1 + read.settings("run")["task.history"] * 42)


def test_a_task_of_ones_own_trains(run_example, read):
    read.printed("train", f"modules={EXAMPLES / 'walk_to_goal.py'}", "task.name=walk_to_goal", "task.radius=1", *TINY)
    assert json.loads(Path("run/summary.json").read_text())["latest"]["reward/approach"] > 0
    assert read.settings("run")["task.episode_seconds"] == 6


def test_a_stock_runner_trains(run_example):
    run_example("rsl_rl_runner.py", "--iterations", 1, "--envs", 8, "--log", "stock")
    assert list(Path("stock").glob("model_*.pt"))


def test_the_released_runner_plays_a_new_export_of_a_tracking_run(run_example, read):
    pytest.importorskip("onnxruntime")
    read.printed("export", EXAMPLES.parent / "stored" / "version_2" / "tracking_run", "--output", "policy.onnx")
    robot = TODAYS.parent / "robots" / "models" / "quadruped.xml"
    result = json.loads(run_example("deploy_tracking.py", "policy.onnx", robot))
    assert not result["strayed"] and result["joint_error"] < 0.3
