"""Other projects' layouts, written here as their makers' code writes them, must read back as the clip that went in."""

import json
import os
import pickle
import zlib
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.motion import ReadOptions, clip_contacts, generate_clips, load_clip, stride_timing
from gaitscope.robots import load_robot

CASES = Path(__file__).parent / "clips"
XYZW = [4, 5, 6, 3]
needs_g1 = pytest.mark.skipif(not os.environ.get("MENAGERIE_ROOT"), reason="MENAGERIE_ROOT is not set")
needs_samples = pytest.mark.skipif(not os.environ.get("GAITSCOPE_MOTIONS"), reason="GAITSCOPE_MOTIONS is not set")


def sides(parts):
    return [f"{side}_{part}_joint" for side in ("left", "right") for part in parts.split()]


G1_LEGS, ARM = (
    sides("hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"),
    "shoulder_pitch shoulder_roll shoulder_yaw elbow",
)
WAIST, LONG_ARMS = (
    ["waist_yaw_joint", "waist_roll_joint", "waist_pitch_joint"],
    sides(f"{ARM} wrist_roll wrist_pitch wrist_yaw"),
)
COLUMNS = {
    "G1": [*G1_LEGS, *WAIST, *LONG_ARMS],
    "G1 with 23 joints": [*G1_LEGS, WAIST[0], *sides(f"{ARM} wrist_roll")],
    "G1 with a locked waist": [*G1_LEGS, WAIST[0], *LONG_ARMS],
    "G1 with hands": [*G1_LEGS, *WAIST, *sides(f"{ARM} wrist_roll wrist_pitch wrist_yaw 1 2 3 4 5 6 7")],
    "H1-2": [*sides("hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll"), WAIST[0], *LONG_ARMS],
}


@pytest.fixture(scope="module")
def humanoid():
    return load_robot("humanoid")


@pytest.fixture(scope="module")
def dog():
    return load_robot("quadruped")


@pytest.fixture(scope="module")
def g1():
    return load_robot("unitree_g1")


@pytest.fixture(scope="module")
def walk(humanoid):
    """It turns, leans a little and swings its arms, so that a wrong order of angles or axes shows."""
    (clip,) = generate_clips(humanoid, "walk", np.array([[0.5, 0.0, 0.6]]), 30, 1.5)
    leaning = Rotation.from_quat(clip.qpos[:, XYZW]) * Rotation.from_euler("xy", [0.004, 0.006])
    clip.qpos[:, 3:7] = leaning.as_quat(scalar_first=True)
    clip.qpos[:, 19:] += 0.1 * np.sin(np.arange(clip.frames)[:, None] / 5 + np.arange(9))
    return clip


def assert_same(found, clip):
    assert found.fps == pytest.approx(clip.fps)
    np.testing.assert_allclose(np.delete(found.qpos, 2, axis=1), np.delete(clip.qpos, 2, axis=1), atol=1e-4)
    np.testing.assert_allclose(found.qpos[:, 2], clip.qpos[:, 2], atol=3e-3)  # the ground is found anew


def angles(clip, names):
    """(T, names) with zeros for the joints that the clip lacks."""
    own = dict(zip(clip.joint_names, clip.qpos[:, 7:].T, strict=True))
    return np.stack([own.get(name, np.zeros(clip.frames)) for name in names], axis=1)


def asap(clip, names=None):
    dof = np.asfortranarray(angles(clip, names or clip.joint_names), np.float32)
    axes = [np.eye(3)[0 if "roll" in name else 2 if "yaw" in name else 1] for name in names or clip.joint_names]
    root = Rotation.from_quat(clip.qpos[:, XYZW]).as_rotvec()
    pose = np.concatenate([root[:, None], dof[..., None] * axes], axis=1)
    return {
        "root_trans_offset": clip.qpos[:, :3],
        "pose_aa": pose,
        "dof": dof,
        "root_rot": clip.qpos[:, XYZW],
        "fps": 30,
    }


