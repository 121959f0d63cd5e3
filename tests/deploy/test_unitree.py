"""`export --for unitree`, driven as Unitree's runner drives it, on Menagerie's own scenes."""

import os
import runpy
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import yaml

from gaitscope import InputError, Run, load_robot
from gaitscope.cli.main import main
from gaitscope.deploy.export import Export
from gaitscope.deploy.unitree_check import identify
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
from .unitree_runner import Hardware, Runner  # noqa: E402

Controller = runpy.run_path(str(Path(__file__).parents[2] / "examples/deploy_onnx.py"))["Controller"]
MENAGERIE = Path(os.environ.get("MENAGERIE_ROOT", "MENAGERIE_ROOT"))
GO2, G1 = MENAGERIE / "unitree_go2/scene.xml", MENAGERIE / "unitree_g1/scene.xml"
GO2_MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
G1_23_LACKS = [13, 14, 20, 21, 27, 28]
pytestmark = pytest.mark.skipif(not GO2.is_file(), reason="needs MENAGERIE_ROOT")


def export_both(run):
    run.record(run.checkpoint(), {"failures": []})  # these policies are too young to pass, and the test takes long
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


def go2_after_standing_up(run):
    """From lying on its belly, by the bundle's own sequence."""
    plan = Runner(run.folder / "unitree", False).stand_up
    hardware = Hardware(GO2, GO2_MOTORS, plan["qs"][1], 0.13)
    for pose in [*np.linspace(*plan["qs"][1:], 50), *[plan["qs"][2]] * 20]:
        hardware.hold(pose, plan["kp"], plan["kd"], (plan["ts"][2] - plan["ts"][1]) / 50)
    return hardware


def g1_motors():
    model = mujoco.MjModel.from_xml_path(str(G1))
    return [model.actuator(index).name for index in range(model.nu)]  # Menagerie lists them as the SDK does


def drive(run, hardware, commands, zeroes_clock):
    """The bundle drives, and our own export must agree at every step. Returns the velocities and the actions."""
    runner = Runner(run.folder / "unitree", zeroes_clock, maps_gains=zeroes_clock)
    ours = Controller(str(run.folder / "policy.onnx"))
    config, velocities, actions = runner.config, [], []
    joints = [hardware.model.joint(name).id for name in ours.meta["joint_names"]]
    q, dq = hardware.model.jnt_qposadr[joints], hardware.model.jnt_dofadr[joints]
    slots = [hardware.q.tolist().index(address) for address in q]
    np.testing.assert_allclose([runner.kp[slots], runner.kd[slots]], [run.robot.kp, run.robot.kd])
    np.testing.assert_allclose(np.take(runner.stand_up["qs"][-1], slots), run.robot.pose)
    ours.start_phase = 2 * ours.meta["clock"]["frequency"] / ours.meta["control_rate"]  # its clock ticks on a reset
    runner.reset(hardware.state(), commands[0])
    for command in commands:
        state = hardware.state()
        targets = runner.step(state, command)
        vectors = {name: state[name] for name in ("gyro", "gravity")}
        ours.act(command, vectors, hardware.data.qpos[q], hardware.data.qvel[dq])
        np.testing.assert_allclose(runner.action[slots], ours.action, atol=1e-4)
        np.testing.assert_allclose(targets[slots], ours.targets(), atol=1e-4)
        hardware.hold(targets, runner.kp, runner.kd, config["step_dt"])
        velocities.append(state["velocity"])
        actions.append(runner.action[slots])
    return np.array(velocities), np.array(actions)


@pytest.mark.parametrize("zeroes_clock", [False, True])
def test_a_go2_stands_and_follows_commands_with_our_actions(go2, zeroes_clock):
    hardware, commands = go2_after_standing_up(go2), np.array([[0, 0, 0], [0.5, 0, 0], [0, 0.3, 0.5], [0.03, 0, 0]])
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
    hardware = Hardware(G1, g1_motors(), g1.robot.pose, g1.robot.height)
    _, actions = drive(g1, hardware, np.repeat([[0.3, -0.1, 0.2], [0, 0, 0]], 15, axis=0), zeroes_clock=False)
    assert np.ptp(actions, axis=0).min() > 1e-3  # ten times the tolerance


