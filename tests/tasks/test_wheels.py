"""Robots whose joints, motors and actions differ: wheels, and sprung toes."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest

import gaitscope
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.motion import generate_clips
from gaitscope.robots import load_robot, save_robot, write_robot_yaml
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow, held
from gaitscope.tasks.shake import measure_shake
from gaitscope.tasks.shake.onset import restless_margin
from gaitscope.tasks.terms.rewards import foot_slip, gait_contact
from gaitscope.tasks.velocity.clean import read_clean
from gaitscope.tasks.velocity.teacher import ClipTeacher
from gaitscope.tasks.velocity.walk_test import judge

ROOT, RADIUS = Path(__file__).parents[2], 0.08
TOES = ROOT / "tests/robots/cases/pup/spring_toes.xml"
TYRE = '<geom type="cylinder" size="0.08 0.01" zaxis="0 1 0" mass="0.5"/>'
WHEEL = r'<body name="\1_wheel" pos="0 0 -0.213"><joint name="\1_wheel" range="-1e6 1e6"/>' + TYRE + "</body>"
DOG = re.sub(r'<geom name="(\w+)_foot" class="foot"/>', WHEEL, BUILT_IN["quadruped"].read_text())
DOG = DOG.replace("0 0.8 -1.6", "0 0.8 -1.6 0")
WHEELS, SERVOS = [3, 7, 11, 15], [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("wheels")).joinpath("dog.xml").write_text(DOG)
    return folder


@pytest.fixture(scope="module")
def dog(folder):
    return load_robot(folder / "dog.xml")


def variant(folder, text=DOG, yaml=""):
    (folder / "variant.xml").write_text(text)
    (folder / "variant.yaml").write_text(f"model: variant.xml\n{yaml}")
    return load_robot(folder / "variant.yaml")


def rolling(speed, count=1):
    """The policy that holds the pose and turns the wheels at `speed` rad/s per unit of scale."""
    action = np.zeros((count, 16), np.float32)
    action[:, WHEELS] = speed
    return lambda obs: action


def test_wheels_are_found_and_survive_saving(dog, folder):
    assert dog.wheel_joints.tolist() == WHEELS and dog.servo_joints.tolist() == SERVOS and not dog.warnings
    assert dog.stance[:, 2] == pytest.approx([RADIUS] * 4, abs=1e-5) and np.isinf(dog.joint_range[WHEELS]).all()
    write_robot_yaml(dog, folder / "written.yaml", "dog.xml")
    for again in map(load_robot, (folder / "written.yaml", save_robot(dog, folder / "saved"))):
        assert again.roles.tolist() == dog.roles.tolist() and again.rolls
        for key in ("kp", "kd", "pose", "action_scale", "stance"):
            assert getattr(again, key) == pytest.approx(getattr(dog, key))


def test_a_mesh_rolls_as_a_cylinder_and_a_scale_in_radians_passes_the_wheels_by(dog, folder):
    rim = [(RADIUS * np.cos(a), y, RADIUS * np.sin(a)) for a in np.arange(24) * np.pi / 12 for y in (0.01, 0.03)]
    asset = f'<asset><mesh name="tyre" vertex="{" ".join(map(str, np.ravel(rim)))}"/></asset><worldbody>'
    text = DOG.replace(TYRE, '<geom type="mesh" mesh="tyre" mass="0.5" friction="0.7"/>').replace("<worldbody>", asset)
    robot = variant(folder, text, "kp: 30\naction_scale: {'*': 0.3, 'F*_wheel': 7}")
    shape = robot.model.geom(robot.foot_geoms[0][0])
    assert shape.type == mujoco.mjtGeom.mjGEOM_CYLINDER.value and shape.friction[0] == 0.7
    assert [*shape.size[:2], *shape.pos] == pytest.approx([RADIUS, 0.01, 0, 0.02, 0], abs=5e-4)
    assert robot.mass == pytest.approx(dog.mass) and robot.kp[:4].tolist() == [30, 30, 30, 0]
    assert robot.action_scale[[0, 3, 15]] == pytest.approx([0.3, 7, dog.action_scale[15]], rel=0.02)


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("joints: {FL_calf_joint: wheel}", "'FL_calf_joint' cannot be a wheel"),
        ("joints: {FL_wheel: motor}", "wheels on some legs and not on others"),
        ("joints: {'*_hip_joint': locked, '*_calf_joint': locked}", "does not end a leg of two joints"),
        ("joints: {spinner: wheel}", "'spinner' cannot be a wheel, as it ends no leg"),
        ("kd: {FL_wheel: 0}", "FL_wheel would do nothing"),
    ],
)
def test_a_wheel_that_cannot_be_is_named(yaml, message, folder):
    lidar = '<body pos="0 0 0.1"><joint name="spinner" axis="0 0 1"/><geom size="0.03"/></body><body name="FL_hip"'
    with pytest.raises(InputError, match=message):
        variant(folder, DOG.replace('<body name="FL_hip"', lidar), yaml)


def test_a_wheel_follows_its_speed_without_slip_and_its_angle_is_not_seen(dog, standing_env):
    env = standing_env(dog, 2)
    env.task.command[:] = [1, 0, 0]
    turned = np.tile(dog.standing_qpos, (2, 1))
    turned[1, 7:][WHEELS] = 100
    env.reset(np.arange(2), turned)
    obs = env.observe()
    assert obs[0] == pytest.approx(obs[1]) and env.observer.sizes["joint_pos"] == 12
    assert env.critic_observer.read(env.state)[0] == pytest.approx(env.critic_observer.read(env.state)[1], abs=1e-4)
    follow(rolling(2, 2), env, held(env.task.command.copy(), 2.0, env.dt))
    state, target = env.state, 2 * dog.action_scale[WHEELS]
    assert state.torque[0, WHEELS] == pytest.approx(dog.kd[WHEELS] * (target - state.qvel[0, 6:][WHEELS]), abs=0.02)
    assert state.qvel[0, 0] == pytest.approx(RADIUS * state.qvel[0, 6:][WHEELS].mean(), rel=0.02)
    assert state.qvel[0, 0] > 0.7
    assert foot_slip(state)[0] < 1e-3 and gait_contact(state)[0] == 0


def test_generated_clips_roll_and_step_only_sideways(dog):
    """MuJoCo gives the velocity of each wheel's lowest point."""
    ahead, aside = generate_clips(dog, "trot", np.array([[2.0, 0, 0], [1.0, 0.3, 0]]), fps=200)
    assert np.ptp(ahead.qpos[:, 7:][:, SERVOS], axis=0).max() < 1e-4
    assert ahead.qvel()[:, 6:][:, WHEELS] == pytest.approx(2 / RADIUS, rel=1e-3)
    model, data, heights, slips = dog.model, mujoco.MjData(dog.model), [], []
    for data.qpos[:], velocity in zip(aside.qpos, aside.qvel(), strict=True):
        mujoco.mj_forward(model, data)
        centre, jacobian = data.body("FL_wheel").xpos, np.zeros((3, model.nv))
        mujoco.mj_jac(model, data, jacobian, None, centre - [0, 0, RADIUS], model.body("FL_wheel").id)
        heights.append(centre[2] - RADIUS)
        slips.append(abs(jacobian[0] @ velocity))
    assert max(heights) > 0.05 and np.median(slips) < 0.03


