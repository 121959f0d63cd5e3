"""How hard a push, how long a delay and how poor a drive a policy takes. Each is found by bisection."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.rotations import rotate_planar, yaw_of
from ...robots import Robot
from ...robots.gains import GRAVITY
from ..environment import Env
from ..randomization import Variation
from ..rollout import Policy, drive, follow, held
from ..task import Setup
from .plants import PLANTS, plant_env
from .retiring import retire_fallen, retired, retiring_env
from .road_trials import SETTLE_SECONDS, STEADY_SECONDS, steady_errors, stride_seconds

DIRECTIONS = 8
RECOVERY_SECONDS = 2.0
DELAYS = np.arange(21) / 100  # s
SEVERITIES = np.arange(33) / 4
# At a severity of 1, on top of the robot's own: the torque's lag in s, backlash in rad, and a 10-bit encoder's step.
LAG, BACKLASH, ENCODER_STEP = 0.01, 0.02, 2 * np.pi / 1024
_PUSH_REACH = 3  # the search ends at this many times the required push


def required_push(robot: Robot) -> float:
    """The least push margin of a roadworthy policy, m/s."""
    return math.sqrt(GRAVITY * robot.height) / (4 if robot.is_biped else 1)


def push_levels(robot: Robot, reach: float = _PUSH_REACH) -> np.ndarray:
    """The pushes that may be tried, rising from 0, in m/s: round ones, and the required one."""
    required, step = required_push(robot), 0.05 if robot.is_biped else 0.1
    return np.union1d((step * np.arange(math.ceil(reach * required / step) + 1)).round(2), required)


def highest_passed(
    passes: Callable[[np.ndarray, np.ndarray], np.ndarray],
    levels: np.ndarray,
    first: int,
    shape: tuple[int, int],
    spare: int = 0,
) -> np.ndarray:
    """(S,) the highest of the rising `levels` at which each of S searches passes all but `spare` of its K trials.

    `passes` takes (S,) levels and the (S, K) mask of the trials to run, and tells which of those passed. It begins at
    the index `first`, and the lowest level is never tried. During the search a trial counts as passed under a level at
    which it passed, and as failed above one at which it failed, so that few but the weakest are run again. At the level
    that is found, every trial that counts as passed has been run.
    """
    index, tried = np.arange(len(levels)), np.full((shape[0], 1), first)
    outcome, due = np.zeros((*shape, len(levels)), int), np.ones(shape, bool)  # 1 is a pass, and -1 a failure
    outcome[..., 0] = 1
    while True:
        search, trial = np.nonzero(due)
        outcome[search, trial, tried[search, 0]] = np.where(passes(levels[tried[:, 0]], due)[due], 1, -1)
        lowest_fail = np.where(outcome < 0, index, len(levels)).min(axis=-1)
        highest_pass = np.where((outcome > 0) & (index < lowest_fail[..., None]), index, 0).max(axis=-1)
        passed, failed = (np.sort(known, axis=1)[:, spare, None] for known in (highest_pass, lowest_fail))
        searching = failed - passed > 1
        tried = np.where(searching, (passed + failed + 1) // 2, passed)
        untried = np.take_along_axis(outcome, tried[..., None], axis=-1)[..., 0] == 0
        if not (due := untried & (tried < lowest_fail) & ((highest_pass < tried) | ~searching)).any():
            return levels[passed[:, 0]]


def push_margins(
    policy: Policy, setup: Setup, commands: np.ndarray, seed: int, reach: float = _PUSH_REACH
) -> list[dict[str, float]]:
    """For each of (C, 3) commands, by plant: the largest change of velocity that 7 of 8 directions survive, m/s."""
    searches = len(PLANTS) * len(commands)
    with plant_env(setup, len(commands) * DIRECTIONS, seed) as env:
        env.task.command[:] = np.tile(commands.repeat(DIRECTIONS, axis=0), (len(PLANTS), 1))
        fell_before = np.any([retire_fallen(env) for _ in drive(policy, env, round(SETTLE_SECONDS / env.dt))], axis=0)
        settled = env.get_state()
        # Each direction, counted from the robot's heading, has its own moment of the stride.
        angle = np.tile(2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS, searches)
        share = np.tile(np.random.default_rng(seed).permutation(DIRECTIONS) / DIRECTIONS, searches)
        moment = 1 + np.rint(share * stride_seconds(setup) / env.dt).astype(int)
        end = moment + round(RECOVERY_SECONDS / env.dt)

        def survived(speeds: np.ndarray, due: np.ndarray) -> np.ndarray:
            env.set_state(settled)
            kicks = np.repeat(speeds, DIRECTIONS)[:, None] * np.c_[np.cos(angle), np.sin(angle)]
            fell, over = fell_before.copy(), retired(env)
            over[:] = fell | ~due.ravel()
            for step in drive(policy, env, end.max()):
                fell |= retire_fallen(env)
                over |= step >= end
                if over.all():
                    break
                if len(ids := np.flatnonzero((moment == step) & ~over)):
                    env.push(ids, rotate_planar(kicks[ids], yaw_of(env.state.qpos[ids, 3:7])))
            return ~fell.reshape(due.shape)

        # The required push comes first, so that the verdict never rests on the search.
        levels = push_levels(setup.robot, reach)
        first = int(np.searchsorted(levels, required_push(setup.robot)))
        found = highest_passed(survived, levels, first, (searches, DIRECTIONS), spare=1).reshape(len(PLANTS), -1)
    return [dict(zip(PLANTS, margins, strict=True)) for margins in found.T.tolist()]


def latency_margin(policy: Policy, setup: Setup, commands: np.ndarray) -> float:
    """The longest delay, s, at which the nominal robot meets the (K, 3) commands within twice the bound, unfallen."""

    def delayed_env(count: int, delay: float) -> Env:
        env, variation = retiring_env(setup, count, max_delay=delay), Variation.nominal(setup.robot, count)
        variation.delay[:] = delay
        env.reset(np.arange(count), variation=variation)
        return env

    return _tracking_margin(policy, delayed_env, commands, DELAYS)


def transfer_margin(policy: Policy, setup: Setup, commands: np.ndarray) -> float:
    """The highest severity of `worn_env` that passes by the latency margin's rule. It is a simulated proxy."""
    return _tracking_margin(policy, partial(worn_env, setup), commands, SEVERITIES)


