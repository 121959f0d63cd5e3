"""One quadruped written in many ways must load as the same robot, and survive being stored."""

import os
import random
import re
import shutil
import sysconfig
import xml.etree.ElementTree as ET
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.robots import load_robot, save_robot
from gaitscope.robots.meshes import hull_as_obj
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env
from gaitscope.tasks.task import Setup
from gaitscope.tasks.velocity import TaskConfig, Velocity
from gaitscope.trainer.evaluation.robot_check import stand_test

XML = BUILT_IN["quadruped"].read_text()
BARE = re.sub(r"<keyframe>.*</keyframe>", "", XML, flags=re.DOTALL)
LEGS = ["FL", "FR", "RL", "RR"]
JOINTS = [f"{leg}_{part}_joint" for leg in LEGS for part in ("hip", "thigh", "calf")]
HEIGHT = 2 * 0.213 * np.cos(0.8) + 0.022
URDFS = Path(sysconfig.get_path("purelib")) / "cmeel.prefix/share/example-robot-data/robots"
ARM = """<body name="arm" pos="0 0 0.08"><joint name="arm_yaw" axis="0 0 1"/><geom size="0.03" mass="0.3"/>
  <body name="forearm" pos="0 0 0.05"><joint name="arm_pitch"/>
  <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0.1" mass="0.3"/></body></body>"""


def adding(text, xml=XML):
    return xml.replace("</mujoco>", f"{text}</mujoco>")


def on_trunk(text, xml=BARE):
    return xml.replace('<body name="FL_hip"', f'{text}<body name="FL_hip"')


def actuators(template, joints=JOINTS):
    return f"<actuator>{''.join(template.format(joint) for joint in joints)}</actuator>"


def in_degrees(xml):
    def convert(found):
        return ' range="{:f} {:f}"'.format(*np.degrees([float(found[1]), float(found[2])]))

    return re.sub(r' range="(\S+) (\S+)"', convert, xml).replace('angle="radian"', 'angle="degree"')


def reordered(xml):
    root = ET.fromstring(xml)
    trunk = root.find("worldbody/body")
    for leg in [trunk.findall("body")[index] for index in (3, 0, 2, 1)]:
        trunk.remove(leg)
        trunk.append(leg)
    return ET.tostring(root, encoding="unicode")


def turned(xml, angles):
    """The trunk's contents turned within its frame."""
    quat = " ".join(map(str, Rotation.from_euler("xyz", angles, degrees=True).as_quat(scalar_first=True)))
    xml = xml.replace("<freejoint/>", f'<freejoint/><frame quat="{quat}">')
    return xml.replace("    </body>\n  </worldbody>", "</frame></body></worldbody>")


PROPS = """<geom name="floor" type="plane" size="5 5 1"/><light pos="0 0 3"/>
  <body name="ball" pos="1 0 0.1"><freejoint/><geom size="0.1"/></body>
  <camera mode="targetbody" target="ball"/>"""
