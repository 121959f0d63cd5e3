"""A file is read as its author meant it, or refused with the cause. The control is the same robot, written plainly."""

import re
import shutil
import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.dynamics import Model
from gaitscope.robots import load_robot, save_robot, write_robot_yaml
from gaitscope.robots.anatomy import posed
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.scene import build_scene
from gaitscope.robots.source import BUILT_IN
from gaitscope.trainer.evaluation.robot_check import stand_test

KNEE, FOOT = '<origin xyz="0 0 -0.2"/><axis', '<sphere radius="0.02"/>'
KNEE_RANGE, SHIN = 'lower="-2.6" upper="-0.4"', "meshes/shin.stl"


@pytest.fixture(scope="module")
def control(case):
    return load_robot(case("pup/control.urdf"))


@pytest.fixture(scope="module")
def with_meshes(case):
    return load_robot(case("pup/control_mesh.urdf"))


@pytest.fixture
def pup(case, edited, tmp_path):
    shutil.copytree(case("pup/meshes"), tmp_path / "meshes")
    return lambda name, *changes, **keys: edited(f"pup/{name}", *changes, **keys)


def assert_alike(robot, control, zero=0.0):
    assert (robot.base, robot.joint_names) == (control.base, control.joint_names)
    np.testing.assert_allclose(robot.pose - zero, control.pose, atol=1e-3)
    np.testing.assert_allclose(robot.stance, control.stance, atol=1e-4)
    for key in ("height", "mass", "kp", "torque_limit"):
        np.testing.assert_allclose(getattr(robot, key), getattr(control, key), rtol=1e-3, err_msg=key)


@pytest.mark.parametrize(
    "changes",
    [
        [("<robot ", '<robot xmlns="http://www.ros.org" ')],
        [
            (
                "</collision>",
                '<drake:proximity_properties><drake:mu value="1"/></drake:proximity_properties></collision>',
            )
        ],
        [(KNEE, '<origin xyz="0 0 -0.2" ryp="0 0 0"/><axis')],
        [('<axis xyz="1 0 0"/>', "")],
    ],
    ids=["xmlns", "prefix", "harmless_typo", "default_axis"],
)
def test_spellings_of_the_control(changes, pup, control, tmp_path):
    robot = pup("control.urdf", *changes)
    assert_alike(robot, control)
    assert not robot.warnings and Model.from_file(tmp_path / "control.urdf").nv == 12


def test_joints_that_stand_for_a_floating_base_get_no_motors(pup, control):
    robot = pup("virtual_base.urdf")
    assert_alike(robot, control)
    assert not robot.warnings
    slides = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    dot = '<inertial pos="0 0 0" mass="1e-6" diaginertia="1e-9 1e-9 1e-9"/>'
    turns = slides.replace("slide", "hinge")
    nested = ("<freejoint/>", f"{dot}{slides}<body>{turns}"), ("</worldbody>", "</body></worldbody>")
    assert pup("control.xml", *nested).joint_names == control.joint_names


@pytest.mark.parametrize("origin", ['rpy="0 -1 0"', 'quat_xyzw="0 -0.479426 0 0.877583"'])
def test_another_zero_of_the_knee_gives_the_same_stance(origin, pup, control):
    turned = KNEE.replace("/>", f" {origin}/>")
    robot = pup("control.urdf", (KNEE, turned), (KNEE_RANGE, 'lower="-1.6" upper="0.6"'))
    assert_alike(robot, control, np.tile([0, 0, 1.0], 4))
    assert stand_test(robot)[0]["tilt_degrees"] < 4


