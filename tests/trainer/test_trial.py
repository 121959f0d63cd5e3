"""The trial that training logs, against the tests under careful physics."""

from dataclasses import replace

import numpy as np
import pytest

from gaitscope.tasks.engines import CompiledEngine, PoolEngine
from gaitscope.tasks.environment import Env
from gaitscope.tasks.jitter import trajectory_chatter
from gaitscope.tasks.rollout import follow
from gaitscope.tasks.velocity.commands import trained_bounds
from gaitscope.tasks.velocity.gait_costs import gait_costs
from gaitscope.tasks.velocity.walk_test import judge, walk
from gaitscope.trainer.trial import ROBOTS, HealthTrial


def trial_of(setup, engine=CompiledEngine):
    return HealthTrial(Env(setup, 1, setup.settings.physics, engine=engine))


def test_the_figures_agree_with_those_of_eval(walking_run):
    setup, policy = walking_run.setup(), walking_run.policy()
    trial = trial_of(setup)
    found, costs = trial.run(policy)[0], gait_costs(policy, setup, trained_bounds(setup))["costs"]
    walked = judge(walk(policy, setup, robots=ROBOTS, seconds=3), setup.robot)
    assert found["trial/tracking_error"] == pytest.approx(walked["velocity_rmse"], rel=0.25)
    assert found["trial/falls"] == walked["fall_rate"] == 0
    for name in ("touchdown_speed", "cost_of_transport"):
        assert found[f"trial/{name}"] == pytest.approx(costs[name], rel=0.25)
    assert trial.run(policy)[0] == found


@pytest.mark.parametrize("engine", [CompiledEngine, PoolEngine])
def test_recording_keeps_the_motion_of_a_robot_with_a_delay(walking_run, engine):
    setup, policy = walking_run.setup(), walking_run.policy()
    setup = replace(setup, robot=replace(setup.robot, delay=0.027), threads=1)
    run = trial_of(setup, engine).run(policy)[1]
    env = Env(setup, ROBOTS, setup.settings.physics, engine=engine)
    plain = follow(policy, env, np.broadcast_to(run.command[0], (60, ROBOTS, 3)))
    assert np.abs(run.qpos[:10] - plain.qpos[50:]).mean() < 1e-3  # the solver starts from other forces


def test_a_policy_that_trembles_or_falls_shows_it(walking_run):
    setup, steps = walking_run.setup(), iter(range(10**6))
    trial, joint = trial_of(setup), 2

    def trembling(obs):
        return 0.2 * np.sin(2 * np.pi * 0.02 * 17 * next(steps)) * np.eye(12, dtype=np.float32)[[joint] * len(obs)]

    found = trial.run(trembling)[0]
    by_hand = 0.2 * setup.robot.action_scale[joint] * 4 * np.sin(np.pi * 0.02 * 17) ** 2 / np.sqrt(2)
    assert found[f"chatter_joint/{setup.robot.joint_names[joint]}"] == pytest.approx(by_hand, rel=0.02)
    assert found["chatter/frequency"] == pytest.approx(17, abs=0.5)
    fallen = trial.run(lambda obs: np.tile(np.float32([0, 0, -10]), (len(obs), 4)))[0]
    assert fallen["trial/falls"] == 1 and np.isnan(fallen["trial/cost_of_transport"])


def test_under_impedance_control_chatter_means_what_it_means_in_eval(walking_run):
    setup, steps = walking_run.setup(), iter(range(10**6))
    setup = replace(setup, settings=replace(setup.settings, action="impedance"))

    def trembling(obs):
        return np.full((len(obs), 12), 0.2 * np.sin(2 * np.pi * 0.02 * 17 * next(steps)), np.float32)

    found, run = trial_of(setup, PoolEngine).run(trembling)
    assert found["chatter/overall"] == pytest.approx(trajectory_chatter(run, setup), rel=0.02)
