"""Which checkpoint of a run to deploy."""

import math
import shlex
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...core.errors import InputError
from ...core.streams import unfiltered
from ...core.text import gap_text, number, printable, table
from ...diagnostics import rsl_rl_probe
from ...policies import TorchPolicy
from ...tasks.jitter import NO_JITTER
from ...tasks.state import STANDING_COMMAND
from ...tasks.velocity.walk_test import SETTLE, evaluate
from ..health import make_tracker
from ..store.checkpoints import Damaged, read_checkpoint
from ..store.run import Run

TRACKING_TIE = 0.1
RULE = (
    f"Checkpoints that walk come first. Those within {TRACKING_TIE:.0%} of their lowest velocity RMSE are ordered by "
    "tapered jitter, and the others follow by RMSE. Those that do not walk come last, by falls and then RMSE. "
    "Ranks are shown and decide nothing."
)

Row = dict[str, Any]


def examine(run: Run, checkpoint: dict[str, Any], seed: int) -> Row:
    """The evaluation of one checkpoint, with its ranks and feature health on the states of the walk test."""
    actor = run.actor(checkpoint)
    result, walk = evaluate(TorchPolicy(actor), run.setup(), seed)
    settled = slice(round(SETTLE / walk.dt), None)
    moving = ~walk.fallen & (np.linalg.norm(walk.command, axis=-1) > STANDING_COMMAND)
    tracker = make_tracker(run.layout, run.robot.foot_names, seed)
    tracker.record(*(torch.from_numpy(values[settled]) for values in (walk.obs, walk.contact, moving)))
    found = tracker.measure(rsl_rl_probe(actor))
    iteration = checkpoint["learner"]["iteration"]
    return {"iteration": iteration, **result, "diagnostics": found.scalars, "messages": found.messages}


def _jitter(row: Row) -> float:
    """The tapered figure: on a smooth gait the plain one is mostly the window's leakage."""
    return row.get("smoothness", {}).get("jitter/joint_hann", row["jitter"])


def in_order(rows: list[Row]) -> list[Row]:
    """By `RULE`, best first. Of equals, the later."""

    def finite(value: float) -> float:
        return value if math.isfinite(value) else math.inf

    best = min((row["velocity_rmse"] for row in rows if row["walks"]), default=math.inf)

    def key(row: Row) -> tuple[float, ...]:
        rmse = finite(row["velocity_rmse"])
        if not row["walks"]:
            return 2, row["fall_rate"], rmse, -row["iteration"]
        if rmse <= (1 + TRACKING_TIE) * best:
            return 0, finite(_jitter(row)), rmse, -row["iteration"]
        return 1, rmse, finite(_jitter(row)), -row["iteration"]

    return sorted(rows, key=key)


def diagnose_run(run: Run, which: str | None, seed: int) -> dict[str, Any]:
    """All checkpoints in order, or only `which`. Each meets the same commands."""
    if (name := run.config.task.name) != "velocity":
        raise InputError(
            f"checkpoints are ranked by the walk test, which the task '{name}' lacks; use `gaitscope eval`."
        )
    states = [run.checkpoint(which)] if which is not None or not run.checkpoints() else _readable(run)
    if not (rows := in_order([examine(run, state, seed) for state in states])):
        raise InputError(f"no checkpoint in {run.checkpoint_folder} can be read; restore one from a backup.")
    chosen = rows[0]["iteration"] if rows[0]["walks"] else None
    return {"run": str(run.folder), "seed": seed, "rule": RULE, "recommended": chosen, "checkpoints": rows}


def _readable(run: Run) -> Iterator[dict[str, Any]]:
    files = list(run.checkpoints().values())
    for count, file in enumerate(files, 1):
        if (terminal := unfiltered(sys.stderr)).isatty():
            print(f"Testing checkpoint {count} of {len(files)}", end="\r", file=terminal, flush=True)
        try:
            yield read_checkpoint(file)
        except Damaged as error:
            print(f"warning: {error} It is left out.", file=sys.stderr)


def describe_run(result: dict[str, Any], trust: bool) -> str:
    """The result of `diagnose_run`, for a terminal."""
    rows = result["checkpoints"]
    header = ["iteration", "walks", "RMSE m/s", "falls", "jitter", "gap (95% interval)", "feature rank", "dormant"]
    cells = [
        [
            *(str(row["iteration"]), "yes" if row["walks"] else "no", number(row["velocity_rmse"], ".3f")),
            *(number(row["fall_rate"], ".0%"), number(_jitter(row), ".2g"), gap_text(row["diagnostics"], "rank/")),
            number(row["diagnostics"].get("features/actor_rank"), ".1f"),
            number(row["diagnostics"].get("features/actor_dormant"), ".0%"),
        ]
        for row in rows
    ]
    lines, first = [table([header, *cells]), "", *([RULE] if len(rows) > 1 else [])], rows[0]
    lines += [f"Iteration {first['iteration']}: {printable(message)}" for message in first["messages"]]
    lines += [NO_JITTER] * math.isnan(first["jitter"])
    if not first["walks"]:
        lines.append(f"{'None walks. ' * (len(rows) > 1)}Iteration {first['iteration']} fails because:")
        lines += [f"  - {printable(failure)}" for failure in first["failures"]]
    elif len(rows) > 1:
        command = f"gaitscope eval {shlex.quote(result['run'])} --checkpoint {first['iteration']}"
        lines.append(
            f"Iteration {first['iteration']} comes first. Picking the best flatters its figures, so confirm them on "
            f"other commands:\n  {command} --seed {result['seed'] + 1}{' --trust' * trust}"
        )
    return "\n".join(lines).rstrip()