@pytest.mark.parametrize("angles", [(0.3, -0.7, 2.5), (0.4, np.pi / 2, -1), (3, -np.pi / 2, 0.2)])
def test_both_readers_take_any_quaternion(angles, pup, tmp_path):
    turn = Rotation.from_euler("xyz", angles)
    origin = f'<origin quat_xyzw="{" ".join(map(str, -2 * turn.as_quat()))}"/>'
    imu = f'<link name="imu"/><joint name="j" type="fixed"><parent link="trunk"/><child link="imu"/>{origin}</joint>'
    ours = pup("control.urdf", ("</robot>", f"{imu}</robot>")).model.body("imu").quat
    (body,) = [body for body in Model.from_file(tmp_path / "control.urdf").bodies if body.name == "imu"]
    for quat in (ours, body.quat):
        assert Rotation.from_quat(quat, scalar_first=True).approx_equal(turn, 1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("control.xml", ('<compiler angle="radian"/>', ""), 'angle="radian"'),
        ("control.xml", ('<body name="FL_b"', '<body euler="0 45 0" name="FL_b"'), "look like degrees"),
        ("control.urdf", (KNEE_RANGE, 'lower="-149" upper="-22.9"'), "FL_knee.* look like degrees"),
        ("control.urdf", ('lower="-0.7" upper="0.7"', 'lower="-45" upper="45"'), "FL_roll.* look like degrees"),
        ("control.urdf", (KNEE, KNEE.replace("/>", ' rpy="0 -60 0"/>')), "looks like degrees"),
        ("control.urdf", (KNEE, KNEE.replace("/>", ' quat="1 0 1 0"/>')), "unknown attribute 'quat'"),
        ("control.urdf", (KNEE, "<pose>0 0 -0.2 0 0 0</pose><axis"), "SDF"),
        ("control.urdf", (FOOT, '<cone radius="0.02"/>'), "unknown shape <cone>"),
        ("control.urdf", (FOOT, '<sphere radius="20"/>'), "40 m long"),
        ("control.urdf", ('<mass value="5"/>', '<mass value="5000"/>'), "grams"),
        ("control_mesh.urdf", ('.stl"', '.stl" scale="1000 1000 1000"'), '200 m long.*scale="0.001 0.001 0.001"'),
        ("control_mesh.urdf", ('.stl"', '.stl" scale="0.001"'), "check their `scale`"),
    ],
)
def test_wrong_units_and_unknown_geometry_are_refused(name, change, message, pup):
    with pytest.raises(InputError, match=message):
        pup(name, change)


@pytest.mark.parametrize(
    ("keys", "factor", "message"),
    [*(("xyz size radius", unit, "than metres") for unit in (1000, 100, 39.37)), ("ixx iyy izz", 1e6, "kg mm²")],
)
def test_a_whole_file_in_other_units_is_refused(keys, factor, message, case, tmp_path):
    tree = ET.parse(case("pup/control.urdf"))
    for element in tree.iter():
        for key in set(keys.split()) & set(element.keys()):
            element.set(key, " ".join(str(factor * float(word)) for word in element.get(key).split()))
    tree.write(tmp_path / "scaled.urdf")
    with pytest.raises(InputError, match=message):
        load_robot(tmp_path / "scaled.urdf")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('<origin xyz="0 0 -0.05"/>', '<orign xyz="0 0 -0.05"/>'), "<orign>"),
        (('upper="2.4"', 'uper="2.4"'), "`uper`"),
        (("</robot>", '<loop_joint name="rod"/></robot>'), "<loop_joint>"),
        (("</link>", '<collision><geometry><mesh filename="meshes/plate.stl"/></geometry></collision></link>'), "flat"),
        (('effort="22" velocity="20"', 'effort="-1" velocity="-1"'), "no torque limit"),
    ],
)
def test_what_is_left_out_is_named(change, message, pup):
    (warning,) = pup("control.urdf", change).warnings
    assert message in warning


def test_unlike_ranges_give_a_pose_within_them(pup):
    robot = pup("flipped_axis.urdf")
    low, high = robot.joint_range.T
    assert ((low < robot.pose) & (robot.pose < high)).all() and stand_test(robot)[0]["stands"]
    assert "FL_knee, RL_knee are no mirror images" in robot.warnings[0]


@pytest.mark.parametrize(
    "name", ["meshes\\shin.stl", "Meshes/SHIN.STL", "meshes/my%20shin.stl", "meshes/twiny.dae", "package://pup/" + SHIN]
)
def test_the_mesh_that_is_named_is_read(name, pup, with_meshes, tmp_path):
    shutil.copy(tmp_path / SHIN, tmp_path / "meshes" / "my shin.stl")
    robot = pup("control_mesh.urdf", (SHIN, name))
    assert_alike(robot, with_meshes)
    assert not robot.warnings


def test_a_mesh_comes_from_the_package_that_is_named(case, with_meshes, tmp_path):
    for folder, package, mesh in (("own", "own", "twiny.stl"), ("other-main", "other", "shin.stl")):
        (tmp_path / folder / "meshes").mkdir(parents=True)
        (tmp_path / folder / "package.xml").write_text(f"<package><name>{package}</name></package>")
        shutil.copy(case(f"pup/meshes/{mesh}"), tmp_path / folder / SHIN)
    file = tmp_path / "own" / "pup.urdf"
    file.write_text(case("pup/control_mesh.urdf").read_text().replace(SHIN, f"package://other/{SHIN}"))
    assert_alike(load_robot(file), with_meshes)
    shutil.rmtree(tmp_path / "other-main")
    assert re.search(r"package://other/.* was not found; .*own/meshes/shin.stl is taken", load_robot(file).warnings[0])


