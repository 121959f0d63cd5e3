"""Retargeted feet are checked with MuJoCo's own kinematics."""

import os
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest

from gaitscope.core.errors import InputError
from gaitscope.motion import (
    ReadOptions,
    clip_contacts,
    generate_clips,
    load_clip,
    retarget_clip,
    save_clip,
    stride_timing,
)
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN

COMMAND = np.array([[0.5, 0.1, 0.3]])
needs_samples = pytest.mark.skipif(
    not (os.environ.get("GAITSCOPE_MOTIONS") and os.environ.get("MENAGERIE_ROOT")),
    reason="GAITSCOPE_MOTIONS and MENAGERIE_ROOT are not both set",
)


def enlarged(folder, name, factors, rename=False):
    """A built-in robot stretched along x, y and z."""

    def stretch(match):
        values = np.array(match[2].split(), float).reshape(-1, 3) * factors
        return f' {match[1]}="{" ".join(map(str, values.ravel()))}"'

    text = re.sub(r' (pos|fromto)="([^"]*)"', stretch, BUILT_IN[name].read_text())
    text = re.sub(r'name="(\w+)_joint"', r'name="motor_\1"', text) if rename else text
    (folder / "large.xml").write_text(text)
    return load_robot(folder / "large.xml")


def feet(robot, clip):
    """(T, feet, 3) with heights over a standing foot's."""
    data, rows = mujoco.MjData(robot.model), []
    for data.qpos[:] in clip.qpos:
        mujoco.mj_kinematics(robot.model, data)
        rows.append([data.site(site).xpos.copy() for site in robot.foot_sites])
    return np.array(rows) - robot.stance * [0, 0, 1]


def assert_same_footfalls(source, original, robot, clip, scale, slide):
    before, after = feet(source, original), feet(robot, clip)
    planted = (before[1:, :, 2] < 1e-4) & (before[:-1, :, 2] < 1e-4)
    assert planted.mean() > 0.4
    assert np.linalg.norm(np.diff(after, axis=0), axis=-1)[planted].mean() * clip.fps < slide
    np.testing.assert_allclose(after[..., 2], scale * before[..., 2], atol=0.012)
    np.testing.assert_allclose(clip.qpos[-1, :2], scale * original.qpos[-1, :2], rtol=0.04)
    np.testing.assert_allclose(clip.command, original.command * [scale, scale, 1], rtol=0.04)
    assert (clip.qpos[:, 7:] >= robot.joint_range[:, 0]).all() and (clip.qpos[:, 7:] <= robot.joint_range[:, 1]).all()


@pytest.mark.parametrize(("name", "gait"), [("quadruped", "trot"), ("humanoid", "walk")])
def test_feet_stay_planted_on_a_robot_of_other_proportions(tmp_path, name, gait):
    source, robot = load_robot(name), enlarged(tmp_path, name, [1.2, 1.8, 1.5], rename=True)
    original = generate_clips(source, gait, COMMAND, seconds=2)[0]
    save_clip(original, tmp_path / "a.npz")
    with pytest.raises(InputError, match="source=ROBOT"):
        load_clip(tmp_path / "a.npz", robot)
    clip = load_clip(tmp_path / "a.npz", robot, ReadOptions(source=name))
    assert_same_footfalls(source, original, robot, clip, 1.5, slide=0.04)
    save_clip(clip, tmp_path / "a.npz")
    np.testing.assert_array_equal(load_clip(tmp_path / "a.npz", robot, ReadOptions(source=name)).qpos, clip.qpos)


def test_stored_feet_need_no_source_even_when_joint_names_agree(tmp_path):
    source, robot = load_robot("quadruped"), enlarged(tmp_path, "quadruped", [1.2, 1.8, 1.5])
    original = generate_clips(source, "pace", COMMAND, seconds=2)[0]
    save_clip(original, tmp_path / "a.npz", robot=source)
    assert_same_footfalls(source, original, robot, load_clip(tmp_path / "a.npz", robot), 1.5, slide=0.04)


