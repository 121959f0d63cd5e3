import dataclasses

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from gaitscope.motion import MotionLibrary, find_gait, generate_clips
from gaitscope.robots import load_robot
from gaitscope.robots.scene import careful_physics
from gaitscope.tasks.config import PhysicsConfig, RandomizationConfig, TaskConfig
from gaitscope.tasks.env import VelocityEnv
from gaitscope.tasks.fleet import Fleet
from gaitscope.tasks.randomization import Variation
from gaitscope.tasks.terms.observations import Observer
from gaitscope.tasks.terms.rewards import REWARDS

ONE = np.array([0])


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


def make_fleet(robot, count=1, config=None, **options):
    gait = find_gait(robot, "walk" if robot.kind == "biped" else "trot")
    return Fleet(robot, config or TaskConfig(), gait, count, threads=1, **options)


def random_state(robot, rng):
    qpos = robot.standing_qpos + np.r_[np.zeros(7), rng.normal(0, 0.1, len(robot.pose))]
    qpos[3:7] = Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_quat(scalar_first=True)
    return qpos, rng.normal(0, 0.3, len(qpos) - 1)


def test_the_quadruped_has_the_published_mass_and_limits(robot):
    assert robot.mass == pytest.approx(15.2, abs=0.05)
    assert robot.torque_limit.tolist() == [23.7, 23.7, 45.43] * 4


def test_a_standing_robot_rests_on_its_feet_with_its_weight(robot):
    fleet = make_fleet(robot)
    for _ in range(150):
        fleet.step(np.zeros((1, 12), np.float32))
    assert fleet.state.contact.all() and not fleet.fallen().any()
    assert fleet.control.out.contact_force[0, :4, 2].sum() == pytest.approx(robot.mass * 9.81, rel=0.01)


def test_sampled_friction_reaches_the_contact(robot):
    fleet = make_fleet(robot)
    fleet.stand(ONE, dataclasses.replace(Variation.nominal(robot, 1), friction=np.array([0.2])))
    for _ in range(30):
        fleet.step(np.zeros((1, 12), np.float32))
    fleet.push(ONE, np.array([[1.5, 0]]))
    ratios = []
    for _ in range(10):
        fleet.step(np.zeros((1, 12), np.float32))
        force = fleet.control.out.contact_force[0].sum(axis=0)
        ratios.append(-force[0] / force[2])
    assert np.median(ratios[3:]) == pytest.approx(0.2, abs=0.02)


def test_a_thousand_resets_stay_in_range_and_inertia_follows_mass(robot):
    env = VelocityEnv(robot, TaskConfig(), 2, threads=1)
    nominal, masses = env.fleet.model, []
    for _ in range(1000):
        env.place(ONE, None)
        factor = env.fleet.pool.expand("body_mass")[0, 1:] / nominal.body_mass[1:]
        np.testing.assert_allclose(
            env.fleet.pool.expand("body_inertia")[0, 1:], nominal.body_inertia[1:] * factor[:, None]
        )
        assert 0.4 <= env.fleet.pool.expand("geom_friction")[0, 0, 0] <= 1.25
        assert np.abs(env.fleet.control.kp[0] / robot.kp - 1).max() <= 0.15 + 1e-6
        masses.append(factor[1:])
    assert 0.9 <= np.min(masses) < 0.91 and 1.09 < np.max(masses) <= 1.1


def test_returned_observations_are_never_overwritten(robot):
    env = VelocityEnv(robot, TaskConfig(episode_seconds=0.1), 4, threads=1)
    kept = []
    for _ in range(12):
        obs, *_ = env.step(torch.randn(4, 12, generator=torch.Generator().manual_seed(0)))
        kept.append((obs, obs.clone()))
    assert all((obs == copy).all() for obs, copy in kept)


def test_a_quarter_turn_changes_no_observation_and_no_reward(robot):
    rng = np.random.default_rng(0)
    qpos, qvel = random_state(robot, rng)
    turn, turned, turned_vel = Rotation.from_euler("z", np.pi / 2), qpos.copy(), qvel.copy()
    turned[3:7] = (turn * Rotation.from_quat(qpos[3:7], scalar_first=True)).as_quat(scalar_first=True)
    turned_vel[:3] = turn.apply(qvel[:3])
    fleet = make_fleet(robot, 2, physics=careful_physics(50))
    fleet.reset(np.arange(2), np.stack([qpos, turned]), np.stack([qvel, turned_vel]), np.full(2, 0.3))
    fleet.command[:] = [0.5, -0.2, 0.4]
    for _ in range(4):
        fleet.observe()
        fleet.step(np.tile(rng.normal(0, 0.5, 12), (2, 1)).astype(np.float32))
    np.testing.assert_allclose(*fleet.observe(), atol=1e-4)
    np.testing.assert_allclose(*Observer(TaskConfig().critic_obs, fleet.state).read(fleet.state), atol=1e-4)
    for name, term in REWARDS.items():
        np.testing.assert_allclose(*term(fleet.state), atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("name", "action"), [("quadruped", "position"), ("quadruped", "impedance"), ("humanoid", "position")]
)
def test_observing_the_mirrored_robot_equals_mirroring_the_observation(name, action):
    robot, rng = load_robot(name), np.random.default_rng(1)
    fleet = make_fleet(robot, 2, TaskConfig(action=action), physics=careful_physics(50))
    mirrors = fleet.mirrors()
    (partner, sign), (qpos, qvel) = mirrors.joints, random_state(robot, rng)
    image = np.r_[qpos[:7] * [1, -1, 1, 1, -1, 1, -1], robot.pose + sign * (qpos[7:] - robot.pose)[partner]]
    image_vel = np.r_[qvel[:6] * [1, -1, 1, -1, 1, -1], sign * qvel[6:][partner]]
    fleet.reset(np.arange(2), np.stack([qpos, image]), np.stack([qvel, image_vel]), np.array([0.1, 0.6]))
    fleet.command[:] = [[0.5, 0.2, -0.4], [0.5, -0.2, 0.4]]
    for _ in range(5):
        fleet.observe()
        act = rng.normal(0, 0.5, fleet.actions.size)
        fleet.step(np.stack([act, mirrors.actions[1] * act[mirrors.actions[0]]]).astype(np.float32))
    critic = Observer(TaskConfig().critic_obs, fleet.state)
    for observer, obs in ((fleet.observer, fleet.observe()), (critic, critic.read(fleet.state))):
        source, signs = observer.mirror(mirrors)
        np.testing.assert_allclose(obs[1], signs * obs[0, source], atol=2e-3)


