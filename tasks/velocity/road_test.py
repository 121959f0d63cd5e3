"""Is a policy fit to try on a robot? docs/evaluating.md has the definition."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from ..rollout import Policy
from ..shake import measure_shake
from ..side_by_side import Job, SideBySide
from ..task import Setup
from . import road_trials as trials
from .clean import read_clean
from .commands import AXES, cruise_command, steady_commands, trained_bounds, trained_to_stand
from .gait_costs import gait_costs
from .ground import LIMITS, ground_jobs
from .margins import latency_margin, push_levels, push_margins, required_push, transfer_margin
from .plants import PLANTS
from .road_failures import road_failures
from .walk_test import takes_steps

MARGINS = ("latency", "transfer", *LIMITS.values())  # the trials that decide nothing


def after_walk_test(walked: dict[str, Any], policy: Policy, setup: Setup, seed: int = 0) -> dict[str, Any]:
    """The walk test's result with the road test's, which is skipped for a policy that does not walk.

    The shake margin is measured in either case, and so is the highest step of a run on terrain that takes steps.
    """
    if walked["walks"]:
        return walked | road_test(policy, setup, seed)
    reason = f"the policy does not {'drive' if setup.robot.rolls else 'walk'}"
    result = walked | not_tested(reason) | measure_shake(policy, setup).figures()
    if climbing := ground_jobs(setup, seed).get(LIMITS["stairs"]):
        result |= climbing.run(policy, setup) if takes_steps(walked) else {LIMITS["stairs"]: None}
    return result


def road_test(policy: Policy, setup: Setup, seed: int = 0, skip: Collection[str] = ()) -> dict[str, Any]:
    """`roadworthy`, `push_margin` in m/s (the least), `latency_margin` in s, `transfer_margin`, `shake_*` and `road`.

    The trials named in `skip` are left out. With `MARGINS` the verdict is the same; without any other it is False, and
    `road["failures"]` has the misses of the rest.
    """
    bounds = trained_bounds(setup)
    commands = steady_commands(bounds)
    jobs = {  # each gives its entries of `road`
        "steady": Job(partial(_steady, commands=commands, seed=seed), cost=1.5),
        "changes": Job(partial(_changes, bounds=bounds, seed=seed), cost=5),
        "standing": Job(partial(_standing, bounds=bounds, seed=seed), cost=1),
        "push": Job(partial(_push, command=cruise_command(bounds), seed=seed), cost=3.5),
        "gentle": Job(partial(gait_costs, bounds=bounds), cost=0.3),
        "calm": Job(lambda p, s: {"calm": measure_shake(p, s).figures()}, cost=0.2),
        "latency": Job(lambda p, s: {"latency": latency_margin(p, s, commands)}, cost=1.5),
        "transfer": Job(lambda p, s: {"transfer": transfer_margin(p, s, commands)}, cost=1.5),
        **ground_jobs(setup, seed),
    }
    road: dict[str, Any] = {
        "skipped": None,
        "ranges": dict(zip(AXES, bounds.T.tolist(), strict=True)),
        "trained_to_stand": trained_to_stand(setup),
    }
    jobs = {name: job for name, job in jobs.items() if name not in skip}
    with SideBySide(policy, setup, jobs) as running:
        for name in jobs:
            road |= running[name]
    road["failures"] = road_failures(road, setup)
    return {
        "roadworthy": not road["failures"] and set(skip) <= set(MARGINS),
        "push_margin": min(road["push"]["margins"].values()) if "push" in road else None,
        **{f"{name}_margin": road.pop(name, None) for name in ("latency", "transfer")},
        **{key: road.pop(key) for key in LIMITS.values() if key in road},
        **road.get("calm", {}),
        "road": road,
    }


def _steady(policy: Policy, setup: Setup, commands: np.ndarray, seed: int) -> dict[str, Any]:
    run, nominal = trials.drive_steady(policy, setup, commands, seed), slice(len(commands))
    rows = trials.read_steady(run, setup.robot.free_axes)
    return {
        "steady": rows,
        "steady_error": trials.worst_errors(rows, setup.robot.free_axes),
        "clean": read_clean(setup.robot, run.qpos[:, nominal][~run.fallen[:, nominal]]),
    }


def _changes(policy: Policy, setup: Setup, bounds: np.ndarray, seed: int) -> dict[str, Any]:
    return {"changes": trials.read_changes(trials.drive_changes(policy, setup, bounds, seed))}


def _standing(policy: Policy, setup: Setup, bounds: np.ndarray, seed: int) -> dict[str, Any]:
    return {"standing": trials.read_standing(trials.drive_standing(policy, setup, bounds, seed))}


def _push(policy: Policy, setup: Setup, command: np.ndarray, seed: int) -> dict[str, Any]:
    walking, standing = push_margins(policy, setup, np.array([command, np.zeros(3)]), seed)
    push = {
        "margins": {plant: min(walking[plant], standing[plant]) for plant in PLANTS},
        "walking": walking,
        "standing": standing,
        "required": required_push(setup.robot),
        "largest_tried": float(push_levels(setup.robot)[-1]),
        "speed": float(command[0]),
    }
    return {"push": push}


def is_roadworthy(result: dict[str, Any]) -> bool:
    """Whether it passed the road test, and a user's subclass of the task has added no `failures` of its own."""
    return result["roadworthy"] and not result["failures"]


def not_tested(reason: str) -> dict[str, Any]:
    """In place of `road_test`'s result."""
    road = {"skipped": reason, "failures": []}
    return {"roadworthy": False, "push_margin": None, "latency_margin": None, "transfer_margin": None, "road": road}