def tienkung(frames):
    return json.dumps({"LoopMode": "Wrap", "FrameDuration": 1 / 30, "Frames": frames.tolist()})


def loco_mujoco(clip, copies=1):
    qpos = np.concatenate([clip.qpos + np.eye(clip.qpos.shape[1])[0] * i for i in range(copies)])
    reverse = np.r_[:7, qpos.shape[1] - 1 : 6 : -1]
    return {
        "qpos": qpos[:, reverse],
        "split_points": clip.frames * np.arange(copies + 1),
        "joint_names": ["root", *clip.joint_names[::-1]],
        "jnt_type": [0] + [3] * len(clip.joint_names),
        "frequency": 30.0,
        "xpos": np.empty(0),
        "body_names": None,
        "metadata": {"origin": "here"},
    }


def test_one_clip_loads_the_same_in_every_layout(tmp_path, humanoid, walk):
    position, joints, rotation = walk.qpos[:, :3], walk.qpos[:, 7:], Rotation.from_quat(walk.qpos[:, XYZW])
    levels = [0, 6, 12, 1, 7, 13, 17, 2, 8, 14, 18, 3, 9, 15, 19, 4, 10, 16, 20, 5, 11]
    pickles = {
        "MimicKit": {"loop_mode": 0, "fps": 30, "frames": np.c_[position, rotation.as_rotvec(), joints].tolist()},
        "legged_lab": {"fps": 30, "root_pos": position, "root_rot": walk.qpos[:, 3:7], "loop_mode": 0}
        | {"dof_pos": joints[:, levels]},
    }
    for name, content in pickles.items():
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(content))
    joblib.dump({"a walk": asap(walk)}, tmp_path / "ASAP.pkl")
    per_frame = {"joint_positions": joints[:, ::-1], "root_position": position, "root_quaternion": rotation.as_quat()}
    listed = {key: list(array) for key, array in per_frame.items()} | {"joints_list": walk.joint_names[::-1], "fps": 30}
    np.save(tmp_path / "amp_rsl_rl.npy", listed)
    np.savez(tmp_path / "LocoMuJoCo.npz", **loco_mujoco(walk))
    np.savez(tmp_path / "qpos.npz", qpos=walk.qpos, dt=1 / 30)
    isaac = {"body_positions": position[:, None], "body_rotations": rotation.as_quat()[:, None], "fps": 30}
    np.savez(tmp_path / "Isaac Lab.npz", dof_names=walk.joint_names, dof_positions=joints, **isaac)
    pose = np.c_[position, rotation.as_euler("XYZ"), joints]
    (tmp_path / "TienKung-Lab.txt").write_text(tienkung(np.c_[pose, 30 * np.gradient(pose, axis=0)]))
    files = list(tmp_path.iterdir())
    assert len(files) == 8
    for file in files:
        assert_same(load_clip(file, humanoid, notes=(notes := [])), walk)
        assert file.stem in notes[0]


def test_a_bare_qpos_array_needs_only_its_rate(tmp_path, humanoid, walk):
    np.save(tmp_path / "own.npy", walk.qpos)
    np.save(tmp_path / "g1.npy", np.c_[walk.qpos[:, :7], angles(walk, COLUMNS["G1"])])  # as wide as Unitree's CSV
    for name in ("own.npy", "g1.npy"):
        with pytest.raises(InputError, match="fps=RATE"):
            load_clip(tmp_path / name, humanoid)
        assert_same(load_clip(tmp_path / name, humanoid, ReadOptions(fps=30)), walk)


def test_thousands_of_frames_may_each_be_an_array(tmp_path, dog):
    rows = np.tile(dog.standing_qpos, (2500, 1))
    arrays = {"root_position": rows[:, :3], "root_quaternion": rows[:, XYZW], "joint_positions": rows[:, 7:]}
    np.save(tmp_path / "a.npy", {key: list(value) for key, value in arrays.items()} | {"fps": 50})
    np.testing.assert_allclose(load_clip(tmp_path / "a.npy", dog).qpos, rows, atol=1e-6)