def test_a_command_that_the_runner_takes_for_standing_stands(go2):
    state, actions = go2_after_standing_up(go2).state(), []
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
    runner, state = Runner(tmp_path, False), go2_after_standing_up(go2).state()
    ports = [(port.name, port.shape) for port in (*runner.session.get_inputs(), *runner.session.get_outputs())]
    assert ports == [("obs", [1, go2.layout.actor.size]), ("actions", [1, 12])]
    assert onnx.load(tmp_path / "exported/policy.onnx").ir_version <= 10  # the most for its ONNX Runtime 1.22
    runner.reset(state, [1, 0, 0])
    runner.step(state, [1, 0, 0])
    assert np.abs(runner.action).max() == 10


def test_every_list_is_in_the_sdks_order(go2):
    export, swapped = Export.of(go2, go2.checkpoint()), [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    export.description.update(dict.fromkeys(("kp", "kd", "default_pose", "action_scale"), range(12)))
    bundle = export.unitree()
    config, action = bundle.settings, bundle.settings["actions"]["JointPositionAction"]
    assert config["joint_ids_map"] == list(range(12)) and config["stiffness"] == config["damping"] == swapped
    assert config["default_joint_pos"] == action["offset"] == action["scale"] == swapped
    assert bundle.config["FSM"]["FixStand"]["qs"][-1] == swapped


def test_the_sticks_give_only_standing_and_the_trained_commands(train_tiny, trot_clip, tmp_path):
    """The clip and its mirror image go 0.4 m/s forward, and turn at 0.5 rad/s to either side."""
    words = [f"amp.clips={trot_clip}", "task.commands.from_clips=true", "iterations=1", "diagnostics.enabled=false"]
    assert train_tiny(tmp_path / "run", *words) == 0
    folder = export_both(Run.open(tmp_path / "run")).folder
    ranges = Controller(str(folder / "policy.onnx")).meta["command_ranges"]
    np.testing.assert_allclose([*ranges.values()], [[0.4, 0.4], [0, 0], [-0.5, 0.5]], atol=0.02)
    state = Hardware(GO2, GO2_MOTORS, np.tile([0, 0.8, -1.6], 4), 0.3).state()

    def action(sticks):
        (runner := Runner(folder / "unitree", False)).reset(state, sticks)
        return runner.step(state, sticks)

    trained = action([0.4, 0, 0.5])
    np.testing.assert_allclose(
        [action([1, 1, 1]), action([0.1, 0, 0.5]), action([-1, -1, 1])], [trained] * 3, atol=2e-5
    )
    assert np.abs(action([0, 0, 0]) - action([0.4, 0, 0])).max() > 1e-3 < np.abs(action([0.4, 0, 0]) - trained).max()


@pytest.mark.parametrize("zeroes_clock", [False, True])
def test_a_g1_of_23_joints_gets_its_gains_and_actions_from_every_runner(g1_of_23, zeroes_clock):
    motors, pose = g1_motors(), dict(zip(g1_of_23.robot.joint_names, g1_of_23.robot.pose, strict=True))
    hardware = Hardware(G1, motors, [pose.get(name, 0) for name in motors], g1_of_23.robot.height)
    drive(g1_of_23, hardware, np.repeat([[0.3, -0.1, 0.2]], 10, axis=0), zeroes_clock)
    assert np.abs(hardware.state()["q"][G1_23_LACKS]).max() < 0.1  # a robot that has those motors holds them still


def variant(tmp_path, edit, file=BUILT_IN["quadruped"], keys=""):
    """A robot whose file has `edit` applied to its MjSpec, or whose YAML has these `keys`."""
    spec = mujoco.MjSpec.from_file(str(file))
    spec.meshdir = str(Path(file).parent / spec.meshdir)
    edit(spec)
    spec.compile()
    (tmp_path / "robot.xml").write_text(spec.to_xml())
    (tmp_path / "robot.yaml").write_text(f"model: robot.xml\n{keys}")
    return tmp_path / "robot.yaml"


@pytest.fixture(scope="module")
def g1_of_23(train_tiny, tmp_path_factory):
    def remove_joints(spec):
        names = [g1_motors()[index] for index in G1_23_LACKS]
        for part in [*spec.keys, *map(spec.actuator, names), *map(spec.joint, names)]:
            spec.delete(part)

    folder = tmp_path_factory.mktemp("g1_of_23")
    words = [f"robot={variant(folder, remove_joints, G1)}", "iterations=1", "amp.weight=0", "diagnostics.enabled=false"]
    assert train_tiny(folder / "run", *words) == 0
    return export_both(Run.open(folder / "run"))


def each(ending, **values):
    """An edit that sets these attributes of the joints, geoms and bodies whose names end so."""

    def edit(spec):
        for part in [*spec.joints, *spec.geoms, *spec.bodies]:
            for key, value in values.items():
                if part.name.endswith(ending) and hasattr(part, key):
                    setattr(part, key, value)

    return edit


NO_EDIT = each("")


@pytest.mark.parametrize(
    ("edit", "keys", "message"),
    [
        (each("calf_joint", ref=0.1), "", "its foot FL lies 23 mm from"),
        (each("foot", pos=[0, 0, -0.32]), "", "its foot FL lies 107 mm from"),
        (each("foot", size=[0.04, 0, 0]), "", "sole of its foot FL lies 18 mm from"),
        (each("RL_thigh_joint", axis=[0, -1, 0]), "", "'RL_thigh_joint' turns another way"),
        (each("calf_joint", range=[-2.72, -0.2]), "", "'FL_calf_joint' has a range of -2.72 to -0.20"),
        (each("hip_joint", range=[-0.3, 0.3]), "", "'FL_hip_joint' has a range of -0.30 to 0.30"),
        (each("trunk", mass=51), "kp: 40\nkd: 1", "it weighs 59.8 kg"),
        (each("foot", mass=1.0), "", "weighs 3.0 kg, and the real one 2.1"),
        (each("joint", actfrcrange=[0, 0]), "", "`torque_limit` of 'FL_hip_joint' is 38.75"),
        (NO_EDIT, "torque_limit: 10", "`torque_limit` of 'FL_hip_joint' is 10"),
        (NO_EDIT, "kp: 2000", "`kp` of 'FL_hip_joint' is 2000"),
        (NO_EDIT, "kd: 30", "`kd` of 'FL_hip_joint' is 30"),
        (each("RR_calf_joint", name="knee"), "", "a Go2 has no joint 'knee'"),
    ],
)
def test_another_robot_is_refused_with_the_difference(edit, keys, message, tmp_path):
    robot = load_robot(variant(tmp_path, edit, keys=keys))
    with pytest.raises(InputError, match=message):
        identify(robot)


def test_real_files_pass_and_a_go1_does_not(tmp_path):
    assert identify(load_robot(MENAGERIE / "unitree_go2/go2_mjx.xml")).name == "Go2"
    assert identify(load_robot(MENAGERIE / "unitree_g1/scene_mjx.xml")).name == "G1 (29 joints)"
    assert identify(load_robot(variant(tmp_path, each("trunk", mass=11.4)))).name == "Go2"  # with a payload of 5 kg
    with pytest.raises(InputError, match=r"'go1', which is no Go2: its joint 'F._thigh_joint' lies"):
        identify(load_robot(MENAGERIE / "unitree_go1/go1.xml"))


@pytest.mark.parametrize(
    ("terms", "message"), [(["gyro", "base_velocity"], "'base_velocity'"), (["clock", "gyro"], "without 'command'")]
)
def test_other_observations_are_refused_by_name(go2, terms, message):
    export = Export.of(go2, go2.checkpoint())
    export.description["observations"] = [{"name": name, "custom": False} for name in terms]
    with pytest.raises(InputError, match=message):
        export.unitree()


def test_a_policy_is_tested_and_one_that_fails_needs_force(train_tiny, tmp_path, capsys):
    run = tmp_path / "run"
    assert train_tiny(run, "iterations=1", "diagnostics.enabled=false") == 0
    assert main(["export", str(run), "--for", "unitree"]) == 2
    message = capsys.readouterr().err
    assert "--force" in message and not (run / "unitree").exists()
    failures = Run.open(run).verdict().failures
    assert failures[0] in message
    assert main(["export", str(run), "--for", "unitree", "--force"]) == 0
    assert failures[0] in capsys.readouterr().err
    stored = yaml.safe_load((run / "unitree/params/deploy.yaml").read_text())["gaitscope"]["verdict"]
    assert stored == {"result": "failed", "failures": failures}


def test_a_refusal_writes_nothing(go2, tmp_path, capsys):
    run = Path(shutil.copytree(go2.folder, tmp_path / "run", ignore=shutil.ignore_patterns("unitree")))
    config, robot = (run / "config.yaml").read_text(), run / "robot/robot.yaml"

    def refused(*words):
        assert main(["export", str(run), "--for", "unitree", *map(str, words)]) == 2
        assert not (run / "unitree").exists() and (run / "config.yaml").read_text() == config
        return capsys.readouterr().err

    assert "writes a folder" in refused("--output", run / "config.yaml")
    assert "would be overwritten" in refused("--output", run)
    for kp, words, message in ((50, [], "did not train with"), (2000, ["--force"], "which is no Go2")):
        robot.write_text(yaml.safe_dump(yaml.safe_load(robot.read_text()) | {"kp": kp}))
        assert message in refused(*words)
