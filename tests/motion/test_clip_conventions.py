"""A file whose keys or header mislead must be read right or refused, and an honest acrobatic one must be read."""

import pickle
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.motion import ReadOptions, fit_gait, generate_clips, load_clip, save_clip
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN

CASES = Path(__file__).parent / "clips"
XYZW = [4, 5, 6, 3]
LEVELS = {
    "quadruped": np.arange(12).reshape(4, 3).T.ravel(),
    "humanoid": [0, 6, 12, 1, 7, 13, 17, 2, 8, 14, 18, 3, 9, 15, 19, 4, 10, 16, 20, 5, 11],
}


@pytest.fixture(scope="module")
def robots():
    return {name: load_robot(name) for name in LEVELS}


def walking(robot, command=(0.5, 0, 0), heading=0.0):
    qpos = generate_clips(robot, "walk" if robot.is_biped else "trot", np.array([command]), 30, 1.5)[0].qpos
    turn = Rotation.from_euler("z", heading)
    return np.c_[
        turn.apply(qpos[:, :3]), (turn * Rotation.from_quat(qpos[:, XYZW])).as_quat(scalar_first=True), qpos[:, 7:]
    ]


def gmr(folder, qpos, quaternion=XYZW, joints=slice(None)):
    content = {"fps": 30, "root_pos": qpos[:, :3], "root_rot": qpos[:, quaternion], "dof_pos": qpos[:, 7:][:, joints]}
    (folder / "a.pkl").write_bytes(pickle.dumps(content))
    return folder / "a.pkl"


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize("heading", [0, 0.4, 0.9, np.pi / 2, 2.2, np.pi])
def test_the_motion_overrules_a_layouts_conventions_and_says_so(tmp_path, robots, name, heading):
    qpos = walking(robots[name], heading=heading)
    for quaternion, said in ((XYZW, []), ([3, 4, 5, 6], ["quaternion=wxyz"])):
        for joints, more in ((slice(None), []), (LEVELS[name], ["joint_order=breadth_first"])):
            found = load_clip(gmr(tmp_path, qpos, quaternion, joints), robots[name], notes=(notes := []))
            np.testing.assert_allclose(found.qpos, qpos, atol=1e-3)
            assert [word for word in " ".join(notes).replace(":", " ").split() if "=" in word] == said + more


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize("command", [(-0.4, 0, 0), (0, 0.2, 0), (0, 0, 0.8), (0, 0, 0)])
def test_walking_backwards_sideways_or_on_the_spot_is_not_corrected(tmp_path, robots, name, command):
    qpos = walking(robots[name], command)
    np.testing.assert_allclose(load_clip(gmr(tmp_path, qpos), robots[name]).qpos, qpos, atol=1e-3)


@pytest.mark.parametrize("name", LEVELS)
def test_a_wrong_quaternion_order_is_not_taken_for_acrobatics(tmp_path, robots, name):
    for command, heading in (((0, 0, 0), 0.9), ((0, 0, 0), 2.2), ((0.2, 0, 1.5), 0), ((0, 0, 1.5), np.pi)):
        qpos = walking(robots[name], command, heading)
        np.testing.assert_allclose(load_clip(gmr(tmp_path, qpos, [3, 4, 5, 6]), robots[name]).qpos, qpos, atol=1e-3)


def test_a_treadmill_is_taken_as_it_is(tmp_path, robots):
    qpos = walking(robots["humanoid"])
    qpos[:, 0] = 0
    np.testing.assert_allclose(load_clip(gmr(tmp_path, qpos), robots["humanoid"]).qpos, qpos, atol=0.01)


def test_a_quadrupeds_legs_in_the_sdks_order_are_noticed_in_a_turn(tmp_path, robots):
    qpos = walking(robots["quadruped"], (0.3, 0.3, 0.8))
    file = gmr(tmp_path, qpos, joints=np.arange(12).reshape(4, 3)[[1, 0, 3, 2]].ravel())
    np.testing.assert_allclose(load_clip(file, robots["quadruped"]).qpos, qpos, atol=1e-3)


