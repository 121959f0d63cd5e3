"""A run's checkpoints in order, with the health of each."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.text import gap_text, number, printable, table
from ...tasks.shake import ShakeMeter
from ...tasks.state import STANDING_COMMAND
from ...tasks.task import Result, Task
from ..evaluation.policy import tested_policy
from ..probes import make_probe, make_tracker
from ..run import Checkpoint, Run
from .shaking import describe_details, shake_details


def examine(run: Run, checkpoint: Checkpoint, seed: int, test: bool, meter: ShakeMeter) -> Result:
    """The task's figures of one checkpoint, and its ranks and feature health. Its `verdict` is None if not tested."""
    actor = run.actor(checkpoint)
    figures, motion = run.task.examine(policy := tested_policy(actor, run.config.ppo), run.setup(), seed)
    moving = ~motion.fallen
    if motion.command.shape[-1]:
        moving &= np.linalg.norm(motion.command, axis=-1) > STANDING_COMMAND
    tracker = make_tracker(run.layout, run.robot.foot_names, seed)
    rows = motion.obs if motion.memory is None else np.concatenate([motion.obs, motion.memory], 2)
    tracker.record(*map(torch.from_numpy, (rows, motion.contact, moving)))
    found = tracker.measure(make_probe(actor))
    row = {"iteration": checkpoint["learner"]["iteration"], **figures, "verdict": None}
    row |= meter.measure(policy).figures()
    if verdict := run.tested(checkpoint, seed) if test else run.verdict(checkpoint, seed):
        row |= verdict.figures | {"verdict": {key: getattr(verdict, key) for key in ("passed", "text", "failures")}}
    return row | {"diagnostics": found.scalars, "messages": found.messages}


def diagnose_run(run: Run, which: str | None, seed: int, plot: Path | None = None) -> dict[str, Any]:
    """All checkpoints, best first, or only `which`. Each meets the same commands, and the finalists are tested.

    `shake` has the details of the first one's shake margin, whose eigenvalues are drawn into `plot`.
    """
    with ShakeMeter(run.setup()) as meter:
        if which is not None or not run.checkpoints():
            rows = [examine(run, state := run.checkpoint(which), seed, True, meter)]
        else:
            finalists, states = run.finalists(seed), run.readable_checkpoints(warn=False)
            rows = [examine(run, each, seed, each["learner"]["iteration"] in finalists, meter) for each in states]
            state = run.checkpoint(best := run.best_iteration(seed))
            rows = sorted(run.task.rank(rows), key=lambda row: row["iteration"] != best)  # only a finalist comes first
        shake = shake_details(meter.measure(tested_policy(run.actor(state), run.config.ppo)), plot)
    first = rows[0]
    shake |= {key: first[key] for key in shake.keys() & first.keys()}  # the test simulates a policy that never rests
    recommended = first["iteration"] if first.get("walks") or first["verdict"]["passed"] else None
    rule = f"{run.task.ranking_rule} Ranks are shown and decide nothing."
    facts = {"run": str(run.folder), "seed": seed, "rule": rule}
    return facts | {"recommended": recommended, "checkpoints": rows, "shake": shake}


def _health_cells(row: Result) -> dict[str, str]:
    scalars, margin = row["diagnostics"], row["shake_margin"]
    return {
        "shake, ms": number(margin and 1000 * margin, ".0f"),
        "moving gap (95% interval)": gap_text(scalars, "rank_moving/"),
        "legs' gap": number(scalars.get("rank_moving/legs_gap"), "+.2f"),
        "feature rank": number(scalars.get("features/actor_rank"), ".1f"),
        "dormant": number(scalars.get("features/actor_dormant"), ".0%"),
    }


def describe_run(result: dict[str, Any], task: type[Task], trust: bool) -> str:
    """The result of `diagnose_run`, for a terminal."""
    rows = result["checkpoints"]
    first, several = rows[0], len(rows) > 1
    name, verdict = f"Iteration {first['iteration']}", first["verdict"]
    cells = [{"iteration": str(row["iteration"]), **task.table_cells(row), **_health_cells(row)} for row in rows]
    lines = [table([list(cells[0]), *(list(row.values()) for row in cells)]), "", *([result["rule"]] * several)]
    lines += [f"{name}: {printable(message)}" for message in first["messages"]]
    lines.append(f"{name}{' comes first, and' * several} {verdict['text']}{':' if verdict['failures'] else '.'}")
    lines += [f"  - {printable(failure)}" for failure in verdict["failures"]]
    lines += describe_details(result["shake"])
    if several and result["recommended"] is not None:
        command = f"gaitscope eval {shlex.quote(result['run'])} --checkpoint {first['iteration']}"
        lines.append("Picking the best flatters its figures, so confirm them with another seed:")
        lines.append(f"  {command} --seed {result['seed'] + 1}{' --trust' * trust}")
    return "\n".join(lines)