def test_meshes_of_one_name_in_two_folders_stay_apart(pup, tmp_path):
    (tmp_path / "big").mkdir()
    trimesh.creation.box([0.3, 0.1, 0.05]).export(tmp_path / "big" / "shin.stl")
    robot = pup("control_mesh.urdf", ('<box size="0.36 0.14 0.08"/>', '<mesh filename="big/shin.stl"/>'))
    again = load_robot(save_robot(robot, tmp_path / "saved"))
    assert (2 * again.model.geom_aabb[:2, 3:].max(axis=1)).tolist() == pytest.approx([0.3, 0.2], abs=0.01)


def test_a_shape_that_clears_its_classes_mesh_and_material_is_stored_so(tmp_path):
    head = '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset><default>'
    classes = '<default class="outer"><geom mesh="m" material="lost"/><default class="inner"/></default>'
    text = BUILT_IN["quadruped"].read_text().replace("<default>", head + classes)
    (file := tmp_path / "dog.xml").write_text(
        text.replace('name="head"', 'name="head" class="inner" mesh="" material=""')
    )
    head = load_robot(save_robot(load_robot(file), tmp_path / "saved")).model.geom("head")
    assert (head.size[0], head.matid[0]) == (0.05, -1)


@pytest.fixture
def xacro(case, tmp_path):
    (folder := tmp_path / "pup_description" / "urdf").mkdir(parents=True)
    head = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"'
    (folder / "sizes.xacro").write_text(f'{head}><xacro:arg name="effort" default="11"/></robot>')
    text = case("pup/control.urdf").read_text().replace('effort="22"', 'effort="${2 * $(arg effort)}"')
    include = '<xacro:include filename="$(find pup_description)/urdf/sizes.xacro"/><gazebo>$(find plugins)</gazebo>'
    (folder / "pup.urdf.xacro").write_text(text.replace('<robot name="pup">', f'{head} name="pup">{include}'))
    return folder / "pup.urdf.xacro"


def test_xacro_is_expanded_only_with_trust(xacro, control, tmp_path):
    with pytest.raises(InputError, match="--trust"):
        load_robot(xacro)
    assert_alike(robot := load_robot(xacro, trust=True), control)
    assert robot.name == "pup" and load_robot(save_robot(robot, tmp_path / "saved")).mass == robot.mass
    (tmp_path / "strong.yaml").write_text(f"model: {xacro}\nxacro_args: {{effort: 20}}\n")
    assert load_robot(tmp_path / "strong.yaml", trust=True).torque_limit.tolist() == [40] * 12
    xacro.write_text(xacro.read_text().replace("find pup_description", "find elsewhere"))
    with pytest.raises(InputError, match="Put the package elsewhere beside"):
        load_robot(xacro, trust=True)


def test_visuals_are_drawn_where_the_file_puts_them_and_change_nothing_else(pup, tmp_path):
    shell = '<origin xyz="0.1 0 0.1"/><geometry><box size="0.1 0.2 0.3"/></geometry><material name="red"/>'
    shin = f'<geometry><mesh filename="{SHIN}" scale="1 -1 2"/></geometry>'
    changes = [
        (
            '<link name="trunk">',
            f'<material name="red"><color rgba="1 0 0 1"/></material><link name="trunk"><visual>{shell}</visual>',
        ),
        ('<link name="FL_knee_link">', f'<link name="FL_knee_link"><visual>{shin}</visual>'),
        ('<link name="FR_knee_link">', f'<link name="FR_knee_link"><visual>{shin.replace("shin", "lost")}</visual>'),
    ]
    robot, plain = (pup("control.urdf", *edits, yaml="forward: -x") for edits in (changes, []))
    assert_alike(robot, plain)
    robot = load_robot(save_robot(robot, tmp_path / "saved"))
    model = build_scene(robot, PhysicsConfig(), visuals=True)
    box, mesh = np.flatnonzero(model.geom_group == 2)
    assert model.geom_rgba[box].tolist() == [1, 0, 0, 1] and model.geom_size[box].tolist() == [0.05, 0.1, 0.15]
    assert posed(model, robot.pose).geom_xpos[box] == pytest.approx([-0.1, 0, 0.1])
    assert 2 * model.geom_aabb[mesh, 3:].max() == pytest.approx(0.4, abs=0.01)
    assert [model.body(body).name for body in model.geom_bodyid[model.geom_group == 3]] == ["trunk", "FL_knee_link"]
    assert build_scene(robot, PhysicsConfig()).ngeom == build_scene(plain, PhysicsConfig()).ngeom


