"""Motors and sensors in the robot YAML, and robots that come back from storage as they were."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gaitscope.core.errors import InputError
from gaitscope.robots import Robot, load_robot, save_robot, write_robot_yaml
from gaitscope.robots.anatomy import posed
from gaitscope.robots.source import find_model_file

VERSION_1 = Path(__file__).parent / "version_1"
THEN = json.loads((VERSION_1 / "as_loaded_then.json").read_text())  # by gaitscope 0.1.0
EVERYTHING = """
kp: {FL_calf_joint: 50, "*": 25, "*_calf_joint": 40}
kd: 0.5
armature: {"F?_*": 0.0212345678912}
damping: 0.7
friction: {"*_hip_joint": 0.2}
velocity_limit: {"*": 30, "RR_*": .inf}
stall_torque: {FL_hip_joint: 30}
torque_curve: {"*_calf_joint": [[-2.5, 0.5], [-1.5, 1], [-1, 0.8]], FL_hip_joint: [[0, 1], [1, 0]]}
lag: 0.004
backlash: {"*_calf_joint": 0.01}
encoder_offset: {FR_thigh_joint: -0.02}
encoder_step: 0.0015
imu_tilt: [0.01, -0.02]
gyro_bias: [0, 0.003, 0]
step_height: 0.06
mass: 20
stiff_feet: true
payload: 1.5
payload_position: [0.1, 0, 0.05]
strength: {"*_calf_joint": 0.9}
delay: 0.012
uncertainty: {damping: 0.05, friction: {"*_calf_joint": 0.1}, payload: 0.2, delay: 0.003}
"""


def summary(robot):
    found = {key: getattr(robot, key) for key in ("pose", "kp", "kd", "torque_limit", "height", "stance", "mirror")}
    legs = {"tips": "tip", "lengths": "length", "joints": "joints"}
    found |= {key: [getattr(leg, field) for leg in robot.legs] for key, field in legs.items()}
    return found | {"inertia": robot.model.dof_M0, "stride": [robot.stride_frequency, robot.step_height]}


def assert_same(again, robot):
    def everything(robot):
        fields = ("dof_armature", "dof_damping", "dof_frictionloss", "body_mass", "body_pos", "geom_pos", "geom_size")
        passive = {field: getattr(robot.model, field) for field in fields}
        found = summary(robot) | vars(robot.motors) | vars(robot.sensors) | passive | {"delay": robot.delay}
        found |= {f"uncertainty.{key}": width for key, width in vars(robot.uncertainty).items()}
        return {key: values for key, values in found.items() if values is not None}

    assert everything(again).keys() == everything(robot).keys() and again.foot_geoms == robot.foot_geoms
    for key, values in everything(robot).items():
        np.testing.assert_allclose(everything(again)[key], values, rtol=1e-13, atol=1e-15, err_msg=key)


def test_values_and_patterns_reach_the_robot_and_its_model(edited):
    robot = edited("quadruped", yaml=EVERYTHING)
    assert robot.kp.tolist() == [25, 25, 50] + [25, 25, 40] * 3 and robot.kd.tolist() == [0.5] * 12
    model = robot.spec.copy().compile()
    assert model.dof_armature[6:].tolist() == [0.0212345678912] * 6 + [0.01] * 6
    assert model.dof_damping[6:].tolist() == [0.7] * 12 and model.dof_frictionloss[6:].tolist() == [0.2, 0, 0] * 4
    assert robot.motors.velocity_limit.tolist() == [30] * 9 + [np.inf] * 3
    assert (robot.motors.lag[5], robot.motors.backlash[5], robot.step_height) == (0.004, 0.01, 0.06)
    assert (robot.sensors.encoder_offset[4], robot.sensors.encoder_step[0]) == (-0.02, 0.0015)
    assert (robot.sensors.imu_tilt.tolist(), robot.sensors.gyro_bias.tolist()) == ([0.01, -0.02], [0, 0.003, 0])
    assert (robot.motors.strength.tolist(), robot.delay, robot.uncertainty.delay) == ([1, 1, 0.9] * 4, 0.012, 0.003)
    assert robot.uncertainty.friction.tolist() == [0, 0, 0.1] * 4 and robot.mass == pytest.approx(21.5)
    assert any("outweighs kd" in note for note in robot.notes) and not robot.warnings
    # The first leg: a hip halfway down its curve, a thigh moving backward at 80% of its top speed, a knee past its own.
    least, most = robot.motors.torque_range(robot.torque_limit, np.tile([0.5, 0, -3], 4), np.tile([15, -24, 31], 4))
    assert least[:3] == pytest.approx([-23.7 / 2, -2 * 23.7 * 0.2, -45.43 / 2])
    assert most[:3] == pytest.approx([23.7 / 2, 23.7, 0])


def test_motors_and_sensors_are_ideal_unless_stated(case):
    loaded = load_robot(case("quadruped"))
    released = Robot(*list(vars(loaded).values())[:14])
    for robot in (loaded, released, replace(loaded, torque_limit=3 * loaded.torque_limit)):
        least, most = robot.motors.torque_range(robot.torque_limit, robot.pose, np.full(12, 1e3))
        assert (-least).tolist() == most.tolist() == robot.torque_limit.tolist()
        assert not np.concatenate([robot.motors.lag, robot.motors.backlash, *vars(robot.sensors).values()]).any()
        assert robot.stride_frequency == pytest.approx(0.42 * np.sqrt(9.81 / robot.height))


def test_a_urdfs_velocity_limit_acts_unless_its_limits_are_placeholders(edited):
    robot = edited("slow_motors.urdf")
    most = [robot.motors.torque_range(robot.torque_limit, robot.pose, np.full(12, v))[1][0] for v in (0.5, 0.75, 1)]
    assert most == [25, 12.5, 0] and "too slow" in robot.warnings[0]
    unfilled = edited("slow_motors.urdf", ('effort="25"', 'effort="10000"'))
    assert np.isinf(unfilled.motors.velocity_limit).all() and "placeholders" in unfilled.warnings[0]
    assert np.isinf(edited("slow_motors.urdf", yaml="velocity_limit: 0").motors.velocity_limit).all()


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ('kp: {"*_knee": 40}', r"unknown joint under 'kp': '\*_knee'"),
        ('pose: {"*_calf_joint": -90}', "looks like degrees"),
        ("joints: {FL_hip_joint: free}", "must be motor, wheel, passive, locked or an angle"),
        ("kp: -1", "'kp.*must be between"),
        ("kd: [1, 2]", "'kd.*must be a finite number"),
        ("lag: fast", "'lag.*must be a finite number"),
        ("stall_torque: 40", "no effect without a velocity limit"),
        ("torque_curve: [[1, 1], [0, 1]]", "rising angles"),
        ("torque_curve: {FL_hip_joint: [[0, 1], [1, 45]]}", "shares from 0 to 1"),
        ("torque_curve: [[0, 1], [x]]", "'torque_curve' must list"),
        ("imu_tilt: 0.1", r"must be \[roll, pitch\]"),
        ("legs: 4", "written by gaitscope"),
        ("format_version: 4", "newer than"),
    ],
)
def test_mistakes(yaml, message, edited):
    with pytest.raises(InputError, match=message):
        edited("quadruped", yaml=yaml)


@pytest.mark.parametrize(
    ("name", "yaml"),
    [
        ("quadruped", EVERYTHING),
        *((name, "") for name in ("dc_motor.xml", "light_shin.urdf", "toe.xml", "hexapod.xml")),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_saved_robot_and_a_written_yaml_give_the_robot_back(name, yaml, edited, case, tmp_path):
    robot = edited(name, yaml=yaml)
    assert_same(load_robot(save_robot(robot, tmp_path / "saved")), robot)
    write_robot_yaml(robot, tmp_path / "written.yaml", str(case(name)))
    assert_same(load_robot(tmp_path / "written.yaml"), robot)


def test_a_stated_mass_goes_to_the_base(edited):
    plain, heavy = edited("quadruped", yaml=""), edited("quadruped", yaml="mass: 20")
    assert heavy.mass == pytest.approx(20) and heavy.model.body_mass[2:] == pytest.approx(plain.model.body_mass[2:])
    with pytest.raises(InputError, match="the links beside the base weigh"):
        edited("quadruped", yaml="mass: 1")


def test_a_payload_acts_as_a_mass_that_is_fixed_to_the_base(edited):
    point = '<body pos="0.1 -0.04 0.09"><inertial pos="0 0 0" mass="3" diaginertia="0 0 0"/></body>'
    built = edited("quadruped", ("<freejoint/>", f"<freejoint/>{point}"))
    laden = edited("quadruped", yaml="payload: 3\npayload_position: [0.1, -0.04, 0.09]")
    np.testing.assert_allclose(laden.model.dof_M0, built.model.dof_M0, rtol=1e-6)
    np.testing.assert_allclose(*(posed(robot.model, robot.pose).subtree_com[1] for robot in (laden, built)))


@pytest.mark.parametrize(
    ("name", "knee", "speed"),
    [
        ("quadruped", "FL_calf_joint", 15.7),
        ("humanoid", "left_knee_joint", 20),
        ("unitree_go1", "FL_calf_joint", 20.06),
        ("unitree_go2", "FL_calf_joint", 15.7),
        ("unitree_g1", "left_knee_joint", 20),
    ],
)
def test_a_name_means_the_real_robot_and_a_path_means_the_file(name, knee, speed, tmp_path):
    if (fetched := name.startswith("unitree")) and "MENAGERIE_ROOT" not in os.environ:
        pytest.skip("MENAGERIE_ROOT is not set")
    real, plain = load_robot(name), load_robot(find_model_file(name))
    speeds, joint = real.motors.velocity_limit, real.joint_names.index(knee)
    assert np.isfinite(speeds).all() and speeds[joint] == speed and np.isinf(plain.motors.velocity_limit).all()
    assert ("differs from Menagerie's" in real.note) == fetched and not plain.note and not real.warnings
    if "go" in name:
        assert (real.model.dof_damping[6 + joint], real.model.dof_frictionloss[6 + joint]) == (0.09, 0.99)
        assert plain.model.dof_damping[6 + joint] == 2
    (file := tmp_path / "mine.yaml").write_text(f'model: {name}\nvelocity_limit: {{"*hip*": 9}}\n')
    hips = np.array(["hip" in name for name in real.joint_names])
    assert load_robot(file).motors.velocity_limit.tolist() == np.where(hips, 9, speeds).tolist()
    file.write_text(f"format_version: 1\nmodel: {name}\n")
    for old in (file, save_robot(plain, tmp_path / "saved")):
        assert np.isinf(load_robot(old).motors.velocity_limit).all()


def test_a_version_in_quotes_is_read(edited):
    assert edited("quadruped", yaml='format_version: "2"\nkp: 31').kp.tolist() == [31] * 12


@pytest.mark.parametrize("name", THEN)
def test_version_1_loads_as_the_robot_that_it_was(name, case, tmp_path):
    """The folders are robots as runs stored them; the other names are the models of YAMLs that state nothing else."""
    (tmp_path / "old.yaml").write_text(f"format_version: 1\nmodel: {case(name)}\n")
    stored = name.endswith(".yaml")
    robot = load_robot(VERSION_1 / name if stored else tmp_path / "old.yaml")
    assert robot.foot_geoms == THEN[name]["foot_geoms"] and np.isinf(robot.motors.velocity_limit).all()
    # Where the search for a pose stops depends on the CPU: release 1's own poses differ by 1e-5 rad between two.
    for key, values in summary(robot).items():
        np.testing.assert_allclose(values, THEN[name][key], rtol=0, atol=1e-13 if stored else 1e-4, err_msg=key)
    assert_same(load_robot(save_robot(robot, tmp_path / "saved")), robot)


def test_a_foot_that_the_pose_leaves_in_the_air_keeps_its_own_radius(tmp_path):
    """Foot heights are measured from `stance`, so this robot's hind feet would read too low by their gap."""
    (file := tmp_path / "tilted.yaml").write_text('model: quadruped\npose: {"R?_calf_joint": -1.9}')
    robot = load_robot(file)
    data = posed(robot.model, robot.pose)
    assert np.ptp([data.site(site).xpos[2] for site in robot.foot_sites]) > 0.01
    assert robot.stance[:, 2] == pytest.approx([robot.model.geom(geoms[0]).size[0] for geoms in robot.foot_geoms])
