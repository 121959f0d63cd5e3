"""Every reward term against a value worked out by hand, and the registry of terms."""

import math
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

import gaitscope
from gaitscope.tasks.environment import Env
from gaitscope.tasks.terms.observations import OBSERVATIONS
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.terrain import HeightField
from gaitscope.tasks.velocity import TaskConfig
from gaitscope.trainer.store.events import read_scalars


def row(*values):
    return np.array([values], np.float32)


# A robot of two joints and two feet, 0.5 m tall and of 10 kg, in a state that makes the arithmetic easy.
ROBOT = SimpleNamespace(
    height=0.5,
    mass=10.0,
    step_height=0.05,
    pose=np.zeros(2),
    servo_joints=np.arange(2),
    motor_joints=np.arange(2),
    action_scale=np.array([0.25, 0.5]),
    torque_limit=np.array([10.0, 40.0]),
    joint_range=np.array([[-1.0, 1.0], [-2.0, 0.5]]),
)
STATE = SimpleNamespace(
    robot=ROBOT,
    gait=SimpleNamespace(lift=2.0),
    command=row(1.0, 0.0, 0.5),
    moving=np.float32([0]),
    stepping=np.float32([0]),
    qpos=row(0, 0, 0.4, 1, 0, 0, 0, 0.2, 0.45),
    qvel=row(9, 9, 9, 1.0, 2.0, 1.2, 3.0, -4.0),
    joint_offset=row(0.2, 0.45),
    gravity=row(0.6, 0.0, -0.8),
    height=np.float32([0.4]),
    contact=np.array([[True, False]]),
    swing=row(0.5, 0.25),
    foot_height=row(0.0, 0.08),
    action=row(1.0, 2.0),
    previous_action=row(0.0, 4.0),
    torque=row(5.0, -10.0),
    foot_force=row([30, 40, 24], [30, 40, 26]),
    body_force=row([0, 0, 5], [0, 0, 0], [-3, 0, 0]),
    kinematics=SimpleNamespace(
        linear=row(0.7, 0.4, 0.25),
        foot_vel=row([0.3, 0.4, 7.0], [5.0, 5.0, 5.0]),
        inverse_dynamics=row(9, 9, 9, 9, 9, 9, -2.0, 0.5),
    ),
)
AT_REST = math.exp(-(0.7**2 + 0.4**2) / (0.15**2 * 4.905))  # it is told to stand, and moves fast enough to need steps
BY_HAND = {
    "track_linear": (math.exp(-1) + math.exp(-6)) / 2,  # the error is 0.5 m/s, one width
    "track_yaw": (math.exp(-1) + math.exp(-6)) / 2,  # and here 0.7 rad/s
    "gait_contact": 0.5 * AT_REST,  # both should be up, and one is
    "gait_height": (1 + 0.3**2) / 2 * AT_REST,  # the arc is at 1 and at 0.5 step heights, the feet at 0 and at 0.8
    "progress": 0.7,
    "stumble": 0.5,  # 50 N sideways is over twice 24 N, and under twice 26 N
    "unwanted_contact": 2,
    "upright": 0.36,
    "base_height": 0.2**2,
    "base_wobble": 1 + 4 + 0.5**2,
    "foot_slip": 0.5**2,
    "posture": (0.2**2 + 0.225**2) / 2,
    "standing_pose": (0.2 + 0.45) / 2 * AT_REST,
    "joint_limits": 0.05**2,
    "action_rate": (1 + 4) / 2,
    "action_change": 1 + 4,
    "past_range": 0.45 - (0.5 - 0.125),
    "torque": (0.5**2 + 0.25**2) / 2,
    "inertial_power": (6 + 2) / (98.1 * math.sqrt(4.905)),
}


SHIPPED = {name for name, term in REWARDS.items() if term.__module__.endswith("terms.rewards")}


TESTED_ALONE = {"landing", "step_clearance", "stutter", "air_time", "closing_feet", "standing_balance"}
TESTED_ALONE |= {"steady_linear", "steady_yaw", "low_step"}