def test_a_robot_on_wheels_drives_without_lifting_one(dog, standing_env):
    env, command = standing_env(dog), np.array([[0.8, 0, 0]])
    run = follow(rolling(1.15 * 0.8 / RADIUS / dog.action_scale[3]), env, held(command, 2.0, env.dt))
    assert judge(run, dog)["walks"] and min(judge(run, dog)["duty_factor"]) == 1
    assert "RMSE" in judge(replace(run, velocity=0 * run.velocity), dog)["failures"][0]
    kneeling = run.qpos[-1:, 0].astype(float)
    kneeling[:, 2], kneeling[:, 7:] = 0.2, np.tile([0, 0, -1.9, 0], 4)
    assert [read_clean(dog, qpos)["ground"]["share"] for qpos in (run.qpos[50:, 0], kneeling)] == [0, 1]


def test_wheels_that_shake_end_the_simulated_margin_where_the_jacobian_says(dog, standing_env):
    env = standing_env(dog)
    speeds = env.observer.columns()["joint_vel"][0]

    def braking(obs):
        """The legs hold still, and each wheel is told to turn against its own speed."""
        return -3 * np.isin(range(16), WHEELS) * obs[:, speeds] / 0.05 / dog.action_scale

    predicted = measure_shake(braking, env.setup)
    assert predicted.loop and 0 < predicted.margin < 0.04
    assert restless_margin(braking, env.setup, "").margin == pytest.approx(predicted.margin, abs=0.0101)


