"""Training and testing on a robot whose YAML holds fitted values."""

import numpy as np
import pytest

from gaitscope.robots import load_robot
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.tasks.environment import Env
from gaitscope.tasks.settings import RandomizationConfig
from gaitscope.tasks.setup import Setup
from gaitscope.tasks.velocity import TaskConfig, Velocity

FITTED = """
model: quadruped
kp: 30
kd: 1
damping: 0.3
friction: 0
armature: 0.01
strength: 0.8
delay: 0.04
uncertainty:
  {damping: 0.1, friction: 0.2, armature: 0.005, encoder_offset: 0.05, strength: 0.1, payload: 2, delay: 0.01}
"""


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    (file := tmp_path_factory.mktemp("fitted") / "robot.yaml").write_text(FITTED)
    return load_robot(file)


def test_training_covers_the_uncertainty_even_where_the_settings_vary_nothing(robot):
    fixed = dict.fromkeys(["link_mass", "gains", "damping", "joint_friction", "armature", "strength"], (1, 1))
    narrow = RandomizationConfig(**fixed, payload=(0, 0), delay=(0.04, 0.04), encoder_offset=0)
    settings = TaskConfig(physics=PhysicsConfig(substeps=10, engine="mujoco"), randomization=narrow)
    with Env.for_training(Setup(robot, settings, threads=1, task=Velocity), 200) as env:
        pool, control = env.engine.pool, env.engine.control
        drawn = {
            (0.2, 0.4): pool.expand("dof_damping")[:, 6:],
            (0, 0.2): pool.expand("dof_frictionloss")[:, 6:],
            (0.005, 0.015): pool.expand("dof_armature")[:, 6:],
            (-0.05, 0.05): env.sensors.encoder_offset,
            (21, 27): control.kp,
            (0.7, 0.9): control.torque_limit / robot.torque_limit,
            (-2, 2): pool.expand("body_mass").sum(axis=1) - robot.mass,
            (0.03, 0.05): control.delay * 0.002,
        }
        for (low, high), values in drawn.items():
            assert [values.min(), values.max()] == pytest.approx([low, high], abs=0.03 * (high - low))


@pytest.mark.parametrize("engine", ["mujoco", "compiled"])
def test_the_nominal_robot_has_the_fitted_delay_and_strength(robot, engine):
    physics = PhysicsConfig(control_rate=200, substeps=1, engine=engine)
    settings = TaskConfig(physics=physics, randomization=RandomizationConfig(enabled=False))
    with Env.for_training(Setup(robot, settings, threads=1, task=Velocity), 1) as env:
        env.reset(np.arange(1), robot.standing_qpos[None] + np.eye(19)[2])  # in free fall, so that no joint moves
        torques = []
        for step in range(10):
            env.advance(np.full((1, 12), step > 0, np.float32))
            torques.append(env.state.torque[0].copy())
    assert np.abs(torques[:9]).max() < 1e-3  # 40 ms are 8 steps
    assert torques[9] == pytest.approx(0.8 * 30 * robot.action_scale, rel=1e-3)