@pytest.mark.parametrize("compress", [0, 1, 3, 6, 9, ("gzip", 3), ("bz2", 3), ("xz", 3), ("lzma", 3)])
@pytest.mark.parametrize("protocol", [2, 4])
def test_joblib_files_are_read_however_they_were_compressed(tmp_path, humanoid, walk, compress, protocol):
    content = {"dof_names": np.array(walk.joint_names[::-1], dtype=object)} | asap(walk, walk.joint_names[::-1])
    joblib.dump({"walk": content}, tmp_path / "clip", compress, protocol)
    assert_same(load_clip(tmp_path / "clip", humanoid), walk)
    (tmp_path / "clip").write_bytes((tmp_path / "clip").read_bytes()[:-200])
    with pytest.raises(InputError, match="copy or export it again"):
        load_clip(tmp_path / "clip", humanoid)


@pytest.mark.parametrize("compress", [0, 3])
@pytest.mark.parametrize("in_array", [False, True])
def test_a_joblib_file_runs_no_code(tmp_path, humanoid, walk, compress, in_array):
    class Visitor:
        def __reduce__(self):
            return open, (str(tmp_path / "visited"), "w")

    more = np.array([Visitor()]) if in_array else Visitor()
    joblib.dump({"walk": asap(walk) | {"more": more}}, tmp_path / "a.pkl", compress)
    with pytest.raises(InputError, match="only NumPy arrays and plain values"):
        load_clip(tmp_path / "a.pkl", humanoid)
    assert not (tmp_path / "visited").exists()


def test_a_damaged_joblib_file_gives_a_clip_or_a_message(tmp_path, humanoid, walk):
    joblib.dump({"walk": asap(walk)}, tmp_path / "a.pkl")
    original, rng, refused = (tmp_path / "a.pkl").read_bytes(), np.random.default_rng(0), 0
    for at in range(0, 260, 2):
        (tmp_path / "a.pkl").write_bytes(original[:at] + rng.bytes(1) + original[at + 1 :])
        try:
            assert np.isfinite(load_clip(tmp_path / "a.pkl", humanoid).qpos).all()
        except InputError:
            refused += 1
    assert refused > 80


def test_what_unpacks_or_nests_past_the_limits_is_refused(tmp_path, dog, monkeypatch):
    monkeypatch.setattr("gaitscope.motion.readers.archives.MAX_BYTES", 2**20)
    (tmp_path / "a.pkl").write_bytes(zlib.compress(pickle.dumps(np.zeros(2**18))))
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        load_clip(tmp_path / "a.pkl", dog)
    key = ()
    for _ in range(200):
        key = (key,)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({key: 1}))
    with pytest.raises(InputError, match="too deeply"):
        load_clip(tmp_path / "a.pkl", dog)


def test_a_file_of_several_clips_offers_them_by_name(tmp_path, humanoid, walk):
    moved = asap(walk) | {"root_trans_offset": walk.qpos[:, :3] + [2, 0, 0]}
    joblib.dump({"walk": asap(walk), "walk_moved": moved, "stroll": moved}, file := tmp_path / "all.pkl")
    with pytest.raises(InputError, match=r"3 clips: 'walk', 'walk_moved', 'stroll'.*amp\.read\.clip=NAME"):
        load_clip(file, humanoid)
    assert_same(load_clip(file, humanoid, ReadOptions(clip="walk")), walk)
    found = load_clip(file, humanoid, ReadOptions(clip="moved"))
    assert (found.name, found.qpos[0, 0]) == ("walk_moved", pytest.approx(walk.qpos[0, 0] + 2))
    for wanted, message in {"wal": "2 clips with 'wal'", "strole": "did you mean 'stroll'"}.items():
        with pytest.raises(InputError, match=message):
            load_clip(file, humanoid, ReadOptions(clip=wanted))
    np.savez(file := tmp_path / "all.npz", **loco_mujoco(walk, copies=3))
    with pytest.raises(InputError, match="3 clips: '0', '1', '2'"):
        load_clip(file, humanoid)
    found = load_clip(file, humanoid, ReadOptions(clip="2"))
    np.testing.assert_allclose(found.qpos[:, 0], walk.qpos[:, 0] + 2)