def test_the_teacher_balances_a_robot_on_two_wheels(folder):
    text = re.sub(r'<body name="R[LR]_hip".*?(</body>\s*){4}', "", DOG, flags=re.DOTALL).replace("0.1934 ", "0 ")
    (folder / "two.xml").write_text(re.sub("<keyframe>.*</keyframe>", "", text, flags=re.DOTALL))
    env = gaitscope.make_env(robot=str(folder / "two.xml"), num_envs=16, threads=1, amp={"generated": 8}).env
    env = Env(env.setup, 16, env.settings.physics)
    teacher = ClipTeacher(env)
    teacher.prepare()
    env.push(np.arange(16), np.tile([0.3, 0], (16, 1)))
    for _ in range(100):
        env.advance(teacher.actions())
        teacher.follow_up()
    assert env.robot.is_biped and env.state.gravity[:, 2].max() < -0.9
    assert np.median(np.abs(env.state.kinematics.linear[:, 0] - env.task.command[:, 0])) < 0.15


@pytest.mark.parametrize("kind", ["wheels", "toes"])
def test_training_is_native_and_the_export_describes_the_motors(kind, folder, train_tiny, tmp_path, capsys):
    pytest.importorskip("onnxruntime")
    assert train_tiny(tmp_path / "run", f"robot={folder / 'dog.xml' if kind == 'wheels' else TOES}") == 0
    assert main(["export", str(tmp_path / "run"), "--force"]) == 0
    assert "step by step" not in capsys.readouterr().err
    run = gaitscope.load_run(tmp_path / "run")
    controller = runpy.run_path(str(ROOT / "examples/deploy_onnx.py"))["Controller"](str(run.folder / "policy.onnx"))
    assert (controller.meta["format_version"], len(controller.action)) == {"wheels": (3, 16), "toes": (1, 10)}[kind]
    env, motors = Env.for_testing(run.setup(), 1), run.robot.motor_joints
    for command in np.repeat([[0.5, 0, 0.1], [0.2, 0.2, 0], [0.5, 0, 0.4]], 3, axis=0):
        env.task.command[:], state = command, env.state
        vectors = {"gyro": state.qvel[0, 3:6], "gravity": state.gravity[0]}
        controller.act(command, vectors, state.qpos[0, 7 + motors], state.qvel[0, 6 + motors])
        np.testing.assert_allclose(controller.obs, env.observe()[0], atol=1e-4)
        controller.action = controller.action + 0.5
        env.engine.substeps, torque = 1, controller.torque(state.qpos[0, 7 + motors], state.qvel[0, 6 + motors])
        env.advance(controller.action[None].astype(np.float32))
        assert env.state.torque[0, motors] == pytest.approx(torque, abs=1e-2)
        assert not np.delete(env.state.torque[0], motors).any()
    assert main(["export", str(run.folder), "--for", "unitree", "--force"]) == 2
    assert main(["robot", "excite", str(run.folder / "robot/robot.yaml"), "--output", str(tmp_path / "x.csv")]) == 2
    assert capsys.readouterr().err.count("does not work with " + {"wheels": "wheels", "toes": "passive"}[kind]) == 2


def test_the_yaml_gives_a_passive_joint_its_spring(tmp_path):
    text = TOES.read_text().replace(' angle="radian"', "").replace(' stiffness="5"', "")
    text = re.sub(
        r'range="(\S+) (\S+)"', lambda m: 'range="{} {}"'.format(*np.degrees([*map(float, m.groups())])), text
    )
    robot = variant(tmp_path, text, "joints: {'*_toe': passive}\nspring: {'*_toe': 4}\nspring_angle: {'*_toe': -0.5}")
    mujoco.mj_forward(robot.model, data := mujoco.MjData(robot.model))
    assert data.joint("left_toe").qfrc_passive[0] == pytest.approx(-2) and len(robot.motor_joints) == 10
