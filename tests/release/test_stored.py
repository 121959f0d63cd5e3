"""What release 1 stored opens whole, and behaves as it did. make_stored.py tells how the files were made."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from gaitscope.tasks.motion import load_extras

HERE = Path(__file__).parent
pytestmark = pytest.mark.usefixtures("stored")


@pytest.fixture
def assert_holds(read):
    """Every value of the release's nested result is in today's, which may have more. Remarks may be reworded."""

    def check(found, released, **tolerance):
        found = read.dotted(found)
        for key, value in read.dotted(released).items():
            assert key in found
            if key in ("notes", "messages"):
                continue
            if np.asarray(value).dtype.kind == "f":
                assert np.asarray(found[key]) == pytest.approx(np.asarray(value), **tolerance), key
            else:
                assert found[key] == value, key

    return check


@pytest.mark.parametrize(("run", "inputs"), [("flat_run", 131), ("rough_run", 80)])
def test_a_run_acts_as_it_did_and_so_does_its_export(run, inputs, read, expected):
    np.testing.assert_allclose(read.actions(run, inputs), expected["actions"][run], atol=1e-6)
    onnxruntime = pytest.importorskip("onnxruntime")
    read.printed("export", run)
    obs = np.sin(np.arange(2 * inputs, dtype=np.float32)).reshape(2, inputs) / 4
    (actions,) = onnxruntime.InferenceSession(f"{run}/policy.onnx").run(["action"], {"obs": obs})
    np.testing.assert_allclose(actions, expected["actions"][run], atol=1e-5)


def test_a_runs_observations_keep_their_layout(read):
    """actions.json is the policy's answer to its robot standing under a command."""
    pytest.importorskip("onnxruntime")
    read.printed("export", "flat_run")
    controller = runpy.run_path(str(HERE / "examples" / "deploy_onnx.py"))["Controller"]("flat_run/policy.onnx")
    upright = {"gyro": np.zeros(3), "gravity": np.array([0, 0, -1.0])}
    controller.act(np.array([0.5, 0.1, -0.2]), upright, controller.pose, np.zeros(12))
    np.testing.assert_allclose(controller.action, json.loads(Path("flat_run/actions.json").read_text()), atol=1e-4)


def test_a_run_evaluates_as_it_did(read, expected, assert_holds):
    found, released = read.as_json("eval", "flat_run"), expected["eval"]
    assert read.dotted(released).keys() <= read.dotted(found).keys()
    # The policy only stands, so rounding does not grow over the ten seconds.
    steady = ("iteration", "walks", "feet", "velocity_rmse", "yaw_rate_rmse", "fall_rate", "duty_factor", "jitter")
    assert_holds(found, {key: released[key] for key in steady}, abs=2e-3)


@pytest.mark.parametrize("run", ["flat_run", "rough_run"])
def test_a_run_resumes_with_its_log_and_settings(run, read):
    curve, settings = read.reward_curve(run), read.settings(run)
    read.printed("train", "--resume", run, "iterations=3")
    after = read.reward_curve(run)
    assert after[:2] == curve and [step for step, _ in after] == [1, 2, 3]
    assert (settings | {"iterations": 3}).items() <= read.settings(run).items()


def test_a_resumed_run_ends_with_the_releases_weights(read):
    before = read.weights("flat_run")
    read.printed("train", "--resume", "flat_run", "iterations=4")
    after, released = read.weights("flat_run"), np.load("flat_run_at_4.npz")
    for key in released:
        np.testing.assert_allclose(after[key], released[key], rtol=1e-4, atol=1e-5, err_msg=key)
    assert all(np.abs(released[key] - before[key]).max() > 1e-4 for key in released if key.endswith("weight"))


def test_a_robot_yaml_gives_the_same_robot(read, expected, assert_holds):
    assert_holds(read.robot_values(HERE / "stored" / "version_1" / "robot.yaml"), expected["robot"], abs=1e-6)


def test_a_clip_comes_back_bit_for_bit(read, expected, assert_holds):
    (clip, plan), arrays = read.clip_and_plan("clip.npz"), np.load("clip.npz")
    for key in ("name", "fps", "qpos", "joint_names", "phase", "command"):
        np.testing.assert_array_equal(getattr(clip, key), arrays[key], err_msg=key)
    assert plan is None
    assert_holds(read.as_json("motion", "info", "clip.npz"), expected["info"], abs=1e-6)


def test_a_plan_comes_back_and_replays_as_it_did(read, expected, assert_holds):
    (clip, plan), arrays = read.clip_and_plan("plan.npz"), np.load("plan.npz")
    np.testing.assert_array_equal(np.c_[clip.qpos, plan.qvel], arrays["extra_plan_states"])
    for key in ("torques", "gains"):
        np.testing.assert_array_equal(getattr(plan, key), arrays[f"extra_plan_{key}"])
    assert (plan.physics.rate, plan.physics.collisions, plan.physics.torque) == (100, "ground", 0.9)
    assert {f"extra_{key}" for key in load_extras("plan.npz")} == {key for key in arrays if key.startswith("extra_")}
    assert_holds(read.as_json("motion", "audit", "plan.npz"), expected["audit"], rel=1e-3, abs=1e-5)


def test_an_export_and_a_recording_are_diagnosed_as_they_were(read, expected, assert_holds):
    pytest.importorskip("onnxruntime")
    assert_holds(read.as_json("diagnose", "policy.onnx", "recording.npz"), expected["diagnose"], rel=1e-3, abs=5e-3)


def test_a_study_reports_as_it_did(read, assert_holds):
    released, table = json.loads(Path("study/report.json").read_text()), Path("study/report.csv").read_text()
    read.printed("report", "study", "--output", "again.html")
    found = json.loads(Path("again.json").read_text())
    assert released.keys() <= found.keys()
    assert_holds(found["arms"], released["arms"], rel=1e-6)
    assert set(table.splitlines()[0].split(",")) <= set(Path("again.csv").read_text().splitlines()[0].split(","))


def test_a_study_goes_on_with_its_stored_settings(read, expected):
    finished = {file: file.read_bytes() for file in Path("study").glob("*/seed_0/checkpoints/*")}
    read.printed(*read.MORE_SEEDS)
    assert finished and all(file.read_bytes() == content for file, content in finished.items())
    for arm, curve in expected["second_seed"].items():
        settings = read.settings(HERE / "stored" / "version_1" / "study" / arm / "seed_0")
        settings |= {"seed": 1, "run_dir": f"study/{arm}/seed_1"}
        assert settings.items() <= read.settings(f"study/{arm}/seed_1").items()
        np.testing.assert_allclose(read.reward_curve(f"study/{arm}/seed_1"), curve, rtol=1e-3)
    assert len(Path("study/report.csv").read_text().splitlines()) == 1 + 4
