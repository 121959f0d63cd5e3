"""The tracking task against MuJoCo's kinematics and SciPy's rotations."""

import json
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gaitscope
from gaitscope.cli.main import main
from gaitscope.motion import generate_clips, load_clip, save_clip
from gaitscope.motion.trajopt import Search, refine
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.tracking.clearance import Clearance
from gaitscope.tasks.tracking.reference import Reference, tracked_frames
from gaitscope.tasks.tracking.success import holding_error, judge, tracking_test
from gaitscope.trainer.store.events import read_scalars

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = ["num_envs=32", "ppo.steps=8", "threads=1", "diagnostics.pictures_every=0", "evaluate=false"]


@pytest.fixture
def env(trot_clip):
    task = {"clip": str(trot_clip), "randomization": {"enabled": False}}
    return gaitscope.make_env("tracking", num_envs=4, threads=1, task=task).env


def test_the_cost_of_self_contact_follows_mujocos_distance_between_the_feet():
    robot = gaitscope.load_robot("humanoid")
    model, data, qpos = robot.model, mujoco.MjData(robot.model), robot.standing_qpos.copy()
    rolls = [robot.joint_names.index(f"{side}_hip_roll_joint") for side in ("left", "right")]
    legs = [[g for g in range(model.ngeom) if model.body(model.geom_bodyid[g]).name.startswith(side)] for side in "lr"]

    def closed(angle):
        """The joints with the legs turned inward, and the distance between the two sides."""
        data.qpos[:] = qpos
        data.qpos[7 + np.array(rolls)] += [-angle, angle]
        mujoco.mj_kinematics(model, data)
        gaps = [mujoco.mj_geomDistance(model, data, a, b, 1, None) for a in legs[0] for b in legs[1]]
        return data.qpos.copy(), min(gaps)

    touching = next(angle for angle in np.arange(0, 0.5, 0.002) if closed(angle)[1] <= 0)
    clearance, wanted = Clearance(robot, closed(touching - 0.04)[0][None]), 0.08 * robot.legs[0].length
    for angle in (touching - 0.06, touching - 0.01, touching):
        pose, gap = closed(angle)
        cost = clearance.shortfall(np.zeros(1, int), pose[None, 7:])
        assert cost == pytest.approx([max(1 - gap / wanted, 0)], abs=0.1)


def put(env, frame, change=lambda qpos, qvel: None):
    """All robots on a frame of the clip, but for `change`, which the task is not told of."""
    ids = np.arange(env.num_envs)
    qpos, qvel = env.task.start_at(ids, np.full(len(ids), frame))
    env.reset(ids, qpos, qvel)
    env.task.begin(ids)
    change(qpos, qvel)
    env.engine.reset(ids, qpos, qvel, {})
    env.set_state(env.get_state())


def bodies(robot, names, qpos, qvel):
    model, data, rows = robot.model, mujoco.MjData(robot.model), []
    data.qpos[:], data.qvel[:] = qpos, qvel
    mujoco.mj_forward(model, data)
    for name in names:
        body, velocity = name.startswith("body:"), np.zeros(6)
        part = data.body(name[5:]) if body else data.site(name)
        kind = mujoco.mjtObj.mjOBJ_XBODY if body else mujoco.mjtObj.mjOBJ_SITE
        mujoco.mj_objectVelocity(model, data, kind, part.id, velocity, 0)
        rows.append((part.xpos.copy(), part.xmat.reshape(3, 3).copy(), velocity[3:], velocity[:3]))
    position, rotation, linear, angular = map(np.array, zip(*rows, strict=True))
    return position, Rotation.from_matrix(rotation), linear, angular


def test_each_reward_is_what_mujocos_kinematics_give(env):
    rng, reference = np.random.default_rng(0), env.task.reference

    def scatter(qpos, qvel):
        qpos += rng.normal(0, 0.08, qpos.shape)
        qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        qvel += rng.normal(0, 0.4, qvel.shape)

    put(env, 30, scatter)
    goal = np.r_[0, 0, reference.qpos[30, 2:]]
    p0, r0, v0, w0 = bodies(env.robot, reference.names, goal, reference.qvel[30])
    for row in range(env.num_envs):
        p, r, v, w = bodies(env.robot, reference.names, env.state.qpos[row], env.state.qvel[row])
        *_, z, scalar = (r[0] * r0[0].inv()).as_quat()
        heading = Rotation.from_euler("z", 2 * np.arctan2(z, scalar))  # the twist about the vertical
        moved = heading.apply(p0 - p0[0] * [1, 1, 0]) + p[0] * [1, 1, 0]
        squares = {
            "clip_trunk_position": (((p[0] - p0[0]) ** 2).sum(), 0.3),
            "clip_trunk_orientation": ((r[0].inv() * r0[0]).magnitude() ** 2, 0.4),
            "clip_body_positions": (((p - moved) ** 2).sum(axis=1).mean(), 0.3),
            "clip_body_orientations": (((r.inv() * heading * r0).magnitude() ** 2).mean(), 0.4),
            "clip_linear_velocities": (((v - v0) ** 2).sum(axis=1).mean(), 1),
            "clip_angular_velocities": (((w - w0) ** 2).sum(axis=1).mean(), 3.14),
        }
        for name, (square, sigma) in squares.items():
            assert REWARDS[name](env.state)[row] == pytest.approx(np.exp(-square / sigma**2), abs=1e-3), name
        assert env.task.errors.body_distance()[row] == pytest.approx(np.linalg.norm(p - moved, axis=1).mean(), abs=1e-4)


