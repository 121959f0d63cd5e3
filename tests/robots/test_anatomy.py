"""Legs, feet, pose and heading come from what is physical in a file, and not from how it is written."""

import re
import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.robots import load_robot
from gaitscope.trainer.evaluation.robot_check import stand_test

KNEE = 2 * np.arccos(0.94)  # of two equal links whose ends are 94% of their length apart


def words(values):
    return " ".join(map(repr, np.asarray(values, float).tolist()))


def vector(element, key, default):
    return np.array(element.get(key, default).split(), float)


def links(root):
    return root.findall("worldbody/body//body")


def rename(root, rng):
    for part in (*root.iter("body"), *root.iter("geom"), *root.findall(".//body/joint")):
        if part.tag != "geom" or part.get("name"):
            part.set("name", f"{rng.choice(['left', 'right', 'LR', 'rl', 'x'])}_{rng.integers(10**9)}")


def reorder(root, rng):
    for body in list(root.iter("body")):
        parts = [part for part in body if part.tag in ("body", "geom")]
        for index in rng.permutation(len(parts)):
            body.remove(parts[index])
            body.append(parts[index])


def slide_hinges(root, rng):
    for joint in root.findall(".//body/joint"):
        joint.set("pos", words(vector(joint, "pos", "0 0 0") + rng.uniform(-0.3, 0.3) * vector(joint, "axis", "0 1 0")))


def hold(body, parts, rng):
    """Put `parts` in `body` where they were in its parent, after giving it a random frame of its own."""
    turn, shift = Rotation.random(rng=rng), rng.uniform(-0.3, 0.3, 3)
    euler = Rotation.from_euler("XYZ", vector(body, "euler", "0 0 0"))
    body.attrib.pop("euler", None)
    body.set("pos", words(vector(body, "pos", "0 0 0") + euler.apply(shift)))
    body.set("quat", words((euler * turn).as_quat(scalar_first=True)))
    back = {"pos": words(-turn.inv().apply(shift)), "quat": words(turn.inv().as_quat(scalar_first=True))}
    ET.SubElement(body, "frame", back).extend(parts)


def move_frames(root, rng):
    for body in links(root):
        parts = list(body)
        body[:] = []
        hold(body, parts, rng)


def split_links(root, rng):
    for body in links(root):
        parts = [*body.findall("geom")[-1:], *body.findall("body")]
        for part in parts:
            body.remove(part)
        if len(body.findall("geom")) == 0:  # each half keeps some mass: a small ball within the link
            ET.SubElement(body, "geom", type="sphere", size="1e-4", mass="1e-9", contype="0", conaffinity="0")
        hold(ET.SubElement(body, "body"), parts, rng)


def inferred(root, joints, tmp_path):
    """All that is inferred, with joints in the order of the elements `joints`."""
    ET.ElementTree(root).write(tmp_path / "robot.xml")
    robot = load_robot(tmp_path / "robot.xml")
    order = np.array([robot.joint_names.index(joint.get("name")) for joint in joints])
    rank = np.argsort(order)
    per_joint = {key: getattr(robot, key)[order] for key in ("pose", "kp", "kd", "torque_limit", "action_scale")}
    return per_joint | {
        "inertia": robot.model.dof_M0[6:][order],
        "mirror": [rank[robot.mirror[0][order]], robot.mirror[1][order]],
        "legs": [rank[list(leg.joints)] for leg in robot.legs],
        "lengths": [leg.length for leg in robot.legs],
        "stance": robot.stance,
        "sizes": [robot.height, robot.stride_frequency, robot.step_height, *map(len, robot.foot_geoms)],
        "axes": [*robot.free_axes, robot.axes == ("+x", "+z")],
    }


