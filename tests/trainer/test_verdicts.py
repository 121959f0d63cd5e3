"""Verdicts, a run's identity and `--checkpoint best`. Most results of tests are planted."""

import math
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gaitscope
from gaitscope.cli.main import main
from gaitscope.tasks.velocity import Velocity
from gaitscope.trainer.run import Run
from gaitscope.trainer.store import verdicts
from gaitscope.trainer.store.checkpoints import write_checkpoint
from gaitscope.trainer.training import train_like

GOAL = Path(__file__).parents[2] / "examples" / "walk_to_goal.py"


def result(iteration=0, rmse=0.1, missed=None, walks=True, steps=True):
    """`missed` counts the failed conditions of the road test; None is for one that did not have it."""
    failures = [{"plant": "loose", "message": "it fell", "condition": "changes", "advice": "wait"}] * (missed or 0)
    road = {"skipped": "the policy does not walk" if missed is None else None, "failures": failures}
    figures = {"velocity_rmse": rmse, "fall_rate": 0.0, "jitter": math.nan, "chatter": 0.01}
    verdict = {"roadworthy": missed == 0, "push_margin": 1.5, "latency_margin": 0.04, "road": road}
    return {"iteration": iteration, "walks": walks, "steps": steps, "failures": []} | figures | verdict


@pytest.fixture(scope="module")
def trained(train_tiny, tmp_path_factory, trot_clip):
    folder = tmp_path_factory.mktemp("run")
    assert train_tiny(folder, "iterations=4", "checkpoint_every=1", f"amp.clips={trot_clip}") == 0
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return Run.open(shutil.copytree(trained, tmp_path / "run"))


def test_the_road_test_outranks_tracking():
    rows = [result(0, 0.01), result(1, 0.2, 0), result(2, 0.05, 3), result(3, 0.15, 1), result(4, 0.1, 0)]
    rows.append(result(5, 0.001, walks=False))
    assert [row["iteration"] for row in Velocity.rank(rows)] == [4, 1, 3, 2, 0, 5]


def test_the_measured_margin_outranks_chatter_among_those_that_track_alike():
    figures = [(0.100, 3, 0.001), (0.105, 4, 0.009), (0.105, 4, 0.005), (0.2, 8, 0.001)]
    rows = [
        result(iteration, rmse, 0) | {"transfer_margin": margin, "chatter": chatter}
        for iteration, (rmse, margin, chatter) in enumerate(figures)
    ]
    assert [row["iteration"] for row in Velocity.rank(rows)] == [2, 1, 0, 3]


def test_best_road_tests_only_the_finalists_and_only_once(run, monkeypatch):
    short = [result(0, 0.3), result(1, 0.05), result(2, 0.2), result(3, 0.2), result(4, 0.01, steps=False)]
    monkeypatch.setattr(Velocity, "short_trial", lambda *_: short.pop(0) if short else result(2, 0.2))
    missed, asked = {1: 2, 2: 0, 3: 1}, []

    def test(self, checkpoint, seed):
        asked.append(iteration := checkpoint["learner"]["iteration"])
        return result(iteration, missed=missed[iteration])

    monkeypatch.setattr(Run, "test", test)
    assert [run.checkpoint("best")["learner"]["iteration"] for _ in range(2)] == [2, 2] and sorted(asked) == [1, 2, 3]

    rewritten = run.checkpoint(2)
    rewritten["learner"]["actor_state_dict"] = run.checkpoint(0)["learner"]["actor_state_dict"]
    write_checkpoint(run.checkpoints()[2], rewritten)
    missed[2] = 5
    assert run.checkpoint("best")["learner"]["iteration"] == 3 and asked[3:] == [2]


def test_best_finds_the_one_checkpoint_that_walks_wherever_it_is(walking_run, tmp_path):
    run = Run.open(shutil.copytree(walking_run.folder, tmp_path / "run"))
    walker, limp = run.checkpoint(), run.checkpoint()
    for file in run.checkpoints().values():
        file.unlink()
    for name, weights in limp["learner"]["actor_state_dict"].items():
        if name.endswith(("weight", "bias")):
            weights.zero_()
    for iteration, state in enumerate([limp, walker, limp]):
        state["learner"]["iteration"], state["rewards"] = iteration, {0: 1.0, 1: 0.0, 2: 1.0}
        write_checkpoint(run.checkpoint_folder / f"iteration_{iteration:06d}.pt", state)
    assert run.checkpoint("best")["learner"]["iteration"] == 1


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def test_a_verdict_gives_every_reason(run):
    assert run.verdict() is None
    run.record(run.checkpoint(), result(missed=1) | {"failures": ["it limps"], "count": np.int64(3)})
    verdict = Run.open(run.folder).verdict(4)
    assert not verdict.passed and verdict.failures == ["it limps", "loose: it fell"]
    assert (verdict.iteration, verdict.figures["jitter"], verdict.figures["count"]) == (4, None, 3)
    assert run.record(run.checkpoint(), result(missed=0)).passed and not run.record(run.checkpoint(), result()).passed