def test_an_episode_fails_by_height_and_tilt_and_not_by_place(env):
    def change(qpos, qvel):
        qpos[0, :2], qpos[1, 2], qpos[2, 2] = 5, qpos[1, 2] + 0.24, qpos[2, 2] + 0.26
        qpos[3, 3:7] = Rotation.from_euler("x", 85, degrees=True).as_quat(scalar_first=True)

    put(env, 0, change)
    assert env.task.failed().tolist() == [False, False, True, True]


def test_episodes_start_more_often_where_they_have_failed(trot_clip):
    task = gaitscope.make_env("tracking", num_envs=512, threads=1, task={"clip": str(trot_clip)}).env.task
    shares = []
    for failures in ([100, 0], [0, 100]):
        task.failures[:] = failures
        task.start(np.arange(512))
        shares.append((task.first >= 50).mean())
    assert shares == pytest.approx([0.4 / 3, 0.9 / 3], abs=0.06)  # the last third of the clip is its second second


def test_the_end_of_the_clip_is_valued_as_the_next_start(env):
    put(env, env.task.reference.last - 1)
    step = env.step(np.zeros((env.num_envs, 12), np.float32))
    assert step.timed_out.all() and (env.task.frames() < env.task.reference.last).all()
    np.testing.assert_array_equal(step.final_critic_obs, env.critic_obs)


def test_a_humanoids_hands_and_feet_are_its_ends():
    robot = gaitscope.load_robot("humanoid")
    names, ends = tracked_frames(robot)
    places = bodies(robot, names, robot.standing_qpos, 0)[0]
    assert ends == 5 and (places[1:3, 2] < 0.06).all() and (np.abs(places[3:5, 1]) > 0.1).all() and len(names) > 8


def trot(robot, forward, yaw):
    return generate_clips(robot, "trot", np.array([[forward, 0, yaw]]), seconds=3)[0]


def verdict(robot, clip, qpos, failed_at=0):
    """The test's result for a robot that moved as `qpos` does."""
    reference, frames = Reference(robot, clip, 50), np.arange(1, clip.frames)
    errors = reference.compare(frames, qpos[1:].astype(np.float32), reference.qvel[1:], np.zeros((len(frames), 2)))
    errors = np.c_[errors.body_distance(), np.linalg.norm(errors.trunk, axis=0)][..., None]
    return judge(reference, robot.height, 0.02, qpos[:, None, :7], errors, np.array([failed_at]))


@pytest.mark.parametrize(
    ("wanted", "done", "reason"),
    [
        ((0.5, 0), (0.5, 0), None),
        ((0.5, 0), (0.36, 0), None),
        ((0.5, 0), (0.34, 0), "travel 0.9"),
        ((0.5, 0), (1e-6, 0), "travel 0.0"),  # it trots on the spot, and its bodies are near enough
        ((0.5, 0), (0, 0), "travel 0.00 m"),
        ((0.08, 0), (1e-6, 0), None),  # the clip's route is shorter than the robot is high
        ((0.3, 0.5), (0.3, 0.36), None),
        ((0.3, 0.5), (0.3, 0.34), "turn by 58 degrees, under 60.2"),
        ((0.3, 0.5), (0.3, -0.5), "turn by -86"),
        ((0.3, 0.25), (0.3, 0), None),  # the clip turns by 43°
    ],
)
def test_success_needs_the_clips_route_and_rotation(wanted, done, reason):
    robot = gaitscope.load_robot("quadruped")
    result = verdict(robot, trot(robot, *wanted), trot(robot, *done).qpos)
    assert result["success_rate"] == (reason is None) and result["fall_rate"] == 0
    assert reason in " ".join(result["failures"]) if reason else not result["failures"]


