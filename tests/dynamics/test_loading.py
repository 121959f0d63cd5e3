from xml.etree import ElementTree

import mujoco
import pytest
import torch

from gaitscope.dynamics import Model, crba, forward_kinematics


def joint(name, parent, child, kind="revolute", extra=""):
    return f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{extra}</joint>'


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "model.xml").write_text(text)
        return Model.from_file(tmp_path / "model.xml", **options)

    return load


@pytest.mark.parametrize("name", ["go2", "g1_29dof_rev_1_0", "xarm7", "panda"])
def test_total_mass_matches_the_file(example_urdf, load, name):
    """Loaded from a copy, away from its meshes."""
    masses = ElementTree.parse(example_urdf(name)).findall("link/inertial/mass")
    model = load(example_urdf(name).read_text(), floating_base=True)
    mass_matrix = crba(model, torch.tensor(model.qpos0, dtype=torch.float64), executor="eager")
    assert mass_matrix[0, 0].item() == pytest.approx(sum(float(mass.get("value")) for mass in masses), rel=1e-14)


def test_geometry_gives_no_mass(load):
    shapes = '<collision><geometry><box size="1 1 1"/></geometry></collision>'
    shapes += '<visual><geometry><mesh filename="package://missing/a.stl"/></geometry></visual>'
    assert load(f'<robot><link name="a">{shapes}</link></robot>').mass.sum() == 0


def test_a_chain_of_mimic_joints_with_a_later_leader(load):
    joints = joint("ab", "a", "b", "prismatic", '<mimic joint="ac" multiplier="2" offset="1"/>')
    joints += joint("ac", "a", "c", "prismatic", '<mimic joint="ad" multiplier="-3" offset=".5"/>')
    joints += joint("ad", "a", "d", "prismatic")
    model = load("<robot>" + "".join(f'<link name="{x}"/>' for x in "abcd") + joints + "</robot>")
    assert model.joint_names == ["ad"]
    pos, _ = forward_kinematics(model, torch.ones(1), list("bcd"), executor="eager")
    assert pos[:, 0].tolist() == [-4, -2.5, 1]


def test_floating_and_spherical_urdf_joints(load):
    joints = joint("root", "world", "a", "floating", '<origin xyz="0 0 2"/>') + joint("ball", "a", "b", "spherical")
    model = load(f'<robot><link name="world"/><link name="a"/><link name="b"/>{joints}</robot>')
    assert (model.body_names, model.nv, model.qpos0) == (["world", "a", "b"], 9, (0, 0, 2, 1, 0, 0, 0, 1, 0, 0, 0))


def test_floating_base_equals_editing_the_file(load, hopper_xml):
    free = hopper_xml.replace("<freejoint/>", '<freejoint name="floating_base"/>')
    fixed = hopper_xml.replace("<freejoint/>", "")
    for floating_base, expected in ((True, load(free)), (False, load(fixed))):
        assert load(free, floating_base=floating_base) == load(fixed, floating_base=floating_base) == expected
    assert (load(free).nv, load(fixed).nv) == (8, 2)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (joint("j", "a", "b", "planar"), "joint 'j' has the unsupported type 'planar'"),
        (joint("j", "a", "bb"), "unknown child link 'bb'; did you mean 'b'"),
        (joint("j", "a", "b") + joint("k", "a", "b"), "'k' closes a loop"),
        (joint("j", "b", "b"), "form a loop"),
        ("", "exactly one link without a parent"),
        ('<link name="a"/>', "two links are named 'a'"),
        (joint("j", "a", "b", extra='<axis xyz="0 0 0"/>'), "'j' has a zero axis"),
        (joint("j", "a", "b", extra='<origin xyz="0 nan 0"/>'), "'j' has xyz='0 nan 0'"),
        (joint("j", "a", "b", extra='<mimic joint="k"/>'), "'j' mimics 'k'"),
        (joint("j", "a", "b", extra='<mimic joint="j"/>'), "mimic each other"),
        ('<x:macro xmlns:x="http://www.ros.org/wiki/xacro"/>', "xacro"),
        ("<joint", "model.xml.*line 1"),
    ],
)
def test_bad_urdf_is_refused_by_name(load, body, message):
    with pytest.raises(ValueError, match=message):
        load(f'<robot><link name="a"/><link name="b"/>{body}</robot>')


def test_other_refusals(load, hopper_xml, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.urdf"):
        Model.from_file(tmp_path / "missing.urdf")
    with pytest.raises(ValueError, match="neither MJCF"):
        load("<sdf/>")
    tendon = '<tendon><fixed name="belt" armature="1"><joint joint="hip" coef="1"/></fixed></tendon></mujoco>'
    with pytest.raises(ValueError, match="'belt' has armature"):
        load(hopper_xml.replace("</mujoco>", tendon))
    cube = '<body name="cube"><freejoint/><geom size="1"/></body></worldbody>'
    with pytest.raises(ValueError, match=r"roots are \['trunk', 'cube'\]"):
        load(hopper_xml.replace("<freejoint/>", "").replace("</worldbody>", cube), floating_base=True)
    balls = '<body><freejoint/><geom size="1"/></body>' * 22
    with pytest.raises(ValueError, match="132 degrees of freedom and the limit is 128"):
        load(f"<mujoco><worldbody>{balls}</worldbody></mujoco>")
    broken = mujoco.MjModel.from_xml_string(hopper_xml)
    broken.body_mass[1] = float("nan")
    with pytest.raises(ValueError, match="NaN"):
        Model.from_mujoco(broken)
