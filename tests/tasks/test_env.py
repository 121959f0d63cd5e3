import copy
import dataclasses

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import gaitscope
from gaitscope.core.errors import InputError
from gaitscope.motion import MotionLibrary, generate_clips
from gaitscope.robots import load_robot
from gaitscope.robots.motors import Sensors
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.scene import careful_physics
from gaitscope.tasks.environment import Env
from gaitscope.tasks.randomization import Variation
from gaitscope.tasks.settings import RandomizationConfig
from gaitscope.tasks.task import Setup
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.vec_env import RslRlEnv
from gaitscope.tasks.velocity import Velocity
from gaitscope.tasks.velocity.commands import draw_commands
from gaitscope.tasks.velocity.config import CommandConfig, TaskConfig

ONE = np.array([0])


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


def training_env(robot, count, **settings):
    return Env.for_training(
        Setup(robot, TaskConfig(physics=PhysicsConfig(engine="mujoco"), **settings), threads=1, task=Velocity), count
    )


def random_state(robot, rng):
    qpos = robot.standing_qpos + np.r_[np.zeros(7), rng.normal(0, 0.1, len(robot.pose))]
    qpos[3:7] = Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_quat(scalar_first=True)
    return qpos, rng.normal(0, 0.3, len(qpos) - 1)


def test_the_quadruped_has_the_published_mass_and_limits(robot):
    assert robot.mass == pytest.approx(15.2, abs=0.05)
    assert robot.torque_limit.tolist() == [23.7, 23.7, 45.43] * 4


def test_a_standing_robot_rests_on_its_feet_with_its_weight(robot, standing_env):
    env = standing_env(robot)
    for _ in range(150):
        env.advance(np.zeros((1, 12), np.float32))
    assert env.state.contact.all() and not env.task.fallen().any()
    assert env.engine.contact_force[0, :4, 2].sum() == pytest.approx(robot.mass * 9.81, rel=0.01)


def test_sampled_friction_reaches_the_contact(robot, standing_env):
    env = standing_env(robot)
    env.reset(ONE, variation=dataclasses.replace(Variation.nominal(robot, 1), friction=np.array([0.2])))
    for _ in range(30):
        env.advance(np.zeros((1, 12), np.float32))
    env.push(ONE, np.array([[1.5, 0]]))
    ratios = []
    for _ in range(10):
        env.advance(np.zeros((1, 12), np.float32))
        force = env.engine.contact_force[0].sum(axis=0)
        ratios.append(-force[0] / force[2])
    assert np.median(ratios[3:]) == pytest.approx(0.2, abs=0.02)


def test_a_thousand_resets_stay_in_range_and_inertia_follows_mass(robot):
    env = training_env(robot, 2)
    nominal, masses = env.scene.model, []
    for _ in range(1000):
        env.start_episodes(ONE)
        factor = env.engine.pool.expand("body_mass")[0, 1:] / nominal.body_mass[1:]
        np.testing.assert_allclose(
            env.engine.pool.expand("body_inertia")[0, 1:], nominal.body_inertia[1:] * factor[:, None]
        )
        assert 0.4 <= env.engine.pool.expand("geom_friction")[0, 0, 0] <= 1.25
        assert np.abs(env.engine.control.kp[0] / robot.kp - 1).max() <= 0.15 + 1e-6
        masses.append(factor[1:])
    assert 0.9 <= np.min(masses) < 0.91 and 1.09 < np.max(masses) <= 1.1


def test_returned_observations_are_never_overwritten(robot):
    env = RslRlEnv(training_env(robot, 4, episode_seconds=0.1))
    kept = []
    for _ in range(12):
        obs, *_ = env.step(torch.randn(4, 12, generator=torch.Generator().manual_seed(0)))
        kept.append((obs, obs.clone()))
    assert all((obs == copy).all() for obs, copy in kept)