def test_angles_copied_by_name_get_a_path_of_the_robots_size(tmp_path):
    source, robot = load_robot("humanoid"), enlarged(tmp_path, "humanoid", [1.3, 1.3, 1.3])
    original = generate_clips(source, "walk", COMMAND, seconds=2)[0]
    save_clip(
        type(original)("a", 50, original.qpos[:, :-1], source.joint_names[:-1], None, COMMAND[0]), tmp_path / "a.npz"
    )
    assert_same_footfalls(source, original, robot, load_clip(tmp_path / "a.npz", robot), 1.3, slide=0.02)


def test_clips_do_not_pass_between_kinds():
    dog = load_robot("quadruped")
    with pytest.raises(InputError, match="within a kind"):
        retarget_clip(generate_clips(dog, "trot", COMMAND)[0], dog, load_robot("humanoid"))


def square_waves(frames, period, down, offsets):
    return (np.arange(frames)[:, None] + offsets) % period < down


def test_stride_timing_ignores_flickers_and_pauses():
    contacts = square_waves(200, 20, 12, [0, 10])
    contacts[[25, 56], 0] ^= True
    contacts = np.r_[contacts[:101], np.ones((70, 2), bool), contacts[101:]]
    for batch in (contacts, np.stack([contacts, np.ones_like(contacts)], axis=1)):
        timing = stride_timing(batch, 50)
        assert (timing.period, timing.duty_factor) == pytest.approx((0.4, 0.6))


def test_stride_timing_pieces_one_stride_together():
    timing = stride_timing(square_waves(40, 40, 16, [8, 28, 28, 8]), 50)
    assert (timing.period, timing.duty_factor, timing.strides) == pytest.approx((0.8, 0.4, 0))
    assert np.isnan(stride_timing(np.ones((40, 4), bool), 50).period)


@pytest.mark.parametrize(("name", "gait", "duty"), [("quadruped", "trot", 0.55), ("humanoid", "walk", 0.6)])
def test_contacts_of_a_generated_gait_give_its_timing(name, gait, duty):
    robot = load_robot(name)
    clip = generate_clips(robot, gait, COMMAND, seconds=4)[0]
    timing = stride_timing(clip_contacts(clip, robot), clip.fps)
    assert timing.period == pytest.approx(1 / robot.stride_frequency, rel=0.01)
    assert duty <= timing.duty_factor < duty + 0.1  # a swing starts and ends slowly


def sample(name):
    return Path(os.environ["GAITSCOPE_MOTIONS"]) / name


@needs_samples
def test_the_g1_walk_is_one_clip_in_four_files():
    robot = load_robot("unitree_g1")
    names = ("gmr.pkl", "unitree.csv", "isaaclab.npz", "beyondmimic.npz")
    first, *others = (load_clip(sample(f"g1_walk_{name}"), robot) for name in names)
    assert first.frames == 218
    for other in others:
        np.testing.assert_allclose(other.qpos, first.qpos, atol=1e-5)


@needs_samples
@pytest.mark.parametrize(
    ("file", "name", "source"),
    [
        ("a1_trot_61.txt", "quadruped", None),
        ("a1_pace_61.txt", "anybotics_anymal_c", None),
        ("laikago_trot_19.txt", "quadruped", None),
        ("g1_forward_gmr.pkl", "humanoid", None),
        ("g1_forward_gmr.pkl", "unitree_h1", None),
        ("g1_forward_gmr.pkl", "unitree_h1", "unitree_g1"),
    ],
)
def test_captured_clips_walk_forward_on_other_robots(file, name, source):
    robot = load_robot(name)
    clip = load_clip(sample(file), robot, ReadOptions(source=source))
    path, heading = feet(robot, clip), np.zeros((clip.frames, 3))
    for row, quat in zip(heading, clip.qpos[:, 3:7].copy(), strict=True):
        mujoco.mju_rotVecQuat(row, np.array([1.0, 0, 0]), quat)
    speed = (clip.qvel()[:, :3] * heading).sum(axis=1).mean()
    slowest = np.linalg.norm(np.diff(path, axis=0), axis=-1).min(axis=1) * clip.fps
    assert speed > 0.4 and np.median(slowest) < 0.35 * speed
    assert abs(np.median(path[..., 2].min(axis=1))) < 0.03 * robot.height
    assert np.abs(np.diff(clip.qpos[:, 7:], axis=0)).max() < 0.5