PAIRS = "".join(f'<pair geom1="floor" geom2="{leg}_foot" friction="0.7 0.7"/>' for leg in LEGS)
KEYED = {
    "motors": adding(actuators('<motor joint="{}" ctrlrange="-1 1" gear="20"/>', JOINTS[::-1])),
    "positions": adding(actuators('<position joint="{}" kp="80" ctrlrange="-1 1" forcerange="-20 20"/>')),
    "unnamed": re.sub(r'<(body|joint|geom) name="\w+"', r"<\1", XML),
    "unlimited": re.sub(r' (actuatorfrc)?range="[^"]*"', "", XML),
    "degrees": in_degrees(XML),
    "reordered": reordered(XML),
    "props": XML.replace("<worldbody>", f"<worldbody>{PROPS}").replace('qpos="', 'qpos="1 0 0.1 1 0 0 0 '),
    "fixed": XML.replace("<freejoint/>", "").replace("0 0 0.319 1 0 0 0", ""),
    "hoisted": adding('<equality><weld body1="trunk"/></equality>'),
    "weightless": XML.replace("<option ", '<option gravity="0 0 0" '),
    "pairs": adding(f"<contact>{PAIRS}</contact>")
    .replace("<worldbody>", '<worldbody><geom name="floor" type="plane" size="5 5 1"/>')
    .replace('<geom rgba="0.75', '<geom contype="0" conaffinity="0" rgba="0.75'),
    "dummy_base": XML.replace("<freejoint/>", '<freejoint/><body name="shell">').replace(
        "  </worldbody>", "</body></worldbody>"
    ),
    "y_forward": turned(XML, [0, 0, 90]),
    "y_up": turned(XML, [-90, 0, 0]),
    "z_down": turned(XML, [180, 0, 0]),
    "y_up_z_backward": turned(XML, [-90, 90, 0]),
}
SOLVED = {
    "no_keyframe": BARE,
    "lying": XML.replace("0 0.8 -1.6", "0 1.3 -2.7"),
    "unlimited_no_keyframe": re.sub(r' range="[^"]*"', "", BARE),
    "y_forward_no_keyframe": turned(BARE, [0, 0, -90]),
    "arm": on_trunk(ARM),
    "mimic_arm": adding('<equality><joint joint1="arm_pitch" joint2="arm_yaw"/></equality>', on_trunk(ARM)),
    "passive_arm": adding(actuators('<motor joint="{}"/>'), on_trunk(ARM)),
    "ball_tail": on_trunk('<body pos="-0.25 0 0"><joint type="ball"/><geom size="0.02"/></body>'),
    "massless_link": BARE.replace('<geom class="motor" mass="0.678"/>', ""),
    "box_shins": re.sub(r'<geom name="\w+" class="foot"/>', "", BARE).replace(
        'type="capsule" size="0.011" fromto="0 0 0 0 0 -0.185"', 'type="box" size="0.01 0.01 0.11" pos="0 0 -0.11"'
    ),
    "big_rear_feet": re.sub(r'(name="R._foot")', r'\1 size="0.04"', BARE),
}


def load(tmp_path, xml, name="robot.xml"):
    (tmp_path / name).write_text(xml)
    return load_robot(tmp_path / name)


def settled(robot):
    """(height, upright share, feet down) after 1 s of PD control in plain MuJoCo, with every collision on."""
    spec = robot.spec.copy()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=1)
    spec.option.timestep = 0.002
    data = mujoco.MjData(model := spec.compile())
    data.qpos[:] = robot.standing_qpos
    for _ in range(500):
        data.qfrc_applied[6:] = robot.kp * (robot.pose - data.qpos[7:]) - robot.kd * data.qvel[6:]
        mujoco.mj_step(model, data)
    touching = {model.geom(geom).name for geom in data.contact.geom.ravel()}
    return data.qpos[2], data.xmat[1, 8], sum(bool(touching & set(geoms)) for geoms in robot.foot_geoms)


def assert_stands(robot):
    height, upright, feet = settled(robot)
    assert 0.75 * robot.height < height < 1.01 * robot.height and upright > 0.98 and feet == 4
    assert (np.sign(robot.stance[:, :2]) == [[1, 1], [1, -1], [-1, 1], [-1, -1]]).all()


def assert_survives_storage(robot, originals, tmp_path):
    file = save_robot(robot, tmp_path / "stored")
    shutil.rmtree(originals)
    again = load_robot(file)
    assert (again.joint_names, again.foot_geoms, again.base) == (robot.joint_names, robot.foot_geoms, robot.base)
    for key in ("pose", "kp", "kd", "torque_limit", "action_scale", "height", "stance", "mass", "file_frame"):
        np.testing.assert_allclose(getattr(again, key), getattr(robot, key), atol=1e-4, err_msg=key)
    np.testing.assert_array_equal(again.mirror, robot.mirror)
    np.testing.assert_allclose(again.model.dof_M0, robot.model.dof_M0, rtol=1e-3)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my robots, é").mkdir()
    return tmp_path / "my robots, é"


@pytest.mark.parametrize("variant", KEYED)
def test_the_same_robot_however_it_is_written(variant, folder, tmp_path):
    robot, plain = load(folder, KEYED[variant]), mujoco.MjModel.from_xml_string(XML)
    assert robot.height == pytest.approx(HEIGHT)
    np.testing.assert_allclose(robot.stance[0], [0.1934, 0.142, 0.022], atol=1e-6)
    np.testing.assert_allclose(robot.pose, np.tile([0, 0.8, -1.6], 4))
    np.testing.assert_allclose(np.sort(robot.model.dof_M0), np.sort(plain.dof_M0), rtol=1e-5)
    assert robot.model.body_mass[1] == pytest.approx(6.921)
    partner, sign = robot.mirror
    assert partner[list(robot.legs[0].joints)].tolist() == list(robot.legs[1].joints)
    assert sign.tolist() == [-1, 1, 1] * 4
    if variant != "unnamed":
        assert robot.foot_geoms == [[f"{leg}_foot"] for leg in LEGS]
    if variant in ("motors", "positions"):
        assert robot.torque_limit.tolist() == [20] * 12
    assert_stands(robot)
    assert_survives_storage(robot, folder, tmp_path)


