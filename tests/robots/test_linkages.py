"""Gears, mimic joints and closed loops in the legs."""

import os
import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaitscope.core.errors import InputError
from gaitscope.motion.gaits import generate_clips
from gaitscope.robots import load_robot
from gaitscope.robots.anatomy import posed
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.saving import save_robot, write_robot_yaml
from gaitscope.robots.scene import build_scene, careful_physics
from gaitscope.tasks.engines import CompiledEngine, PoolEngine, Scene
from gaitscope.tasks.environment import Env
from gaitscope.tasks.robot_facts import robot_facts
from gaitscope.tasks.tracking.reference import tracked_frames
from gaitscope.tasks.velocity.teacher import ClipTeacher
from gaitscope.trainer.evaluation.robot_check import stand_test
from gaitscope.trainer.preparing import configure
from gaitscope.trainer.settings import read_settings
from gaitscope.trainer.task_setup import make_setup

SIDES = ("left", "right")
# Beside each shin, a crank 4 cm long pulls the heel, 5 cm behind the ankle, by a rod on a ball joint.
CRANK = """<body name="{0}_crank" pos="0 0 -0.1"><joint name="{0}_crank" axis="0 1 0"/>
  <geom size="0.01" mass="0.05" contype="0" conaffinity="0"/>
  <body name="{0}_rod" pos="-0.04 0 0"><joint name="{0}_ball" type="ball" armature="0" actuatorfrclimited="false"/>
    <geom type="capsule" size="0.004" fromto="0 0 0 -0.01 0 -0.2" mass="0.03" contype="0" conaffinity="0"/>
  </body></body>"""
ROD = '<connect body1="{0}_foot" body2="{0}_rod" anchor="-0.05 0 0" solref="0.002 1"/>'
PINION = """<body name="{0}_pinion" pos="0 {1} 0.05"><joint name="{0}_drive" axis="0 0 1"/>
  <geom size="0.01" contype="0" conaffinity="0"/></body>"""
GEAR = '<joint joint1="{0}_yaw" joint2="{0}_drive" polycoef="0 -0.5 0 0 0"/>'
MOTORS = ("drive", "roll", "pitch", "knee", "crank")


@pytest.fixture(scope="module")
def file(case, tmp_path_factory):
    """A biped with geared hips, and rods at its ankles."""
    text = case("biped.xml").read_text()
    for side, y in zip(SIDES, (0.09, -0.09), strict=True):
        for body, before in {"foot": CRANK.format(side), "thigh": PINION.format(side, y)}.items():
            text = text.replace(f'<body name="{side}_{body}"', f'{before}<body name="{side}_{body}"')
    equalities = "".join(part.format(side) for side in SIDES for part in (ROD, GEAR))
    motors = "".join(f'<motor joint="{side}_{joint}"/>' for side in SIDES for joint in MOTORS)
    extra = f'<option timestep="0.001"/><equality>{equalities}</equality><actuator>{motors}</actuator>'
    file = tmp_path_factory.mktemp("linkages") / "linked.xml"
    file.write_text(text.replace("</mujoco>", f"{extra}</mujoco>"))
    return file


@pytest.fixture(scope="module")
def robot(file):
    return load_robot(file)


def errors(robot, qpos):
    """(B,) the worst error of a rod's length or a gear's ratio, from the figures above, m or rad."""
    data, worst = mujoco.MjData(robot.model), []
    for data.qpos in qpos:
        mujoco.mj_kinematics(robot.model, data)
        found = []
        for side in SIDES:
            foot, rod = data.body(f"{side}_foot"), data.body(f"{side}_rod")
            found += [
                *(
                    foot.xpos
                    + foot.xmat.reshape(3, 3) @ [-0.05, 0, 0]
                    - rod.xpos
                    - rod.xmat.reshape(3, 3) @ [-0.01, 0, -0.2]
                )
            ]
            found += [*(data.joint(f"{side}_yaw").qpos + 0.5 * data.joint(f"{side}_drive").qpos)]
        worst.append(np.abs(found).max())
    return np.array(worst)


