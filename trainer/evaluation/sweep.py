"""Where a policy fails: the walk test's physics, with one thing at a time made harder."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, unknown
from ...core.files import buffered
from ...core.text import table
from ...core.words import parse_words
from ...robots import Robot
from ...tasks.environment import Env
from ...tasks.misses import miss_text
from ...tasks.randomization import Variation, delay_range, payload_range
from ...tasks.rollout import Policy, follow, held
from ...tasks.settings import RandomizationConfig
from ...tasks.task import Setup
from ...tasks.velocity.walk_test import MAX_FALLS, SETTLE, max_rmse, walk_commands

SECONDS, PUSH_AT = 4.0, 1.5
MAX_VALUES = 32


@dataclass(frozen=True)
class _Axis:
    unit: str
    values: tuple[float, ...]
    limits: tuple[float, float]
    field: str = ""  # of `Variation` and `RandomizationConfig`, if it is not the sweep's name


_AXES = {
    "friction": _Axis("coefficient", (0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.2), (0.01, 10)),
    "payload": _Axis("share of the robot's mass", (0, 0.25, 0.5, 0.75, 1, 1.5, 2), (0, 10)),
    "latency": _Axis("s", (0, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1), (0, 0.2), "delay"),
    "pushes": _Axis("m/s", (0, 0.5, 1, 1.5, 2, 2.5, 3), (0, 20), "push_speed"),
    "damping": _Axis("factor", (0, 0.1, 0.25, 0.5, 1, 2, 4), (0, 100)),
    "joint_friction": _Axis("factor", (0, 0.5, 1, 2, 4, 8, 16), (0, 100)),
    "armature": _Axis("factor", (0.25, 0.5, 1, 2, 4, 8), (0.1, 100)),
    "strength": _Axis("factor", (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1), (0.05, 10)),
    "torsion": _Axis("factor", (0.01, 0.1, 0.5, 1, 2, 4, 8), (0.01, 100)),
    "encoder_offset": _Axis("rad", (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3), (0, 1)),
    "imu_tilt": _Axis("degrees", (0, 2, 5, 10, 15, 20, 30), (0, 45)),
    "gyro_bias": _Axis("rad/s", (0, 0.05, 0.1, 0.2, 0.5, 1, 2), (0, 10)),
}
_DEFAULT = ("friction", "payload", "latency", "pushes")


def read_sweeps(words: list[str]) -> dict[str, list[float]]:
    """The values to try, from words such as `friction` or `latency=0,0.02`. No words mean the first four."""
    sweeps = {}
    for word in words or _DEFAULT:
        ((names, listed),) = parse_words([word], "latency=0,0.02").items() if "=" in word else [(word, None)]
        for name in names.split(","):
            if name not in _AXES:
                raise unknown("sweep", name, _AXES)
            (low, high), unit = _AXES[name].limits, _AXES[name].unit
            try:
                values = [float(value) for value in (_AXES[name].values if listed is None else listed.split(","))]
            except ValueError:
                values = [math.nan]
            if len(values) > MAX_VALUES or not all(low <= value <= high for value in values):
                raise InputError(
                    f"the {name} sweep takes up to {MAX_VALUES} numbers from {low:g} to {high:g} ({unit}) with commas "
                    f"between them, not '{listed}'."
                )
            sweeps[name] = sorted(set(values))
    return sweeps


def _directions(robots: int) -> np.ndarray:
    """(robots, 2) unit vectors, evenly around the circle."""
    angle = 2 * np.pi * np.arange(robots) / robots
    return np.c_[np.cos(angle), np.sin(angle)]


def swept_variation(robot: Robot, name: str, values: list[float], robots: int, seed: int) -> Variation:
    """`robots` robots for each value. A sensor's error has the value's size, with signs that differ by robot."""
    variation, rng = Variation.nominal(robot, robots * len(values)), np.random.default_rng(seed)
    units = {
        "encoder_offset": rng.choice([-1.0, 1.0], (robots, len(robot.pose))),
        "gyro_bias": rng.choice([-1.0, 1.0], (robots, 3)),
        "imu_tilt": np.radians(_directions(robots)),
    }
    if name != "pushes":
        setting = np.kron(np.c_[values], units[name]) if name in units else np.repeat(values, robots).astype(float)
        setattr(variation, _AXES[name].field or name, setting)
    return variation


def _scales_nothing(robot: Robot, name: str) -> bool:
    """Whether the sweep is of a factor on something that this robot has none of."""
    model = robot.model
    twisting = [model.geom(geom).condim[0] > 3 for geoms in robot.foot_geoms for geom in geoms]
    own = {"damping": model.dof_damping, "joint_friction": model.dof_frictionloss, "armature": model.dof_armature}
    return not np.any((own | {"torsion": twisting}).get(name, True))


def sweep(policy: Policy, setup: Setup, name: str, values: list[float], robots: int, seed: int = 0) -> dict[str, Any]:
    """A row per value, each from `robots` robots under the same commands; the RMSE is of those that stayed up."""
    robot, count = setup.robot, robots * len(values)
    variation, everyone = swept_variation(robot, name, values, robots, seed), np.arange(count)
    env = Env.for_testing(setup, count, max_delay=float(variation.delay.max()))
    env.reset(everyone, variation=variation)

    # Each robot is pushed once, in its own direction and at its own moment of the stride.
    rng = np.random.default_rng(seed)
    moment = np.tile(np.rint((PUSH_AT + rng.random(robots) / robot.stride_frequency) / env.dt), len(values))
    kicks = np.kron(np.c_[values], _directions(robots))

    def push(step: int) -> None:
        env.push(everyone[moment == step], kicks[moment == step])

    commands = held(np.tile(walk_commands(setup, robots, seed), (len(values), 1)), SECONDS, env.dt)
    with env:
        run = follow(policy, env, commands, push if name == "pushes" else None)
    # A push is itself a velocity error, so what counts there is the last second: has the robot recovered?
    first = round((SECONDS - 1 if name == "pushes" else SETTLE) / run.dt)
    error = (run.velocity - run.command)[first:, :, :2] * commands[0, :, :2].any(axis=0)
    squared = (error**2).sum(axis=-1).mean(axis=0).reshape(-1, robots)
    rows = []
    for value, errors, fell in zip(values, squared, run.fallen[-1].reshape(-1, robots), strict=True):
        rmse = math.nan if fell.all() else math.sqrt(errors[~fell].mean())
        passes = bool(fell.mean() <= MAX_FALLS and rmse <= max_rmse(robot))
        rows.append({"value": value, "fall_rate": float(fell.mean()), "velocity_rmse": rmse, "passes": passes})
    return {
        "unit": _AXES[name].unit,
        "trained": _trained_range(robot, setup.settings.randomization, name),
        "robots": robots,
        "max_rmse": max_rmse(robot),
        "no_effect": _scales_nothing(robot, name),
        "rows": rows,
    }


def _trained_range(robot: Robot, drawn: RandomizationConfig, name: str) -> list[float] | None:
    widened = {"latency": delay_range(robot, drawn), "payload": payload_range(robot, drawn)}
    trained: Any = widened.get(name) or getattr(drawn, _AXES[name].field or name)  # a range, or the largest size
    return list(trained if np.ndim(trained) else (0.0, trained)) if drawn.enabled else None


def describe_sweeps(sweeps: dict[str, Any]) -> str:
    """A table per sweep, for a terminal."""
    lines = []
    for name, result in sweeps.items():
        trained = "; trained on {:g} to {:g}".format(*result["trained"]) if result["trained"] else ""
        rows = [["value", "falls", "velocity RMSE", ""]]
        for row in result["rows"]:
            rmse, falls = row["velocity_rmse"], miss_text(100 * row["fall_rate"], 100 * MAX_FALLS, 0)
            error = "-" if math.isnan(rmse) else f"{miss_text(rmse, result['max_rmse'], 3)} m/s"
            rows.append([f"{row['value']:g}", f"{falls}%", error, "" if row["passes"] else "fails"])
        lines += ["", f"{name} ({result['unit']}{trained})", table(rows)]
        if result["no_effect"]:
            lines.append("This robot's model has none, so the factor changes nothing.")
    return "\n".join(lines)


def plot_sweeps(sweeps: dict[str, Any], robot: Robot, file: Path) -> None:
    """Falls over tracking error, a column per sweep, with the failing values and the range of training marked."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    figure = Figure(figsize=(max(2.6 * len(sweeps), 5.5), 4.2), dpi=90, layout="constrained")
    panels = figure.subplots(2, len(sweeps), sharex="col", sharey="row", squeeze=False)
    fails: Any = {"color": "#d55e00", "marker": "X", "markersize": 8, "linestyle": ""}
    bound: Any = {"color": "#555555", "linestyle": "--", "linewidth": 1}
    for column, (name, result) in zip(panels.T, sweeps.items(), strict=True):
        values, falls, rmse = np.array([[r["value"], r["fall_rate"], r["velocity_rmse"]] for r in result["rows"]]).T
        for panel, y, limit in zip(column, (100 * falls, rmse), (100 * MAX_FALLS, max_rmse(robot)), strict=True):
            if result["trained"]:
                panel.axvspan(*result["trained"], color="#dcecdc")
            panel.axhline(limit, **bound)
            panel.plot(values, y, "o-", color="#0072b2", markersize=4)
            panel.plot(values[y > limit], y[y > limit], **fails)
        column[0].set(title=name, ylim=(-5, 105))
        column[1].set_xlabel(result["unit"])
        column[1].locator_params(axis="x", nbins=4)
    panels[0, 0].set_ylabel("robots that fell (%)")
    panels[1, 0].set_ylabel("velocity RMSE of\nthe others (m/s)")
    panels[1, 0].set_ylim(bottom=0)
    marks = [Line2D([], [], **fails), Line2D([], [], **bound), Patch(color="#dcecdc")]
    figure.legend(marks, ["fails", "limit of the walk test", "range of training"], loc="outside lower center", ncols=3)
    with buffered(file) as stream:
        figure.savefig(stream, format=file.suffix[1:])
