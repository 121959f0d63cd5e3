from pathlib import Path

import mujoco
import numpy as np
import pytest

from gaitscope.motion import MotionLibrary, find_gait, generate_clips
from gaitscope.robots import load_robot
from gaitscope.tasks.velocity.teacher import ClipTeacher
from gaitscope.tasks.velocity.walk_test import foot_phases

CASES = Path(__file__).parents[1] / "robots" / "cases"
COMMANDS = np.array([[0.5, 0.1, 0.4], [-0.4, -0.2, 0.0]])


def feet_by_mujoco(robot, clip):
    data, feet = mujoco.MjData(robot.model), []
    for qpos in clip.qpos:
        data.qpos[:] = qpos
        mujoco.mj_kinematics(robot.model, data)
        feet.append([data.site(site).xpos.copy() for site in robot.foot_sites])
    return np.array(feet) - robot.stance * [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "gait", "phases"),
    [
        ("quadruped", "trot", [0, 0.5, 0.5, 0]),
        ("quadruped", "pace", [0, 0.5, 0, 0.5]),
        ("quadruped", "walk", [0, 0.5, 0.75, 0.25]),
        ("humanoid", "walk", [0, 0.5]),
    ],
)
def test_generated_clips_follow_the_command_in_the_named_gait_without_sliding(name, gait, phases):
    robot = load_robot(name)
    for clip, command in zip(generate_clips(robot, gait, COMMANDS, seconds=4), COMMANDS, strict=True):
        feet = feet_by_mujoco(robot, clip)
        down = np.abs(feet[..., 2]) < 2e-4
        lag = np.array(foot_phases(down[:, None])) - phases
        assert np.abs(lag - np.round(lag)).max() < 0.04
        assert np.linalg.norm(np.diff(feet, axis=0), axis=-1)[down[1:] & down[:-1]].max() < 5e-4
        assert feet[..., 2].max(axis=0) == pytest.approx(robot.step_height, rel=0.05)
        qvel = MotionLibrary(robot, [clip], 50).qvel
        np.testing.assert_allclose(qvel[:, [0, 1, 5]].mean(axis=0), command, atol=0.03)


@pytest.mark.parametrize(("gait", "down"), [("trot", 3), ("walk", 4)])
def test_six_legs_walk_on_tripods_or_in_a_ripple(gait, down):
    robot = load_robot(CASES / "hexapod.xml")
    (clip,) = generate_clips(robot, gait, COMMANDS[:1] / 2, fps=200, seconds=1)
    feet = feet_by_mujoco(robot, clip)
    planted = np.abs(feet[..., 2]) < 1e-4
    assert planted.sum(axis=1).min() == down and feet[..., 2].max(axis=0) == pytest.approx(robot.step_height, rel=0.02)
    assert np.linalg.norm(np.diff(feet, axis=0), axis=-1)[planted[1:] & planted[:-1]].max() < 1e-4
    if gait == "trot":
        assert {tuple(np.flatnonzero(row)) for row in planted if row.sum() == 3} == {(0, 3, 4), (1, 2, 5)}


def test_a_small_robot_with_slow_servos_gets_a_gentler_stride(tmp_path):
    (tmp_path / "free.yaml").write_text(f"model: {CASES / 'servo_biped.xml'}\ndamping: 0\n")
    quick, slow = load_robot(tmp_path / "free.yaml"), load_robot(CASES / "servo_biped.xml")
    assert quick.step_height == pytest.approx(quick.height / 4) and slow.step_height > 0.14 * slow.height
    peaks = [np.abs(generate_clips(r, "walk", np.array([[0.1, 0, 0]]))[0].qvel()[:, 6:]).max() for r in (quick, slow)]
    assert peaks[1] < 0.55 * peaks[0]


def test_a_clips_velocities_and_mirror_image_agree_with_mujoco():
    robot = load_robot("quadruped")
    (clip,) = generate_clips(robot, "walk", COMMANDS[:1])
    expected = np.zeros(18)
    mujoco.mj_differentiatePos(robot.model, expected, 2 / clip.fps, clip.qpos[4], clip.qpos[6])
    np.testing.assert_allclose(clip.qvel()[5], expected, atol=1e-9)
    image = feet_by_mujoco(robot, clip.mirrored(robot))
    np.testing.assert_allclose(image, feet_by_mujoco(robot, clip)[:, [1, 0, 3, 2]] * [1, -1, 1], atol=1e-9)


@pytest.mark.parametrize(("name", "gait"), [("quadruped", "trot"), ("humanoid", "walk")])
def test_the_teacher_keeps_a_simulated_robot_going_round_its_clip(name, gait, standing_env):
    robot = load_robot(name)
    library = MotionLibrary(robot, generate_clips(robot, gait, np.array([[0.5, 0, 0]])), 50)
    teacher = ClipTeacher(env := standing_env(robot, library=library))
    teacher.frames[:] = 1
    for _ in range(200):
        env.advance(teacher.actions())
        teacher.follow_up()
    assert not env.task.fallen()[0]
    assert abs(env.state.qpos[0, 0] - 2.0) < 1.0  # under half the error of standing still, as in the walk test


def test_sprawling_legs_of_two_joints_keep_their_feet_planted_by_tilting_the_base(tmp_path):
    legs = "".join(
        f"""<body pos="{0.2 * x} {0.2 * y} 0"><joint axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 {0.15 * x} {0.15 * y} 0"/>
        <body pos="{0.15 * x} {0.15 * y} 0"><joint axis="{-y} {x} 0" range="25 75"/>
        <geom fromto="0 0 0 {0.35 * x} {0.35 * y} 0"/></body></body>"""
        for x in (1, -1)
        for y in (1, -1)
    )
    (file := tmp_path / "spider.xml").write_text(
        f"""<mujoco><default><geom type="capsule" size="0.03"/></default><worldbody><body pos="0 0 0.6"><freejoint/>
        <geom type="sphere" size="0.15"/>{legs}</body></worldbody></mujoco>"""
    )
    robot = load_robot(file)
    (clip,) = generate_clips(robot, "trot", np.array([[0.4, 0, 0]]), seconds=2)
    feet, down = feet_by_mujoco(robot, clip), find_gait(robot, "trot").swing(clip.phase) == 0
    speeds = np.linalg.norm(np.diff(feet, axis=0), axis=-1)[down[1:] & down[:-1]] * clip.fps
    assert speeds.mean() < 0.1  # under a level base they slide at 0.4 sin 45° = 0.28 m/s