@pytest.mark.parametrize(
    "name", ["ankle_no_offset.xml", "toe.xml", "frame_under_foot.xml", "quadruped", "humanoid", "hexapod.xml"]
)
def test_how_a_robot_is_written_changes_nothing_that_is_inferred(name, case, tmp_path):
    text = re.sub(r"<keyframe>.*</keyframe>", "", case(name).read_text(), flags=re.DOTALL)
    changes = [rename, reorder, slide_hinges, split_links, move_frames]
    expected = None
    for seed, applied in enumerate([[], *([change] for change in changes), changes[:3] + changes[4:]]):
        root, rng = ET.fromstring(text), np.random.default_rng(seed)
        joints = root.findall(".//body/joint")
        for change in applied:
            change(root, rng)
        found = inferred(root, joints, tmp_path)
        expected = expected or found
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=2e-3, atol=2e-4, err_msg=f"{key} after {applied}")


@pytest.mark.parametrize("name", ["biped", "ll_lr_names", "ankle_offset", "frame_under_foot", "toe", "neck_loop"])
def test_a_biped_stands_forward_on_bent_knees_and_its_own_shapes(name, case):
    robot = load_robot(case(f"{name}.xml"))
    assert robot.axes == ("+x", "+z") and robot.legs[0].length == pytest.approx(0.6)
    assert robot.pose[robot.legs[0].joints[3]] == pytest.approx(KNEE, abs=1e-3)
    assert robot.height == pytest.approx(0.94 * 0.6 + (0.06 if name == "frame_under_foot" else 0.047), abs=1e-4)
    assert robot.model.ngeom == mujoco.MjModel.from_xml_path(str(case(f"{name}.xml"))).ngeom
    assert stand_test(robot)[0]["stands"]
    if name == "neck_loop":
        assert len(robot.pose) == 10 and "locked: nod, rod" in robot.warnings[0]
    assert len(robot.warnings) == (name == "neck_loop")


def test_legs_set_wide_of_their_roll_joints_are_no_longer_for_it_and_still_bend(edited):
    moves = [
        (f'"{side}_shin" pos="0 0 -0.3"', f'"{side}_shin" pos="0 {y} -0.3"')
        for side, y in (("left", 0.2), ("right", -0.2))
    ]
    robot = edited("biped.xml", *moves)
    assert robot.legs[0].length == pytest.approx(0.6)
    assert robot.pose[robot.legs[0].joints[3]] == pytest.approx(KNEE, abs=1e-3)


def test_a_foot_may_branch_into_toes_and_a_heel(edited):
    heel = """<body pos="-0.055 0 -0.035"><joint axis="0 1 0" range="-0.3 0.3"/>
      <geom type="box" size="0.01 0.03 0.012" pos="-0.015 0 0" mass="0.05"/></body>"""
    robot = edited("toe.xml", *((toe, heel + toe) for toe in ('<body name="left_toe"', '<body name="right_toe"')))
    assert [len(leg.joints) for leg in robot.legs] == [5, 5] and [len(geoms) for geoms in robot.foot_geoms] == [3, 3]
    assert robot.model.body(robot.legs[0].body).name == "left_foot" and stand_test(robot)[0]["stands"]


def test_the_feet_outrank_the_names_and_the_doubt_is_said(edited):
    robot = edited("biped.xml", ("left_", "was_"), ("right_", "left_"), ("was_", "right_"))
    assert robot.axes == ("+x", "+z") and "against the joints' names" in robot.warnings[0]
    backward = edited("biped.xml", ('"0.035 0 -0.035"', '"-0.035 0 -0.035"'), ('axis="0 1 0"', 'axis="0 -1 0"'))
    assert backward.axes == ("-x", "+z") and backward.stance[0, 0] == pytest.approx(0.035, abs=1e-4)


def test_a_base_whose_origin_is_beside_the_robot_is_centred(edited):
    shifted = (
        ("<freejoint/>", '<freejoint/><frame pos="0.02 0.3 0.5">'),
        ("</body></worldbody>", "</frame></body></worldbody>"),
    )
    robot, plain = edited("biped.xml", *shifted), edited("biped.xml")
    np.testing.assert_allclose(np.r_[robot.height, robot.pose], np.r_[plain.height, plain.pose], atol=1e-4)
    np.testing.assert_array_equal(robot.mirror, plain.mirror)
    assert len(robot.warnings) == 1 and "moved by (0.020, 0.300, 0.500)" in robot.warnings[0]


