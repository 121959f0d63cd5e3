"""What the releases stored opens whole, and behaves as it did. make_stored.py tells how the files were made."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import gaitscope
from gaitscope.motion import load_extras

HERE = Path(__file__).parent
RUNS = [("version_1", f"{name}_run") for name in ("flat", "rough")]
RUNS += [("version_2", run.name) for run in sorted((HERE / "stored" / "version_2").glob("*_run"))]
release_1 = pytest.mark.parametrize("version", ["version_1"])
both_releases = pytest.mark.parametrize("version", ["version_1", "version_2"])


@pytest.mark.parametrize(("version", "run"), RUNS)
def test_a_run_acts_as_it_did_and_so_does_its_export(run, read, stored):
    pytest.importorskip("onnxruntime")
    inputs = stored.get("inputs", {"flat_run": 131, "rough_run": 80})[run]
    np.testing.assert_allclose(read.actions(run, inputs), stored["actions"][run], atol=1e-6)
    read.printed("export", run, "--trust")
    np.testing.assert_allclose(read.actions(f"{run}/policy.onnx", inputs), stored["actions"][run], atol=1e-5)


@pytest.mark.parametrize(("version", "run"), RUNS)
def test_a_run_resumes_with_its_log_settings_and_episodes(run, read, stored):
    curve, settings = read.reward_curve(run), read.settings(run)
    read.printed("train", "--resume", run, "iterations=3", "evaluate=false", "--trust")
    after = read.reward_curve(run)
    assert after[:2] == curve and [step for step, _ in after] == [1, 2, 3]
    del settings["policy"]  # the release stored "mlp" for a user's network too
    assert (settings | {"iterations": 3, "evaluate": False}).items() <= read.settings(run).items()
    if "resumed_reward" in stored:
        # Two of `child_run`'s costs now spare a standing robot that has to step. The release charged it 0.165 for them.
        latest = json.loads(Path(run, "summary.json").read_text())["latest"]
        spared = 0.165 + latest["reward/standing_pose"] + latest["reward/gait_contact"] if run == "child_run" else 0
        released = stored["resumed_reward"][run]
        assert after[2][1] - spared == pytest.approx(released, rel=0.05, abs=1e-3)  # under other noise
    assert gaitscope.load_run(run, trust=True).checkpoint(2)["learner"]["iteration"] == 2


@pytest.mark.parametrize(("version", "iterations"), [("version_1", 4), ("version_2", 3)])
def test_a_resumed_run_moves_its_weights_as_the_release_did(iterations, read, stored):
    before = read.weights("flat_run")
    read.printed("train", "--resume", "flat_run", f"iterations={iterations}", "evaluate=false")
    after, released = read.weights("flat_run"), np.load(f"flat_run_at_{iterations}.npz")
    # The sensors' noise and the pushes are drawn otherwise now, so the two moves are alike but not equal.
    keys = [key for key in released if key.endswith("weight")]
    own, theirs = (np.concatenate([(end[key] - before[key]).ravel() for key in keys]) for end in (after, released))
    assert own @ theirs > 0.7 * np.linalg.norm(own) * np.linalg.norm(theirs)
    assert np.linalg.norm(own) == pytest.approx(np.linalg.norm(theirs), rel=0.25)


@release_1
def test_a_runs_observations_keep_their_layout(read, stored):
    """actions.json is the policy's answer to its robot standing under a command."""
    pytest.importorskip("onnxruntime")
    read.printed("export", "flat_run")
    controller = runpy.run_path(str(HERE / "examples" / "deploy_onnx.py"))["Controller"]("flat_run/policy.onnx")
    upright = {"gyro": np.zeros(3), "gravity": np.array([0, 0, -1.0])}
    controller.act(np.array([0.5, 0.1, -0.2]), upright, controller.pose, np.zeros(12))
    np.testing.assert_allclose(controller.action, json.loads(Path("flat_run/actions.json").read_text()), atol=1e-4)


