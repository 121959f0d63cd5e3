"""The road test's trials of steady commands, of changes of command, and of standing.

Each has a function that drives the robots and one that reads their `Trajectory`, whose robots come plant by plant.
"""

import math
from typing import Any

import numpy as np

from ..rollout import Policy, Trajectory, follow, held
from ..task import Setup
from .commands import command_text, range_ends
from .plants import PLANTS, plant_env
from .retiring import retire_fallen

STEADY_SECONDS = 3.0
MOMENTS = 8  # of a stride
SETTLE_SECONDS = 1.5  # after a change of command
STAND_SECONDS, MAX_DRIFT = 3.0, 0.05  # s, m
_FIRST_STAND = 0.5  # s

Row = dict[str, Any]


def stride_seconds(setup: Setup) -> float:
    """Of the gait clock; without one, that of a robot of this size."""
    return 1 / (setup.robot.stride_frequency * (setup.gait.tempo if setup.gait else 1))


def _on_plants(policy: Policy, setup: Setup, commands: np.ndarray, seed: int) -> Trajectory:
    """Every plant under the same (T, K, 3) commands."""
    with plant_env(setup, commands.shape[1], seed) as env:
        return follow(policy, env, np.tile(commands, (1, len(PLANTS), 1)), fell=lambda: retire_fallen(env))


def _plant_of(robot: int, run: Trajectory) -> str:
    return PLANTS[robot * len(PLANTS) // run.fallen.shape[1]]


def _dt(setup: Setup) -> float:
    return 1 / setup.settings.physics.control_rate


def drive_steady(policy: Policy, setup: Setup, commands: np.ndarray, seed: int) -> Trajectory:
    return _on_plants(policy, setup, held(commands, STEADY_SECONDS, _dt(setup)), seed)


def steady_bound(command: np.ndarray) -> np.ndarray:
    """How far the mean velocity may be from a steady command."""
    return 0.1 + 0.15 * np.abs(command)


def steady_errors(run: Trajectory, free_axes: tuple[bool, ...]) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) each: the mean velocity of the last half, and its error as a share of the `steady_bound`."""
    achieved, command = run.velocity[len(run.velocity) // 2 :].mean(axis=0, dtype=float), run.command[-1]
    return achieved, np.abs(achieved - command) / steady_bound(command) * free_axes


def read_steady(run: Trajectory, free_axes: tuple[bool, ...]) -> list[Row]:
    """A row for each plant and command."""
    achieved, shares = steady_errors(run, free_axes)
    return [
        {
            "plant": _plant_of(robot, run),
            "command": run.command[-1, robot].astype(float).round(6).tolist(),
            "achieved": achieved[robot].tolist(),
            "error_over_bound": shares[robot].tolist(),
            "fell": bool(fell),
            "passes": bool(not fell and shares[robot].max() <= 1),
        }
        for robot, fell in enumerate(run.fallen[-1])
    ]


def worst_errors(rows: list[Row], free_axes: tuple[bool, ...]) -> dict[str, float]:
    """The largest steady error of the robots that stayed up: `linear` in m/s, on either axis, and `yaw` in rad/s."""
    errors = [np.abs(np.subtract(row["achieved"], row["command"])) * free_axes for row in rows if not row["fell"]]
    worst = np.max(errors, axis=0) if errors else np.full(3, math.nan)
    return {"linear": float(worst[:2].max()), "yaw": float(worst[2])}


def change_commands(setup: Setup, bounds: np.ndarray) -> np.ndarray:
    """(T, axes * MOMENTS, 3). Each robot starts to, stops from and reverses from both ends of one range."""
    stride, ends = stride_seconds(setup), range_ends(bounds)
    # Whole strides apart, so that a robot meets every change at its own moment of the stride.
    hold, still = stride * math.ceil(SETTLE_SECONDS / stride), np.zeros((len(ends), 3))
    high, low = ends.swapaxes(0, 1)
    stages = np.array([still, high, low, high, still, low, still])
    late = np.tile(np.arange(MOMENTS) / MOMENTS * stride, (len(stages) - 1, 1))
    if not setup.gait:  # without a clock, strides count from the start, so all must start together
        late[[0, 4]] = 0
    changes = _FIRST_STAND + hold * np.arange(len(late))[:, None] + late
    times = np.arange(round((changes.max() + SETTLE_SECONDS) / _dt(setup))) * _dt(setup)
    stage = (times[:, None, None] >= changes).sum(axis=1)
    return stages[stage].swapaxes(1, 2).reshape(len(times), -1, 3)


def drive_changes(policy: Policy, setup: Setup, bounds: np.ndarray, seed: int) -> Trajectory:
    return _on_plants(policy, setup, change_commands(setup, bounds), seed)


def read_changes(run: Trajectory) -> dict[str, Row]:
    """By plant: how many `robots` tried, how many `fell`, and the count by the change that came before the fall."""
    plants = {plant: {"robots": run.fallen.shape[1] // len(PLANTS), "fell": 0, "after": {}} for plant in PLANTS}
    for robot in np.flatnonzero(run.fallen[-1]).tolist():
        commands = run.command[: run.fallen[:, robot].argmax() + 1, robot]
        earlier = commands[(commands != commands[-1]).any(axis=1)]
        change = " to ".join(command_text(command) for command in (*earlier[-1:], commands[-1]))
        row = plants[_plant_of(robot, run)]
        row["fell"] += 1
        row["after"][change] = row["after"].get(change, 0) + 1
    return plants


def drive_standing(policy: Policy, setup: Setup, bounds: np.ndarray, seed: int) -> Trajectory:
    """Robots are told to stand: one from rest, and one from each end of each range."""
    before, dt = np.r_[np.zeros((1, 3)), range_ends(bounds).reshape(-1, 3)], _dt(setup)
    commands = [held(before, SETTLE_SECONDS, dt), held(0 * before, SETTLE_SECONDS + STAND_SECONDS, dt)]
    return _on_plants(policy, setup, np.concatenate(commands), seed)


def read_standing(run: Trajectory) -> dict[str, Row]:
    """By plant, the worst robot's figures over the last 3 s: feet that were off the ground, and `drift` in m."""
    last = slice(-round(STAND_SECONDS / run.dt), None)
    lifted, place = (~run.contact[last]).any(axis=0).sum(axis=1), run.qpos[last, :, :2]
    drift = np.linalg.norm(place - place[0], axis=-1).max(axis=0)
    columns = (values.reshape(len(PLANTS), -1) for values in (lifted, drift, run.fallen[-1]))
    return {
        plant: {
            "feet_lifted": int(feet[~fell].max(initial=0)),
            "drift": float(metres[~fell].max(initial=0)),
            "fell": int(fell.sum()),
        }
        for plant, feet, metres, fell in zip(PLANTS, *columns, strict=True)
    }
