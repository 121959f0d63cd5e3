"""The road test's three versions of a robot."""

import numpy as np

from ...robots import Robot
from ..environment import Env
from ..randomization import Variation
from ..task import Setup
from .retiring import retiring_env

PLANTS = ("nominal", "loose", "laden")
_LOOSE_SHARE, _LOOSE_DELAY = 0.1, 0.03  # of the joints' passive damping and friction; s
_PAYLOAD, _FRICTION, _OFFSET, _TILT = 0.1, 0.5, 0.03, np.radians(2)


def plant_variation(robot: Robot, each: int, seed: int) -> Variation:
    """`each` robots of every plant, plant by plant. `seed` draws the offsets' signs and the direction of the tilt."""
    plant, rng = np.repeat(PLANTS, each), np.random.default_rng(seed)
    loose, laden, variation = plant == "loose", plant == "laden", Variation.nominal(robot, len(plant))
    variation.damping = variation.joint_friction = np.where(loose, _LOOSE_SHARE, 1.0)
    variation.delay[loose] = _LOOSE_DELAY
    variation.payload[laden], variation.friction[laden] = _PAYLOAD, _FRICTION
    variation.encoder_offset = np.outer(laden, rng.choice([-_OFFSET, _OFFSET], len(robot.pose)))
    direction = rng.uniform(0, 2 * np.pi)
    variation.imu_tilt = np.outer(laden, [_TILT * np.cos(direction), _TILT * np.sin(direction)])
    return variation


def plant_env(setup: Setup, each: int, seed: int) -> Env:
    """Those robots, standing, under careful physics. They can be retired."""
    env = retiring_env(setup, len(PLANTS) * each, max_delay=_LOOSE_DELAY)
    env.reset(np.arange(env.num_envs), variation=plant_variation(setup.robot, each, seed))
    return env
