"""`export --for unitree`, driven as Unitree's runner drives it, on Menagerie's own scenes."""

import os
import runpy
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from gaitscope import InputError, Run, load_robot
from gaitscope.cli.main import main
from gaitscope.deploy.export import Export
from gaitscope.deploy.unitree import make_bundle
from gaitscope.deploy.unitree_robots import identify
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
from .unitree_runner import Hardware, Runner  # noqa: E402

Controller = runpy.run_path(str(Path(__file__).parents[2] / "examples/deploy_onnx.py"))["Controller"]
MENAGERIE = Path(os.environ.get("MENAGERIE_ROOT", "MENAGERIE_ROOT"))
GO2, G1 = MENAGERIE / "unitree_go2/scene.xml", MENAGERIE / "unitree_g1/scene.xml"
GO2_MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
pytestmark = pytest.mark.skipif(not GO2.is_file(), reason="needs MENAGERIE_ROOT")


def export_both(run):
    assert main(["export", str(run.folder)]) == 0
    assert main(["export", str(run.folder), "--for", "unitree"]) == 0
    return run


@pytest.fixture(scope="module")
def go2(train_warm, tmp_path_factory):
    return export_both(train_warm(tmp_path_factory.mktemp("go2") / "run", f"robot={GO2}"))


@pytest.fixture(scope="module")
def g1(train_tiny, tmp_path_factory):
    """It does not walk, and has another history and order of terms than the default."""
    folder = tmp_path_factory.mktemp("g1") / "run"
    terms = "task.actor_obs=[joint_vel,clock,last_action,gyro,command,joint_pos,gravity]"
    words = [f"robot={G1}", "iterations=1", "amp.weight=0", "diagnostics.enabled=false", "task.history=5", terms]
    assert train_tiny(folder, *words) == 0
    return export_both(Run.open(folder))


def go2_after_standing_up():
    """The runner's stand-up sequence ends in this pose, under these gains."""
    pose = np.tile([0, 0.8, -1.5], 4)
    hardware = Hardware(GO2, GO2_MOTORS, pose, 0.34)
    hardware.hold(pose, [60, 80, 80] * 4, [5, 4, 4] * 4, 0.5)
    return hardware


def drive(run, hardware, commands, zeroes_clock):
    """The bundle drives, and our own export must agree at every step. Returns the velocities and the actions."""
    runner, ours = Runner(run.folder / "unitree", zeroes_clock), Controller(str(run.folder / "policy.onnx"))
    config, velocities, actions = runner.config, [], []
    joints = [hardware.model.joint(name).id for name in ours.meta["joint_names"]]
    q, dq = hardware.model.jnt_qposadr[joints], hardware.model.jnt_dofadr[joints]
    ours.start_phase = 2 * ours.meta["clock"]["frequency"] / ours.meta["control_rate"]  # its clock ticks on a reset
    runner.reset(hardware.state(), commands[0])
    for command in commands:
        state = hardware.state()
        targets = runner.step(state, command)
        vectors = {name: state[name] for name in ("gyro", "gravity")}
        ours.act(command, vectors, hardware.data.qpos[q], hardware.data.qvel[dq])
        np.testing.assert_allclose(runner.action, ours.action, atol=1e-4)
        hardware.hold(targets, config["stiffness"], config["damping"], config["step_dt"])
        velocities.append(state["velocity"])
        actions.append(runner.action)
    return np.array(velocities), np.array(actions)


@pytest.mark.parametrize("zeroes_clock", [False, True])
def test_a_go2_stands_and_follows_commands_with_our_actions(go2, zeroes_clock):
    hardware, commands = go2_after_standing_up(), np.array([[0, 0, 0], [0.5, 0, 0], [0, 0.3, 0.5], [0.03, 0, 0]])
    velocities, _ = drive(go2, hardware, np.repeat(commands, 100, axis=0), zeroes_clock)
    with Env.for_testing(go2.setup(), 1) as env:
        at_home = follow(go2.policy(), env, np.repeat(commands, 100, axis=0)[:, None]).velocity
    achieved, expected = (values.reshape(4, 100, 3)[:, 40:].mean(axis=1) for values in (velocities, at_home))
    np.testing.assert_allclose(achieved, expected, atol=0.05)
    # A warm start alone turns and sidesteps at little over half of the command, at home too.
    assert achieved[1, 0] > 0.3 and (achieved[2, 1:] > commands[2, 1:] / 3).all()
    assert np.abs(velocities[40:100]).max() < 0.05 and np.abs(achieved[3]).max() < 0.05
    assert hardware.state()["gravity"][2] < -0.98 and hardware.data.qpos[2] > 0.22


def test_a_g1_gets_our_actions_in_closed_loop(g1):
    model = mujoco.MjModel.from_xml_path(str(G1))
    motors = [model.actuator(index).name for index in range(model.nu)]  # Menagerie lists them as the SDK does
    hardware = Hardware(G1, motors, g1.robot.pose, g1.robot.height)
    _, actions = drive(g1, hardware, np.repeat([[0.3, -0.1, 0.2], [0, 0, 0]], 15, axis=0), zeroes_clock=False)
    assert np.ptp(actions, axis=0).min() > 1e-3  # ten times the tolerance


