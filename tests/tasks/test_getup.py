"""The task of getting up."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import gaitscope
from gaitscope.tasks.terms.rewards import REWARDS


@pytest.fixture
def env():
    task = {"upright_starts": 0, "randomization": {"enabled": False}}
    return gaitscope.make_env("getup", num_envs=256, threads=1, task=task).env


def test_rewards_have_their_hand_computed_values(env):
    tilt = np.radians([0, 45, 180])
    state = SimpleNamespace(robot=SimpleNamespace(height=0.4), height=np.array([0.5, 0.1, 0.4]))
    state.gravity, state.joint_offset = np.c_[np.sin(tilt), 0 * tilt, -np.cos(tilt)], np.array([[1.0, 1.0]] * 3)
    gate = math.sqrt(2) - 1
    by_hand = {"getup_upright": [1, 0.75, 0], "getup_height": [1, gate / 4, 0], "getup_pose": [1 / 3, gate / 3, 0]}
    for name, values in by_hand.items():
        assert REWARDS[name](state) == pytest.approx(values, abs=1e-6)


def test_robots_are_dropped_any_way_round_in_any_pose(env):
    state, (low, high) = env.state, env.robot.joint_range.T
    assert state.qpos[:, 2].min() == 0.5 and state.foot_height.min() > -1e-4
    assert np.histogram(state.gravity[:, 2], 4, (-1, 1))[0] == pytest.approx(64, abs=25)  # as on a sphere
    assert ((state.qpos[:, 7:] - low) / (high - low)).std() == pytest.approx(12**-0.5, abs=0.02)


def test_success_takes_a_whole_second_of_standing_and_actions_count_from_the_joints(env):
    ids = np.arange(env.num_envs)
    env.reset(ids)
    env.task.begin(ids)
    done = []
    for _ in range(55):
        action = (env.robot.pose - env.state.qpos[:, 7:]) / env.robot.action_scale
        action[1:] = 0  # no stiffness: these sink
        env.advance(action.astype(np.float32))
        done.append(env.task.succeeded().copy())
    assert np.argmax(np.array(done)[:, 0]) == 49 and not np.array(done)[:, 1:].any()
