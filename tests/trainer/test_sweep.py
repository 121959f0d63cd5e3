"""`eval --sweep` and its pictures."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gaitscope.cli.main import main
from gaitscope.robots import load_robot
from gaitscope.tasks.environment import Env
from gaitscope.tasks.velocity import road_test
from gaitscope.trainer.evaluation.sweep import describe_sweeps, read_sweeps, sweep, swept_variation


@pytest.fixture
def run(walking_run):
    return walking_run


def test_sweeps_find_where_the_policy_fails(run, short_walk_test, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(road_test, "road_test", lambda *_: road_test.not_tested("it has tests of its own"))
    sweeps = ["friction=0.01,1", "payload=0,4", "latency=0,0.2", "pushes=0,6"]
    files = ["--plot", str(tmp_path / "sweep.png"), "--footfall", str(tmp_path / "feet.png")]
    capsys.readouterr()
    assert main(["eval", str(run.folder), "--json", "--robots=2", "--sweep", *sweeps, *files]) == 0
    result = json.loads(capsys.readouterr().out)
    rows = {name: sweep["rows"] for name, sweep in result["sweeps"].items()}
    passes = {name: [row["passes"] for row in pair] for name, pair in rows.items()}
    assert passes == {"friction": [False, True]} | {name: [True, False] for name in ("payload", "latency", "pushes")}
    assert rows["pushes"][1]["fall_rate"] == 1 and rows["pushes"][1]["velocity_rmse"] is None
    assert rows["payload"][0]["velocity_rmse"] == pytest.approx(rows["latency"][0]["velocity_rmse"])  # both nominal
    for name, colour in (("sweep.png", (213, 94, 0)), ("feet.png", (0, 114, 178))):
        assert (np.asarray(Image.open(tmp_path / name).convert("RGB")) == colour).all(axis=-1).sum() > 100


def test_a_bare_sweep_is_of_four():
    assert list(read_sweeps([])) == ["friction", "payload", "latency", "pushes"]


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("damping", lambda env, i: env.engine.pool.get_model(i).dof_damping[6:]),
        ("joint_friction", lambda env, i: env.engine.pool.get_model(i).dof_frictionloss[6:]),
        ("armature", lambda env, i: env.engine.pool.get_model(i).dof_armature[6:]),
        ("strength", lambda env, i: env.engine.control.torque_limit[i]),
        ("torsion", lambda env, i: env.engine.pool.get_model(i).geom(env.robot.foot_geoms[0][0]).friction[1]),
    ],
)
def test_a_swept_factor_reaches_the_simulator(run, name, reading):
    spec = run.robot.spec.copy()
    for joint in run.robot.joint_names:
        spec.joint(joint).frictionloss = 0.2
    with Env.for_testing(replace(run.setup(), robot=replace(run.robot, spec=spec, model=spec.compile())), 5) as env:
        env.reset(np.arange(4), variation=swept_variation(run.robot, name, [0.5, 3], 2, seed=0))
        assert np.all((nominal := reading(env, 4)) > 0)
        for robot, factor in enumerate([0.5, 0.5, 3, 3]):
            assert reading(env, robot) == pytest.approx(factor * nominal)


def test_a_swept_sensor_error_has_the_size_of_the_value():
    robot, sizes = load_robot("quadruped"), np.repeat([0.1, 0.3], 4)
    for name in ("encoder_offset", "gyro_bias"):
        errors = getattr(swept_variation(robot, name, [0.1, 0.3], 4, seed=0), name)
        assert (np.abs(errors) == sizes[:, None]).all() and errors.min() < 0 < errors.max()
    tilt = swept_variation(robot, "imu_tilt", [0.1, 0.3], 4, seed=0).imu_tilt
    assert np.degrees(np.linalg.norm(tilt, axis=1)) == pytest.approx(sizes)


def test_weak_motors_fail_their_sweep(run):
    result = sweep(run.policy(), run.setup(), "strength", [0.05, 1], robots=2)
    assert [row["passes"] for row in result["rows"]] == [False, True] and not result["no_effect"]
    assert "trained on {:g} to {:g}".format(*run.config.task.randomization.strength) in describe_sweeps({"s": result})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "--sweep", "frction"], "did you mean 'friction'"),
        (["eval", "--sweep", "latency=20"], "from 0 to 0.2"),
        (["eval", "--plot", "a.png"], "add --sweep"),
        (["eval", "--robots", "4", "--terrain", "stairs"], "stairs=0.15"),
        (["eval", "--footfall", "a.txt"], "must end in .png"),
    ],
)
def test_mistakes(run, words, message, capsys):
    assert main([words[0], str(run.folder), *words[1:]]) == 2
    assert message in capsys.readouterr().err