def test_a_quarter_turn_changes_no_observation_and_no_reward(robot, standing_env):
    rng = np.random.default_rng(0)
    qpos, qvel = random_state(robot, rng)
    turn, turned, turned_vel = Rotation.from_euler("z", np.pi / 2), qpos.copy(), qvel.copy()
    turned[3:7] = (turn * Rotation.from_quat(qpos[3:7], scalar_first=True)).as_quat(scalar_first=True)
    turned_vel[:3] = turn.apply(qvel[:3])
    env = standing_env(robot, 2, physics=careful_physics(50))
    env.reset(np.arange(2), np.stack([qpos, turned]), np.stack([qvel, turned_vel]))
    env.task.set_phase(np.full(2, 0.3))
    env.task.command[:] = [0.5, -0.2, 0.4]
    for _ in range(4):
        env.observe()
        env.advance(np.tile(rng.normal(0, 0.5, 12), (2, 1)).astype(np.float32))
    np.testing.assert_allclose(*env.observe(), atol=1e-4)
    np.testing.assert_allclose(*env.critic_observer.read(env.state), atol=1e-4)
    for name, term in env.rewards.readers.items():
        np.testing.assert_allclose(*term(env.state), atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("name", "action"), [("quadruped", "position"), ("quadruped", "impedance"), ("humanoid", "position")]
)
def test_observing_the_mirrored_robot_equals_mirroring_the_observation(name, action, standing_env):
    robot, rng = load_robot(name), np.random.default_rng(1)
    env = standing_env(robot, 2, TaskConfig(action=action), physics=careful_physics(50))
    layout = env.layout()
    (partner, sign), (qpos, qvel) = robot.mirror, random_state(robot, rng)
    image = np.r_[qpos[:7] * [1, -1, 1, 1, -1, 1, -1], robot.pose + sign * (qpos[7:] - robot.pose)[partner]]
    image_vel = np.r_[qvel[:6] * [1, -1, 1, -1, 1, -1], sign * qvel[6:][partner]]
    env.reset(np.arange(2), np.stack([qpos, image]), np.stack([qvel, image_vel]))
    env.task.set_phase(np.array([0.1, 0.6]))
    env.task.command[:] = [[0.5, 0.2, -0.4], [0.5, -0.2, 0.4]]
    for _ in range(5):
        env.observe()
        act = rng.normal(0, 0.5, env.actions.size)
        env.advance(np.stack([act, layout.action.mirror[1] * act[layout.action.mirror[0]]]).astype(np.float32))
    for vector, obs in ((layout.actor, env.observe()), (layout.critic, env.critic_observer.read(env.state))):
        source, signs = vector.mirror
        np.testing.assert_allclose(obs[1], signs * obs[0, source], atol=2e-3)


def test_history_is_newest_first_and_a_reset_erases_it(robot, standing_env):
    env = standing_env(robot)
    columns = env.observer.columns()["last_action"]
    env.observe()
    for value in (1, 2, 3):
        env.advance(np.full((1, 12), value, np.float32))
        obs = env.observe()
    assert (obs[0, columns[:, 0]] * 4).tolist() == [3, 2, 1]
    env.reset(ONE)
    np.testing.assert_array_equal(env.observe(), standing_env(robot).observe())


def test_a_target_past_the_joint_range_gives_the_hand_computed_torque(robot, standing_env):
    env = standing_env(robot, physics=PhysicsConfig(control_rate=200, substeps=1))
    action = np.zeros((1, 12), np.float32)
    action[0, 2] = 4.0  # a radian from -1.6, and the knee stops at -0.84
    env.advance(action)
    assert env.state.torque[0, 2] == pytest.approx(robot.kp[2] * 1.0, rel=1e-5)


def test_the_clock_keeps_time_after_ten_thousand_seconds(robot, standing_env):
    env = standing_env(robot, 2)
    env.task.command[:] = [0.5, 0, 0]
    env.state.steps[1] = 500_000
    env.task.set_phase(np.zeros(2))
    for _ in range(100):
        env.state.steps += 1
        env.observe()
        np.testing.assert_array_equal(*(env.state.swing == 0))