def test_the_motors_act_and_the_leg_is_the_chain_to_the_foot(robot, case):
    plain = load_robot(case("biped.xml"))
    assert robot.names_of(robot.motor_joints) == [f"{side}_{joint}" for side in SIDES for joint in MOTORS]
    assert robot.names_of(robot.leg_drivers[0]) == [f"left_{joint}" for joint in MOTORS]
    assert robot.names_of(robot.legs[0].joints) == plain.names_of(plain.legs[0].joints)
    assert robot.mirror is not None and not robot.warnings
    assert errors(robot, [robot.standing_qpos]) < 1e-5 and robot.height == pytest.approx(plain.height, abs=1e-3)
    assert stand_test(robot)[0]["stands"]
    drive, knee = (robot.joint_names.index(name) for name in ("left_drive", "left_knee"))
    assert robot.kp[drive] == pytest.approx(robot.kp[knee] / 4, rel=1e-3) and robot.action_scale[drive] == 0.5


def test_the_transmission_is_the_derivative_of_the_closed_pose(robot):
    ankle, crank, yaw, drive = (robot.joint_names.index(f"left_{name}") for name in ("ankle", "crank", "yaw", "drive"))
    upright, turned = np.zeros((2, 1, len(robot.pose)))
    turned[0, crank] = 0.01
    ratios = robot.linkage.transmission(upright)[0]
    assert (ratios[ankle, crank], ratios[yaw, drive]) == pytest.approx((0.04 / 0.05, -0.5), abs=1e-3)
    assert_allclose(robot.linkage.close(turned)[0], 0.01 * ratios[:, crank], atol=1e-4)


def test_gaits_keep_the_loops_closed_and_step_as_a_plain_legs_do(robot, case):
    plain, commands = load_robot(case("biped.xml")), np.array([[0.4, 0, 0.4]])
    (ours,), (theirs,) = (generate_clips(one, "walk", commands) for one in (robot, plain))
    assert errors(robot, ours.qpos).max() < 1e-5
    columns = [7 + robot.joint_names.index(name) for name in plain.joint_names]
    assert_allclose(ours.qpos[:, columns], theirs.qpos[:, 7:], atol=0.02)


def test_scattered_starts_are_closed_and_stay_so(robot):
    rng, count = np.random.default_rng(0), 20
    qpos = robot.standing_qpos + np.c_[np.zeros((count, 7)), rng.uniform(-0.5, 0.5, (count, len(robot.pose)))]
    closed, qvel = robot.linkage.settle(qpos, rng.normal(size=(count, robot.model.nv)), robot.pose)
    assert errors(robot, qpos).min() > 0.01 and errors(robot, closed).max() < 1e-5
    assert_allclose(closed[:, 7 + robot.motor_joints], qpos[:, 7 + robot.motor_joints], atol=1e-4)
    closed[:, 7:] += 1e-3 * qvel[:, 6:]
    assert errors(robot, closed).max() < 1e-5


def test_a_loop_gives_as_little_at_the_training_step_as_at_the_files(robot, file):
    def give(model):
        model.opt.gravity, model.opt.disableflags = 0, int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        data, (ankle, crank) = mujoco.MjData(model), (f"left_{name}" for name in ("ankle", "crank"))
        model.joint(crank).stiffness, model.joint(crank).damping = 100, 1
        data.joint(ankle).qfrc_applied = 10
        mujoco.mj_step(model, data, round(1 / model.opt.timestep))
        return np.linalg.norm(data.efc_pos[:3])

    training = build_scene(robot, PhysicsConfig(substeps=4))
    assert give(training) == pytest.approx(give(mujoco.MjModel.from_xml_path(str(file))), rel=0.1)


def test_both_engines_walk_it_alike_under_the_teacher(file):
    setup, paths = make_setup(*configure(read_settings(None, {"robot": str(file), "threads": 1}, False))), []
    for engine in (CompiledEngine, PoolEngine):
        teacher = ClipTeacher(env := Env(setup, 8, setup.settings.physics, engine=engine))
        teacher.prepare()
        assert errors(env.robot, env.state.qpos).max() < 1e-4
        for _ in range(10):
            env.advance(teacher.actions())
            teacher.follow_up()
        paths.append(env.state.qpos.copy())
    assert np.median(np.abs(paths[0] - paths[1]).max(axis=1)) < 0.01
    crank = 7 + env.robot.joint_names.index("left_crank")
    assert np.abs(paths[0][:, crank] - setup.library.qpos[teacher.frames, crank]).mean() < 0.1


