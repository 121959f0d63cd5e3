"""What a gait asks of the hardware, measured at every physics step."""

import math
from dataclasses import fields
from functools import partial

import numpy as np

from ...robots import Robot
from ...robots.gains import GRAVITY
from ...robots.kinematics import Features
from ...sim import ControlRecord
from ..engines import PoolEngine
from ..environment import Env
from ..rollout import Policy, drive
from ..state import CONTACT_FORCE
from ..task import Setup
from .commands import cruise_command, range_ends
from .road_trials import STEADY_SECONDS

_SHORTEST_SWING = 0.04  # s; a foot that is off the ground for less has only bounced


def gait_costs(policy: Policy, setup: Setup, bounds: np.ndarray) -> dict[str, float]:
    """`read_costs` of nominal robots that start from standing: one cruises, and one goes to each end of each range."""
    commands = np.r_[[cruise_command(bounds)], range_ends(bounds).reshape(-1, 3)]
    engine = partial(PoolEngine, threads=setup.threads, record=True)
    with Env.for_testing(setup, len(commands), engine=engine) as env:
        assert isinstance(env.engine, PoolEngine)
        env.task.command[:], out = commands, env.engine.control.out
        steps = [
            [getattr(out.record, field.name).copy() for field in fields(ControlRecord)]
            for _ in drive(policy, env, round(STEADY_SECONDS / env.dt))
        ]
        record = ControlRecord(*(np.concatenate(column, axis=1) for column in zip(*steps, strict=True)))
        return {"speed": float(commands[0, 0])} | read_costs(record, setup.robot, env.scene.model.opt.timestep)


def read_costs(record: ControlRecord, robot: Robot, dt: float) -> dict[str, float]:
    """The peaks are over all of the record, and the rest over the last half of its first robot's. NaN is for none.

    The cost of transport is Σ|torque × joint speed| dt / (m g distance). The touchdown speed is the mean downward speed
    of a foot at the last physics step of its swing, m/s.
    """
    half = record.qpos.shape[1] // 2
    qpos, qvel, torque = record.qpos[0, half:], record.qvel[0, half:], record.torque[0, half:]
    work, distance = np.abs(torque * qvel[:, 6:]).sum() * dt, np.linalg.norm(qvel[:, :2].mean(axis=0)) * len(qvel) * dt
    down = record.contact_force[0, half:, : len(robot.legs), 2] > CONTACT_FORCE
    sinking, landings = -Features(robot).kinematics(qpos, qvel, 0 * qvel).foot_vel[..., 2], []
    for foot, touches in enumerate(map(np.flatnonzero, down.T)):
        landings += sinking[touches[1:][np.diff(touches) * dt > _SHORTEST_SWING] - 1, foot].tolist()
    speed, top_speed = np.abs(record.qvel[..., 6:]).max(axis=(0, 1)), robot.motors.velocity_limit
    return {
        "cost_of_transport": float(work / (robot.mass * GRAVITY * distance)) if distance else math.nan,
        "touchdown_speed": float(np.mean(landings)) if landings else math.nan,
        "peak_torque_share": float((np.abs(record.torque) / (robot.torque_limit * robot.motors.strength)).max()),
        "peak_joint_speed": float(speed.max()),
        "peak_joint_speed_share": float((speed / top_speed).max()) if np.isfinite(top_speed).any() else math.nan,
    }