def test_amp_features_and_inverse_dynamics_match_mujoco(robot, standing_env):
    qpos, qvel = random_state(robot, np.random.default_rng(2))
    data = mujoco.MjData(robot.model)
    data.qpos[:], data.qvel[:] = qpos, qvel
    mujoco.mj_forward(robot.model, data)
    rotation = data.xmat[1].reshape(3, 3)
    feet = np.array([(data.site(site).xpos - qpos[:3]) @ rotation for site in robot.foot_sites])
    env = standing_env(robot)
    env.reset(ONE, qpos[None], qvel[None])
    env.task.set_phase(np.zeros(1))
    state = env.state
    expected = np.r_[qpos[7:], qvel[3:], feet.ravel(), qvel[:3] @ rotation, qpos[2]]
    np.testing.assert_allclose(
        env.sensing.features.amp(state.qpos, state.qvel, state.kinematics, state.height)[0], expected, atol=1e-5
    )
    power = np.abs(data.qfrc_bias[6:] * qvel[6:]).sum() / (robot.mass * 9.81 * np.sqrt(9.81 * robot.height))
    assert REWARDS["inertial_power"](state)[0] == pytest.approx(power, rel=1e-3)


def test_the_last_amp_pair_ends_before_the_reset_and_none_spans_one(robot):
    env = RslRlEnv(training_env(robot, 1, episode_seconds=0.1, randomization=RandomizationConfig(enabled=False)))
    previous, ended = None, 0
    for _ in range(12):
        obs, _, done, extras = env.step(torch.ones(1, 12))
        before, after = extras["amp_pairs"][0].numpy().reshape(2, -1)[:, :12]
        np.testing.assert_allclose(before, robot.pose if previous is None else previous, atol=1e-6)
        assert np.abs(after - robot.pose).max() > 0.02
        if done:
            ended += 1
            columns = env.env.critic_observer.columns()["joint_pos"][0]
            np.testing.assert_allclose(extras["final_critic_obs"][0, columns], after - robot.pose, atol=1e-6)
            assert obs["critic"][0, columns].abs().max() < 1e-6
        previous = None if done else after
    assert ended >= 2


def test_no_reference_pair_spans_two_clips(robot):
    still, _ = clips = generate_clips(robot, "trot", np.array([[0, 0, 0], [1.0, 0, 0]]))
    pairs = MotionLibrary(robot, clips, 50).pairs()
    speeds = pairs.reshape(len(pairs), 2, -1)[:, :, -4]
    assert len(pairs) == 2 * (still.frames - 1)
    np.testing.assert_allclose(speeds[:, 0], speeds[:, 1], atol=0.01)


def test_impedance_mode_pushes_the_feet_like_a_spring_and_carries_the_weight(robot, standing_env):
    env = standing_env(
        robot, config=TaskConfig(action="impedance"), physics=PhysicsConfig(control_rate=200, substeps=1)
    )
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.standing_qpos
    mujoco.mj_forward(robot.model, data)
    action, expected = np.random.default_rng(3).normal(0, 0.3, (4, 3)), data.qfrc_bias[6:].copy()
    for site, offset in zip(robot.foot_sites, action * env.actions.scale, strict=True):
        jacobian = np.zeros((3, 18))
        mujoco.mj_jacSite(robot.model, data, jacobian, None, robot.model.site(site).id)
        expected += jacobian[:, 6:].T @ (env.actions.stiffness * offset - [0, 0, robot.mass * 9.81 / 4])
    env.advance(action.reshape(1, 12).astype(np.float32))
    np.testing.assert_allclose(env.state.torque[0], expected, atol=1e-3)
    for _ in range(400):
        env.advance(np.zeros((1, 12), np.float32))
    assert env.state.height[0] == pytest.approx(robot.height, abs=0.005)


def test_resetting_one_robot_leaves_the_state_of_the_others(robot, standing_env):
    env = standing_env(robot, 3)
    env.advance(np.random.default_rng(0).normal(0, 1, (3, 12)).astype(np.float32))
    before = copy.deepcopy(env.state.kinematics)
    env.reset(ONE)
    for name, values in vars(before).items():
        np.testing.assert_array_equal(getattr(env.state.kinematics, name)[1:], values[1:], err_msg=name)
    assert env.state.kinematics.inverse_dynamics[0, 2] == pytest.approx(robot.mass * 9.81, rel=1e-4)


