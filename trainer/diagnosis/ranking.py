"""Which checkpoint of a run to deploy, with the health of each."""

import math
import shlex
from typing import Any

import numpy as np
import torch

from ...core.text import gap_text, number, printable, table
from ...diagnostics import rsl_rl_probe
from ...policies import TorchPolicy
from ...tasks.jitter import NO_JITTER
from ...tasks.state import STANDING_COMMAND
from ...tasks.task import Result
from ...tasks.velocity.config import TaskConfig
from ...tasks.velocity.ranking import tapered_jitter
from ...tasks.velocity.road_test import after_walk_test, not_tested
from ...tasks.velocity.walk_test import evaluate, settle_steps
from ..health import make_tracker
from ..store.run import Run

_ROAD_KEYS = ("roadworthy", "push_margin", "latency_margin", "transfer_margin", "road")


def examine(run: Run, checkpoint: dict[str, Any], seed: int, finalist: bool = True) -> Result:
    """The evaluation of one checkpoint, with its ranks and feature health on the states of the walk test."""
    actor, setup = run.actor(checkpoint), run.setup()
    result, walk = evaluate(policy := TorchPolicy(actor), setup, seed)
    if finalist:
        road = (
            run.verdict(checkpoint, seed) or run.record(checkpoint, after_walk_test(result, policy, setup, seed), seed)
        ).figures
    else:
        road = not_tested("it is no finalist") | {"roadworthy": None}
    settled = slice(settle_steps(run.robot, walk.dt), None)
    moving = ~walk.fallen & (np.linalg.norm(walk.command, axis=-1) > STANDING_COMMAND)
    tracker = make_tracker(run.layout, run.robot.foot_names, seed)
    tracker.record(*(torch.from_numpy(values[settled]) for values in (walk.obs, walk.contact, moving)))
    found = tracker.measure(rsl_rl_probe(actor))
    row = {"iteration": checkpoint["learner"]["iteration"], **result, **{key: road[key] for key in _ROAD_KEYS}}
    return row | {"diagnostics": found.scalars, "messages": found.messages}


def diagnose_run(run: Run, which: str | None, seed: int) -> dict[str, Any]:
    """All checkpoints in order, or only `which`. Each meets the same commands."""
    one = [run.checkpoint(which)] if which is not None or not run.checkpoints() else None
    if not isinstance(run.config.task, TaskConfig):
        rule, rows = (
            run.task.ranking_rule,
            run.task.rank([run.tested(state, seed).figures for state in one or run.readable_checkpoints()]),
        )
        good = not rows[0]["failures"]
    else:
        chosen = set() if one else run.finalists(seed)
        states = one or run.readable_checkpoints(warn=False)
        rows = [examine(run, state, seed, bool(one) or state["learner"]["iteration"] in chosen) for state in states]
        rule, rows = f"{run.task.ranking_rule} Ranks are shown and decide nothing.", run.task.rank(rows)
        good = rows[0]["walks"] or rows[0]["roadworthy"]
    recommended = rows[0]["iteration"] if good else None
    return {"run": str(run.folder), "seed": seed, "rule": rule, "recommended": recommended, "checkpoints": rows}


def _walking_cells(row: Result) -> dict[str, str]:
    scalars = row["diagnostics"]
    legs = [value for tag, value in scalars.items() if tag.startswith("rank_leg/") and tag.endswith("_gap")]
    return {
        "roadworthy": {True: "yes", False: "no", None: "-"}[row["roadworthy"]],
        "push m/s": number(row["push_margin"], ".2f"),
        "transfer": number(row.get("transfer_margin"), ".2f"),
        "walks": "yes" if row["walks"] else "no",
        "RMSE m/s": number(row["velocity_rmse"], ".3f"),
        "falls": number(row["fall_rate"], ".0%"),
        "jitter": number(tapered_jitter(row), ".2g"),
        "gap (95% interval)": gap_text(scalars, "rank/"),
        "legs' gap": number(np.array(legs or math.nan, float).mean(), "+.2f"),
        "feature rank": number(scalars.get("features/actor_rank"), ".1f"),
        "dormant": number(scalars.get("features/actor_dormant"), ".0%"),
    }


def _task_cells(row: Result) -> dict[str, str]:
    return {"passes": "no" if row["failures"] else "yes", "success": number(row.get("success_rate"), ".0%")}


def describe_run(result: dict[str, Any], trust: bool) -> str:
    """The result of `diagnose_run`, for a terminal."""
    rows = result["checkpoints"]
    first, several = rows[0], len(rows) > 1
    name, walking = f"Iteration {first['iteration']}", "diagnostics" in first
    cells = [{"iteration": str(row["iteration"])} | (_walking_cells if walking else _task_cells)(row) for row in rows]
    lines = [table([list(cells[0]), *(list(row.values()) for row in cells)]), "", *([result["rule"]] * several)]
    lines += [f"{name}: {printable(message)}" for message in first.get("messages", [])]
    lines += [NO_JITTER] * (walking and math.isnan(first["jitter"]))
    if result["recommended"] is None:
        lines.append(f"{('None walks. ' if walking else 'None passes. ') * several}{name} fails because:")
        return "\n".join([*lines, *(f"  - {printable(failure)}" for failure in first["failures"])])
    if walking and (missed := first["road"]["failures"]):
        lines += [f"{name} is not roadworthy:", *(f"  - {each['plant']}: {each['message']}" for each in missed)]
    if several:
        command = f"gaitscope eval {shlex.quote(result['run'])} --checkpoint {first['iteration']}"
        lines.append(
            f"{name} comes first. Picking the best flatters its figures, so confirm them with another seed:\n"
            f"  {command} --seed {result['seed'] + 1}{' --trust' * trust}"
        )
    return "\n".join(lines).rstrip()