@pytest.mark.parametrize("turn", [0, 90])
def test_six_sprawling_legs(turn, edited):
    frame = f'<freejoint/><frame euler="0 0 {np.radians(turn)}">'
    robot = edited("hexapod.xml", ("<freejoint/>", frame), ("</body>\n  </worldbody>", "</frame></body></worldbody>"))
    assert (robot.kind, robot.is_biped, robot.free_axes) == ("hexapod", False, (True, True, True))
    assert [robot.model.body(leg.body).name for leg in robot.legs] == [f"{name}_tibia" for name in robot.foot_names]
    assert robot.foot_names == ["FL", "FR", "ML", "MR", "RL", "RR"]
    np.testing.assert_allclose(robot.stance[np.arange(6) ^ 1], robot.stance * [1, -1, 1], atol=1e-4)
    assert robot.height == pytest.approx(0.72 * 0.2 + 0.008, abs=0.002) and robot.stance[2, 1] > 0.09 + 0.1
    np.testing.assert_allclose(robot.pose[::3], 0, atol=1e-3)
    assert stand_test(robot)[0]["stands"]


@pytest.mark.parametrize(
    ("name", "fixed", "free"),
    [
        ("quadruped", '<joint name="{}_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>', (True, False, False)),
        ("biped.xml", '<joint name="{}_yaw" axis="0 0 1" range="-0.6 0.6"/>', (True, True, False)),
        ("biped.xml", '<joint name="{}_roll" axis="1 0 0" range="-0.5 0.5"/>', (True, False, True)),
    ],
)
def test_an_axis_without_joints_is_named(name, fixed, free, edited):
    legs = ["FL", "FR", "RL", "RR"] if name == "quadruped" else ["left", "right"]
    keyframe = [("0 0.8 -1.6", "0.8 -1.6")] * (name == "quadruped")
    robot = edited(name, *((fixed.format(leg), "") for leg in legs), *keyframe)
    assert robot.free_axes == free and ("sideways" in robot.warnings[0], "turn" in robot.warnings[0]) == (
        not free[1],
        not free[2],
    )


BELT = '<joint joint="left_knee" coef="1"/><joint joint="left_ankle" coef="1"/>'


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (f'<tendon><fixed range="-0.01 0.01">{BELT}</fixed></tendon>', "tendons.*'left_knee'.*A leg may have gears"),
        ('<equality><weld body1="left_foot" body2="left_shin"/></equality>', "closed loop.*motors of left_ankle"),
    ],
    ids=["belt", "weld"],
)
def test_a_coupling_that_cannot_be_trained_is_named(added, message, edited):
    with pytest.raises(InputError, match=message):
        edited("biped.xml", ("</mujoco>", f"{added}</mujoco>"))


def test_a_urdfs_meshdir_counts_and_a_leg_without_its_mesh_does_not_end_at_the_knee(case, edited):
    robot, lost = load_robot(case("meshdir/urdf/dog.urdf")), edited("meshdir/urdf/dog.urdf")
    assert robot.model.geom(robot.foot_geoms[0][0]).type == mujoco.mjtGeom.mjGEOM_MESH.value and not robot.warnings
    assert [robot.legs[0].length, lost.legs[0].length] == pytest.approx([0.4, 0.4], abs=0.006)
    assert "No readable STL" in lost.warnings[0]


@pytest.mark.parametrize(
    ("model", "name"), [(' model="go9 scene"', "go9"), ("", "my_dog"), (' model="scene"', "my_dog")]
)
def test_a_scene_is_named_after_its_model_or_its_folder(model, name, case, tmp_path):
    (tmp_path / "my_dog").mkdir()
    (tmp_path / "my_dog" / "scene.xml").write_text(case("quadruped").read_text().replace(' model="quadruped"', model))
    assert load_robot(tmp_path / "my_dog" / "scene.xml").name == name