@pytest.mark.parametrize("name", LEVELS)
def test_shuffled_joints_are_refused_unless_the_options_insist(tmp_path, robots, name):
    qpos, rng = walking(robots[name], (0.5, 0, 0.3)), np.random.default_rng(0)
    for _ in range(15):
        file = gmr(tmp_path, qpos, joints=rng.permutation(qpos.shape[1] - 7))
        with pytest.raises(InputError, match=r"quaternion=.*joint_order="):
            load_clip(file, robots[name])
    load_clip(file, robots[name], ReadOptions(quaternion="xyzw", joint_order="model", ground=False), notes := [])
    assert any(note.startswith("As the options have it") for note in notes)


def test_a_table_whose_motion_cannot_tell_its_quaternions_asks(tmp_path, robots):
    np.savetxt(tmp_path / "a.csv", walking(robots["quadruped"], (0, 0, 0))[:, [0, 1, 2, *XYZW, *range(7, 19)]])
    with pytest.raises(InputError, match="does not tell quaternion="):
        load_clip(tmp_path / "a.csv", robots["quadruped"], ReadOptions(fps=30, joint_order="model"))


def test_a_clip_in_the_frame_of_a_robots_file_is_turned_with_the_robot(tmp_path, robots):
    (tmp_path / "robot.yaml").write_text(f"model: {BUILT_IN['quadruped']}\nforward: -x\nup: +z\n")
    robot = load_robot(tmp_path / "robot.yaml")
    qpos = walking(robot, (0.5, 0, 0.5), heading=1.0)
    in_file = (Rotation.from_quat(qpos[:, XYZW]) * Rotation.from_euler("z", np.pi)).as_quat(scalar_first=True)
    found = load_clip(gmr(tmp_path, np.c_[qpos[:, :3], in_file, qpos[:, 7:]]), robot)
    np.testing.assert_allclose(np.abs((found.qpos[:, 3:7] * qpos[:, 3:7]).sum(axis=1)), 1, atol=1e-9)


def on_the_floor(robot, rotation, angles):
    """Poses whose lowest shape just touches a plane, by MuJoCo's own distances."""
    spec = robot.spec.copy()
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    qpos = np.c_[np.tile([0, 0, 2.0], (len(angles), 1)), rotation.as_quat(scalar_first=True), angles]
    data, floor = mujoco.MjData(model), model.geom("floor").id
    for row in qpos:
        data.qpos[:] = row
        mujoco.mj_kinematics(model, data)
        row[2] -= min(mujoco.mj_geomDistance(model, data, floor, g, 5, None) for g in range(model.ngeom) if g != floor)
    return qpos


def acrobatics(robot, trick, heading):
    time = np.linspace(0, 1, 60)
    burst = np.clip((time - 0.15) / 0.7, 0, 1)  # most of the clip
    arc, pitch, angles = np.sin(np.pi * burst), np.zeros(60), np.tile(robot.pose, (60, 1))
    hips = [leg.joints[0 if robot.is_biped else 1] for leg in robot.legs]
    angles[:, hips[:1] if trick == "kick" else hips] -= (1.5 if trick == "kick" else 0.6) * arc[:, None]
    if trick == "backflip":
        pitch = -2 * np.pi * burst
    elif trick in ("lie", "get up"):
        pitch = -(np.pi / 2 if robot.is_biped else np.pi) * (
            np.clip(4 * (1 - time), 0, 1) if trick == "get up" else 1 + pitch
        )
    qpos = on_the_floor(robot, Rotation.from_euler("ZY", np.c_[np.full(60, heading), pitch]), angles)
    if trick in ("jump", "backflip"):
        flight = burst * (1 - burst) * 4
        qpos[:, :3] = qpos[0, :3] + np.c_[0.6 * burst * np.cos(heading), 0.6 * burst * np.sin(heading), 0.7 * flight]
    return qpos


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize("trick", ["kick", "jump", "backflip", "lie", "get up"])
def test_honest_acrobatics_are_read_as_they_are(tmp_path, robots, name, trick):
    for heading in (0, 1.6, 3):
        qpos = acrobatics(robots[name], trick, heading)
        np.testing.assert_allclose(load_clip(gmr(tmp_path, qpos), robots[name]).qpos, qpos, atol=0.01)


