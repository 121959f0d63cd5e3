"""Where a policy fails: the walk test's physics, with one thing at a time made harder."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, unknown
from ...core.files import buffered
from ...robots import Robot
from ...tasks.environment import Env
from ...tasks.randomization import Variation
from ...tasks.rollout import Policy, follow, held
from ...tasks.settings import RandomizationConfig
from ...tasks.task import Setup
from ...tasks.velocity.walk_test import SETTLE, max_rmse, walk_commands

SECONDS, PUSH_AT = 4.0, 1.5
MAX_VALUES = 32
_MAX_FALLS = 0.05


@dataclass(frozen=True)
class _Axis:
    unit: str
    values: tuple[float, ...]
    limits: tuple[float, float]


_AXES = {
    "friction": _Axis("coefficient", (0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.2), (0.01, 10)),
    "payload": _Axis("share of the robot's mass", (0, 0.25, 0.5, 0.75, 1, 1.5, 2), (0, 10)),
    "latency": _Axis("s", (0, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1), (0, 0.2)),
    "pushes": _Axis("m/s", (0, 0.5, 1, 1.5, 2, 2.5, 3), (0, 20)),
}


def read_sweeps(words: list[str]) -> dict[str, list[float]]:
    """The values to try, from words such as `friction` or `latency=0,0.02`. No words mean every sweep."""
    sweeps = {}
    for word in words or _AXES:
        names, equals, listed = word.partition("=")
        for name in names.split(","):
            if name not in _AXES:
                raise unknown("sweep", name, _AXES)
            (low, high), unit = _AXES[name].limits, _AXES[name].unit
            try:
                values = [float(value) for value in (listed.split(",") if equals else _AXES[name].values)]
            except ValueError:
                values = [math.nan]
            if len(values) > MAX_VALUES or not all(low <= value <= high for value in values):
                raise InputError(
                    f"the {name} sweep takes up to {MAX_VALUES} numbers from {low:g} to {high:g} ({unit}) with commas "
                    f"between them, not '{listed}'."
                )
            sweeps[name] = sorted(set(values))
    return sweeps


def sweep(policy: Policy, setup: Setup, name: str, values: list[float], robots: int, seed: int = 0) -> dict[str, Any]:
    """A row per value, each from `robots` robots under the same commands; the RMSE is of those that stayed up."""
    robot, count, setting = setup.robot, robots * len(values), np.repeat(values, robots)
    variation, everyone = Variation.nominal(robot, count), np.arange(count)
    if field := {"friction": "friction", "payload": "payload", "latency": "delay"}.get(name):
        setattr(variation, field, setting)
    env = Env.for_testing(setup, count, max_delay=float(variation.delay.max()))
    env.stand(everyone, variation)

    # Each robot is pushed once, in its own direction and at its own moment of the stride.
    rng = np.random.default_rng(seed)
    angle = np.tile(2 * np.pi * np.arange(robots) / robots, len(values))
    moment = np.tile(np.rint((PUSH_AT + rng.random(robots) / robot.stride_frequency) / env.dt), len(values))
    kicks = setting[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)

    def push(step: int) -> None:
        env.push(everyone[moment == step], kicks[moment == step])

    commands = held(np.tile(walk_commands(robot, robots, seed), (len(values), 1)), SECONDS, env.dt)
    with env:
        run = follow(policy, env, commands, push if name == "pushes" else None)
    # A push is itself a velocity error, so what counts there is the last second: has the robot recovered?
    first = round((SECONDS - 1 if name == "pushes" else SETTLE) / run.dt)
    squared = ((run.velocity - run.command)[first:, :, :2] ** 2).sum(axis=-1).mean(axis=0).reshape(-1, robots)
    rows = []
    for value, errors, fell in zip(values, squared, run.fallen[-1].reshape(-1, robots), strict=True):
        rmse = math.nan if fell.all() else math.sqrt(errors[~fell].mean())
        passes = bool(fell.mean() <= _MAX_FALLS and rmse <= max_rmse(robot))
        rows.append({"value": value, "fall_rate": float(fell.mean()), "velocity_rmse": rmse, "passes": passes})
    return {
        "unit": _AXES[name].unit,
        "trained": _trained_range(setup.settings.randomization, name),
        "robots": robots,
        "rows": rows,
    }


def _trained_range(drawn: RandomizationConfig, name: str) -> list[float] | None:
    ranges = {"friction": drawn.friction, "payload": drawn.payload, "latency": drawn.delay}
    return list(ranges.get(name, (0.0, drawn.push_speed))) if drawn.enabled else None


def describe_sweeps(sweeps: dict[str, Any]) -> str:
    """A table per sweep, for a terminal."""
    lines = []
    for name, result in sweeps.items():
        trained = "; trained on {:g} to {:g}".format(*result["trained"]) if result["trained"] else ""
        lines += ["", f"{name} ({result['unit']}{trained})", "     value  falls  velocity RMSE"]
        for row in result["rows"]:
            rmse = "-" if math.isnan(row["velocity_rmse"]) else f"{row['velocity_rmse']:.3f} m/s"
            lines.append(
                f"{row['value']:>10g}  {row['fall_rate']:>5.0%}  {rmse:>13}{'' if row['passes'] else '  fails'}"
            )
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
        for panel, y, limit in zip(column, (100 * falls, rmse), (100 * _MAX_FALLS, max_rmse(robot)), strict=True):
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
