"""How a robot can step: how often, how high, and along which axes."""

import math

import mujoco
import numpy as np

from .anatomy import Leg, posed, tip_position
from .gains import GRAVITY, leg_joints
from .motors import Motors

SMALL = 0.25  # the standing height or leg length under which a robot counts as small, m


def natural_stride(height: float, leg_length: float, speed: float = np.inf) -> tuple[float, float]:
    """Frequency in Hz and step height in m, for a robot that stands `height` tall.

    A small robot's legs are often much longer than it is tall, and swing at the pace of their own length. Its servos
    are often slow too: if its joints' top `speed` (rad/s) falls short, it steps less often and lower.
    """
    # A pendulum's frequency, with a floor under which a tall robot sways too widely.
    frequency = max(float(0.42 * np.sqrt(GRAVITY / max(height, min(leg_length, SMALL)))), 1.65)
    step = min(0.25 * height, 0.1)
    if min(height, leg_length) >= SMALL:
        return frequency, step
    needed = 25 * frequency * step / leg_length  # about the peak speed of a knee in the generated gaits
    share = min(math.sqrt(speed / needed), 1.0)
    return frequency * max(share, 0.7), step * max(share, 0.6)


def top_speed(model: mujoco.MjModel, legs: list[Leg], torque_limit: np.ndarray, motors: Motors) -> float:
    """The speed of the legs' slowest joint, at which its motor gives out or its damping takes all the torque, rad/s."""
    damped = torque_limit / np.maximum(model.dof_damping[6:], 1e-12)
    return float(np.minimum(damped, motors.velocity_limit)[leg_joints(model, legs)].min())


def free_axes(model: mujoco.MjModel, legs: list[Leg], pose: np.ndarray) -> tuple[bool, bool, bool]:
    """Whether the legs' joints give three quarters of the level motion of the feet that each axis takes.

    The axes are forward, sideways and yaw. A flat foot also has to turn under a base that turns. Wheels that
    roll forward drive and turn the robot by themselves.
    """
    data, jacobian = posed(model, pose), np.zeros((6, model.nv))
    tips = np.array([tip_position(data, leg) for leg in legs])
    needed, given = np.zeros((2, 3))
    for leg, tip in zip(legs, tips, strict=True):
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], tip, leg.body)
        x, y, _ = tip - tips.mean(axis=0)
        turn = leg.flat * leg.length
        moves = (jacobian[[0, 1, 5]] * [[1], [1], [turn]])[:, 6 + np.array(leg.joints)]
        wanted = np.array([[1, 0, -y], [0, 1, x], [0, 0, turn]])
        needed += (wanted**2).sum(axis=0)
        given += ((moves @ np.linalg.pinv(moves, rtol=0.05) @ wanted) ** 2).sum(axis=0)
    forward, sideways, yaw = (given > 0.75 * needed).tolist()
    rolls = all(leg.wheel is not None and abs(data.xaxis[leg.wheel + 1, 1]) > 0.7 for leg in legs)
    return forward or rolls, sideways, yaw or rolls