def test_our_own_format_is_never_second_guessed(tmp_path, robots):
    (clip,) = generate_clips(robots["quadruped"], "trot", np.array([[0.5, 0, 0]]))
    clip.qpos[:, 0] *= -1
    clip.qpos[:, 3:7] = [0, 1, 0, 0]
    save_clip(clip, tmp_path / "a.npz")
    np.testing.assert_array_equal(load_clip(tmp_path / "a.npz", robots["quadruped"]).qpos, clip.qpos)


@pytest.fixture
def good(robots):
    clip = load_clip(CASES / "good.csv", robots["quadruped"])
    assert (clip.fps, clip.qvel()[:, 0].mean()) == pytest.approx((50, 0.5))
    return clip


@pytest.mark.parametrize(("name", "asks"), [("velocity", False), ("title", False), ("extra7", True), ("frames", True)])
def test_the_stored_tables_are_one_clip(robots, good, name, asks):
    file, dog = CASES / f"{name}.csv", robots["quadruped"]
    if asks:
        with pytest.raises(InputError, match="fps=RATE"):
            load_clip(file, dog)
    found = load_clip(file, dog, ReadOptions(fps=50 if asks else None))
    assert found.fps == pytest.approx(50)
    np.testing.assert_allclose(found.qpos[: good.frames], good.qpos, atol=1e-4)


def table(folder, clip, columns=(), title="", position=("x", "y", "z"), joint="{}", scale=1.0):
    """`clip` as a CSV, after further `columns` of (label, values)."""
    header = [*(label for label, _ in columns), *position, "qw", "qx", "qy", "qz", *map(joint.format, clip.joint_names)]
    rows = np.column_stack([*(values for _, values in columns), clip.qpos * scale])
    np.savetxt(folder / "a.csv", rows, delimiter=",", header=title + ",".join(header), comments="")
    return folder / "a.csv"


@pytest.mark.parametrize(
    ("title", "rate"),
    [
        ("Trot, 50 Hz", 50),
        ("50 Hz; low-pass filtered at 12 Hz", 50),
        ("cutoff 20 Hz\nSampling rate (Hz): 50", 50),
        ("controller at 200 Hz, 50 fps", 50),
        ("Butterworth, 15 Hz", None),
        ("trot at 2 Hz", None),
        ("captured at 120 Hz, saved at 50 Hz", None),
        ("fps: 50\nframe rate: 60", None),
    ],
)
def test_a_title_gives_the_rate_only_if_it_is_the_frames(tmp_path, robots, good, title, rate):
    file = table(tmp_path, good, title=title + "\n")
    if rate:
        assert load_clip(file, robots["quadruped"]).fps == rate
    else:
        with pytest.raises(InputError, match="fps=RATE"):
            load_clip(file, robots["quadruped"])


def test_a_headers_units_are_applied_and_tell_columns_apart(tmp_path, robots, good):
    count = np.arange(good.frames)
    columns = [
        ("t", count),
        ("time [ms]", 20 * count),
        ("x (mm/s)", 0 * count + 500),
        ("FL_hip_joint (N m)", 30 + count),
    ]
    scale = np.r_[[1000] * 3, [1] * 4, [180 / np.pi] * 12]
    found = load_clip(
        table(tmp_path, good, columns, "", ("x (mm)", "y_mm", "z [mm]"), "{} (deg)", scale), robots["quadruped"]
    )
    assert found.fps == pytest.approx(50)
    np.testing.assert_allclose(found.qpos, good.qpos, atol=1e-6)


def test_two_columns_for_one_thing_get_a_message(tmp_path, robots, good):
    time = np.arange(good.frames) / 50
    with pytest.raises(InputError, match=r"columns 2 \('root_x'\) and 3 \('x'\)"):
        load_clip(table(tmp_path, good, [("time", time), ("root_x", time)]), robots["quadruped"])
    with pytest.raises(InputError, match="time columns 1 and 2 disagree"):
        load_clip(table(tmp_path, good, [("time", time), ("t", 2 * time)]), robots["quadruped"])


@pytest.mark.parametrize("fps", [1, 1000])
def test_a_stride_that_no_gait_clock_can_have_is_refused(robots, fps):
    (clip,) = generate_clips(robots["quadruped"], "trot", np.array([[0.5, 0, 0]]), seconds=2)
    with pytest.raises(InputError, match=r"stride period of .*amp\.read\.fps=RATE"):
        fit_gait(robots["quadruped"], [replace(clip, fps=fps)])
