"""Is a policy fit to try on a robot? docs/evaluating.md has the definition."""

from functools import partial
from typing import Any

import numpy as np

from ..misses import miss_text, missed
from ..rollout import Policy
from ..side_by_side import Job, SideBySide
from ..task import Setup
from . import road_trials as trials
from .commands import AXES, command_text, cruise_command, steady_commands, trained_bounds, trained_to_stand
from .gait_costs import gait_costs
from .margins import latency_margin, push_levels, push_margins, required_push, transfer_margin
from .plants import PLANTS

_ADVICE = {
    "steady": "train for longer, raise task.rewards.track_linear or track_yaw, or narrow the ranges of task.commands",
    "changes": "shorten task.commands.hold and raise task.commands.standing, for more starts and stops in training",
    "standing": "raise task.commands.standing, and train for longer",
    "push": "raise task.randomization.push_speed, shorten task.randomization.push_every, and train for longer",
}
_NEVER_STOOD = "let it stop in training, by task.commands.standing above 0 or by a clip that stands"
_PLANT_ADVICE = {
    "loose": "train for longer, with task.randomization.damping and joint_friction from 0, and delay past 0.03",
    "laden": "train for longer, or widen task.randomization.payload, friction, encoder_offset and imu_tilt",
}


def after_walk_test(walked: dict[str, Any], policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
    """The walk test's result with the road test's, which is skipped for a policy that does not walk."""
    return walked | (road_test(policy, setup, seed) if walked["walks"] else not_tested("the policy does not walk"))


def road_test(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
    """`roadworthy`, `push_margin` in m/s (the plants' least), `latency_margin` in s, `transfer_margin` and `road`."""
    robot, bounds = setup.robot, trained_bounds(setup)
    commands, cruise = steady_commands(bounds), cruise_command(bounds)
    parts = {
        "steady": Job(partial(trials.drive_steady, commands=commands, seed=seed), cost=1.5),
        "changes": Job(partial(trials.drive_changes, bounds=bounds, seed=seed), cost=5),
        "standing": Job(partial(trials.drive_standing, bounds=bounds, seed=seed), cost=1),
        "push": Job(partial(push_margins, command=cruise, seed=seed), cost=3),
        "costs": Job(partial(gait_costs, bounds=bounds), cost=0.3),
        "latency": Job(partial(latency_margin, commands=commands), cost=2),
        "transfer": Job(partial(transfer_margin, commands=commands), cost=2.5),
    }
    with SideBySide(policy, setup, parts) as running:
        found = {name: running[name] for name in parts}
    road: dict[str, Any] = {
        "skipped": None,
        "ranges": dict(zip(AXES, bounds.T.tolist(), strict=True)),
        "trained_to_stand": trained_to_stand(setup),
        "steady": trials.read_steady(found["steady"], robot.free_axes),
        "changes": trials.read_changes(found["changes"]),
        "standing": trials.read_standing(found["standing"]),
        "push": {
            "margins": found["push"],
            "required": required_push(robot),
            "largest_tried": float(push_levels(robot)[-1]),
            "speed": float(cruise[0]),
        },
        "costs": found["costs"],
    }
    road["failures"] = road_failures(road)
    return {
        "roadworthy": not road["failures"],
        "push_margin": min(road["push"]["margins"].values()),
        "latency_margin": found["latency"],
        "transfer_margin": found["transfer"],
        "road": road,
    }


def is_roadworthy(result: dict[str, Any]) -> bool:
    """Whether it passed the road test, and a user's subclass of the task has added no `failures` of its own."""
    return result["roadworthy"] and not result["failures"]


def not_tested(reason: str) -> dict[str, Any]:
    """In place of `road_test`'s result."""
    road = {"skipped": reason, "failures": []}
    return {"roadworthy": False, "push_margin": None, "latency_margin": None, "transfer_margin": None, "road": road}


def road_failures(road: dict[str, Any]) -> list[dict[str, str]]:
    """Each `condition` that a `plant` misses, with a `message` and `advice`."""
    failures = []
    for condition, check in {"steady": _steady, "changes": _changes, "standing": _standing, "push": _push}.items():
        messages = {plant: check(road[condition], plant) for plant in PLANTS}
        for plant, message in messages.items():
            # What the nominal robot can do and another cannot is a matter of randomisation.
            advice = _ADVICE[condition] if messages["nominal"] or condition == "push" else _PLANT_ADVICE.get(plant)
            if condition in ("changes", "standing") and not road["trained_to_stand"]:
                advice = _NEVER_STOOD
            if message:
                failures.append({"condition": condition, "plant": plant, "message": message, "advice": advice})
    return failures


def _steady(rows: list[trials.Row], plant: str) -> str | None:
    rows = [row for row in rows if row["plant"] == plant]
    if not (failed := [row for row in rows if not row["passes"]]):
        return None
    worst = max(failed, key=lambda row: (row["fell"], max(row["error_over_bound"])))
    axis = int(np.argmax(worst["error_over_bound"]))
    wanted, made = worst["command"][axis], worst["achieved"][axis]
    edge = wanted + np.sign(made - wanted) * trials.steady_bound(wanted)
    outcome = "it fell" if worst["fell"] else f"it made {AXES[axis]} {'+' * (made >= 0)}{miss_text(made, edge, 2)}"
    return f"{len(failed)} of {len(rows)} steady commands are missed; told {command_text(worst['command'])}, {outcome}"


def _changes(plants: dict[str, trials.Row], plant: str) -> str | None:
    if not (row := plants[plant])["fell"]:
        return None
    change = max(row["after"], key=row["after"].get)
    return f"{row['fell']} of {row['robots']} robots fell when the command changed, most from {change}"


def _standing(plants: dict[str, trials.Row], plant: str) -> str | None:
    row = plants[plant]
    drift = miss_text(100 * row["drift"], 100 * trials.MAX_DRIFT, 1)
    faults = {
        "falls": row["fell"],
        f"lifts {row['feet_lifted']} of its feet": row["feet_lifted"],
        f"drifts {drift} cm in {trials.STAND_SECONDS:g} s": row["drift"] >= trials.MAX_DRIFT,
    }
    found = [fault for fault, present in faults.items() if present]
    return f"told to stand, it {' and '.join(found)}" if found else None


def _push(push: dict[str, Any], plant: str) -> str | None:
    margin, required = push["margins"][plant], push["required"]
    return f"the push margin is {missed(margin, required, 2, ' m/s')}" if margin < required else None
