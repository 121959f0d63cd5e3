"""The robot that trains is the robot in the file, or a warning says how it is not."""

import mujoco
import numpy as np
import pytest

from gaitscope.robots import load_robot
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.scene import build_scene, careful_physics
from gaitscope.trainer.evaluation.robot_check import stand_test

JOINTS = [f"{leg}_{part}_joint" for leg in ("FL", "FR", "RL", "RR") for part in ("hip", "thigh", "calf")]
FLOOR = ("<worldbody>", '<worldbody><geom name="floor" type="plane" size="5 5 1"/>')


def adding(text):
    return "</mujoco>", f"{text}</mujoco>"


def actuators(*templates):
    return adding(f"<actuator>{''.join(t.format(joint) for joint in JOINTS for t in templates)}</actuator>")


def forward(model, qpos, speed=0.0, control=0.0):
    data = mujoco.MjData(model)
    data.qpos[:], data.qvel[6:], data.ctrl[:] = qpos, speed, control
    mujoco.mj_forward(model, data)
    return data


def test_the_actuators_armature_and_damping_stay(case):
    robot = load_robot(case("actuator_armature.xml"))
    original = mujoco.MjModel.from_xml_path(str(case("actuator_armature.xml")))
    theirs, ours = (forward(model, robot.standing_qpos, 1.0) for model in (original, robot.model))
    np.testing.assert_allclose(ours.qacc_smooth, theirs.qacc_smooth, rtol=1e-9, atol=1e-9)
    assert (robot.model.dof_M0[8], robot.model.dof_damping[8]) == pytest.approx((0.0146, 0.405), abs=5e-5)
    assert not robot.warnings


@pytest.mark.parametrize(("name", "limit"), [("joint_in_parent.xml", 5), ("dc_motor.xml", 21.6)])
def test_the_largest_torque_at_each_speed_is_mujocos(name, limit, case):
    robot, original = load_robot(case(name)), mujoco.MjModel.from_xml_path(str(case(name)))
    assert robot.torque_limit == pytest.approx(limit) and not robot.warnings
    for speed in (0.0, 10.0, 26.0):
        _, most = robot.motors.torque_range(robot.torque_limit, robot.pose, np.full(12, speed))
        np.testing.assert_allclose(most, forward(original, robot.standing_qpos, speed, 1e3).qfrc_actuator[6:])


def test_two_motors_on_a_joint_add_up_and_a_filter_is_a_lag(edited):
    filtered = '<general joint="{}" ctrlrange="-3 3" gear="-2" dyntype="filter" dynprm="0.02"/>'
    robot = edited("quadruped", actuators('<motor joint="{}" ctrlrange="-10 10"/>', filtered))
    assert robot.torque_limit.tolist() == [16] * 12 and robot.motors.lag.tolist() == [0.02] * 12 and not robot.warnings


TENDON = """<tendon><fixed name="belt" stiffness="3"><joint joint="FL_hip_joint" coef="1"/></fixed></tendon>"""
TAIL = (
    '<body name="FL_hip"',
    '<body pos="-0.25 0 0"><joint type="ball"/><geom size="0.02"/></body><body name="FL_hip"',
)
KEYLESS = ("<keyframe>", "<!--"), ("</keyframe>", "-->")
SLIDING = '<contact><pair geom1="floor" geom2="FL_foot" friction="0.9 0.1"/></contact>'


@pytest.mark.parametrize(
    ("changes", "yaml", "message"),
    [
        ([actuators('<motor joint="{}" ctrlrange="-10 20"/>')], "", "the largest torque of FL_hip_joint"),
        (
            [adding(f'{TENDON}<actuator><motor tendon="belt" ctrlrange="-1 1"/></actuator>')],
            "",
            "torque of FL_hip_joint.",
        ),
        ([adding(TENDON), TAIL, *KEYLESS], "", "the passive force of FL_hip_joint."),
        ([FLOOR, adding(SLIDING)], "", "the contact parameters of FL_foot."),
        ([actuators('<motor joint="{}" gear="9" armature="1e-4"/>')], "format_version: 1", "the inertia of FL_hip"),
        ([actuators('<intvelocity joint="{}" actrange="-3 3"/>')], "", "PD motors replace"),
        ([('size="0.022"', 'size="0.022" priority="1" condim="1"')], "", "next to no friction"),
        ([("<freejoint/>", '<freejoint/><inertial pos="0 0 0" mass="7" diaginertia="90 90 90"/>')], "", "its units"),
    ],
    ids=["one_sided", "tendon_motor", "tendon_spring", "pair", "version_1", "integrator", "ice", "inertia"],
)
def test_what_differs_or_cannot_be_right_is_a_warning(changes, yaml, message, edited):
    assert any(message in warning for warning in edited("quadruped", *changes, yaml=yaml).warnings)


ROPE = '<tendon><spatial stiffness="500"><site site="hook"/><site site="back"/></spatial></tendon>'
HOOKS = (
    ("<worldbody>", '<worldbody><site name="hook" pos="0 0 1"/>'),
    ("<freejoint/>", '<freejoint/><site name="back"/>'),
)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ([('<body name="trunk"', '<body gravcomp="1" name="trunk"')], "gravcomp"),
        ([("<freejoint/>", '<joint type="free" limited="false" actuatorfrclimited="false"/>')], "base's own joint"),
        ([("<option ", '<option wind="5 0 0" density="1.2" ')], "wind"),
        ([*HOOKS, adding(ROPE)], "between the robot and the world"),
    ],
)
def test_forces_that_no_real_robot_has_are_dropped(changes, word, edited):
    robot, plain = edited("quadruped", *changes), load_robot("quadruped")
    ours, theirs = (forward(model, plain.standing_qpos, 1.0).qacc_smooth for model in (robot.model, plain.model))
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
    assert len(robot.warnings) == 1 and word in robot.warnings[0]