@release_1
def test_a_runs_module_may_import_the_paths_of_its_time(read, stored):
    Path("flat_run/modules").mkdir()
    source = Path("state_term.py").read_text() + "from gaitscope.tasks import observations as o, state\no.signs(1)\n"
    (copy := Path("flat_run/modules/state_term.py")).write_text(source)
    config = yaml.safe_load((file := Path("flat_run/config.yaml")).read_text()) | {"modules": ["state_term.py"]}
    config["task"]["rewards"]["checked_state"] = 0.5
    file.write_text(yaml.safe_dump(config, sort_keys=False))
    for iterations in (3, 4):  # the second time, the run has today's version
        read.printed("train", "--resume", "flat_run", f"iterations={iterations}", "--trust")
    assert json.loads(Path("flat_run/summary.json").read_text())["latest"]["reward/checked_state"] == pytest.approx(0.5)
    assert copy.read_text() == source


def test_a_stored_config_trains_as_it_did_and_not_by_todays_recipe(read, stored):
    found = read.dotted(yaml.safe_load(read.printed("train", "flat_run/config.yaml", "--print-config")))
    before = read.settings("flat_run")
    assert not any(value for key, value in found.items() if key.startswith("task.rewards.") and key not in before)
    newer = "ppo.optimizer", "ppo.anneal", "network.lead_foot", "task.randomization.push_falls", "task.stride.tempo"
    assert [found[key] for key in newer] == ["adam", 0, False, 0, 1]


@release_1
def test_a_run_evaluates_as_it_did(read, stored, assert_holds):
    found, released = read.as_json("eval", "flat_run"), stored["eval"]
    assert read.dotted(released).keys() <= read.dotted(found).keys()
    # The policy only stands, so rounding does not grow over the ten seconds.
    steady = ("iteration", "walks", "feet", "velocity_rmse", "yaw_rate_rmse", "fall_rate", "duty_factor", "jitter")
    assert_holds(found, {key: released[key] for key in steady}, abs=2e-3)


def test_a_verdict_of_an_earlier_definition_is_kept_but_not_shown(read, stored, assert_holds):
    before, run = Path("goal_run/verdicts.json").read_bytes(), gaitscope.load_run("goal_run", trust=True)
    assert run.verdict() is None and run.summary()["evaluation"]["success_rate"] == stored["eval"]["success_rate"]
    assert_holds(read.as_json("eval", "goal_run", "--trust"), stored["eval"], abs=1e-6)
    assert not run.verdict().passed and Path("goal_run/verdicts.json").read_bytes() == before


def test_a_checkpoint_that_does_not_know_its_run_is_still_told_apart(stored):
    run = gaitscope.load_run("flat_run")
    assert run.checkpoint("kept.pt")["learner"]["iteration"] == 0
    assert run.checkpoint(shutil.copy(run.checkpoints()[2], "last.pt"))["learner"]["iteration"] == 2
    with pytest.raises(gaitscope.InputError, match="another run"):
        run.checkpoint("child_run/checkpoints/iteration_000002.pt")


@pytest.mark.parametrize(("run", "file"), [("flat_run", "policy.onnx"), ("tracking_run", "tracking.onnx")])
def test_an_export_opens_and_todays_says_all_that_it_did(run, file, read, stored):
    pytest.importorskip("onnxruntime")
    np.testing.assert_allclose(read.actions(file, stored["inputs"][run]), stored["actions"][run], atol=1e-5)
    read.printed("export", run)
    then, now = (gaitscope.load_policy(each).description for each in (file, f"{run}/policy.onnx"))
    assert then.keys() <= now.keys() and then["format_version"] == now["format_version"]
    for key in ("joint_names", "default_pose", "kp", "kd", "action_scale", "control_rate", "observation_size"):
        assert now[key] == then[key], key


