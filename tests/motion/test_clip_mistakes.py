"""Files that were once misread or refused. Each is written from a generated clip, and must read back as that clip."""

import json
import pickle

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.motion import ReadOptions, generate_clips, load_clip, save_clip
from gaitscope.motion.readers.unitree import G1_23, G1_WITHOUT_WRISTS, variants_with
from gaitscope.robots import load_robot

XYZW = [4, 5, 6, 3]


@pytest.fixture(scope="module")
def robots():
    return {name: load_robot(name) for name in ("quadruped", "humanoid")}


def walking(robot, command=(0.5, 0, 0.4), seconds=1.5):
    """Poses at 30 Hz that start askew and lean a little, so that a wrong order of turns shows."""
    qpos = generate_clips(robot, "walk" if robot.is_biped else "trot", np.array([command]), 30, seconds)[0].qpos
    turn = Rotation.from_euler("z", 1.0)
    rotation = turn * Rotation.from_quat(qpos[:, XYZW]) * Rotation.from_euler("xy", [0.004, 0.006])
    return np.c_[turn.apply(qpos[:, :3]), rotation.as_quat(scalar_first=True), qpos[:, 7:]]


def assert_same(found, qpos, atol=3e-3):
    np.testing.assert_allclose(np.delete(found.qpos, range(3, 7), 1), np.delete(qpos, range(3, 7), 1), atol=atol)
    assert (Rotation.from_quat(found.qpos[:, XYZW]).inv() * Rotation.from_quat(qpos[:, XYZW])).magnitude().max() < 1e-4


def gmr(folder, qpos, **more):
    content = {"fps": 30, "root_pos": qpos[:, :3], "root_rot": qpos[:, XYZW], "dof_pos": qpos[:, 7:]} | more
    (folder / "a.pkl").write_bytes(pickle.dumps(content))
    return folder / "a.pkl"


def csv(file, header, *columns):
    file.parent.mkdir(exist_ok=True)
    np.savetxt(file, np.column_stack(columns), delimiter=",", header=",".join(header), comments="")
    return file


def columns_of(robot, qpos, names):
    angles = dict(zip(robot.joint_names, qpos[:, 7:].T, strict=True))
    return np.stack([angles.get(name, np.zeros(len(qpos))) for name in names], axis=1)


def kinematics(robot, qpos):
    """MuJoCo's body positions, body quaternions and feet."""
    data, frames = mujoco.MjData(robot.model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(robot.model, data)
        frames.append((data.xpos.copy(), data.xquat.copy(), [data.site(s).xpos.copy() for s in robot.foot_sites]))
    return [np.array(part) for part in zip(*frames, strict=True)]


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("walk1_subject2.csv", 30),
        ("walk_60hz.csv", 60),
        ("side_step_120Hz_03.csv", 120),
        ("walk_02_fps50.csv", 50),
        ("walk 59.94 FPS.csv", 59.94),
        ("clips_60fps/walk.csv", 60),
        ("clips_60fps/walk_30hz.csv", 30),
        ("gait_2hz.csv", 30),
        ("walk_120hz_to_60hz.csv", None),
        ("walk_lowpass_15hz.csv", None),
    ],
)
def test_a_name_outranks_the_usual_rate(tmp_path, robots, name, rate):
    robot = robots["humanoid"]
    qpos = walking(robot)
    file = csv(tmp_path / name, [], qpos[:, :3], qpos[:, XYZW], columns_of(robot, qpos, variants_with(29)[0].joints()))
    if rate:
        assert load_clip(file, robot).fps == rate
    else:
        with pytest.raises(InputError, match="fps=RATE"):
            load_clip(file, robot)
    assert load_clip(gmr(tmp_path, qpos).rename(file), robot).fps == 30  # and the file's own rate outranks its name


@pytest.mark.parametrize("name", ["quadruped", "humanoid"])
@pytest.mark.parametrize("shape", [lambda t: t, lambda t: -t, lambda t: 0.5 * np.sin(np.pi * t), lambda t: t**2 + 0.1])
def test_a_drifting_ground_is_levelled(tmp_path, robots, name, shape):
    robot = robots[name]
    drifting = (qpos := walking(robot, seconds=6)).copy()
    drifting[:, 2] += 0.5 * robot.height * shape(np.linspace(0, 1, len(qpos)))
    assert_same(load_clip(gmr(tmp_path, drifting), robot, notes=(notes := [])), qpos, atol=0.035 * robot.height)
    assert any("drifts by" in note for note in notes)
    assert_same(kept := load_clip(gmr(tmp_path, drifting), robot, ReadOptions(ground=False)), drifting, atol=1e-9)
    save_clip(kept, tmp_path / "stored.npz", robot=robot)  # as a run keeps it
    assert load_clip(tmp_path / "stored.npz", robot).qpos.tobytes() == kept.qpos.tobytes()


@pytest.mark.parametrize("name", ["quadruped", "humanoid"])
def test_a_short_clip_may_drift_quickly(tmp_path, robots, name):
    drifting = (qpos := walking(robots[name], seconds=1)).copy()
    drifting[:, 2] += np.linspace(0, 0.2, len(qpos))
    assert_same(load_clip(gmr(tmp_path, drifting), robots[name]), qpos, atol=0.01)


def test_jumps_are_no_drift(tmp_path, robots):
    robot, time = robots["quadruped"], np.arange(121) / 30
    qpos, since = np.tile(robot.standing_qpos, (len(time), 1)), (time + 0.3) % 0.8
    qpos[:, 2] += np.maximum(9.81 / 2 * since * (0.55 - since), 0)  # in the air most of the time, and at both ends
    assert_same(load_clip(gmr(tmp_path, qpos), robot), qpos)


