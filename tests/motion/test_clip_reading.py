"""Every layout is written here from one generated clip, with MuJoCo for the bodies, and must read back as that clip."""

import json
import pickle

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gaitscope.core.errors import InputError
from gaitscope.motion import ReadOptions, generate_clips, load_clip, load_extras, save_clip
from gaitscope.motion.readers.unitree import variants_with
from gaitscope.robots import load_robot

XYZW = [4, 5, 6, 3]
G1_JOINTS = variants_with(29)[0].joints()


@pytest.fixture(scope="module")
def dog():
    return load_robot("quadruped")


@pytest.fixture(scope="module")
def humanoid():
    return load_robot("humanoid")


@pytest.fixture(scope="module")
def trot(dog):
    return generate_clips(dog, "trot", np.array([[0.6, 0.2, 0.8]]), 30, 1.0)[0]


@pytest.fixture(scope="module")
def walk(humanoid):
    return generate_clips(humanoid, "walk", np.array([[0.5, 0.0, 0.4]]), 30, 1.5)[0]


def world(robot, qpos):
    """MuJoCo's body positions, body quaternions and foot sites, the world body included."""
    data, frames = mujoco.MjData(robot.model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(robot.model, data)
        frames.append((data.xpos.copy(), data.xquat.copy(), [data.site(s).xpos.copy() for s in robot.foot_sites]))
    return [np.array(part) for part in zip(*frames, strict=True)]


def gmr(clip):
    qpos = clip.qpos.copy()
    return {"fps": np.float64(clip.fps), "root_pos": qpos[:, :3], "root_rot": qpos[:, XYZW], "dof_pos": qpos[:, 7:]}


def beyondmimic(robot, clip, order=slice(None), first_body=1):
    positions, quats, _ = world(robot, clip.qpos)
    bodies = {"body_pos_w": positions[:, first_body:], "body_quat_w": quats[:, first_body:]}
    return {"fps": [clip.fps], "joint_pos": clip.qpos[:, 7:][:, order].astype(np.float32), **bodies}


def frames_json(robot, clip, legs=(1, 0, 3, 2), columns=61):
    feet = world(robot, np.c_[np.tile([0, 0, 0, 1, 0, 0, 0], (clip.frames, 1)), clip.qpos[:, 7:]])[2]
    per_leg = [part.reshape(-1, 4, 3)[:, legs].reshape(-1, 12) for part in (clip.qpos[:, 7:], feet)]
    frames = np.c_[clip.qpos[:, :3], clip.qpos[:, XYZW], *per_leg, np.zeros((clip.frames, 30))]
    return json.dumps({"FrameDuration": 1 / clip.fps, "Frames": frames[:, :columns].tolist()}).replace("], ", "],\n")


def csv_text(rows, header=None):
    return "".join(",".join(map(str, row)) + "\n" for row in [*([header] if header else []), *rows.tolist()])


def write(folder, content, name="clip"):
    """Text and bytes as they are, a dict as a pickle or, if `name` says so, as a .npz."""
    file = folder / name
    if name.endswith(".npz") and isinstance(content, dict):
        np.savez(file, **content)
    else:
        content = pickle.dumps(content) if isinstance(content, dict) else content
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def assert_same(found, clip):
    assert found.joint_names == clip.joint_names
    assert found.fps == pytest.approx(clip.fps, rel=1e-3)
    np.testing.assert_allclose(np.delete(found.qpos, 2, axis=1), np.delete(clip.qpos, 2, axis=1), atol=1e-5)
    np.testing.assert_allclose(found.qpos[:, 2], clip.qpos[:, 2], atol=1e-3)  # the ground is found anew


def layouts(robot, clip):
    """File name and content of `clip` in each layout."""
    shuffle = np.random.default_rng(0).permutation(12)
    positions, quats, _ = world(robot, clip.qpos)
    isaac = {
        "fps": clip.fps,
        "dof_names": np.array(robot.joint_names, dtype=object)[shuffle],
        "dof_positions": clip.qpos[:, 7:][:, shuffle],
        "body_names": [robot.model.body(body).name for body in range(robot.model.nbody)][:0:-1],
        "body_positions": positions[:, :0:-1],
        "body_rotations": quats[:, :0:-1],
    }
    header = ["Time (s)", *(robot.joint_names[i] for i in shuffle), "qx", "qy", "qz", "qw", "x", "y", "z"]
    table = np.c_[np.arange(clip.frames) / clip.fps, clip.qpos[:, [*(7 + shuffle), *XYZW, 0, 1, 2]]]
    return {
        "isaac.npz": isaac,
        "beyondmimic.npz": beyondmimic(robot, clip),
        "with_world.npz": beyondmimic(robot, clip, first_body=0),
        "breadth_first.npz": beyondmimic(robot, clip, np.arange(12).reshape(4, 3).T.ravel()),
        "gmr.npz": gmr(clip),
        "gmr_lists.pkl": {key: value.tolist() for key, value in gmr(clip).items()},
        **{f"gmr_{protocol}.pkl": pickle.dumps(gmr(clip), protocol) for protocol in (0, 2, 4, 5)},
        "right_first.txt": frames_json(robot, clip),
        "left_first.txt": frames_json(robot, clip, legs=(0, 1, 2, 3)),
        "no_feet.txt": frames_json(robot, clip, columns=19),
        "named.csv": csv_text(table, header),
    }


def test_one_clip_loads_the_same_in_every_layout(tmp_path, dog, trot):
    for name, content in layouts(dog, trot).items():
        notes = []
        assert_same(load_clip(write(tmp_path, content, name), dog, notes=notes), trot)
        assert notes, name


def test_our_format_is_lossless_and_carries_extras(tmp_path, dog, trot):
    torque = np.random.default_rng(0).normal(size=(7, 12)).astype(np.float32)
    for robot in (None, dog):
        save_clip(trot, tmp_path / "a.npz", {"torque": torque}, robot)
        found = load_clip(tmp_path / "a.npz", dog, ReadOptions(quaternion="xyzw"))
        assert (found.name, found.fps, found.joint_names) == (trot.name, trot.fps, trot.joint_names)
        for key in ("qpos", "phase", "command"):
            assert getattr(found, key).tobytes() == getattr(trot, key).tobytes()
    assert load_extras(tmp_path / "a.npz")["torque"].tobytes() == torque.tobytes()
    assert load_extras(write(tmp_path, gmr(trot), "b.npz")) == {}


def test_a_failed_save_leaves_the_old_clip(tmp_path, dog, trot):
    save_clip(trot, tmp_path / "a.npz")
    with pytest.raises(ValueError, match="pickle"):
        save_clip(trot.resampled(50), tmp_path / "a.npz", {"code": np.array([print])})
    assert [file.name for file in tmp_path.iterdir()] == ["a.npz"]
    assert load_clip(tmp_path / "a.npz", dog).fps == 30


def test_a_newer_format_is_refused_by_name(tmp_path, dog):
    with pytest.raises(InputError, match="format version 2, newer"):
        load_clip(write(tmp_path, {"gaitscope_clip_version": 2}, "a.npz"), dog)


def unitree_rows(clip):
    """The 36 columns of a G1, with zeros for the joints that the clip lacks."""
    angles = dict(zip(clip.joint_names, clip.qpos[:, 7:].T, strict=True))
    joints = [angles.get(name, np.zeros(clip.frames)) for name in G1_JOINTS]
    return np.c_[clip.qpos[:, :3], clip.qpos[:, XYZW], *joints]


HEADER = ",".join(["px", "py", "pz", "qx", "qy", "qz", "qw", *G1_JOINTS]) + "\n"
SPELLINGS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": lambda text: '"' + text.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "header": lambda text: HEADER + text,
    "commented header": lambda text: "# " + HEADER + text,
    "placeholder header": lambda text: ",".join(f"col{i}" for i in range(36)) + "\n" + text,
    "title, header and units": lambda text: "Walk 3, take 2\n\n" + HEADER + "m," * 35 + "m\n" + text + "The end\n",
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "empty first column": lambda text: "," + text.replace("\n", "\n,"),
    "column of remarks": lambda text: HEADER[:-1] + ",remark\n" + text.replace("\n", ",good\n", 3),
    "full-width digits": lambda text: text.translate(str.maketrans("0123456789.-", "０１２３４５６７８９．－")),
    "units in cells": lambda text: "".join(row.replace(",", " m,", 3) + "\n" for row in text.split()),
    "pandas": lambda text: "".join(
        f"{'' if i < 0 else i},{row}\n" for i, row in enumerate([",".join(map(str, range(36))), *text.split()], -1)
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, humanoid, walk, spelling):
    text, notes = csv_text(unitree_rows(walk)), []
    plain = load_clip(write(tmp_path, text), humanoid, notes=notes)
    assert "30 Hz and xyzw" in notes[0]
    np.testing.assert_allclose(plain.qpos[:, 3:], walk.qpos[:, 3:], atol=1e-9)
    found = load_clip(write(tmp_path, SPELLINGS[spelling](text)), humanoid)
    assert found.fps == 30
    np.testing.assert_array_equal(found.qpos, plain.qpos)


def test_options_and_titles_override_a_layouts_conventions(tmp_path, humanoid, walk):
    rows = unitree_rows(walk)
    assert load_clip(write(tmp_path, "fps: 60\n" + csv_text(rows)), humanoid).fps == 60
    rows[:, 3:7], rows[:, 7:] = walk.qpos[:, 3:7], np.degrees(rows[:, 7:])
    file = write(tmp_path, csv_text(rows))
    with pytest.raises(InputError, match="angles=degrees"):
        load_clip(file, humanoid)
    with pytest.raises(InputError, match="quaternion=wxyz"):
        load_clip(file, humanoid, ReadOptions(angles="degrees"))
    found = load_clip(file, humanoid, ReadOptions(fps=45, quaternion="wxyz", angles="degrees", frames=(2, 30)))
    assert found.fps == 45
    np.testing.assert_allclose(found.qpos[:, 3:], walk.qpos[2:31, 3:], atol=1e-9)


def test_an_unknown_table_asks_for_what_it_cannot_tell(tmp_path, dog, trot):
    legs = trot.qpos[:, 7:].reshape(-1, 4, 3)[:, ::-1].reshape(-1, 12)
    file, said = write(tmp_path, csv_text(np.c_[trot.qpos[:, :3], trot.qpos[:, XYZW], legs])), {}
    for key, value in {"fps": 30, "legs": ["RR", "RL", "FR", "FL"]}.items():
        with pytest.raises(InputError, match=f"{key}="):
            load_clip(file, dog, ReadOptions(**said))
        said[key] = value
    assert_same(load_clip(file, dog, ReadOptions(**said)), trot)
    names = np.reshape(dog.joint_names, (4, 3))[::-1].ravel().tolist()
    assert_same(load_clip(file, dog, ReadOptions(fps=30, quaternion="xyzw", joints=names)), trot)


@pytest.mark.parametrize("base_too", [False, True])
def test_a_y_up_world_is_noticed_and_turned_by_option(tmp_path, dog, trot, base_too):
    turn = Rotation.from_euler("x", -90, degrees=True)
    rotation = turn * Rotation.from_quat(trot.qpos[:, XYZW]) * (turn.inv() if base_too else Rotation.identity())
    file = write(tmp_path, gmr(trot) | {"root_pos": turn.apply(trot.qpos[:, :3]), "root_rot": rotation.as_quat()})
    with pytest.raises(InputError, match="up=y"):
        load_clip(file, dog)
    assert_same(load_clip(file, dog, ReadOptions(up="y")), trot)


def test_a_joint_order_that_the_bodies_belie_is_refused(tmp_path, dog, trot):
    with pytest.raises(InputError, match="no usual order"):
        load_clip(write(tmp_path, beyondmimic(dog, trot, slice(None, None, -1)), "a.npz"), dog)


def test_a_misspelt_joint_gets_the_nearest_name(tmp_path, dog, trot):
    names = [name.replace("RL_calf", "RL_claf") for name in dog.joint_names]
    with pytest.raises(InputError, match=r"no joint 'RL_calf_joint'.*'RL_claf_joint'"):
        load_clip(write(tmp_path, gmr(trot) | {"dof_names": names}), dog)


def test_a_hovering_clip_is_put_on_the_ground_and_says_so(tmp_path, dog, trot):
    file, notes = write(tmp_path, gmr(trot) | {"root_pos": trot.qpos[:, :3] + [0, 0, 0.04]}), []
    assert_same(load_clip(file, dog, notes=notes), trot)
    assert "lowered by 40 mm" in notes[-1]
    assert load_clip(file, dog, ReadOptions(ground=False)).qpos[0, 2] == trot.qpos[0, 2] + 0.04
    file = write(tmp_path, gmr(trot) | {"root_pos": trot.qpos[:, :3] + [0, 0, 1]})
    with pytest.raises(InputError, match="ground=true"):
        load_clip(file, dog)
    assert_same(load_clip(file, dog, ReadOptions(ground=True)), trot)


def test_a_glitch_in_the_first_frame_is_repaired(tmp_path, humanoid, walk):
    content, notes = gmr(walk), []
    content["dof_pos"][0, 16] = -0.9
    found = load_clip(write(tmp_path, content), humanoid, notes=notes)
    assert any("Frame 0 is a glitch" in note for note in notes)
    np.testing.assert_allclose(found.qpos, walk.qpos, atol=0.1)


@pytest.mark.parametrize(
    ("key", "value"),
    [("dof_pos", np.nan), ("dof_pos", 1e3), ("root_pos", np.inf), ("root_pos", 5.0), ("root_rot", 0.0)],
)
def test_a_damaged_array_is_refused_with_file_and_frame(tmp_path, dog, trot, key, value):
    content = gmr(trot)
    content[key][17] = value
    file = write(tmp_path, content, "bad.pkl")
    for options in (None, ReadOptions(frames=(5, 25))):
        with pytest.raises(InputError, match=r"bad\.pkl, frame 17"):
            load_clip(file, dog, options)
    assert load_clip(file, dog, ReadOptions(frames=(0, 16))).frames == 17


@pytest.mark.parametrize("frame", [0, 17, 45])
@pytest.mark.parametrize("cell", ["", "oops,", "#DIV/0!,", "nan,", ",", "1,2,"])
def test_a_damaged_csv_row_is_refused_with_file_and_frame(tmp_path, humanoid, walk, frame, cell):
    lines = csv_text(unitree_rows(walk)).splitlines()
    lines[frame] = cell + lines[frame].split(",", 1)[1]
    with pytest.raises(InputError, match=rf"bad\.csv, frame {frame}\b"):
        load_clip(write(tmp_path, "\n".join(lines), "bad.csv"), humanoid)


@pytest.mark.parametrize("damage", ["[", "[null, ", '["x", ', "[?"])
def test_a_damaged_json_frame_is_refused_with_file_and_frame(tmp_path, dog, trot, damage):
    lines = frames_json(dog, trot).splitlines()
    lines[17] = damage + lines[17].split(",", 1)[1]
    with pytest.raises(InputError, match=r"bad\.txt, frame 17\b"):
        load_clip(write(tmp_path, "\n".join(lines), "bad.txt"), dog)


@pytest.mark.parametrize("name", ["a.pkl", "a.npz"])
def test_a_pickle_runs_no_code(tmp_path, dog, trot, name):
    class Visitor:
        def __reduce__(self):
            return open, (str(tmp_path / "visited"), "w")

    with pytest.raises(InputError, match="only NumPy arrays and plain values"):
        load_clip(write(tmp_path, gmr(trot) | {"more": Visitor()}, name), dog)
    assert not (tmp_path / "visited").exists()


def test_limits_are_enforced_before_reading_on(tmp_path, dog, trot):
    with open(tmp_path / "big", "wb") as sparse:
        sparse.truncate(257 * 2**20)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        load_clip(tmp_path / "big", dog)
    repeated = {"dof_positions": [[0.0] * 20_000] * 20_000}  # small on disk
    for content in ("0,0,0,0,0,0,1,0\n" * 202_000, gmr(trot) | {"root_pos": np.zeros((200_001, 3), np.int8)}, repeated):
        with pytest.raises(InputError, match="limit of"):
            load_clip(write(tmp_path, content), dog)


def test_any_corruption_gives_a_clip_or_a_message(tmp_path, dog, trot):
    rng, outcomes = np.random.default_rng(0), []
    save_clip(trot, tmp_path / "own.npz", robot=dog)
    files = [tmp_path / "own.npz", *(write(tmp_path, content, name) for name, content in layouts(dog, trot).items())]
    for file in files:
        original = file.read_bytes()
        for _ in range(40):
            at = int(rng.integers(len(original) if rng.random() < 0.5 else 300))
            noise = rng.bytes(3) if rng.random() < 0.5 else bytes(rng.choice(list(b'0e9-.,;"[]\n'), 2).tolist())
            rest = [original[at + len(noise) :], original[at:], original[at + 50 :], b""][rng.integers(4)]
            file.write_bytes(original[:at] + noise + rest)
            outcomes.append(loads_or_explains(file, dog))
    assert 0.02 < np.mean(outcomes) < 0.9


def test_any_odd_value_gives_a_clip_or_a_message(tmp_path, dog, trot):
    odd = [None, 0, -1.0, 1e308, 10**400, "x", b"x", [], {}, [[]], [None], [[1], [1, 2]], np.array(["a", "b"])]
    odd += [np.zeros(shape) for shape in ((), 0, 31, (31, 0), (31, 3), (31, 4), (31, 12), (31, 4, 3), (2, 2, 2, 2))]
    save_clip(trot, tmp_path / "own.npz", robot=dog)
    written, outcomes = layouts(dog, trot), []
    isaac = written["isaac.npz"] | {"dof_names": dog.joint_names, "dof_positions": trot.qpos[:, 7:]}
    links = {"local_body_pos": None, "link_body_list": None}
    sound = [dict(np.load(tmp_path / "own.npz")), isaac, gmr(trot) | links, json.loads(written["left_first.txt"])]
    for content in sound:
        for key in content:
            outcomes += [loads_or_explains(write(tmp_path, content | {key: value}), dog) for value in odd]
    assert 0.02 < np.mean(outcomes) < 0.9


def loads_or_explains(file, robot):
    try:
        clip = load_clip(file, robot)
    except InputError as error:
        assert file.name in str(error)
        return False
    assert clip.frames >= 2 and clip.qpos.shape[1] == robot.model.nq and np.isfinite(clip.qpos).all()
    return True