@pytest.mark.parametrize("name", sorted(SHIPPED - TESTED_ALONE))
def test_a_reward_has_its_hand_computed_value(name):
    assert REWARDS[name](STATE) == pytest.approx([BY_HAND[name]], rel=1e-5)


def test_stutter_counts_the_landings_after_four_steps_in_the_air_and_not_after_five():
    state = SimpleNamespace(dt=0.02, contact=np.ones((1, 2), bool))
    term, values = REWARDS["stutter"](state), []
    for left, right in zip("#.#....#.....#.", "#.##########...", strict=True):
        state.contact = np.array([[left == "#", right == "#"]])
        term.update(state)
        values.append(term(state)[0])
    assert values == [0, 0, 1, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0, 0, 0]
    term.reset(state, np.array([0]))
    state.contact[:] = True
    term.update(state)
    assert term(state) == 0


def test_the_gait_terms_count_fully_for_a_robot_that_walks_or_is_at_rest():
    walking = SimpleNamespace(**vars(STATE) | dict.fromkeys(("moving", "stepping"), np.float32([1])))
    resting = SimpleNamespace(**vars(STATE) | {"kinematics": SimpleNamespace(linear=row(0, 0, 0))})
    assert REWARDS["gait_contact"](walking) == REWARDS["gait_contact"](resting) == 0.5


def test_low_step_counts_a_swings_peak_whenever_it_came_and_forgets_it_by_the_next():
    state = SimpleNamespace(robot=ROBOT, gait=SimpleNamespace(lift=2), contact=np.ones((1, 2), bool), stepping=1)
    term, values = REWARDS["low_step"](state), []  # a peak of 6.5 cm is enough
    for swing, height in [(0.2, 0.039), (0.6, 0.01), (0.9, 0.07), (0, 0), (0.4, 0), (0.8, 0)]:
        state.swing, state.foot_height = row(swing, 0), row(height, 0)
        term.update(state)
        values.append(term(state)[0])
    assert values == pytest.approx([0, 0.4 / 2, 0, 0, 0, 1 / 2], abs=1e-6)


@pytest.mark.parametrize(("speed", "cost"), [(0.1, 0), (0.35, 0.2**2), (2, 0.6**2)])
@pytest.mark.parametrize("hovered", [False, True])
def test_a_landing_costs_its_squared_excess_speed_even_if_the_foot_hovered_first(speed, cost, hovered):
    speed *= math.sqrt(4.905)
    state = SimpleNamespace(robot=ROBOT, dt=0.02, contact=np.ones((1, 2), bool))
    term, values = REWARDS["landing"](state), []
    for height, upward in [(0.02 * speed, 0) if hovered else (0.001, -speed), (0, -0.1), (0, 0)]:
        state.contact = np.array([[height == 0, True]])
        feet = {"foot_pos": row([0, 0, height], [0, 0, 0]), "foot_vel": row([1, 1, upward], [0, 0, -1])}
        state.kinematics = SimpleNamespace(**feet)
        term.update(state)
        values.append(term(state)[0])
    assert values == pytest.approx([0, cost / 4, cost / 4 * 0.75], abs=1e-6)  # a quarter a step


def test_step_clearance_pays_a_swinging_foot_only_before_a_step_and_only_up_to_a_little_over_it():
    ground = HeightField(np.tile(0.1 * (np.arange(-20, 21) >= 10), (41, 1)), 0.1)  # a step of 10 cm at x = 1
    turned = np.float32([[[0, 1, 0], [-1, 0, 0], [0, 0, 1]]] * 3)  # the robots' left is the world's +x
    feet = np.float32([[[0.8, 0, 0], [0, 0, 0]]] * 3)
    state = SimpleNamespace(
        robot=ROBOT,
        task=SimpleNamespace(env=SimpleNamespace(ground=ground)),
        kinematics=SimpleNamespace(rotation=turned, foot_pos=feet),
        command=np.float32([[0, 1, 0], [0, 1, 0], [1, 0, 0]]),
        foot_height=np.float32([[0.06, 0.06], [0.2, 0.2], [0.06, 0.06]]),
        swing=np.full((3, 2), 0.5),
    )
    assert REWARDS["step_clearance"](state) == pytest.approx([0.06 / 2 / 0.05, 0.13 / 2 / 0.05, 0])


