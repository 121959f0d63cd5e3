"""The task of *Mind the Phase*."""

import math
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

import gaitscope
from gaitscope.core.errors import InputError
from gaitscope.tasks.paper import terms


def make(robot="quadruped"):
    return gaitscope.make_env("paper", robot=robot, num_envs=64, threads=1).env


def test_the_feet_terms_have_their_hand_computed_values():
    """Robot 0 trots, robot 1 paces, and robot 2 stands as it is told to."""
    down = np.array([[1, 0, 0, 1], [1, 0, 1, 0], [1, 1, 1, 1]], bool)
    state = SimpleNamespace(contact=down, dt=0.02, command=np.array([[1.0, 0, 0], [1, 0, 0], [0, 0, 0]]))
    state.kinematics = SimpleNamespace(linear=np.zeros((3, 3)))
    gait, air_time, variance = (
        kind(state) for kind in (terms.paper_gait, terms.paper_air_time, terms.paper_time_variance)
    )

    def hold(contact, steps):
        state.contact = contact
        for term in (gait, air_time, variance) * steps:
            term.update(state)

    hold(down, 5)
    # In a pace, both diagonals and both sides are out of step by 0.1 s, in the air and on the ground.
    assert gait(state) == pytest.approx([1, math.exp(-8 * 0.1**2 / 0.1), 0])
    assert air_time(state) == pytest.approx([0.4, 0.4, 0.4])
    hold(down, 15)
    assert air_time(state) == pytest.approx([0, 0, 1.2])
    hold(np.ones_like(down), 1)
    assert variance(state) == pytest.approx([4 * 0.2**2 / 3, 4 * 0.2**2 / 3, 0])


def test_the_other_terms_have_their_hand_computed_values():
    def row(*values):
        return np.array([values], float)

    state = SimpleNamespace(command=row(3, 0, 1), qvel=row(0, 0, 0, 1, -2, 0, 6, 8), gravity=row(0.6, 0, -0.8))
    state.kinematics = SimpleNamespace(linear=row(2.7, 0.4, 0.5), foot_vel=row([0.3, 0.4, 9], [0, 1, 0]))
    state.robot = SimpleNamespace(stance=np.array([[0, 0, 0.02]] * 2))
    state.contact, state.foot_height, state.torque = row(1, 0), row(0, 0.08), row(5, 12)
    state.action, state.previous_action, state.joint_offset = row(3, 5), row(0, 1), row(0.3, 0.4)
    by_hand = {
        terms.paper_linear: 2 * math.exp(-0.5),
        terms.paper_yaw: math.exp(-0.5),
        terms.paper_clearance: math.exp(-(0.08**2) * math.tanh(1) / 0.05),
        terms.paper_smoothness: 5,
        terms.paper_base_motion: 0.8 * 0.25 + 0.2 * 3,
        terms.paper_orientation: 0.6,
        terms.paper_slip: 0.5,
        terms.paper_posture: 0.5,
        terms.paper_joint_velocity: 10,
        terms.paper_torque: 13,
    }
    for term, value in by_hand.items():
        assert term(state) == pytest.approx([value]), term.__name__


def test_the_policy_sees_48_numbers_in_si_units_without_noise():
    env = make()
    for _ in range(3):
        env.step(np.full((64, 12), 0.1, np.float32))
    s = env.state
    parts = s.kinematics.linear, s.command, s.qvel[:, 3:6], s.gravity, s.joint_offset, s.qvel[:, 6:], s.action
    np.testing.assert_allclose(env.obs, np.hstack(parts), atol=1e-6)


def test_an_episode_ends_when_a_knee_is_down():
    env = make()
    model, qpos = env.robot.model, env.state.qpos
    data, lowest = mujoco.MjData(model), []
    qpos[:, 2] = np.linspace(0.1, 0.4, 64)
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        lowest.append(min(data.xpos[leg.body, 2] for leg in env.robot.legs))
    down = np.array(lowest) < 0.07 * env.robot.height
    assert 0 < down.sum() < 64 and (env.task.failed() == down).all()


def test_a_biped_is_refused():
    with pytest.raises(InputError, match="use a quadruped"):
        make("humanoid")