@pytest.mark.parametrize("name", ["quadruped", "humanoid"])
def test_offsets_from_the_default_pose_are_refused_with_or_without_names(tmp_path, robots, name):
    robot = robots[name]
    qpos = walking(robot) - np.r_[np.zeros(7), robot.pose]
    for names in ({}, {"dof_names": robot.joint_names}):
        with pytest.raises(InputError, match="offsets from a default pose"):
            load_clip(gmr(tmp_path, qpos, **names), robot)


def test_named_legs_outside_their_range_are_refused_and_an_arm_is_noted(tmp_path, robots):
    robot = robots["humanoid"]
    qpos = walking(robot)
    qpos[:, -1] = robot.joint_range[-1, 1] + 0.5
    load_clip(gmr(tmp_path, qpos, dof_names=robot.joint_names), robot, notes=(notes := []))
    assert any("outside its range in 46 of 46 frames" in note for note in notes)
    qpos[:, 7 + 3] *= -1
    with pytest.raises(InputError, match=r"knee.* far outside its range in 100%"):
        load_clip(gmr(tmp_path, qpos, dof_names=robot.joint_names), robot)


@pytest.mark.parametrize(("variant", "word"), [(G1_23, "g1_23dof"), (G1_WITHOUT_WRISTS, "g1_without_wrists")])
def test_bodies_or_an_option_tell_the_two_g1s_with_23_joints_apart(tmp_path, robots, variant, word):
    robot = robots["humanoid"]
    qpos = walking(robot)
    local = kinematics(robot, np.c_[np.tile([0, 0, 0, 1, 0, 0, 0], (len(qpos), 1)), qpos[:, 7:]])[0]
    angles = columns_of(robot, qpos, variant.joints())
    assert_same(load_clip(gmr(tmp_path, qpos, dof_pos=angles, local_body_pos=local), robot), qpos)
    assert_same(load_clip(gmr(tmp_path, qpos, dof_pos=angles), robot, ReadOptions(joint_order=word)), qpos)
    angles[:, 12:] = 0
    with pytest.raises(InputError, match="such as joint_order=g1_"):
        load_clip(gmr(tmp_path, qpos, dof_pos=angles), robot)


def test_the_poses_of_the_root_and_of_an_object_are_no_joints(tmp_path, robots):
    robot = robots["humanoid"]
    positions, quats, _ = kinematics(robot, qpos := walking(robot))
    for names in ({}, {"joint_names": robot.joint_names}):
        np.savez(tmp_path / "a.npz", fps=[30], joint_pos=qpos, body_pos_w=positions, body_quat_w=quats, **names)
        assert_same(load_clip(tmp_path / "a.npz", robot), qpos)
    np.savez(tmp_path / "a.npz", fps=30, qpos=np.c_[qpos, qpos[:, :7]])
    assert_same(load_clip(tmp_path / "a.npz", robot), qpos)


BONES = "root_translateX root_translateY root_translateZ root_rotateX root_rotateY root_rotateZ"


@pytest.mark.parametrize(
    ("root", "length", "degrees", "joints_in_degrees"),
    [
        (BONES, 100, True, True),
        (BONES, 1, False, False),
        ("x y z roll pitch yaw", 1, False, False),
        ("x_mm y_mm z_mm base_roll(deg) base_pitch(deg) base_yaw(deg)", 1000, True, False),
        ("x y z rotvec_x rotvec_y rotvec_z", 1, False, False),
    ],
)
def test_a_table_may_hold_three_angles_for_the_root(tmp_path, robots, root, length, degrees, joints_in_degrees):
    robot = robots["humanoid"]
    rotation = Rotation.from_quat((qpos := walking(robot))[:, XYZW])
    turns = rotation.as_rotvec() if "rotvec" in root else rotation.as_euler("xyz", degrees=degrees)
    joints = np.degrees(qpos[:, 7:]) if joints_in_degrees else qpos[:, 7:]
    header = ["Frame", *root.split(), *(f"{name}_dof" for name in robot.joint_names)]
    file = csv(tmp_path / "a.csv", header, np.arange(len(qpos)), length * qpos[:, :3], turns, joints)
    assert_same(load_clip(file, robot, ReadOptions(fps=30)), qpos)
    with pytest.raises(InputError, match="fps=RATE"):
        load_clip(file, robot)


def test_three_angles_of_an_unknown_kind_or_unit_are_refused(tmp_path, robots):
    robot = robots["quadruped"]
    qpos = walking(robot)
    for names, turns, message in (("rx ry rz", [0.2, 0.2, 2], "rotvec_x"), ("roll pitch yaw", [0, 0, 57], r"\(deg\)")):
        header = ["x", "y", "z", *names.split(), *robot.joint_names]
        file = csv(tmp_path / "a.csv", header, qpos[:, :3], np.tile(turns, (len(qpos), 1)), qpos[:, 7:])
        with pytest.raises(InputError, match=message):
            load_clip(file, robot, ReadOptions(fps=30))


@pytest.mark.parametrize("from_base", [False, True])
@pytest.mark.parametrize("command", [(0.5, 0, 0), (0.5, 0, 0.6), (0, 0, 1)])
def test_feet_may_be_in_the_worlds_frame(tmp_path, robots, command, from_base):
    robot = robots["quadruped"]
    qpos = walking(robot, command)
    feet = kinematics(robot, qpos)[2] - from_base * qpos[:, None, :3]
    frames = np.c_[qpos[:, :3], qpos[:, XYZW], qpos[:, 7:], feet.reshape(-1, 12), np.zeros((len(qpos), 30))]
    (tmp_path / "a.json").write_text(json.dumps({"FrameDuration": 1 / 30, "Frames": frames.tolist()}))
    assert_same(load_clip(tmp_path / "a.json", robot), qpos)