@pytest.mark.parametrize("variant", SOLVED)
def test_a_pose_is_solved_for(variant, folder, tmp_path):
    robot = load(folder, SOLVED[variant])
    assert [name for name in robot.joint_names if name not in JOINTS] == {
        "arm": ["arm_yaw", "arm_pitch"],
        "mimic_arm": ["arm_yaw"],
        "passive_arm": ["arm_yaw", "arm_pitch"],
    }.get(variant, [])
    assert 0.27 < robot.height < 0.36 and robot.mirror is not None
    if variant == "big_rear_feet":
        np.testing.assert_allclose(robot.stance[:, 2], [0.022, 0.022, 0.04, 0.04], atol=1e-3)
    assert_stands(robot)
    assert_survives_storage(robot, folder, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_includes_in_any_encoding(encoding, folder, tmp_path):
    (folder / "parts").mkdir()
    (folder / "parts" / "dog.xml").write_text(XML.replace('"head"', '"tête"'), encoding=encoding, newline="\r\n")
    scene = '<!-- no <robot> -->\n<mujoco><include file="parts/dog.xml"/></mujoco>'
    (folder / "scene.xml").write_text(scene, encoding=encoding)
    robot = load_robot(folder / "scene.xml")
    assert robot.height == pytest.approx(HEIGHT) and robot.model.geom("tête").size[0] == 0.05
    assert_survives_storage(robot, folder, tmp_path)


def walked(robot, action="position"):
    """qpos after a few steps under actions that saturate weak motors."""
    config = TaskConfig(action=action)
    env = Env(Setup(robot, config, threads=1, task=Velocity), 1, config.physics)
    for actions in np.random.default_rng(0).normal(0, 2, (5, 1, 12)).astype(np.float32):
        env.advance(actions)
    env.set_state(env.get_state())
    return env.state.qpos


def test_the_order_of_actuators_changes_nothing(tmp_path):
    motors = [f'<motor joint="{name}" ctrlrange="-1 1" gear="{gear}"/>' for gear, name in enumerate(JOINTS, 5)]
    ordered, shuffled = (
        load(tmp_path, adding(actuators("{}", listed))) for listed in (motors, random.Random(0).sample(motors, 12))
    )
    assert shuffled.torque_limit.tolist() == list(range(5, 17))
    np.testing.assert_array_equal(walked(shuffled), walked(ordered))


@pytest.mark.parametrize(
    ("xml", "action"),
    [
        (on_trunk('<site name="trunk" pos="0 0 0.1"/>', XML), "position"),
        (on_trunk('<site name="trunk" pos="0 0 0.1"/>', XML), "impedance"),
        (adding('<option><flag sleep="enable"/></option>'), "position"),
    ],
    ids=["site", "site_impedance", "sleep"],
)
def test_a_site_named_like_the_base_or_sleeping_changes_nothing(xml, action, tmp_path):
    np.testing.assert_array_equal(walked(load(tmp_path, xml), action), walked(load(tmp_path, XML), action))


def test_a_yaml_can_turn_the_robot_round(tmp_path):
    (tmp_path / "back.yaml").write_text("model: quadruped\nforward: -x\n")
    robot = load_robot(tmp_path / "back.yaml")
    assert robot.foot_geoms == [[f"{leg}_foot"] for leg in LEGS[::-1]]
    np.testing.assert_array_equal(robot.file_frame, np.diag([-1, -1, 1]))


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("<mujoco/>", "no bodies"),
        ("<html/>", "neither MJCF nor URDF"),
        (f"<mujoco><worldbody>{ARM}</worldbody></mujoco>", "tied to the world"),
        (re.sub(r'<joint name="RR\w+"[^>]*>', "", BARE), "2 on the left and 1 on the right"),
        (adding('<equality><connect body1="FL_calf" body2="trunk" anchor="0 0 0"/></equality>'), "closed loop"),
        (adding('<tendon><fixed armature="1"><joint joint="FL_hip_joint" coef="1"/></fixed></tendon>'), "armature"),
        ('<mujoco><include file="lost.xml"/></mujoco>', "lost.xml"),
        ('<robot xmlns:xacro="http://x/xacro"><xacro:leg/></robot>', "xacro"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_refusal_says_why(xml, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, xml)


CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
FACES = ConvexHull(CORNERS).simplices
# A cube of 40 mm around (0, 0, -200 mm): its scene stretches it, turns it and moves it. Its material is missing.
DAE = f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema">
<asset><unit name="mm" meter="0.001"/><up_axis>Y_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh><source id="p">
<float_array id="a" count="24">{" ".join(map(str, (CORNERS * [20, 10, 20]).ravel()))}</float_array>
<technique_common><accessor source="#a" count="8" stride="3"><param name="X"/><param name="Y"/><param name="Z"/>
</accessor></technique_common></source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="12"><input semantic="VERTEX" source="#v" offset="0"/><p>{" ".join(map(str, FACES.ravel()))}</p>
</triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node><translate>0 0 -200</translate><node><scale>2 1 1</scale>
<rotate>0 0 1 90</rotate><instance_geometry url="#g"><bind_material><technique_common>
<instance_material symbol="m" target="#lost"/></technique_common></bind_material></instance_geometry></node></node>
</visual_scene></library_visual_scenes><scene><instance_visual_scene url="#s"/></scene></COLLADA>"""
CUBE = CORNERS * 0.02 + [0, 0, -0.2]
FACET = "facet normal 0 0 0\nouter loop\n" + "vertex {} {} {}\n" * 3 + "endloop\nendfacet\n"
STL = "solid foot\n" + "".join(FACET.format(*CUBE[face].ravel()) for face in FACES) + "endsolid foot\n"


def urdf(foot='<origin xyz="0 0 -0.2"/><geometry><sphere radius="0.02"/></geometry>'):
    """A 10 kg quadruped with a floating joint, massless links, and continuous hips."""

    def link(name, mass=0, shape=""):
        moments = " ".join(f'i{a}="{0.005 * mass * (a[0] == a[1])}"' for a in ("xx", "yy", "zz", "xy", "xz", "yz"))
        inertial = f'<inertial><mass value="{mass}"/><inertia {moments}/></inertial>' if mass else ""
        return f'<link name="{name}">{inertial}{shape and f"<collision>{shape}</collision>"}</link>'

    def joint(parent, child, kind, xyz="0 0 0", axis="0 1 0"):
        limit = '<limit lower="-2.6" upper="-0.5" effort="30" velocity="20"/>' * (kind == "revolute")
        ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{xyz}"/><axis xyz="{axis}"/>'
        return f'<joint name="{child}_joint" type="{kind}">{ends}{limit}</joint>'

    parts = [link("odom"), link("base", 0, '<geometry><box size="0.3 0.1 0.1"/></geometry>'), link("trunk", 6)]
    parts += [joint("odom", "base", "floating"), joint("base", "trunk", "fixed")]
    for leg, xy in zip(LEGS, ["0.2 0.1", "0.2 -0.1", "-0.2 0.1", "-0.2 -0.1"], strict=True):
        parts += [link(f"{leg}_hip"), link(f"{leg}_thigh", 0.7), link(f"{leg}_calf", 0.3, foot)]
        parts.append(joint("trunk", f"{leg}_hip", "continuous", f"{xy} 0", "1 0 0"))
        parts.append(joint(f"{leg}_hip", f"{leg}_thigh", "continuous"))
        parts.append(joint(f"{leg}_thigh", f"{leg}_calf", "revolute", "0 0 -0.2"))
    return '<robot name="dog">\n' + "\n".join(parts) + "\n</robot>"


@pytest.mark.parametrize(("name", "content"), [("foot.dae", DAE), ("foot.stl", STL)], ids=["dae", "ascii_stl"])
def test_a_urdf_with_meshes_that_mujoco_cannot_read(name, content, folder, tmp_path):
    for part in ("meshes", "urdf"):
        (folder / part).mkdir()
    (folder / "meshes" / name).write_text(content)
    lines = hull_as_obj(folder / "meshes" / name).decode().splitlines()
    vertices = sorted(tuple(map(float, line.split()[1:])) for line in lines if line.startswith("v "))
    np.testing.assert_allclose(vertices, CUBE, atol=1e-7)
    text = urdf(f'<geometry><mesh filename="package://dog/meshes/{name}"/></geometry>')
    (folder / "urdf" / "dog.urdf").write_text(f'<?xml version="1.0" encoding="UTF-16"?>{text}', encoding="utf-16")
    robot = load_robot(folder / "urdf" / "dog.urdf")
    assert robot.mass == pytest.approx(10, abs=1e-4) and robot.model.body_mass[1] == 6
    assert robot.model.geom(robot.foot_geoms[0][0]).type == mujoco.mjtGeom.mjGEOM_MESH.value
    assert_stands(robot)
    assert_survives_storage(robot, folder, tmp_path)


@pytest.mark.skipif(not URDFS.is_dir(), reason="example-robot-data is not installed")
@pytest.mark.parametrize("package", ["a1", "solo", "hyq", "anymal_c_simple", "laikago"])
def test_published_urdfs(package):
    file = max((URDFS / f"{package}_description").rglob("*.urdf"))
    robot = load_robot(file)
    assert robot.mass == pytest.approx(sum(float(m.get("value")) for m in ET.parse(file).findall("link/inertial/mass")))
    assert np.ptp(robot.stance[:, 2]) < 0.003 and robot.stance[:, 2].max() < 0.04
    assert_stands(robot)


@pytest.mark.skipif(not URDFS.is_dir(), reason="example-robot-data is not installed")
@pytest.mark.parametrize(("name", "legs", "free"), [("bolt", 2, (True, True, True)), ("solo", 4, (True, False, False))])
def test_point_feet_and_legs_of_two_joints(name, legs, free):
    robot = load_robot(URDFS / f"{name}_description" / "robots" / f"{name}.urdf")
    assert (len(robot.legs), robot.free_axes, robot.legs[0].flat) == (legs, free, False)
    assert stand_test(robot)[0]["stands"]


@pytest.mark.skipif(not URDFS.is_dir(), reason="example-robot-data is not installed")
@pytest.mark.parametrize("name", ["baxter", "allegro_right_hand", "ur5_robot"])
def test_arms_and_hands_are_no_legs(name):
    with pytest.raises(InputError, match="no legged robot"):
        load_robot(next(URDFS.rglob(f"{name}.urdf")))


@pytest.mark.skipif("MENAGERIE_ROOT" not in os.environ, reason="MENAGERIE_ROOT is not set")
def test_menagerie_names():
    assert load_robot("unitree_go1").foot_geoms == [[leg] for leg in LEGS]


def damaged(text, rng):
    words = ["0", "-1", "1e30", "1e-30", "nan", "", "0 0 0", "1 -1", "slide", "ball", "free", "fixed", "planar", "é"]
    for _ in range(rng.randint(1, 3)):
        pattern, replacement = rng.choice(
            [
                (r'(?<==")[^"]*', rng.choice(words)),
                (r"-?\d+\.\d+", rng.choice([*words[:5], "3"])),
                (r"<\w[^<>]*/>", ""),
                (r' \w+="[^"]*"', ""),
                (r"(?<=<joint )", f'type="{rng.choice(words[8:11])}" '),
                (r"\n", ""),
            ]
        )
        found = rng.choice(list(re.finditer(pattern, text)))
        text = text[: found.start()] + replacement + text[found.end() :]
    return text


@pytest.mark.parametrize("name", ["robot.xml", "robot.urdf", "robot.yaml"])
def test_a_damaged_file_gives_a_robot_or_a_message(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yaml = "model: quadruped\nfeet: [FL_calf, FR_calf, RL_calf, RR_calf]\nup: +z\npose: {FL_calf_joint: -1.5}\n"
    outcomes = set()
    for seed in range(40):
        rng = random.Random(seed)
        if name.endswith(".yaml"):
            word = rng.choice(list(re.finditer(r"[\w.+-]+", yaml)))
            swap = rng.choice(["", "trunk", "FL_thigh", "FR_calf", "+x", "-z", "99", "[]", "null", "robot.yaml"])
            text = yaml[: word.start()] + swap + yaml[word.end() :]
        else:
            text = damaged(urdf() if name.endswith(".urdf") else rng.choice([XML, XML, BARE]), rng)
        try:
            robot = load(tmp_path, text, name)
        except InputError as error:
            assert "\n" not in str(error), seed
            outcomes.add("refused")
            continue
        outcomes.add("loaded")
        assert np.isfinite(np.r_[robot.pose, robot.kp, robot.kd, robot.torque_limit, robot.stance.ravel()]).all(), seed
        assert robot.height > 0 and (robot.kp > 0).all() and (robot.torque_limit > 0).all(), seed
    assert outcomes == {"loaded", "refused"}