def test_a_command_that_the_runner_takes_for_standing_stands(go2):
    state, actions = go2_after_standing_up().state(), []
    for zeroes_clock, forward in ((True, 0.0), (True, 0.08), (False, 0.08)):
        runner = Runner(go2.folder / "unitree", zeroes_clock)
        runner.reset(state, [forward, 0, 0])
        actions.append(runner.step(state, [forward, 0, 0]))
    assert (actions[1] == actions[0]).all() and np.abs(actions[2] - actions[0]).max() > 0.01


def test_the_model_is_one_that_every_runner_loads_and_clips_its_actions(go2, tmp_path):
    export = Export.of(go2, go2.checkpoint())
    with torch.no_grad():
        for parameter in export.actor.mlp.parameters():
            parameter *= 5
    export.unitree().write(tmp_path)
    runner, state = Runner(tmp_path, False), go2_after_standing_up().state()
    ports = [(port.name, port.shape) for port in (*runner.session.get_inputs(), *runner.session.get_outputs())]
    assert ports == [("obs", [1, go2.layout.actor.size]), ("actions", [1, 12])]
    assert onnx.load(tmp_path / "exported/policy.onnx").ir_version <= 10  # the most for its ONNX Runtime 1.22
    runner.reset(state, [1, 0, 0])
    runner.step(state, [1, 0, 0])
    assert np.abs(runner.action).max() == 10


def test_gains_are_in_the_sdks_order_and_the_rest_in_the_policys(go2):
    export, numbers = Export.of(go2, go2.checkpoint()), list(range(12))
    export.description.update(dict.fromkeys(("kp", "kd", "default_pose", "action_scale"), numbers))
    export.description["command_ranges"]["forward"] = [0.5, 2.0]
    bundle = export.unitree()
    config, action = bundle.settings, bundle.settings["actions"]["JointPositionAction"]
    assert config["joint_ids_map"] == config["stiffness"] == config["damping"] == [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    assert config["default_joint_pos"] == action["offset"] == action["scale"] == numbers
    assert config["commands"]["base_velocity"]["ranges"]["lin_vel_x"] == [0, 2]
    assert "training went to 2" in bundle.notes[0] and "released stick" in bundle.notes[1]


def edited(robot, edit):
    spec = robot.spec.copy()
    for part in [*spec.geoms, *spec.meshes, *spec.keys, *spec.pairs]:  # which makes it quick to compile
        spec.delete(part)
    edit(spec)
    model = spec.compile()
    return replace(robot, model=model, pose=np.zeros(model.nq - 7))


def test_a_g1_of_23_joints_leaves_gaps_in_the_gains(g1):
    export, gone = Export.of(g1, g1.checkpoint()), [13, 14, 20, 21, 27, 28]
    robot = edited(g1.robot, lambda spec: [spec.delete(spec.joint(g1.robot.joint_names[index])) for index in gone])
    facts = export.description | {"joint_names": robot.joint_names, "kp": list(range(1, 24))}
    config = make_bundle(export.actor, robot, facts, export.obs).settings
    assert config["joint_ids_map"] == [index for index in range(29) if index not in gone]
    assert config["stiffness"] == [*range(1, 14), 0, 0, *range(14, 19), 0, 0, *range(19, 24), 0, 0]


def test_other_robots_are_refused_by_name(go2, g1):
    def flip(spec):
        spec.joint("RL_thigh_joint").axis = [0, -1, 0]

    for robot, message in [
        (load_robot(MENAGERIE / "unitree_go1/go1.xml"), "'go1': its joint 'FL_calf_joint' lies 16 mm from"),
        (edited(go2.robot, flip), "'RL_thigh_joint' turns another way"),
        (edited(g1.robot, lambda spec: spec.delete(spec.joint("left_elbow_joint"))), "lacks the joint 'left_elbow"),
    ]:
        with pytest.raises(InputError, match=message):
            identify(robot)


@pytest.mark.parametrize(
    ("terms", "message"), [(["gyro", "base_velocity"], "'base_velocity'"), (["clock", "gyro"], "without 'command'")]
)
def test_other_observations_are_refused_by_name(go2, terms, message):
    export = Export.of(go2, go2.checkpoint())
    export.description["observations"] = [{"name": name, "custom": False} for name in terms]
    with pytest.raises(InputError, match=message):
        export.unitree()


def test_a_refusal_writes_nothing(go2, train_tiny, tmp_path, capsys):
    words = ["robot=humanoid", "iterations=1", "amp.weight=0", "diagnostics.enabled=false"]
    assert train_tiny(tmp_path / "run", *words) == 0
    assert main(["export", str(tmp_path / "run"), "--for", "unitree"]) == 2
    assert "robot 'humanoid'" in capsys.readouterr().err and not (tmp_path / "run/unitree").exists()
    assert main(["export", str(go2.folder), "--for", "unitree", "--output", str(go2.folder / "config.yaml")]) == 2
    assert "writes a folder" in capsys.readouterr().err