def test_the_example_runner_starts_the_file_with_its_loops_closed(robot, file):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "deploy_onnx.py"))
    pose, driven = dict(zip(robot.joint_names, robot.pose, strict=True)), robot.names_of(robot.motor_joints)
    meta = {"base": {"body": robot.base}, "joint_names": driven, "feet": [], "control_rate": 50}
    meta["passive_pose"] = {name: angle for name, angle in pose.items() if name not in driven}
    model, _, joints = example["load_world"](str(file), meta)
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[joints]] = robot.pose[robot.motor_joints]
    example["close_loops"](model, data, meta)
    mujoco.mj_forward(model, data)
    assert data.ne == 8 and np.abs(data.efc_pos[:8]).max() < 1e-4


def test_it_is_the_same_robot_when_saved_or_written_as_a_yaml(robot, file, tmp_path):
    write_robot_yaml(robot, tmp_path / "stated.yaml", str(file))
    for again in map(load_robot, (save_robot(robot, tmp_path), tmp_path / "stated.yaml")):
        assert again.joint_names == robot.joint_names and (again.roles == robot.roles).all()
        assert_allclose(np.c_[again.pose, again.kp], np.c_[robot.pose, robot.kp], atol=1e-9)
        assert_allclose(again.model.eq_data, robot.model.eq_data, atol=1e-12)


def test_a_pose_that_states_a_motor_moves_its_followers(file, tmp_path):
    (tmp_path / "robot.yaml").write_text(f"model: {file}\npose: {{left_drive: 0.2, right_drive: -0.2}}")
    robot = load_robot(tmp_path / "robot.yaml")
    assert robot.pose[robot.joint_names.index("left_yaw")] == pytest.approx(-0.1, abs=1e-5)


def test_without_actuators_the_yaml_says_which_joints_of_a_loop_have_no_motor(file, tmp_path):
    text = file.read_text()
    (tmp_path / "bare.xml").write_text(text[: text.index("<actuator>")] + "</mujoco>")
    with pytest.raises(InputError, match=r"keeps the motors of left_crank.*`passive`"):
        load_robot(tmp_path / "bare.xml")
    (tmp_path / "robot.yaml").write_text("model: bare.xml\njoints: {'*_ankle': passive}")
    assert len(load_robot(tmp_path / "robot.yaml").motor_joints) == 10


def test_a_urdfs_knee_that_mimics_its_thigh(edited):
    mimic = '<mimic joint="{}_hip" multiplier="-2" offset="-0.1"/>'
    knees = {leg: f'<joint name="{leg}_knee" type="revolute">' for leg in ("FL", "FR", "RL", "RR")}
    robot = edited("dog.urdf", *[(knee, knee + mimic.format(leg)) for leg, knee in knees.items()])
    thigh, calf = (robot.joint_names.index(f"FL_{name}") for name in ("hip", "knee"))
    assert len(robot.motor_joints) == 8 and robot.roles[calf] == "passive" and stand_test(robot)[0]["stands"]
    assert robot.pose[calf] == pytest.approx(-2 * robot.pose[thigh] - 0.1, abs=1e-5)
    CompiledEngine(Scene.build(robot, PhysicsConfig()), 1)


@pytest.fixture(scope="module")
def five_bars(tmp_path_factory):
    """A quadruped whose every foot hangs from the trunk by two branches, of which `a` carries it."""

    def branch(name, x, y, side, foot=""):
        return f"""<body pos="{x + 0.02 * side} {y} 0"><joint name="{name}" axis="0 1 0" armature=".005"/>
          <geom type="capsule" size=".01" fromto="0 0 0 {0.08 * side} 0 -.05"/>
          <body name="{name}" pos="{0.08 * side} 0 -.05"><joint axis="0 1 0"/>{foot}
            <geom type="capsule" size=".008" fromto="0 0 0 {-0.1 * side} 0 -.14"/></body></body>"""

    hips = {"FL": (0.18, 0.1), "FR": (0.18, -0.1), "RL": (-0.18, 0.1), "RR": (-0.18, -0.1)}
    foot = '<geom size=".018" pos="-.1 0 -.15"/>'
    legs = "".join(branch(f"{leg}a", *hip, 1, foot) + branch(f"{leg}b", *hip, -1) for leg, hip in hips.items())
    loops = "".join(f'<connect body1="{leg}a" body2="{leg}b" anchor="-.1 0 -.14" solref=".004 1"/>' for leg in hips)
    motors = "".join(f'<motor joint="{leg}{side}"/>' for leg in hips for side in "ab")
    file = tmp_path_factory.mktemp("bars") / "bars.xml"
    file.write_text(f"""<mujoco><worldbody><body><geom type="box" size=".2 .07 .03"/>{legs}</body>
      </worldbody><equality>{loops}</equality><actuator>{motors}</actuator></mujoco>""")
    return load_robot(file)