@pytest.mark.parametrize("variant", COLUMNS)
def test_unitrees_csv_for_one_variant_loads_on_another_robot(tmp_path, humanoid, walk, variant):
    np.savetxt(tmp_path / "a.csv", np.c_[walk.qpos[:, [0, 1, 2, *XYZW]], angles(walk, COLUMNS[variant])], delimiter=",")
    assert_same(load_clip(tmp_path / "a.csv", humanoid, notes=(notes := [])), walk)
    assert any(f"Unitree's {variant}." in note for note in notes)


@pytest.mark.parametrize("names", [[*G1_LEGS, *WAIST, *sides(ARM)], COLUMNS["G1 with 23 joints"]])
def test_the_axes_in_an_asap_file_tell_which_23_joints_it_has(tmp_path, humanoid, walk, names):
    joblib.dump({"walk": asap(walk, names)}, tmp_path / "a.pkl")
    assert_same(load_clip(tmp_path / "a.pkl", humanoid), walk)


def test_files_that_hold_no_robots_motion_are_named(tmp_path, humanoid, walk):
    np.savez(tmp_path / "amass.npz", poses=np.zeros((9, 156)), trans=np.zeros((9, 3)), mocap_framerate=120)
    smpl = {"pose_quat_global": np.zeros((9, 24, 4)), "root_trans_offset": np.zeros((9, 3)), "fps": 30}
    joblib.dump({"dance": smpl}, tmp_path / "phc.pkl")
    np.savez(tmp_path / "old.npz", q_pelvis_tx=np.zeros(9))
    joints = walk.qpos[:, 7:27]
    (tmp_path / "expert.txt").write_text(tienkung(np.c_[joints, 30 * np.gradient(joints, axis=0), joints[:, :12]]))
    (tmp_path / "lfs.pkl").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    messages = {
        CASES / "tiny.bvh": "BVH.*human skeleton.*retargeted.*GMR",
        tmp_path / "amass.npz": "AMASS.*human skeleton.*retargeted.*GMR",
        tmp_path / "phc.pkl": "SMPL.*human skeleton",
        tmp_path / "old.npz": "LocoMuJoCo before 1.0",
        tmp_path / "expert.txt": "motion_visualization",
        tmp_path / "lfs.pkl": "git lfs pull",
    }
    for file, message in messages.items():
        with pytest.raises(InputError, match=message):
            load_clip(file, humanoid)


@needs_g1
@pytest.mark.parametrize(
    "name", ["isaac3_xyzw.npz", "legged_lab.pkl", "mimickit.pkl", "amp_rsl_rl.npy", "qpos_only.npz"]
)
def test_the_stored_g1_files_are_one_clip(g1, name):
    clip = load_clip(CASES / name, g1)
    assert_same(clip, load_clip(CASES / "control_gmr.pkl", g1))
    assert clip.qvel()[:, 0].mean() == pytest.approx(0.5, abs=0.01) and clip.qpos[0, 3] == pytest.approx(1)
    assert stride_timing(clip_contacts(clip, g1), clip.fps).period == pytest.approx(0.61, abs=0.01)


@needs_g1
@needs_samples
@pytest.mark.parametrize("name", ["g1_kick_asap.pkl", "g1_jump_forward_asap.pkl"])
def test_asaps_own_files_keep_their_path_and_angles(g1, name):
    file = Path(os.environ["GAITSCOPE_MOTIONS"]) / name
    (content,), clip = joblib.load(file).values(), load_clip(file, g1)
    np.testing.assert_allclose(clip.qpos[:, :2], content["root_trans_offset"][:, :2], atol=1e-6)
    np.testing.assert_allclose(clip.qpos[:, XYZW], content["root_rot"], atol=1e-6)
    np.testing.assert_allclose(angles(clip, [*G1_LEGS, *WAIST, *sides(ARM)]), content["dof"], atol=0.01)