def test_a_push_is_seen_at_once_and_is_no_acceleration(robot, standing_env):
    env = standing_env(robot, 2, TaskConfig(actor_obs=["base_velocity"]))
    env.reset(np.arange(2), np.tile(robot.standing_qpos + np.eye(19)[2], (2, 1)), np.zeros((2, 18)))  # in the air
    env.push(ONE, np.array([[0.4, 0.0]]))
    np.testing.assert_allclose(env.observe(), [[0.4, 0, 0], [0, 0, 0]], atol=1e-6)
    env.advance(np.zeros((2, 12), np.float32))
    np.testing.assert_allclose(*env.state.kinematics.inverse_dynamics, atol=1e-2)


def test_starts_from_mirrored_clips_keep_to_a_lopsided_command_range():
    env = gaitscope.make_env(
        num_envs=256, amp={"generated": 8}, task={"commands": {"yaw": [0.5, 1], "standing": 0}}
    ).env
    assert env.setup.library.command[:, 2].min() < -0.5 and env.state.command[:, 2].min() >= 0.5


def test_the_jitter_probe_does_not_count_a_sunken_robot_as_upright(robot, standing_env):
    env = standing_env(robot, 2)
    crouch = np.tile([0, 3.0, -10.0], (2, 4)).astype(np.float32)
    run = env.task.probe(lambda obs: crouch * np.float32([[1], [0]]), 1.0)
    assert run.qpos[-1, 0, 2] < 0.5 * robot.height and not env.task.fallen().any()
    assert run.fallen[-1].tolist() == [True, False]


def test_sensor_errors_reach_the_actor_and_the_motors_but_not_the_critic(robot, standing_env):
    sensors = Sensors(np.full(12, 0.02), np.r_[0.1, np.zeros(11)], np.array([0.1, 0.0]), np.array([0, 0, 0.04]))
    env = standing_env(dataclasses.replace(robot, sensors=sensors), physics=PhysicsConfig(200, substeps=1))
    drawn = {"encoder_offset": np.full((1, 12), 0.04), "imu_tilt": np.array([[0.0, -0.2]])}
    env.reset(
        ONE, robot.standing_qpos[None], np.eye(18)[None, 4], dataclasses.replace(Variation.nominal(robot, 1), **drawn)
    )
    obs, columns = env.observe()[0], env.observer.columns()
    into_imu = Rotation.from_euler("xy", [0.1, -0.2]).inv()
    np.testing.assert_allclose(obs[columns["gravity"][0]], into_imu.apply([0, 0, -1]), atol=1e-6)
    np.testing.assert_allclose(4 * obs[columns["gyro"][0]], into_imu.apply([0, 1, 0]) + sensors.gyro_bias, atol=1e-6)
    np.testing.assert_allclose(obs[columns["joint_pos"][0]], [0.1] + [0.06] * 11, atol=1e-6)  # the first is in steps
    assert np.abs(env.critic_observer.read(env.state)[0, env.critic_observer.columns()["joint_pos"][0]]).max() < 1e-6
    env.advance(np.zeros((1, 12), np.float32))
    np.testing.assert_allclose(env.state.torque[0], -0.06 * robot.kp, rtol=1e-4)


def test_a_robots_noise_pushes_and_commands_do_not_depend_on_the_others_falls(robot):
    def second_robot(topple):
        randomization = RandomizationConfig(push_every=(0.1, 0.2), push_ramp=0)
        env = training_env(robot, 2, commands=CommandConfig(hold=(0.1, 0.2)), randomization=randomization)
        env.episode_end[:], seen, falls = env.episode_steps, [], 0
        for _ in range(20):
            if topple:
                env.engine.pool.bind("qpos")[0, 3:7] = [0, 1, 0, 0]
            falls += env.step(np.zeros((2, 12), np.float32)).failed
            seen.append(env.obs[1])
        assert falls.tolist() == [20 * topple, 0]
        return np.array(seen)

    calm = second_robot(topple=False)
    assert len(np.unique(calm[:, 0])) > 1
    np.testing.assert_array_equal(second_robot(topple=True), calm)


