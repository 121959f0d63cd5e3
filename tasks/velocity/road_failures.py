"""The road test's conditions: from its figures to each miss, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...diagnostics.shake import describe_shake
from ..misses import miss_text, missed
from ..task import Setup
from . import clean
from . import road_trials as trials
from .advice import road_advice
from .commands import AXES, command_text
from .gait_costs import MAX_NEAR_LIMIT
from .ground import NEEDED, crossing_text
from .plants import PLANTS

CALM_MARGIN = 0.04  # the least shake margin, s

Misses = Iterator[tuple[str, str, str]]  # the plant, the fault as `road_advice` knows it, and the message


def road_failures(road: dict[str, Any], setup: Setup) -> list[dict[str, str]]:
    """Each `condition` of `road` that a `plant` misses, with a `message` and `advice`."""
    failures = []
    for condition, check in CONDITIONS.items():
        misses = list(check(road[condition])) if road.get(condition) else []
        nominal_passes = all(plant != "nominal" for plant, _, _ in misses)
        for plant, fault, message in misses:
            advice = road_advice(setup, fault, plant if nominal_passes else None)
            failures.append({"condition": condition, "plant": plant, "message": message, "advice": advice})
    return failures


def _steady(all_rows: list[trials.Row]) -> Misses:
    for plant in PLANTS:
        rows = [row for row in all_rows if row["plant"] == plant]
        if not (failed := [row for row in rows if not row["passes"]]):
            continue
        worst = max(failed, key=lambda row: (row["fell"], max(row["error_over_bound"])))
        axis = int(np.argmax(worst["error_over_bound"]))
        wanted, made = worst["command"][axis], worst["achieved"][axis]
        edge = wanted + np.sign(made - wanted) * trials.steady_bound(wanted)
        outcome = "fell" if worst["fell"] else f"made {AXES[axis]} {'+' * (made >= 0)}{miss_text(made, edge, 2)}"
        told = command_text(worst["command"])
        yield plant, "steady", f"{len(failed)} of {len(rows)} steady commands are missed; told {told}, it {outcome}"


def _changes(plants: dict[str, trials.Row]) -> Misses:
    for plant, row in plants.items():
        if row["fell"]:
            change, count = max(row["after"], key=row["after"].get), f"{row['fell']} of {row['robots']}"
            yield plant, "changes", f"{count} robots fell when the command changed, most from {change}"


def _standing(plants: dict[str, trials.Row]) -> Misses:
    for plant, row in plants.items():
        drift = miss_text(100 * row["drift"], 100 * trials.MAX_DRIFT, 1)
        faults = {
            "falls": row["fell"],
            f"lifts {row['feet_lifted']} of its feet": row["feet_lifted"],
            f"drifts {drift} cm in {trials.STAND_SECONDS:g} s": row["drift"] >= trials.MAX_DRIFT,
        }
        if found := [fault for fault, present in faults.items() if present]:
            yield plant, "standing", f"told to stand, it {' and '.join(found)}"


def _push(push: dict[str, Any]) -> Misses:
    for plant, margin in push["margins"].items():
        if margin < push["required"]:
            stance = "walking" if push["walking"][plant] == margin else "standing"
            yield (
                plant,
                f"{stance} push",
                f"the push margin, {stance}, is {missed(margin, push['required'], 2, ' m/s')}",
            )


def _clean(faults: dict[str, trials.Row]) -> Misses:
    words = {
        "ground": ("touching", "more than the feet touch the ground"),
        "legs": ("crossing", f"two legs overlap by over {1000 * clean.MAX_OVERLAP:g} mm"),
        "joints": ("past limits", f"a joint is over {clean.MAX_PAST_LIMIT:g} rad past its limit"),
    }
    for name, (fault, what) in words.items():
        if (row := faults[name])["share"] > clean.MAX_SHARE:
            share = missed(100 * row["share"], 100 * clean.MAX_SHARE, 0, "%")
            yield "nominal", fault, f"the share of steps in which {what} is {share}; mostly {row['worst']}"


def _gentle(row: trials.Row) -> Misses:
    if (speed := row["touchdown_speed"]) > row["allowed"]:  # NaN is for no touchdown
        yield "nominal", "touchdown", f"the feet's speed at touchdown is {missed(speed, row['allowed'], 2, ' m/s')}"
    if row["near_limit"] > MAX_NEAR_LIMIT:
        share = missed(100 * row["near_limit"], 100 * MAX_NEAR_LIMIT, 0, "%")
        yield "nominal", "motors", f"the share of time that {row['joint']} is near its {row['limit']} limit is {share}"


def _calm(shake: trials.Row) -> Misses:
    if shake["shake_margin"] is not None and shake["shake_margin"] < CALM_MARGIN:
        yield "nominal", "shaking", f"the shake margin is under {1000 * CALM_MARGIN:g} ms: {describe_shake(shake)}"


def _ground(rows: list[trials.Row]) -> Misses:
    return (("nominal", "ground", f"only {crossing_text(row)}") for row in rows if row["crossed"] < NEEDED)


# Each reads the entry of `road` that has its name.
CONDITIONS = {
    "steady": _steady,
    "changes": _changes,
    "standing": _standing,
    "push": _push,
    "clean": _clean,
    "gentle": _gentle,
    "calm": _calm,
    "ground": _ground,
}
