"""The plain export, and the example that drives it."""

import ast
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import asdict, replace
from pathlib import Path

import mujoco
import numpy as np
import pytest

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.deploy.export import Export
from gaitscope.deploy.metadata import describe_policy
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow

onnxruntime = pytest.importorskip("onnxruntime")
EXAMPLES = Path(__file__).parents[2] / "examples"
DEPLOY = runpy.run_path(str(EXAMPLES / "deploy_onnx.py"))
MENAGERIE = Path(os.environ.get("MENAGERIE_ROOT", "MENAGERIE_ROOT"))
URDFS = Path(sysconfig.get_path("purelib")) / "cmeel.prefix/share/example-robot-data/robots"


@pytest.fixture(scope="module")
def exported(walking_run):
    assert main(["export", str(walking_run.folder)]) == 0
    return str(walking_run.folder / "policy.onnx")


def with_task(config, **changes):
    return replace(config, task=replace(config.task, **changes))


def assert_follows(result):
    assert not result["fell"]
    np.testing.assert_allclose(result["velocity"], result["command"], atol=0.2)


def test_the_metadata_rebuilds_the_observations_and_torques(walking_run, exported):
    commands = np.repeat([[[0.5, -0.2, 0.4]], [[0.02, 0, 0.02]], [[-0.4, 0, 0]]], 8, axis=0)
    env, policy, controller, seen = (
        Env.for_testing(walking_run.setup(), 1),
        walking_run.policy(),
        DEPLOY["Controller"](exported),
        [],
    )

    def compare(obs):
        state, step = env.state, len(seen)
        vectors = {"gyro": state.qvel[0, 3:6], "gravity": state.gravity[0]}
        controller.act(commands[step, 0], vectors, state.qpos[0, 7:], state.qvel[0, 6:])
        np.testing.assert_allclose(controller.obs, obs[0], atol=1e-4)
        seen.append(controller.action)
        return policy(obs)

    actions = follow(compare, env, commands).action[:, 0]
    np.testing.assert_allclose(seen, actions, atol=1e-4)
    robot, q = walking_run.robot, walking_run.robot.pose + 0.1
    by_hand = robot.kp * (0.25 * controller.action - 0.1) - robot.kd * 2
    np.testing.assert_allclose(controller.torque(q, np.full(12, 2)), by_hand.clip(-robot.torque_limit, 45), rtol=1e-6)
    np.testing.assert_allclose(controller.torque(q - 9, np.zeros(12)), [23.7, 23.7, 45.43] * 4)


def test_the_example_walks_the_original_file_without_gaitscope_and_logs_it(walking_run, exported, tmp_path):
    nodes = list(ast.walk(ast.parse((EXAMPLES / "deploy_onnx.py").read_text())))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"mujoco", "numpy", "onnxruntime"}
    words = [EXAMPLES / "deploy_onnx.py", exported, BUILT_IN["quadruped"], "--command", "0.6", "0", "-0.5"]
    words += ["--seconds=4", "--log=walk.csv"]
    done = subprocess.run([sys.executable, *words], capture_output=True, cwd=tmp_path, check=True)
    assert_follows(json.loads(done.stdout))

    log, robot = np.genfromtxt(tmp_path / "walk.csv", delimiter=",", names=True), walking_run.robot
    obs, actions = (np.array([log[n] for n in log.dtype.names if n.startswith(kind)]).T for kind in ("obs_", "action_"))
    np.testing.assert_allclose(log["time"], np.arange(200) / 50, atol=1e-9)
    np.testing.assert_allclose(walking_run.policy()(obs), actions, atol=1e-4)
    np.testing.assert_allclose(log["FL_calf_joint_target"], robot.pose[2] + 0.25 * actions[:, 2], atol=1e-6)
    assert (log["command_2"] == -0.5).all() and np.abs(log["gravity_z"] + 1).max() < 0.05
    feet = {name: log[f"{name}_contact"][50:] for name in robot.foot_names}  # it trots
    assert (feet["FL"] == feet["RR"]).mean() > 0.7 and (feet["FL"] != feet["FR"]).mean() > 0.6


def unnamed_and_y_up(folder):
    """The built-in quadruped with no names, no free joint, a base whose y is up, and a prop before it."""
    text = BUILT_IN["quadruped"].read_text().replace("0 0 0.319 1 0 0 0", "0")
    text = text.replace("<worldbody>", '<worldbody><body pos="0 9 1"><joint/><geom size="0.1"/></body>')
    text = text.replace("<freejoint/>", '<frame quat="1 -1 0 0">')
    text = text.replace("    </body>\n  </worldbody>", "</frame></body></worldbody>")
    (folder / "odd.xml").write_text(re.sub(r'<(body|joint|geom) name="\w+"', r"<\1", text))
    return folder / "odd.xml"


@pytest.mark.parametrize(
    "file",
    [
        MENAGERIE / "unitree_go1/go1.xml",
        MENAGERIE / "unitree_go2/scene.xml",
        URDFS / "a1_description/urdf/a1.urdf",
        None,
    ],
    ids=["position_actuators", "motors_and_floor", "urdf", "unnamed_and_y_up"],
)
def test_the_example_walks_other_files(file, train_warm, tmp_path):
    if not (file := file or unnamed_and_y_up(tmp_path)).is_file():
        pytest.skip(f"{file} is missing")
    folder = train_warm(tmp_path / "run", f"robot={file}").folder
    assert main(["export", str(folder), "--output", str(tmp_path / "out" / "p.onnx")]) == 0
    shutil.rmtree(folder)
    controller = DEPLOY["Controller"](str(tmp_path / "out" / "p.onnx"))
    assert_follows(DEPLOY["walk"](controller, str(file), np.array([0.5, 0, 0.4]), 4))