@pytest.mark.parametrize("change", ["seed", "weights", "robot", "clips", "settings", "definition", "gone"])
def test_a_verdict_is_of_exactly_what_was_tested(run, change, monkeypatch):
    run.record(run.checkpoint(), result(missed=0))
    if change == "weights":
        state = run.checkpoint()
        state["learner"]["actor_state_dict"] = run.checkpoint(0)["learner"]["actor_state_dict"]
        write_checkpoint(run.checkpoints()[4], state)
    elif change == "robot":
        edit(run.folder / "robot" / "robot.yaml", "FL_hip_joint: 0.0", "FL_hip_joint: 0.1")
    elif change == "clips":
        shutil.copy(run.folder / "clips" / "0000.npz", run.folder / "clips" / "0001.npz")
    elif change == "settings":
        edit(run.folder / "config.yaml", "control_rate: 50.0", "control_rate: 100.0")
    elif change == "definition":
        monkeypatch.setattr(verdicts, "TEST_DEFINITION", verdicts.TEST_DEFINITION + 1)
    elif change == "gone":
        shutil.rmtree(run.checkpoint_folder)
    assert Run.open(run.folder).verdict(seed=int(change == "seed")) is None


def test_a_verdict_is_filed_under_the_robot_that_was_loaded(run, capsys):
    file = run.folder / "robot" / "robot.yaml"
    before, _ = file.read_text(), run.robot
    edit(file, "FL_hip_joint: 0.0", "FL_hip_joint: 0.1")
    run.record(run.checkpoint(), result(missed=0))
    assert Run.open(run.folder).verdict() is None
    assert "edited since iteration_000004.pt was trained, in: robot" in capsys.readouterr().err
    file.write_text(f"# as it was\n{before}")
    assert Run.open(run.folder).verdict().passed


def test_a_verdict_needs_no_user_code_and_expires_with_an_installed_module(train_tiny, tmp_path, monkeypatch):
    (tmp_path / "lab_terms").mkdir()
    (source := tmp_path / "lab_terms" / "legs.py").write_text("WEIGHT = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert train_tiny(tmp_path / "run", "modules=lab_terms.legs", "amp.weight=0", "diagnostics.enabled=false") == 0
    run = gaitscope.load_run(tmp_path / "run", trust=True)
    run.record(run.checkpoint(), result(missed=0))
    del sys.modules["lab_terms.legs"], sys.modules["lab_terms"]
    assert Run.open(run.folder).verdict().passed and "lab_terms" not in sys.modules
    source.write_text("WEIGHT = 2\n")
    assert Run.open(run.folder).verdict() is None


def test_a_verdict_outlasts_moving_resuming_and_other_tests(run, tmp_path):
    state = run.checkpoint()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: run.record(state, result(missed=0), seed), range(250)))
    moved = run.folder.rename(tmp_path / "moved")
    assert main(["train", "--resume", str(moved), "iterations=5", "ppo.epochs=1", "task.rewards.torque=0"]) == 0
    run = Run.open(moved)
    assert run.robot and run.verdict() is None and run.verdict(4).passed
    assert all(run.verdict(state, seed) for seed in range(250))


def test_a_verdict_that_is_damaged_or_cannot_be_stored_is_tested_again(run, monkeypatch):
    monkeypatch.setattr(Velocity, "test", lambda *_: result(missed=0))
    assert run.tested().passed
    (file,) = (run.folder / "verdicts").iterdir()
    file.write_text("cut sho")
    assert run.verdict() is None and run.tested() == run.verdict()
    shutil.rmtree(file.parent)
    file.parent.touch()
    assert run.tested().passed


def test_a_checkpoint_knows_its_run(run, tmp_path, capsys):
    train_like(run, {"seed": 1, "iterations": 1, "run_dir": str(tmp_path / "other")})
    other = Run.open(tmp_path / "other")
    assert run.identity.differences(other.identity) == ["seed", "iterations"]
    assert main(["export", str(run.folder), "--checkpoint", str(other.checkpoints()[1])]) == 2
    assert "checkpoint of another run" in capsys.readouterr().err and not (run.folder / "policy.onnx").exists()
    assert run.checkpoint(shutil.copy(run.checkpoints()[3], tmp_path / "keep.pt"))["learner"]["iteration"] == 3
    shutil.copy(other.checkpoints()[1], run.checkpoint_folder)
    with pytest.raises(gaitscope.InputError, match="another run"):
        run.checkpoint(1)


def test_a_run_keeps_its_folder_when_the_working_directory_changes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded = gaitscope.load_run("run")
    assert loaded.folder == Path("run")
    shutil.copytree("run", "elsewhere/run", ignore=shutil.ignore_patterns("iteration_000004.pt"))
    os.chdir("elsewhere")
    assert loaded.checkpoint()["learner"]["iteration"] == 4


def test_another_task_is_ranked_by_its_success_rate(tmp_path, monkeypatch, capsys):
    words = [f"modules={GOAL}", "task.name=walk_to_goal", "num_envs=8", "ppo.steps=8", "evaluate=false", "iterations=2"]
    assert main(["train", *words, "checkpoint_every=1", "diagnostics.enabled=false", f"run_dir={tmp_path}"]) == 0
    rates = [0.2, 0.95, 0.92]
    monkeypatch.setattr(Run, "test", lambda _, c, s: {"success_rate": rates[c["learner"]["iteration"]], "failures": []})
    capsys.readouterr()
    assert main(["diagnose", str(tmp_path), "--trust"]) == 0
    assert "Iteration 1 comes first" in (text := capsys.readouterr().out) and text.index("92%") < text.index("20%")
    assert gaitscope.load_run(tmp_path, trust=True).checkpoint("best")["learner"]["iteration"] == 1
