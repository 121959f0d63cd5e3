"""`--checkpoint best`, the stored verdicts, and what `export` makes of them. The tests' results are planted."""

import json
import math
import shutil
from pathlib import Path

import pytest

import gaitscope
from gaitscope.cli.main import main
from gaitscope.tasks.velocity import Velocity
from gaitscope.trainer.evaluation import selection
from gaitscope.trainer.store.checkpoints import write_checkpoint
from gaitscope.trainer.store.run import Run
from gaitscope.trainer.store.verdicts import Verdicts

GOAL = Path(__file__).parents[2] / "examples" / "walk_to_goal.py"


def result(iteration=0, rmse=0.1, missed=None, walks=True, steps=True):
    """`missed` counts the failed conditions of the road test; None is for one that did not have it."""
    failures = [{"plant": "loose", "message": "it fell", "condition": "changes", "advice": "wait"}] * (missed or 0)
    road = {"skipped": "the policy does not walk" if missed is None else None, "failures": failures}
    figures = {"velocity_rmse": rmse, "fall_rate": 0.0, "jitter": math.nan, "smoothness": {"jitter/joint_hann": 0.01}}
    verdict = {"roadworthy": missed == 0, "push_margin": 1.5, "latency_margin": 0.04, "road": road}
    return {"iteration": iteration, "walks": walks, "steps": steps, "failures": []} | figures | verdict


@pytest.fixture(scope="module")
def trained(train_tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert train_tiny(folder, "iterations=4", "checkpoint_every=1") == 0
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return Run.open(shutil.copytree(trained, tmp_path / "run"))


def test_the_road_test_outranks_tracking():
    rows = [result(0, 0.01), result(1, 0.2, 0), result(2, 0.05, 3), result(3, 0.15, 1), result(4, 0.1, 0)]
    rows.append(result(5, 0.001, walks=False))
    assert [row["iteration"] for row in selection.in_order(rows)] == [4, 1, 3, 2, 0, 5]


def test_the_measured_margin_outranks_jitter_among_those_that_track_alike():
    figures = [(0.100, 3, 0.001), (0.105, 4, 0.009), (0.105, 4, 0.005), (0.2, 8, 0.001)]
    rows = [
        result(iteration, rmse, 0) | {"transfer_margin": margin, "smoothness": {"jitter/joint_hann": jitter}}
        for iteration, (rmse, margin, jitter) in enumerate(figures)
    ]
    assert [row["iteration"] for row in selection.in_order(rows)] == [2, 1, 0, 3]


def test_best_road_tests_only_the_finalists_and_only_once(run, monkeypatch):
    short = [result(0, 0.3), result(1, 0.05), result(2, 0.2), result(3, 0.2), result(4, 0.01, steps=False)]
    monkeypatch.setattr(selection, "short_trials", lambda *_: short)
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


def test_a_verdict_is_for_one_seed_config_and_robot(run):
    checkpoint = run.checkpoint()
    Verdicts(run.folder).add(checkpoint, result(missed=0))
    assert Verdicts(run.folder).find(checkpoint)["jitter"] is None and not Verdicts(run.folder, 1).find(checkpoint)
    for file in (run.folder / "config.yaml", run.folder / "robot" / "robot.yaml"):
        file.write_text((text := file.read_text()) + "\n")
        assert not Verdicts(run.folder).find(checkpoint)
        file.write_text(text)


def test_the_verdicts_file_is_never_in_the_way(run):
    checkpoint, file, verdicts = run.checkpoint(), run.folder / "verdicts.json", Verdicts(run.folder)
    file.write_text("cut sho")
    assert verdicts.add(checkpoint, result()) == verdicts.find(checkpoint)
    file.write_text(newer := json.dumps(json.loads(file.read_text()) | {"format_version": 2}))
    assert verdicts.add(checkpoint, result()) and not verdicts.find(checkpoint) and file.read_text() == newer
    file.unlink()
    file.mkdir()  # so that it cannot be written
    assert verdicts.find_or_test(checkpoint, result)["walks"]


def test_export_passes_the_stored_verdict_on(run, monkeypatch, capsys):
    def export():
        capsys.readouterr()
        assert main(["export", str(run.folder)]) == 0
        return capsys.readouterr().err, gaitscope.load_policy(run.folder / "policy.onnx").description["road_test"]

    warning, verdict = export()
    assert "has not been road-tested" in warning and verdict is None

    monkeypatch.setattr(Velocity, "describe", lambda *_: "")
    monkeypatch.setattr(Velocity, "test", lambda *_: result(missed=1))
    assert main(["train", "--resume", str(run.folder), "iterations=5", "evaluate=true"]) == 0
    warning, verdict = export()
    assert "not roadworthy" in warning and "loose: it fell" in warning
    assert verdict == {"roadworthy": False, "push_margin": 1.5, "latency_margin": 0.04, "failures": ["loose: it fell"]}

    monkeypatch.setattr(Velocity, "test", lambda *_: result(missed=0))
    assert main(["eval", str(run.folder)]) == 0
    warning, verdict = export()
    assert "road" not in warning and verdict["roadworthy"]


def test_another_task_is_ranked_by_its_success_rate(tmp_path, monkeypatch, capsys):
    words = [f"modules={GOAL}", "task.name=walk_to_goal", "num_envs=8", "ppo.steps=8", "evaluate=false", "iterations=2"]
    assert main(["train", *words, "checkpoint_every=1", "diagnostics.enabled=false", f"run_dir={tmp_path}"]) == 0
    rates = [0.2, 0.95, 0.92]
    monkeypatch.setattr(Run, "test", lambda _, c, s: {"success_rate": rates[c["learner"]["iteration"]], "failures": []})
    capsys.readouterr()
    assert main(["diagnose", str(tmp_path), "--trust"]) == 0
    assert "Iteration 1 comes first" in (text := capsys.readouterr().out) and text.index("92%") < text.index("20%")
    assert gaitscope.load_run(tmp_path, trust=True).checkpoint("best")["learner"]["iteration"] == 1
