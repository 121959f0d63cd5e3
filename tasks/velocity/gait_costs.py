"""What a gait asks of the hardware, measured at every physics step."""

import math
from dataclasses import fields
from functools import partial
from itertools import pairwise
from typing import Any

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

MAX_NEAR_LIMIT = 0.05  # share of the time
_NEAR = 0.95  # of a limit
_SHORTEST_SWING = 0.04  # s; a foot that is off the ground for less has only bounced


def allowed_touchdown(robot: Robot) -> float:
    """The highest mean touchdown speed of a gentle gait, m/s."""
    return min(0.45 * math.sqrt(GRAVITY * robot.height), 0.8)


def gait_costs(policy: Policy, setup: Setup, bounds: np.ndarray) -> dict[str, dict[str, Any]]:
    """`costs` and `gentle`, of nominal robots from standing: one cruises, and one goes to each range end."""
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
        costs = {"speed": float(commands[0, 0])} | read_costs(record, setup.robot, env.scene.model.opt.timestep)
    touchdown = {"touchdown_speed": costs["touchdown_speed"], "allowed": allowed_touchdown(setup.robot)}
    return {"costs": costs, "gentle": touchdown | read_motors(record, setup.robot)}


def read_motors(record: ControlRecord, robot: Robot) -> dict[str, Any]:
    """The `joint` that is longest `near_limit`, as a share of the first robot's last half, and mostly which `limit`."""
    half, motors = record.qpos.shape[1] // 2, robot.motors
    angle, speed, torque = record.qpos[0, half:, 7:], record.qvel[0, half:, 6:], record.torque[0, half:]
    limit = robot.torque_limit * motors.strength
    if motors.torque_curve is not None:
        limit = limit * np.array([np.interp(*joint) for joint in zip(angle.T, *motors.torque_curve, strict=True)]).T
    strained, fast = np.abs(torque) >= _NEAR * limit, np.abs(speed) >= _NEAR * motors.velocity_limit
    joint = int((shares := (strained | fast).mean(axis=0) * (robot.roles != "passive")).argmax())
    which = "speed" if fast[:, joint].sum() > strained[:, joint].sum() else "torque"
    return {"near_limit": float(shares[joint]), "joint": robot.joint_names[joint], "limit": which}


def swing_ends(force: np.ndarray, dt: float) -> list[int]:
    """The last step of each swing, from a foot's vertical force.

    A light foot has all but stopped by the time that its force counts as down, so that is the last step with no force.
    """
    ends = []
    for lifted, landed in pairwise(np.flatnonzero(force > CONTACT_FORCE).tolist()):
        if (landed - lifted) * dt > _SHORTEST_SWING:
            free = np.flatnonzero(force[lifted:landed] <= 0)
            ends.append(lifted + int(free[-1]) if len(free) else landed - 1)
    return ends


def read_costs(record: ControlRecord, robot: Robot, dt: float) -> dict[str, float]:
    """The peaks are over all of the record, and the rest over the last half of its first robot's. NaN is for none.

    The cost of transport is Σ|torque × joint speed| dt / (m g distance). The touchdown speed is the mean downward speed
    of a foot at the last physics step of its swing, m/s.
    """
    half = record.qpos.shape[1] // 2
    qpos, qvel, torque = record.qpos[0, half:], record.qvel[0, half:], record.torque[0, half:]
    work, distance = np.abs(torque * qvel[:, 6:]).sum() * dt, np.linalg.norm(qvel[:, :2].mean(axis=0)) * len(qvel) * dt
    sinking, landings = -Features(robot).kinematics(qpos, qvel, 0 * qvel).foot_vel[..., 2], []
    for foot, force in enumerate(record.contact_force[0, half:, : len(robot.legs), 2].T):
        landings += sinking[swing_ends(force, dt), foot].tolist()
    speed, top_speed = np.abs(record.qvel[..., 6:]).max(axis=(0, 1)), robot.motors.velocity_limit
    return {
        "cost_of_transport": float(work / (robot.mass * GRAVITY * distance)) if distance else math.nan,
        "touchdown_speed": float(np.mean(landings)) if landings else math.nan,
        "peak_torque_share": float((np.abs(record.torque) / (robot.torque_limit * robot.motors.strength)).max()),
        "peak_joint_speed": float(speed.max()),
        "peak_joint_speed_share": float((speed / top_speed).max()) if np.isfinite(top_speed).any() else math.nan,
    }
