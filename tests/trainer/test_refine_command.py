import json
from dataclasses import replace

import mujoco
import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.motion import load_clip, load_extras, save_clip
from gaitscope.motion.trajopt import Physics, Search, audit_plan, load_plan, refine
from gaitscope.motion.trajopt.physics import build_model
from gaitscope.robots import load_robot


def motion(*words):
    return main(["motion", *map(str, words)])


def audit(capsys, *words):
    capsys.readouterr()
    assert motion("audit", *words, "--json") == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


@pytest.fixture(scope="module")
def trots(tmp_path_factory):
    """The files of a generated trot, and of the same refined within half the torque limits."""
    folder = tmp_path_factory.mktemp("trots")
    source, refined = folder / "trot.npz", folder / "refined.npz"
    assert motion("generate", source, "forward=0.8", "seconds=0.6", "--no-preview") == 0
    assert motion("refine", source, refined, "torque=0.5", "threads=2", "--no-preview") == 0
    return source, refined


def test_a_refined_trot_slips_less_and_keeps_its_clock(trots, robot, capsys, tmp_path):
    source, refined = audit(capsys, trots[0]), audit(capsys, trots[1], "--plot", tmp_path / "audit.png")
    assert refined["follows"] and refined["mean_slip"] < 0.5 * source["mean_slip"] and "joints" not in source
    assert (tmp_path / "audit.png").read_bytes().startswith(b"\x89PNG")
    before, after = (load_clip(file, robot) for file in trots)
    np.testing.assert_allclose(after.qpos[::2, :3], before.qpos[:, :3], atol=0.03)
    np.testing.assert_allclose(after.phase[::2], before.phase)
    assert after.command.tolist() == [0.8, 0, 0]


def test_the_stored_torques_produce_the_stored_clip(trots, robot):
    plan = load_plan(trots[1], load_clip(trots[1], robot))
    assert (np.abs(plan.torques) <= 0.5 * robot.torque_limit).all()
    model = build_model(robot, plan.physics)
    data = mujoco.MjData(model)
    for state, torque, following in zip(plan.states[:-1], plan.torques, plan.states[1:], strict=True):
        data.qpos[:], data.qvel[:], data.ctrl[:] = state[: model.nq], state[model.nq :], torque
        mujoco.mj_step(model, data)
        np.testing.assert_allclose(np.r_[data.qpos, data.qvel], following, atol=1e-4)


def test_the_audit_shows_torque_that_slow_motors_do_not_give(trots, robot):
    plan = load_plan(trots[1], load_clip(trots[1], robot))
    driving = np.abs(plan.torques) * (plan.torques * plan.qvel[:-1, 6:] >= 0) / robot.torque_limit
    for speed, excess in ((np.inf, 0), (1e-12, driving.max())):  # the second only brakes
        motors = replace(robot.motors, velocity_limit=np.full(12, speed))
        assert audit_plan(replace(robot, motors=motors), plan).figures["motor_excess"] == pytest.approx(excess)


def test_the_plan_does_not_depend_on_the_threads(trots, robot):
    plan = refine(robot, load_clip(trots[0], robot), Physics(torque=0.5), Search(threads=1))
    assert np.array_equal(plan.torques, load_extras(trots[1])["plan_torques"])


def test_a_clip_that_cannot_be_followed_is_reported_with_where(trots, capsys, tmp_path):
    assert motion("refine", trots[0], tmp_path / "weak.npz", "torque=0.03", "iterations=3") == 1
    message = capsys.readouterr().err
    assert "cannot follow" in message and "too low" in message and "calf" in message
    # It cannot have sunk by a third of its height sooner than a stone would.
    assert np.sqrt(2 * 0.1 / 9.81) < float(message.split(": at ")[1].split()[0]) < 0.4
    assert not list(tmp_path.iterdir())


def test_a_sweep_shows_where_the_plan_breaks_and_plans_again(trots, capsys):
    words = ["friction=[0.9]", "mass=[2.5]", "torque=[0.05]", "--replan", "iterations=6"]
    slippery, heavy, weak = audit(capsys, trots[1], *words)["sweep"]
    assert slippery["holds"] and "replanned" not in slippery
    assert not heavy["holds"] and heavy["replanned"]["holds"]
    assert not weak["holds"] and not weak["replanned"]["holds"] and 0 < weak["time"] < 0.4
    assert motion("audit", trots[1], "--sweep") == 0
    assert "mass × 1.4" in capsys.readouterr().out


def test_bad_input_is_refused(trots, robot, capsys, tmp_path):
    source, refined = trots
    extras = load_extras(refined)
    extras["plan_torques"] = extras["plan_torques"][1:]
    save_clip(load_clip(refined, robot), tmp_path / "damaged.npz", extras, robot)
    for words, message in [
        (["refine", source, source], "would replace"),
        (["refine", source, tmp_path / "out.csv"], "ends in .npz"),
        (["refine", source, "horizon=0.1"], "must not exceed"),
        (["audit", source, "--sweep"], "has no plan"),
        (["audit", refined, "iterations=3"], "add --replan"),
        (["audit", refined, "--plot", tmp_path / "audit.txt"], "not a plot's name"),
        (["audit", tmp_path / "damaged.npz"], "damaged plan (extra_plan_torques)"),
    ]:
        assert motion(*words) == 2
        assert message in capsys.readouterr().err