def test_a_five_bar_leg_ends_at_its_foot_and_has_both_motors(five_bars):
    assert [five_bars.model.body(leg.body).name for leg in five_bars.legs] == ["FLa", "FRa", "RLa", "RRa"]
    assert five_bars.names_of(five_bars.leg_drivers[2]) == ["RLa", "RLb"] and stand_test(five_bars)[0]["stands"]


def test_a_legs_second_branch_is_neither_trunk_nor_hand(five_bars):
    scene = Scene.build(five_bars, careful_physics(50))
    assert scene.model.geom_bodyid[scene.contacts[4]].tolist() == [1]
    assert tracked_frames(five_bars)[1] == 1 + 4


def test_starts_that_a_five_bar_cannot_reach_are_closed_too(five_bars):
    qpos = np.tile(five_bars.standing_qpos, (64, 1))
    qpos[:, 7:] += np.random.default_rng(0).uniform(-np.pi, np.pi, (64, len(five_bars.pose)))
    closed, _ = five_bars.linkage.settle(qpos, np.zeros((64, five_bars.model.nv)), five_bars.pose)
    for angles in closed[:, 7:]:
        data = posed(five_bars.model, angles)
        for leg in ("FL", "FR", "RL", "RR"):
            a, b = (data.body(f"{leg}{side}") for side in "ab")
            ends = [body.xpos + body.xmat.reshape(3, 3) @ [x, 0, -0.14] for body, x in ((a, -0.1), (b, 0.1))]
            assert_allclose(*ends, atol=1e-4)
    assert np.ptp(closed[:, 7:], axis=0).min() > 0.5


def test_the_force_of_an_action_counts_both_motors_of_a_five_bar(five_bars):
    """The levers are differences of the foot's height, with the loop closed."""
    motors, heights = [five_bars.joint_names.index(name) for name in ("FLa", "FLb")], []
    for angles in five_bars.linkage.close(five_bars.pose + 0.005 * np.eye(len(five_bars.pose))[motors]):
        heights.append(posed(five_bars.model, angles).site(five_bars.foot_sites[0]).xpos[2])
    lever = (heights - posed(five_bars.model, five_bars.pose).site(five_bars.foot_sites[0]).xpos[2]) / 0.005
    force = np.linalg.norm(lever * five_bars.action_scale[motors]) / (lever**2 / five_bars.kp[motors]).sum()
    assert robot_facts(five_bars)["action_force"] == pytest.approx(force / (five_bars.mass * 9.81 / 2), rel=0.03)


def test_a_gear_outside_the_legs_is_locked_with_its_pinion(edited):
    head = '<body name="head" pos="0 0 0.3"><joint name="neck_yaw" axis="0 0 1"/><geom size="0.03"/></body>'
    changes = ('<body name="left_thigh"', f'{head}{PINION.format("neck", 0)}<body name="left_thigh"')
    robot = edited("biped.xml", changes, ("</mujoco>", f"<equality>{GEAR.format('neck')}</equality></mujoco>"))
    assert len(robot.joint_names) == 10 and not robot.linkage and "neck_yaw, neck_drive" in robot.warnings[0]


def test_commas_between_numbers_read_as_spaces(edited, case):
    robot = edited("biped.xml", ('pos="0 0 -0.3"', 'pos="0, 0, -0.3"'))
    assert robot.height == load_robot(case("biped.xml")).height
    with pytest.raises(InputError, match="bad format"):
        edited("biped.xml", ('pos="0 0 -0.3"', 'pos="0 0 -0,3"'))


@pytest.mark.skipif("MENAGERIE_ROOT" not in os.environ, reason="MENAGERIE_ROOT is not set")
def test_cassie_keeps_its_springs_and_stands_in_its_keyframe():
    robot = load_robot("agility_cassie")
    pose = dict(zip(robot.joint_names, robot.pose, strict=True))
    assert len(robot.motor_joints) == 10 and robot.model.joint("left-shin").stiffness == 1500
    assert (pose["left-tarsus"], pose["left-foot-crank"]) == pytest.approx((1.427, -1.524), abs=0.04)
    assert stand_test(robot)[0]["stands"]