@pytest.mark.parametrize(
    ("changes", "message"), [({"action": "impedance"}, "task.action"), ({"actor_obs": ["physics"]}, "only a simulator")]
)
def test_what_a_deployer_cannot_know_is_refused(walking_run, changes, message):
    other = Run(walking_run.folder, with_task(walking_run.config, **changes))
    with pytest.raises(InputError, match=message):
        describe_policy(Env.for_testing(other.setup(), 1), 1)


def read_properties(model):
    return onnxruntime.InferenceSession(model).get_modelmeta().custom_metadata_map


def test_the_metadata_tells_limits_randomisation_and_a_sample(walking_run, exported):
    meta = json.loads(read_properties(exported)["gaitscope"], parse_constant=pytest.fail)
    model = mujoco.MjModel.from_xml_path(str(BUILT_IN["quadruped"]))
    assert meta["format_version"] == 1
    np.testing.assert_allclose(meta["joint_limits"], [model.joint(name).range for name in meta["joint_names"]])
    ranges = walking_run.config.task.randomization
    assert meta["randomization"].keys() == asdict(ranges).keys()
    assert meta["randomization"]["friction"] == list(ranges.friction)
    sample = meta["sample"]
    np.testing.assert_allclose(walking_run.policy()(np.array(sample["obs"])), sample["action"], atol=1e-5)
    assert len(set(sample["obs"])) == meta["observation_size"]


def test_motors_and_sensors_are_strict_json(walking_run):
    ranges = replace(walking_run.config.task.randomization, enabled=False)
    run, robot = Run(walking_run.folder, with_task(walking_run.config, randomization=ranges)), walking_run.robot
    curve = np.tile([-1.0, 1.0], (12, 1)), np.tile([0.5, 1.0], (12, 1))
    motors = replace(robot.motors, velocity_limit=np.array([30, np.inf] * 6), torque_curve=curve)
    run.robot = replace(robot, motors=motors, sensors=replace(robot.sensors, gyro_bias=np.array([0, 0.01, 0])))
    meta = json.loads(read_properties(Export.of(run, run.checkpoint()).onnx())["gaitscope"], parse_constant=pytest.fail)
    assert meta["motors"]["velocity_limit"] == [30, None] * 6 and meta["motors"]["torque_curve"][1][3] == [0.5, 1]
    assert meta["sensors"]["gyro_bias"] == [0, 0.01, 0] and meta["randomization"] is None


def test_mjlabs_keys_list_the_input_in_its_order(walking_run, exported):
    keys = {key: text.split(",") for key, text in read_properties(exported).items()}
    robot, frames = walking_run.robot, []
    assert keys["joint_names"] == robot.joint_names and keys["run_path"] == ["run"]
    for key, values in {
        "joint_stiffness": robot.kp,
        "joint_damping": robot.kd,
        "default_joint_pos": robot.pose,
    }.items():
        np.testing.assert_array_equal(np.array(keys[key], float), values)
    with Env.for_testing(walking_run.setup(), 1) as env:
        env.task.command[:] = 0.5
        for _ in range(5):
            obs = env.observe()
            frames.insert(0, {name: read(env.state)[0].copy() for name, read in env.observer.readers.items()})
            env.advance(walking_run.policy()(obs))
    ours = {"base_ang_vel": "gyro", "projected_gravity": "gravity", "actions": "last_action"}
    ours |= {name: name for name in ("command", "clock", "joint_pos", "joint_vel")}
    names = [(ours[name], lag) for name, _, lag in (text.partition("_lag") for text in keys["observation_names"])]
    assert keys["observation_terms_clip"] == ["-inf;inf"] * len(names)
    assert keys["observation_terms_flatten_history_dim"] == ["1"] * len(names)
    scales = map(float, keys["observation_terms_scale"])
    blocks = [scale * frames[int(lag or 0)][name] for (name, lag), scale in zip(names, scales, strict=True)]
    np.testing.assert_allclose(np.concatenate(blocks), obs[0], atol=1e-6)


def test_an_export_carries_its_verdict_and_is_never_refused_for_it(walking_run, tmp_path, capsys):
    run = Run.open(shutil.copytree(walking_run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("verdicts")))
    for failures, result, words in [
        (None, "not tested", "warning: iteration 1 is not tested. Run `gaitscope eval"),
        (["it fell"], "failed", "is not roadworthy: it fell. Do not try it"),
        ([], "passed", "The policy is roadworthy."),
    ]:
        if failures is not None:
            run.record(run.checkpoint(), {"failures": failures, "roadworthy": not failures, "shake_margin": 0.06})
        assert main(["export", str(run.folder)]) == 0
        printed, meta = capsys.readouterr(), json.loads(read_properties(str(run.folder / "policy.onnx"))["gaitscope"])
        assert words in printed.out + printed.err and ("warning" in printed.err) == (result != "passed")
        assert meta["verdict"] == {"result": result, "failures": failures or []}
        assert meta["shake"] is None if failures is None else meta["shake"]["margin"] == 0.06
        assert meta["road_test"] is None if failures is None else meta["road_test"]["roadworthy"] == (not failures)


def test_the_output_must_be_onnx(walking_run, capsys):
    assert main(["export", str(walking_run.folder), "--output", "config.yaml"]) == 2
    assert "must end in .onnx" in capsys.readouterr().err