def test_swaying_is_not_travelling_and_a_fall_is_no_success():
    robot = gaitscope.load_robot("quadruped")
    clip = trot(robot, 0.3, 0)
    swaying = clip.qpos.copy()
    swaying[:, 0] = 0.06 * np.sin(4 * np.pi * np.arange(clip.frames) / 50)  # 1.4 m to and fro, against 0.9
    assert "travel" in verdict(robot, clip, swaying)["failures"][1]
    fallen = verdict(robot, clip, clip.qpos, failed_at=60)
    assert fallen["success_rate"] == 0 and fallen["failed_at"] == [{"second": 1, "robots": 1}]
    json.dumps(fallen, allow_nan=False)


def test_the_bodies_must_be_nearer_than_those_of_a_robot_that_holds_the_mean_pose():
    robot = gaitscope.load_robot("quadruped")
    clip = trot(robot, 0, 0)
    bob = np.outer(0.1 * np.sin(2 * np.pi * np.arange(clip.frames) / 50), np.eye(robot.model.nq)[2])
    bobbing = replace(clip, qpos=clip.qpos + bob)
    assert holding_error(Reference(robot, bobbing, 50)) == pytest.approx(0.1 * 2 / np.pi, rel=0.01)
    rates = [verdict(robot, bobbing, clip.qpos + share * bob)["success_rate"] for share in (0, 0.28, 0.32)]
    assert rates == [0, 0, 1]
    assert [verdict(robot, clip, clip.qpos + share * bob)["success_rate"] for share in (0.34, 0.36)] == [1, 0]


def test_a_robot_that_stands_through_a_trot_does_not_follow_it(env):
    robot, frames = env.robot, iter(range(1, 1000))

    def stand(obs):
        return np.tile((robot.pose - env.task.tables["targets"][next(frames)]) / robot.action_scale, (len(obs), 1))

    result = tracking_test(stand, env.setup)
    assert result["fall_rate"] == 0 and result["success_rate"] == 0
    assert any(failure.startswith("100% travel") for failure in result["failures"])


def test_tracking_resumes_exactly_and_its_export_plays_in_plain_mujoco(
    trot_clip, tmp_path, run_outcome, differences, run_python, capsys
):
    (copy := tmp_path / "copy.npz").write_bytes(trot_clip.read_bytes())
    for name, iterations in (("a", 3), ("b", 1)):
        words = [f"task.clip={copy}", f"iterations={iterations}", f"run_dir={tmp_path / name}"]
        assert main(["train", "tracking", *TINY, *words]) == 0
    copy.unlink()
    assert main(["train", "--resume", f"{tmp_path}/b", "iterations=3"]) == 0
    assert not differences(run_outcome(tmp_path / "a"), run_outcome(tmp_path / "b"))
    capsys.readouterr()
    assert main(["eval", f"{tmp_path}/b", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)  # a quadruped stays up on the clip's joint angles, and no more
    assert result["fall_rate"] < 0.1 and result["success_rate"] < 0.1 and 0.005 < result["body_error"] < 0.1
    assert result["clip_rotation"][2] == pytest.approx(np.degrees(0.75), abs=0.1)

    assert main(["export", f"{tmp_path}/b"]) == 0
    assert gaitscope.load_policy(tmp_path / "b" / "policy.onnx").description["format_version"] == 2
    robot = EXAMPLES.parent / "robots" / "models" / "quadruped.xml"
    played = run_python(EXAMPLES / "deploy_tracking.py", tmp_path / "b" / "policy.onnx", robot)
    assert played.returncode == 0, played.stderr
    assert json.loads(played.stdout)["joint_error"] < 0.25
    assert main(["export", f"{tmp_path}/b", "--for", "unitree"]) == 2


def test_a_plan_teaches_the_warm_start(trot_clip, tmp_path):
    robot = gaitscope.load_robot("quadruped")
    clip = load_clip(trot_clip, robot, gaitscope.motion.ReadOptions(frames=(0, 25)))
    plan = refine(robot, clip, search=Search(iterations=4))
    save_clip(plan.clip, tmp_path / "plan.npz", plan.extras(), robot)
    paid = {}
    for rounds in (0, 6):
        words = [f"task.clip={tmp_path}/plan.npz", f"task.warm_start={rounds}", f"run_dir={tmp_path}/{rounds}"]
        assert main(["train", "tracking", *TINY, "ppo.noise=0.01", "iterations=1", *words]) == 0
        paid[rounds] = read_scalars(tmp_path / str(rounds))["reward/clip_linear_velocities"][1]
    assert paid[6] > paid[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tracking"], "add task.clip=FILE"),
        (["tracking", "task.clip=nowhere.npz"], "nowhere.npz"),
        (["tracking", f"task.clip={Path(__file__).parents[1]}/motion/clips/frames.csv"], "task.read.fps=RATE"),
        (["getup", "robot=humanoid"], "four legs or more"),
        (["getup", "task.action=impedance"], "needs task.action=position"),
    ],
)
def test_mistakes_are_named(words, message, tmp_path, capsys):
    assert main(["train", *words, f"run_dir={tmp_path}/run"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