def test_pushes_grow_for_a_robot_that_stays_up_and_shrink_for_one_that_falls(robot):
    randomization = RandomizationConfig(push_speed=0.05, push_every=(0.1, 0.1), push_ramp=0, push_falls=0.25)
    env = training_env(robot, 2, randomization=randomization, reference_starts=0)
    env.episode_end[:], env.push_share[:] = env.episode_steps, 0.5
    env.engine.pool.bind("qpos")[0, 3:7] = [0, 1, 0, 0]
    for _ in range(10):
        env.step(np.zeros((2, 12), np.float32))
    # A fall undoes four pushes. The first robot fell once and was then pushed once, and the second was pushed twice.
    assert env.push_share == pytest.approx(0.5 * np.exp(0.06 * np.array([1 - 4, 2])))
    assert env.scalars()["curriculum/pushes"] == pytest.approx(env.push_share.mean())


def test_ramped_costs_grow_as_the_square_of_time(robot):
    def rewards(**ramp):
        weights = {"action_rate": -1.0, "upright": -1.0}
        env = training_env(robot, 2, rewards=weights, fall_penalty=8, reference_starts=0, **ramp)
        env.episode_end[:], found = env.episode_steps, []
        for step in range(6):
            env.engine.pool.bind("qpos")[0, 3:7] = [0, 1, 0, 0]
            reward = env.step(np.full((2, 12), 0.1 * (-1) ** step, np.float32)).reward
            terms = env.rewards.take_means()[0]
            found.append([terms["action_rate"], reward.sum() - 2 * sum(terms.values()), terms["upright"]])
        return np.array(found)

    shares = rewards(ramp=0.08, ramped=["action_rate"]) / rewards()
    np.testing.assert_allclose(shares.T, [*[[1 / 16, 4 / 16, 9 / 16, 1, 1, 1]] * 2, [1] * 6], rtol=1e-4)
    with pytest.raises(InputError, match=r"task.ramped.*action_rate"):
        rewards(ramp=1, ramped=["action_rat"])


def test_commands_grow_only_for_robots_that_meet_them(robot):
    commands = CommandConfig(forward=(2, 3), sideways=(0, 0), standing=0, hold=(0.1, 0.1), first_speed=0.5)
    env = training_env(robot, 3, commands=commands)
    env.task.update()
    assert env.task.command[0, 0] > 2 and env.task.command[1:, 0].tolist() == [2, 2]  # the range starts above 0.5
    env.state.kinematics.linear[:, :2] = [[0, 0], [1.6, 0], [1.4, 0]]
    env.task.command_end[:] = 0
    env.task.update()
    assert env.task.speed_limit == pytest.approx([3, 2 * 8 / 7, 2])


def test_the_stated_share_of_commands_lies_at_the_ends():
    config = CommandConfig(forward=(-1, 3), standing=0, ends=0.4)
    forward = draw_commands(config, 20_000, np.random.default_rng(0))[:, 0]
    shares = [(forward == -1).mean(), (forward == 3).mean(), ((forward > -1) & (forward < 0)).mean()]
    assert shares == pytest.approx([0.2, 0.2, 0.6 / 4], abs=0.01)


def test_the_stated_share_of_commands_moves_along_one_axis_of_those_that_have_a_range():
    config = CommandConfig(sideways=(0, 0), standing=0, one_axis=0.4)
    forward, _, yaw = draw_commands(config, 20_000, np.random.default_rng(0)).T != 0
    assert [(forward & ~yaw).mean(), (yaw & ~forward).mean(), (forward & yaw).mean()] == pytest.approx(
        [0.2, 0.2, 0.6], abs=0.01
    )