def test_history_is_newest_first_and_a_reset_erases_it(robot):
    fleet = make_fleet(robot)
    columns = fleet.observer.columns()["last_action"]
    fleet.observe()
    for value in (1, 2, 3):
        fleet.step(np.full((1, 12), value, np.float32))
        obs = fleet.observe()
    assert (obs[0, columns[:, 0]] * 4).tolist() == [3, 2, 1]
    fleet.stand(ONE)
    np.testing.assert_array_equal(fleet.observe(), make_fleet(robot).observe())


def test_a_target_past_the_joint_range_gives_the_hand_computed_torque(robot):
    fleet = make_fleet(robot, physics=PhysicsConfig(control_rate=200, substeps=1))
    action = np.zeros((1, 12), np.float32)
    action[0, 2] = 4.0  # a radian from -1.6, and the knee stops at -0.84
    fleet.step(action)
    assert fleet.state.torque[0, 2] == pytest.approx(robot.kp[2] * 1.0, rel=1e-5)


def test_the_clock_keeps_time_after_ten_thousand_seconds(robot):
    fleet = make_fleet(robot, 2)
    fleet.command[:] = [0.5, 0, 0]
    fleet.steps[1] = 500_000
    fleet.set_phase(np.zeros(2))
    for _ in range(100):
        fleet.steps += 1
        fleet.observe()
        np.testing.assert_array_equal(*(fleet.state.swing == 0))


def test_amp_features_and_inverse_dynamics_match_mujoco(robot):
    qpos, qvel = random_state(robot, np.random.default_rng(2))
    data = mujoco.MjData(robot.model)
    data.qpos[:], data.qvel[:] = qpos, qvel
    mujoco.mj_forward(robot.model, data)
    rotation = data.xmat[1].reshape(3, 3)
    feet = np.array([(data.site(site).xpos - qpos[:3]) @ rotation for site in robot.foot_sites])
    fleet = make_fleet(robot)
    fleet.reset(ONE, qpos[None], qvel[None], np.zeros(1))
    state = fleet.state
    expected = np.r_[qpos[7:], qvel[3:], feet.ravel(), qvel[:3] @ rotation, qpos[2]]
    np.testing.assert_allclose(
        fleet.features.amp(state.qpos, state.qvel, state.kinematics, state.height)[0], expected, atol=1e-5
    )
    power = np.abs(data.qfrc_bias[6:] * qvel[6:]).sum() / (robot.mass * 9.81 * np.sqrt(9.81 * robot.height))
    assert REWARDS["inertial_power"](state)[0] == pytest.approx(power, rel=1e-3)


def test_the_last_amp_pair_ends_before_the_reset_and_none_spans_one(robot):
    config = TaskConfig(episode_seconds=0.1, randomization=RandomizationConfig(enabled=False))
    env, previous, ended = VelocityEnv(robot, config, 1, threads=1), None, 0
    for _ in range(12):
        obs, _, done, extras = env.step(torch.ones(1, 12))
        before, after = extras["amp_pairs"][0].numpy().reshape(2, -1)[:, :12]
        np.testing.assert_allclose(before, robot.pose if previous is None else previous, atol=1e-6)
        assert np.abs(after - robot.pose).max() > 0.02
        if done:
            ended += 1
            columns = env.critic_observer.columns()["joint_pos"][0]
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


def test_impedance_mode_pushes_the_feet_like_a_spring_and_carries_the_weight(robot):
    fleet = make_fleet(
        robot, config=TaskConfig(action="impedance"), physics=PhysicsConfig(control_rate=200, substeps=1)
    )
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.standing_qpos
    mujoco.mj_forward(robot.model, data)
    action, expected = np.random.default_rng(3).normal(0, 0.3, (4, 3)), data.qfrc_bias[6:].copy()
    for site, offset in zip(robot.foot_sites, action * fleet.actions.scale, strict=True):
        jacobian = np.zeros((3, 18))
        mujoco.mj_jacSite(robot.model, data, jacobian, None, robot.model.site(site).id)
        expected += jacobian[:, 6:].T @ (fleet.actions.stiffness * offset - [0, 0, robot.mass * 9.81 / 4])
    fleet.step(action.reshape(1, 12).astype(np.float32))
    np.testing.assert_allclose(fleet.state.torque[0], expected, atol=1e-3)
    for _ in range(400):
        fleet.step(np.zeros((1, 12), np.float32))
    assert fleet.state.height[0] == pytest.approx(robot.height, abs=0.005)
