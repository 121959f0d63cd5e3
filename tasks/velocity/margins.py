"""How hard a push, how long a delay and how poor a drive a policy takes. Each is found by bisection."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core.rotations import rotate_planar, yaw_of
from ...robots import Robot
from ...robots.gains import GRAVITY
from ..environment import Env
from ..randomization import Variation
from ..rollout import Policy, drive, follow, held
from ..task import Setup
from .plants import PLANTS, plant_env
from .road_trials import SETTLE_SECONDS, STEADY_SECONDS, lift_fallen, steady_errors, stride_seconds

DIRECTIONS = 8
RECOVERY_SECONDS = 2.0
DELAYS = np.arange(21) / 100  # s
SEVERITIES = np.arange(33) / 4
# At a severity of 1, on top of the robot's own: the torque's lag in s, backlash in rad, and a 10-bit encoder's step.
LAG, BACKLASH, ENCODER_STEP = 0.01, 0.02, 2 * np.pi / 1024
_PUSH_REACH = 3  # times the required push


def required_push(robot: Robot) -> float:
    """The least push margin of a roadworthy policy, m/s."""
    return math.sqrt(GRAVITY * robot.height) / (4 if robot.is_biped else 1)


def push_levels(robot: Robot) -> np.ndarray:
    """The pushes that may be tried, rising from 0, in m/s: round ones, and the required one."""
    required, step = required_push(robot), 0.05 if robot.is_biped else 0.1
    return np.union1d((step * np.arange(math.ceil(_PUSH_REACH * required / step) + 1)).round(2), required)


def highest_passed(passes: Callable[[np.ndarray], np.ndarray], levels: np.ndarray, first: np.ndarray) -> np.ndarray:
    """(S,) the highest of the rising `levels` that each of S searches passes, or else the lowest, which is not tried.

    `passes` tries (S,) levels at once, beginning with those at the indices `first`. A level under one that was passed
    counts as passed, and one above a failure as failed.
    """
    passed, failed, tried = np.zeros_like(first), np.full_like(first, len(levels)), first
    while (searching := failed - passed > 1).any():
        good = passes(levels[tried])
        passed, failed = np.where(searching & good, tried, passed), np.where(searching & ~good, tried, failed)
        tried = (passed + failed) // 2
    return levels[passed]


def push_margins(policy: Policy, setup: Setup, command: np.ndarray, seed: int) -> dict[str, float]:
    """By plant, the largest change of the base's velocity that 7 of 8 directions survive under `command`, m/s."""
    with plant_env(setup, DIRECTIONS, seed) as env:
        env.task.command[:] = command
        fell_before = np.any([lift_fallen(env) for _ in drive(policy, env, round(SETTLE_SECONDS / env.dt))], axis=0)
        walking = env.get_state()
        # Each direction, counted from the robot's heading, has its own moment of the stride.
        angle = np.tile(2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS, len(PLANTS))
        share = np.tile(np.random.default_rng(seed).permutation(DIRECTIONS) / DIRECTIONS, len(PLANTS))
        moment = 1 + np.rint(share * stride_seconds(setup) / env.dt).astype(int)

        def survived(speeds: np.ndarray) -> np.ndarray:
            env.set_state(walking)
            kicks = np.repeat(speeds, DIRECTIONS)[:, None] * np.c_[np.cos(angle), np.sin(angle)]
            fell, holds = fell_before.copy(), np.ones(len(PLANTS), bool)
            for step in drive(policy, env, moment.max() + round(RECOVERY_SECONDS / env.dt)):
                fell |= lift_fallen(env)
                if not (holds := fell.reshape(-1, DIRECTIONS).sum(axis=1) <= 1).any():
                    break
                if len(ids := np.flatnonzero(moment == step)):
                    env.push(ids, rotate_planar(kicks[ids], yaw_of(env.state.qpos[ids, 3:7])))
            return holds

        # The required push comes first, so that the verdict never rests on the search.
        levels = push_levels(setup.robot)
        first = np.full(len(PLANTS), np.searchsorted(levels, required_push(setup.robot)))
        return dict(zip(PLANTS, highest_passed(survived, levels, first).tolist(), strict=True))


def latency_margin(policy: Policy, setup: Setup, commands: np.ndarray) -> float:
    """The longest delay, s, at which the nominal robot meets the (K, 3) commands within twice the bound, unfallen."""
    with Env.for_testing(setup, len(commands), max_delay=DELAYS[-1]) as env:
        variation = Variation.nominal(setup.robot, len(commands))

        def tracks(delay: np.ndarray) -> np.ndarray:
            variation.delay[:] = delay
            env.reset(np.arange(len(commands)), variation=variation)
            return np.array([_tracks_loosely(policy, env, commands)])

        return float(highest_passed(tracks, DELAYS, np.array([len(DELAYS) // 3]))[0])


def transfer_margin(policy: Policy, setup: Setup, commands: np.ndarray) -> float:
    """The highest severity of `worn_env` that passes by the latency margin's rule. It is a simulated proxy."""

    def tracks(severity: np.ndarray) -> np.ndarray:
        with worn_env(setup, len(commands), float(severity[0])) as env:
            return np.array([_tracks_loosely(policy, env, commands)])

    return float(highest_passed(tracks, SEVERITIES, np.array([len(SEVERITIES) // 2]))[0])


def worn_env(setup: Setup, count: int, severity: float) -> Env:
    """Standing robots with faults that no shipped config trains on. Joint velocities are differences of readings."""
    robot = setup.robot
    lag, backlash = robot.motors.lag + severity * LAG, robot.motors.backlash + severity * BACKLASH
    sensors = replace(robot.sensors, encoder_step=robot.sensors.encoder_step + severity * ENCODER_STEP)
    worn = replace(robot, motors=replace(robot.motors, lag=lag, backlash=backlash), sensors=sensors)
    env = Env.for_testing(replace(setup, robot=worn), count)
    last = env.sensors.joint_pos(env.state.joint_offset)

    def differenced(_: np.ndarray) -> np.ndarray:
        nonlocal last
        before, last = last, env.sensors.joint_pos(env.state.joint_offset)
        return (last - before) / env.dt

    env.observer.distort("joint_vel", differenced)
    return env


def _tracks_loosely(policy: Policy, env: Env, commands: np.ndarray) -> bool:
    run = follow(policy, env, held(commands, STEADY_SECONDS, env.dt), until_fall=True)
    return not run.fallen[-1].any() and steady_errors(run, env.robot.free_axes)[1].max() <= 2