def test_a_bundle_for_unitrees_runner_keeps_its_files_and_keys(read, stored):
    pytest.importorskip("onnxruntime")
    read.printed(
        "export",
        "flat_run",
        "--for",
        "unitree",
        "--output",
        "today",
        *["--force"] * ("--force" in read.flags("export")),
    )
    assert all(Path("today", file.relative_to("unitree")).exists() for file in Path("unitree").rglob("*"))
    then, now = (yaml.safe_load(Path(each, "params/deploy.yaml").read_text()) for each in ("unitree", "today"))
    assert then.keys() <= now.keys() and then["step_dt"] == now["step_dt"]
    assert sorted(then["stiffness"]) == sorted(now["stiffness"])


@both_releases
def test_a_robot_yaml_gives_the_same_robot(version, read, stored, assert_holds):
    assert_holds(read.robot_values(HERE / "stored" / version / "robot.yaml"), stored["robot"], abs=1e-6)


@both_releases
def test_a_clip_comes_back_bit_for_bit(read, stored, assert_holds):
    (clip, plan), arrays = read.clip_and_plan("clip.npz"), np.load("clip.npz")
    for key in ("name", "fps", "qpos", "joint_names", "phase", "command"):
        np.testing.assert_array_equal(getattr(clip, key), arrays[key], err_msg=key)
    assert plan is None
    assert_holds(read.as_json("motion", "info", "clip.npz"), stored["info"], abs=1e-6)


@both_releases
def test_a_plan_comes_back_and_replays_as_it_did(read, stored, assert_holds):
    (clip, plan), arrays = read.clip_and_plan("plan.npz"), np.load("plan.npz")
    np.testing.assert_array_equal(np.c_[clip.qpos, plan.qvel], arrays["extra_plan_states"])
    for key in ("torques", "gains"):
        np.testing.assert_array_equal(getattr(plan, key), arrays[f"extra_plan_{key}"])
    assert (plan.physics.rate, plan.physics.collisions, plan.physics.torque) == (100, "ground", 0.9)
    assert {f"extra_{key}" for key in load_extras("plan.npz")} == {key for key in arrays if key.startswith("extra_")}
    assert_holds(read.as_json("motion", "audit", "plan.npz"), stored["audit"], rel=1e-3, abs=1e-5)


@both_releases
def test_an_export_and_a_recording_are_diagnosed_as_they_were(read, stored, assert_holds):
    pytest.importorskip("onnxruntime")
    found = read.as_json("diagnose", "policy.onnx", "recording.npz")
    assert_holds(found, stored["diagnose"], rel=1e-3, abs=5e-3)


@both_releases
def test_a_study_reports_as_it_did(read, stored, assert_holds):
    released, table = json.loads(Path("study/report.json").read_text()), Path("study/report.csv").read_text()
    read.printed("report", "study", "--output", "again.html")
    found = json.loads(Path("again.json").read_text())
    assert released.keys() <= found.keys()
    assert_holds(found["arms"], released["arms"], rel=1e-6)
    assert set(table.splitlines()[0].split(",")) <= set(Path("again.csv").read_text().splitlines()[0].split(","))


@both_releases
def test_a_study_goes_on_with_its_stored_settings(version, read, stored):
    finished = {file: file.read_bytes() for file in Path("study").glob("*/seed_0/checkpoints/*")}
    read.printed(*read.MORE_SEEDS)
    assert finished and all(file.read_bytes() == content for file, content in finished.items())
    for arm, curve in stored["second_seed"].items():
        settings = read.settings(HERE / "stored" / version / "study" / arm / "seed_0")
        settings |= {"seed": 1, "run_dir": f"study/{arm}/seed_1"}
        assert settings.items() <= read.settings(f"study/{arm}/seed_1").items()
        np.testing.assert_allclose(read.reward_curve(f"study/{arm}/seed_1"), curve, rtol=0.05)  # under other noise
    assert len(Path("study/report.csv").read_text().splitlines()) == 1 + 4