def worn_env(setup: Setup, count: int, severity: float) -> Env:
    """Standing robots with faults that no shipped config trains on. Joint velocities are differences of readings."""
    robot = setup.robot
    lag, backlash = robot.motors.lag + severity * LAG, robot.motors.backlash + severity * BACKLASH
    sensors = replace(robot.sensors, encoder_step=robot.sensors.encoder_step + severity * ENCODER_STEP)
    worn = replace(robot, motors=replace(robot.motors, lag=lag, backlash=backlash), sensors=sensors)
    env = retiring_env(replace(setup, robot=worn), count)
    last, servos = env.sensors.joint_pos(env.state.joint_offset), robot.roles[robot.motor_joints] == "motor"

    def differenced(speeds: np.ndarray) -> np.ndarray:
        nonlocal last
        before, last = last, env.sensors.joint_pos(env.state.joint_offset)
        speeds = speeds.copy()
        speeds[:, servos] = (last - before) / env.dt
        return speeds

    env.observer.distort("joint_vel", differenced)
    return env


def _tracking_margin(
    policy: Policy, make_env: Callable[[int, float], Env], commands: np.ndarray, levels: np.ndarray
) -> float:
    """The highest level at which the robots of `make_env(count, level)` track loosely, and stay up."""

    def tracks(level: np.ndarray, due: np.ndarray) -> np.ndarray:
        with make_env(int(due.sum()), float(level[0])) as env:
            schedule, good = held(commands[due[0]], STEADY_SECONDS, env.dt), due.copy()
            run = follow(policy, env, schedule, fell=lambda: retire_fallen(env))
            good[due] = ~run.fallen[-1] & (steady_errors(run, env.robot.free_axes)[1].max(axis=1) <= 2)
        return good

    return float(highest_passed(tracks, levels, len(levels) // 2, (1, len(commands)))[0])