def test_a_total_mass_is_not_moved_from_the_props_to_the_robot(edited):
    crate = ("</worldbody>", '<body pos="2 0 0"><geom size="0.1" mass="15.205"/></body></worldbody>')
    robot = edited("quadruped", crate, ("<compiler ", '<compiler settotalmass="20" '))
    assert robot.mass == pytest.approx(10) and not any("differs" in warning for warning in robot.warnings)


def foot_contact(model, robot):
    data = forward(model, robot.standing_qpos - 1e-4 * np.eye(19)[2])
    found = data.contact[int(np.flatnonzero((data.contact.geom == model.geom("FL_foot").id).any(axis=1))[0])]
    return [found.dim, found.friction[0], *found.solref, found.includemargin]


def test_the_floor_takes_nothing_from_the_robots_defaults(edited):
    odd = 'priority="2" solref="0.1 2" margin="0.01" euler="1 0 0" condim="1"'
    plain = 'priority="0" solref="0.02 1" margin="0" euler="0 0 0" size="0.022"'
    for robot in (
        edited("default_condim.xml"),
        edited("default_condim.xml", ('condim="1"', odd), ('size="0.022"', plain)),
    ):
        assert foot_contact(build_scene(robot, PhysicsConfig()), robot) == [3, 1, 0.02, 1, 0]


def creep(robot, physics):
    """How far a foot slides in its third second on a slope of 6 degrees."""
    model = build_scene(robot, physics)
    model.opt.gravity[1], data, places = 1.0, forward(model, robot.standing_qpos), []
    while data.time < 3:
        data.qfrc_applied[6:] = 2 * robot.kp * (robot.pose - data.qpos[7:]) - robot.kd * data.qvel[6:]
        mujoco.mj_step(model, data)
        places += [data.geom("FL_foot").xpos[1]] * (data.time > 2)
    return abs(places[-1] - places[0])


def test_feet_that_grip_under_the_files_impratio_do_so_in_training(edited):
    robot = edited("quadruped", ("<option ", '<option cone="elliptic" impratio="100" '))
    in_file, training = creep(robot, careful_physics(50)), creep(robot, PhysicsConfig(substeps=10))
    released = creep(robot, PhysicsConfig(substeps=10, foot_friction="sliding"))
    assert abs(training - in_file) < 0.2 * (released - in_file)


def test_a_pair_with_the_floor_decides_the_contact_as_in_the_file(edited, tmp_path):
    pair = '<contact><pair geom1="floor" geom2="FL_foot" friction="0.6 0.6" solref="0.008 1"/></contact>'
    robot = edited("quadruped", FLOOR, adding(pair))
    original = mujoco.MjModel.from_xml_path(str(tmp_path / "quadruped.xml"))
    assert foot_contact(build_scene(robot, PhysicsConfig()), robot) == foot_contact(original, robot)
    assert not robot.warnings


@pytest.mark.parametrize(
    ("name", "expected"), [("dog", []), ("zero_effort", ["no torque"]), ("zero_limits", ["is empty", "no torque"])]
)
def test_limits_that_a_urdf_leaves_at_zero_get_one_note_each(name, expected, case, capfd):
    robot = load_robot(case(f"{name}.urdf"))
    assert len(robot.warnings) == len(expected) and all(map(str.__contains__, robot.warnings, expected))
    assert np.isinf(robot.motors.velocity_limit).all() == bool(expected) and capfd.readouterr() == ("", "")


def test_urdf_defaults_are_the_specifications(edited):
    robot = edited("dog.urdf", ('<axis xyz="1 0 0"/>', ""), (' upper="-0.3"', ""))
    assert robot.model.jnt_axis[1].tolist() == [1, 0, 0] and robot.joint_range[2].tolist() == [-2.6, 0]


def test_a_light_shin_stands_on_named_armature_unless_the_yaml_forbids_it(edited):
    robot, bare = edited("light_shin.urdf"), edited("light_shin.urdf", yaml="armature: 0")
    assert robot.kp[2] == robot.kp[1] and stand_test(robot)[0]["stands"] and "FL_knee" in robot.warnings[0]
    assert robot.model.dof_armature[6:9] == pytest.approx([0, 0, 0.0014], abs=1e-4)
    assert bare.kp[2] < 2 and not bare.model.dof_armature.any() and "capped" in bare.warnings[0]


def test_geared_servos_keep_the_files_gain(case):
    robot = load_robot(case("servo_biped.xml"))
    assert robot.kp.tolist() == [14] * 10 and stand_test(robot)[0]["stands"]


@pytest.mark.parametrize("resistance", ['damping="8"', 'frictionloss="6"', 'stiffness="30"', 'armature="0.8"'])
def test_a_joint_follows_a_stride_against_its_own_resistance(resistance, edited):
    robot = edited("quadruped", ('<joint name="FL_calf_joint"', f'<joint {resistance} name="FL_calf_joint"'))
    model = robot.model
    model.opt.gravity, model.opt.disableflags = 0, mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    data, errors = forward(model, robot.standing_qpos), []
    while data.time < 1.5:
        rate = 2 * np.pi * robot.stride_frequency
        target = robot.pose + 0.2 * np.sin(rate * data.time)
        data.qfrc_applied[6:] = robot.kp * (target - data.qpos[7:]) - robot.kd * data.qvel[6:]
        mujoco.mj_step(model, data)
        errors.append(data.qpos[9] - robot.pose[2])
    late = np.array(errors[-round(1 / robot.stride_frequency / model.opt.timestep) :])
    assert 0.6 < np.ptp(late) / 0.4 < 1.4 and abs(late.mean()) < 0.11