def test_sprung_toes_are_passive_unless_the_yaml_decides_or_is_of_format_2(pup, tmp_path):
    free = pup("spring_toes.xml")
    assert (len(free.pose), len(free.motor_joints)) == (12, 10) and "passive: left_toe, right_toe" in free.warnings[0]
    assert load_robot(save_robot(free, tmp_path / "free")).roles.tolist() == free.roles.tolist()
    robot = pup("spring_toes.xml", yaml="format_version: 2")
    assert len(robot.pose) == 10 and "are locked: left_toe, right_toe" in robot.warnings[0]
    write_robot_yaml(robot, file := tmp_path / "written.yaml", "spring_toes.xml")
    assert load_robot(file).joint_names == robot.joint_names
    file.write_text(
        file.read_text().replace("toe: locked", "toe: motor").replace("joints:", "joints:\n  '*_yaw': locked")
    )
    driven = load_robot(file)
    assert set(driven.joint_names) ^ set(robot.joint_names) == {"left_toe", "right_toe", "left_yaw", "right_yaw"}
    assert load_robot(save_robot(driven, tmp_path / "saved")).joint_names == driven.joint_names
    assert len(pup("spring_toes.xml", yaml="format_version: 2\nkp: {left_toe: 5, right_toe: 5}").pose) == 12


def test_a_spring_beside_a_knees_motor_is_not_passive(pup):
    assert len(pup("control.xml", ('range="-2.6 -0.4"', 'range="-2.6 -0.4" stiffness="2"')).pose) == 12


def test_a_joint_is_locked_at_its_angle(pup, case):
    """The oracle is the file under MuJoCo. The thigh has three joints, and the middle one is locked."""
    offset = ('name="left_roll"', 'pos="0 0.02 0.03" name="left_roll"')
    robot = pup("spring_toes.xml", offset, yaml="joints: {left_roll: 0.1, left_toe: -0.3}")
    data = mujoco.MjData(
        model := mujoco.MjModel.from_xml_string(case("pup/spring_toes.xml").read_text().replace(*offset))
    )
    angles = np.random.default_rng(0).normal(size=len(robot.pose))
    for joint, angle in [*zip(robot.joint_names, angles, strict=True), ("left_roll", 0.1), ("left_toe", -0.3)]:
        data.joint(joint).qpos = angle
    data.qpos[:3] = 0
    mujoco.mj_kinematics(model, data)
    np.testing.assert_allclose(posed(robot.model, angles).geom_xpos, data.geom_xpos, atol=1e-12)
    assert not any("differs" in warning for warning in robot.warnings)


def test_a_range_of_one_point_locks_the_joint_there(pup):
    robot = pup("control.urdf", ('lower="-0.7" upper="0.7"', 'lower="0.1" upper="0.1"'))
    assert len(robot.pose) == 8 and "one point are locked: FL_roll" in robot.warnings[0]
    assert robot.model.body("FL_roll_link").quat == pytest.approx([np.cos(0.05), np.sin(0.05), 0, 0])


def test_actuators_that_are_turned_off_do_not_count(pup, control):
    motors = "".join(f'<motor joint="{j}" group="{g}" ctrlrange="-20 20"/>' for j in control.joint_names for g in "01")
    robot = pup(
        "control.xml", ("</mujoco>", f'<option actuatorgroupdisable="1"/><actuator>{motors}</actuator></mujoco>')
    )
    assert robot.torque_limit.tolist() == [22 + 20] * 12 and not robot.warnings


@pytest.mark.parametrize("solref", ["-20000 -500", "-400000 -3000", "0.02 0.15"])
def test_stiff_feet_stand_at_trainings_step(solref, edited):
    robot = edited("quadruped", ('size="0.022"', f'priority="1" solref="{solref}" size="0.022"'))
    data = mujoco.MjData(model := build_scene(robot, PhysicsConfig()))
    data.qpos[:], speeds = robot.standing_qpos, []
    while data.time < 1.5:
        data.qfrc_applied[6:] = robot.kp * (robot.pose - data.qpos[7:]) - robot.kd * data.qvel[6:]
        mujoco.mj_step(model, data)
        speeds += [np.abs(data.qvel[6:]).max()] * (data.time > 1)
    assert max(speeds) < 0.3 and stand_test(robot)[0]["stands"]
