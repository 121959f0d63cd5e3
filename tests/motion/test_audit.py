from dataclasses import replace

import mujoco
import numpy as np
import pytest

from gaitscope.motion import Clip
from gaitscope.motion.trajopt import Physics, Plan, audit_clip, audit_plan, sweep
from gaitscope.motion.trajopt.auditing import motion_figures
from gaitscope.motion.trajopt.replay import replay
from gaitscope.robots import load_robot

BALL = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="0 0 1" condim="1"/>
  <body><freejoint/><geom size="0.1" mass="2" condim="1"/></body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


def held(robot, stiffness, steps=300):
    """A plan that holds the standing pose with joint servos."""
    gains = np.zeros((steps, 12, 36))
    gains[:, :, 6:18], gains[:, :, 24:] = -stiffness * np.eye(12), -1.5 * np.eye(12)
    clip = Clip("stand", 200, np.tile(robot.standing_qpos, (steps + 1, 1)), robot.joint_names)
    return Plan(clip, np.zeros((steps + 1, 18)), np.zeros((steps, 12)), gains, Physics(rate=200))


@pytest.mark.parametrize(("spin", "heading"), [(-12.0, 0.0), (9.0, 2.0)])
def test_a_thrown_spinning_body(spin, heading):
    steps, quat = 900, [np.cos(heading / 2), 0, 0, np.sin(heading / 2)]
    states = np.tile(np.r_[0, 0, 0.6, quat, 1, 0, 3, 0, spin, 0], (steps + 1, 1))
    played = replay(mujoco.MjModel.from_xml_string(BALL), states, np.zeros((steps, 0)), np.zeros((steps, 0, 12)))
    figures, flight = motion_figures(played), (3 + np.sqrt(9 + 2 * 9.81 * 0.5)) / 9.81
    assert figures["net_rotation_deg"] == pytest.approx(
        np.degrees(spin * 0.9)
    )  # past a full turn, and without friction
    assert (figures["net_roll_deg"], figures["net_yaw_deg"]) == pytest.approx((0, 0), abs=1e-6)
    assert (figures["flight_time"], figures["ballistic_time"]) == pytest.approx((flight, flight), abs=0.002)
    assert figures["takeoff_momentum"] == pytest.approx(0.4 * 2 * 0.1**2 * abs(spin))
    assert figures["momentum_drift"] == pytest.approx(0, abs=1e-9)
    # The force of each row is the one that acts in the step from it.
    pushes = np.diff(played.com_velocity[:, 2]) / (0.001 * 9.81) + 1
    np.testing.assert_allclose(played.ground_force[:-1, 1, 2], pushes, atol=1e-5)
    assert figures["peak_ground_force"] == pytest.approx(pushes.max()) and pushes.max() > 10


def test_a_standing_robot(robot):
    audit = audit_plan(robot, held(robot, 100, steps=800))  # until it has stopped swaying
    figures, played = audit.figures, audit.replay
    assert figures["standing"] and figures["follows"] and not figures["other_ground_contacts"] + figures["saturated"]
    assert abs(figures["net_rotation_deg"]) < 1 and figures["flight_time"] <= 0.005
    np.testing.assert_allclose(played.ground_force[-1].sum(axis=0), [0, 0, 1], atol=0.005)
    assert figures["mean_slip"] < 0.005 and 0 < figures["penetration"] < 0.003
    # By statics, a knee holds the moment of its foot's force. The calf's own weight is the tolerance.
    force, lever = played.ground_force[-1, robot.legs[0].body] * robot.mass * 9.81, 0.213 * np.array([0.717, 0, -0.697])
    assert played.torques[-1, 2] == pytest.approx(-np.cross(lever - [0, 0, 0.022], force)[1], rel=0.1)
    knee = figures["joints"]["FL_calf_joint"]
    assert knee["share"] == pytest.approx(np.abs(played.torques[:, 2]).max() / 45.43)
    assert audit_plan(robot, held(robot, 100), substeps=2).figures["time_step"] == 0.0025


def test_a_robot_that_is_too_weak_saturates_and_does_not_stand(robot):
    plan = held(robot, 100)
    figures = audit_plan(robot, replace(plan, physics=replace(plan.physics, torque=0.03))).figures
    assert not figures["standing"] and not figures["follows"] and "too low" in figures["departure"]
    assert "RL_calf_joint" in figures["saturated"] and figures["other_ground_contacts"]
    assert max(joint["share"] for joint in figures["joints"].values()) == 1


def test_the_sweep_agrees_with_plain_replays(robot):
    plan = held(robot, 100, steps=120)
    cases = sweep(robot, plan, {"friction": [0.8], "mass": [1.2, 10], "torque": [0.03, 0.5]})
    assert [case.departure is None for case in cases] == [True, True, False, False, True]
    for case in cases[2:4]:
        assert str(case.departure) == audit_plan(robot, replace(plan, physics=case.physics(plan))).figures["departure"]


def test_slip_and_penetration_of_a_clip_without_a_plan(robot):
    qpos, time = np.tile(robot.standing_qpos, (20, 1)), np.arange(20) / 50

    def figures(shift):
        return audit_clip(robot, Clip("", 50, qpos + np.c_[shift, np.zeros((20, 16))], robot.joint_names)).figures

    sliding = figures(np.outer(time, [0.3, 0.4, 0]) - [0, 0, 0.012])
    assert (sliding["mean_slip"], sliding["peak_slip"], sliding["penetration"]) == pytest.approx((0.5, 0.5, 0.012))
    floating = figures(np.tile([0, 0, 0.05], (20, 1)))
    assert (floating["mean_slip"], floating["penetration"], floating["airborne_share"]) == (None, 0, 1)

    # The legs swing as rigid spokes, and the trunk moves so that the balls of the feet roll.
    turn, reach = 0.5 * time, robot.height - 0.022
    qpos[:, 8::3] += turn[:, None]
    rolling = figures(np.c_[reach * np.sin(turn) + 0.022 * turn, 0 * time, reach * (np.cos(turn) - 1)])
    assert rolling["peak_slip"] < 1e-4
