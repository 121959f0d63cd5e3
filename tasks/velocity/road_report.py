"""The road test's result, for a terminal."""

import math
from typing import Any

from ...core.text import number, printable, table
from ...diagnostics.shake import describe_shake
from ..misses import miss_text
from .clean import MAX_SHARE
from .commands import command_text
from .ground import crossing_text, describe_limits
from .margins import DELAYS, SEVERITIES
from .plants import PLANTS
from .road_test import is_roadworthy


def describe_road(result: dict[str, Any]) -> str:
    road = result["road"]
    shake = [f"  shake margin {printable(describe_shake(result))}"] if "shake_margin" in result else []
    limits = [f"  {line}" for line in describe_limits(result)]
    if road["skipped"]:
        return "\n".join([*shake, *limits, f"The road test was skipped, as {road['skipped']}."])
    lines = ["Road test: forward and sideways m/s and yaw rad/s achieved; * is off by more than 0.1 + 15%"]
    lines += [f"  {line}" for line in table([*_steady_rows(road["steady"]), *_plant_rows(road)]).splitlines()]
    latency, transfer, costs = result["latency_margin"], result["transfer_margin"], road["costs"]
    error, gentle, clean = road["steady_error"], road["gentle"], road["clean"]
    share = number(costs["peak_joint_speed_share"], ".0%")
    lines += [
        f"  worst steady error {number(error['linear'], '.2f')} m/s and {number(error['yaw'], '.2f')} rad/s",
        *shake,
        f"  latency margin {1000 * latency:.0f} ms{' or more' * int(latency >= DELAYS[-1])}",
        f"  transfer margin, a simulated proxy: {transfer:g}{' or more' * int(transfer >= SEVERITIES[-1])}",
        f"  at {costs['speed']:.2f} m/s: mechanical cost of transport {number(costs['cost_of_transport'], '.2f')}, "
        f"touchdown speed {_beside(gentle['touchdown_speed'], gentle['allowed'])} m/s "
        f"(at most {_beside(gentle['allowed'], gentle['touchdown_speed'])})",
        "  share of steps with more than feet on the ground {}, legs overlapping {}, a joint past its limit {}".format(
            *(f"{miss_text(100 * row['share'], 100 * MAX_SHARE, 1)}%" for row in clean.values())
        ),
        f"  peaks: torque {costs['peak_torque_share']:.0%} of its limit, joint speed {costs['peak_joint_speed']:.1f} "
        f"rad/s ({'the robot has no limit' if share == '-' else f'{share} of its limit'})",
        *(f"  {crossing_text(row)}" for row in road.get("ground", ())),
        *limits,
        "The policy is roadworthy." if is_roadworthy(result) else "The policy is not roadworthy:",
        *(f"  - {printable(failure)}" for failure in result["failures"]),
    ]
    failures = road["failures"]
    for failure, following in zip(failures, [*failures[1:], {}], strict=False):
        lines.append(f"  - {failure['plant']}: {printable(failure['message'])}")
        if failure["advice"] != following.get("advice"):
            lines.append(f"    Try: {failure['advice']}.")
    return "\n".join(lines)


def _beside(value: float | None, limit: float | None) -> str:
    """Two decimals, or as many as show on which side of the limit it is."""
    if value is None or limit is None or math.isnan(value + limit):
        return number(value, ".2f")
    return miss_text(value, (value + limit) / 2, 2)


def _steady_rows(rows: list[dict[str, Any]]) -> list[list[str]]:
    by_plant = [[row for row in rows if row["plant"] == plant] for plant in PLANTS]
    body = [[command_text(same[0]["command"]), *map(_achieved, same)] for same in zip(*by_plant, strict=True)]
    return [["command", *PLANTS], *body]


def _achieved(row: dict[str, Any]) -> str:
    pairs = zip(row["achieved"], row["error_over_bound"], strict=True)
    return "fell" if row["fell"] else " ".join(f"{value:+.2f}{'*' if share > 1 else ' '}" for value, share in pairs)


def _plant_rows(road: dict[str, Any]) -> list[list[str]]:
    push, changes, standing = road["push"], road["changes"].values(), road["standing"].values()
    pushes = [
        [
            f"push margin, {stance} (needs {_beside(push['required'], min(push[stance].values()))})",
            *(f"{m:.2f} m/s{' or more' * (m >= push['largest_tried'])}" for m in push[stance].values()),
        ]
        for stance in ("walking", "standing")
    ]
    return [
        ["falls in changes", *(f"{row['fell']} of {row['robots']}" for row in changes)],
        ["standing: feet lifted", *("fell" if row["fell"] else str(row["feet_lifted"]) for row in standing)],
        ["standing: drift", *("fell" if row["fell"] else f"{100 * row['drift']:.1f} cm" for row in standing)],
        *pushes,
    ]