def test_air_time_grows_for_half_a_stride_and_pays_nothing_to_who_should_stand():
    robot, moving = SimpleNamespace(stride_frequency=1.5), np.float32([1, 0])
    state = SimpleNamespace(dt=0.1, robot=robot, stepping=moving, contact=np.ones((2, 2), bool))
    term, values = REWARDS["air_time"](state), []
    for left in ".....#.":
        state.contact = np.array([[left == "#", True]] * 2)
        term.update(state)
        values.append(term(state))
    assert pytest.approx(np.array([[0.15, 0.3, 0.45, 0, 0, 0, 0.15], [0] * 7])) == np.array(values).T
    term.reset(state, np.array([0]))
    assert term(state)[0] == 0


def test_steady_yaw_overlooks_a_twist_and_sees_a_slow_turn():
    state = SimpleNamespace(dt=0.02, qvel=np.zeros((2, 6), np.float32), command=np.float32([[0, 0, 0.5]] * 2))
    term = REWARDS["steady_yaw"](state)
    for step in range(300):
        state.qvel[:, 5] = 0.5 + 0.3 * (-1) ** step, 0.8
        term.update(state)
    twisting, turning = term(state)
    assert twisting > 0.99 and turning == pytest.approx((math.exp(-1) + math.exp(-6)) / 2, rel=1e-4)
    term.reset(state, np.array([1]))
    assert term(state)[1] == 1


def test_steady_linear_overlooks_a_surge_and_sees_a_drift():
    linear = np.zeros((2, 3), np.float32)
    state = SimpleNamespace(dt=0.02, qvel=np.zeros((2, 6)), command=np.float32([[0.5, 0, 0]] * 2))
    state.kinematics = SimpleNamespace(linear=linear)
    term = REWARDS["steady_linear"](state)
    for step in range(300):
        linear[:] = [0.5 + 0.2 * (-1) ** step, 0, 1], [0.62, -0.16, 0]
        term.update(state)
    surging, drifting = term(state)
    assert surging > 0.99 and drifting == pytest.approx((math.exp(-1) + math.exp(-6)) / 2, rel=1e-4)
    term.reset(state, np.array([1]))
    assert term(state)[1] == 1
    linear[1] = -2, 0, 0  # far behind, which counts as 0.3 m/s
    term.update(state)
    assert term.error[1] == pytest.approx([-0.3 * 0.02 / 0.3, 0])


def test_closing_feet_cost_once_half_the_room_between_them_is_gone():
    robot = gaitscope.load_robot(Path(__file__).parents[1] / "robots" / "cases" / "biped.xml")
    # Its soles are 0.07 m wide and 0.18 m apart, which leaves 0.11 m between them.
    feet = np.float32([[[0, 0.02 + gap, -0.6], [0.3, 0.02, -0.6]] for gap in (0.3, 0.125, 0.08, -0.01)])
    state = SimpleNamespace(robot=robot, kinematics=SimpleNamespace(foot_local=feet))
    assert REWARDS["closing_feet"](state)(state) == pytest.approx([0, 0, 0.25, 0.75], abs=1e-5)


def test_standing_balance_is_zero_where_the_robot_would_come_to_rest_between_its_feet():
    robot = gaitscope.load_robot(Path(__file__).parents[1] / "robots" / "cases" / "biped.xml")
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.standing_qpos
    data.qpos[:2], data.qpos[3:7] = (3, -2), (0.5**0.5, 0, 0, 0.5**0.5)
    mujoco.mj_forward(robot.model, data)
    centre = np.average(data.xipos, axis=0, weights=robot.model.body_mass)
    # The feet's middle is 6 cm beside the centre of mass: it moves toward them, rests, moves away, runs, and may walk.
    speed = 0.06 * math.sqrt(9.81 / robot.height)
    state = SimpleNamespace(
        robot=robot,
        qpos=np.tile(data.qpos, (5, 1)),
        qvel=np.array([[share * speed, 0] for share in (1, 0, -1, 50, 0)]),
        moving=np.float32([0, 0, 0, 0, 1]),
        kinematics=SimpleNamespace(
            rotation=np.tile(data.xmat[robot.model.body(robot.base).id].reshape(3, 3), (5, 1, 1)),
            foot_pos=np.tile(centre + np.array([[0.16, 0.1, 0], [-0.04, -0.1, 0]]), (5, 1, 1)),
        ),
    )
    expected = [0, 0.06 / robot.height, 0.12 / robot.height, 0.25, 0]
    assert REWARDS["standing_balance"](state)(state) == pytest.approx(expected, abs=1e-5)


def lone_reward(robot, standing_env, **weights):
    env = standing_env(robot, 1, TaskConfig(rewards=weights))
    env.episode_end[:] = 100
    reward = env.step(np.full((1, 12), 0.5, np.float32)).reward[0]
    return reward, *env.rewards.take_means()


def test_costs_alone_are_not_floored_and_a_floor_that_acts_is_logged(standing_env):
    robot = gaitscope.load_robot("quadruped")
    assert lone_reward(robot, standing_env, action_rate=-2) == (-0.5, {"action_rate": -0.5}, 0)
    reward, means, floored = lone_reward(robot, standing_env, action_rate=-2, track_yaw=0.1)
    assert (reward, means["action_rate"], floored) == (0, -0.5, 1)


OVERRIDES = """
import numpy as np, torch, gaitscope

@gaitscope.reward
def torque(s):
    return np.full(len(s.qpos), 5.0)

@gaitscope.observation
def gyro(s):
    return s.qvel[:, 3:4]

@gaitscope.network
def mlp(inputs, outputs):
    return torch.nn.Linear(inputs, outputs)
"""


def test_a_users_term_replaces_a_built_in_one_in_its_own_runs_alone(tmp_path, train_tiny, capsys):
    (tmp_path / "mine.py").write_text(OVERRIDES)
    assert train_tiny(tmp_path / "own", f"modules={tmp_path}/mine.py", "network.mirror=false") == 0
    assert "built in, so yours acts only in runs that name its file" in capsys.readouterr().err
    assert train_tiny(tmp_path / "other") == 0
    own, other = (read_scalars(tmp_path / name)["reward/torque"][1] for name in ("own", "other"))
    assert own == pytest.approx(-0.2 * 5) and -0.2 < other < 0
    counts = [gaitscope.Run.open(tmp_path / name).summary()["parameters"]["actor"] for name in ("own", "other")]
    assert counts[0] == (5 + 1 + 3 * 39) * 12 + 24 and counts[1] > 10_000


def test_two_open_runs_keep_their_own_versions_of_one_file(tmp_path, train_tiny):
    source = """
import numpy as np, torch, gaitscope

@gaitscope.reward
def wage(s):
    return np.full(len(s.qpos), {0}.0)

@gaitscope.network
def hidden_layer(inputs, outputs):
    return torch.nn.Sequential(torch.nn.Linear(inputs, {0}), torch.nn.Linear({0}, outputs))
"""
    words = f"modules={tmp_path}/mine.py", "task.rewards.wage=1", "network.kind=hidden_layer"
    for version in (3, 7):
        (tmp_path / "mine.py").write_text(source.format(version))
        assert train_tiny(tmp_path / str(version), *words) == 0
    (tmp_path / "mine.py").unlink()
    runs = {version: gaitscope.load_run(tmp_path / str(version), trust=True) for version in (3, 7)}
    for version, run in runs.items():
        assert (version, run.layout.actor.size) in [tuple(weight.shape) for weight in run.actor().parameters()]
        with Env.for_testing(run.setup(), 1) as env:
            assert env.rewards.readers["wage"](env.state)[0] == version


def test_a_bare_observation_decorator_registers(monkeypatch, standing_env):
    monkeypatch.setitem(OBSERVATIONS, "altitude", None)  # so that it is taken out again

    @gaitscope.observation
    def altitude(s):
        return s.qpos[:, 2:3]

    robot = gaitscope.load_robot("quadruped")
    assert standing_env(robot, 1, TaskConfig(actor_obs=["altitude"])).observe()[0] == pytest.approx([robot.height])
