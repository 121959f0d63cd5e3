"""Which checkpoint of a run is the best, by tests of its policy."""

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...core.streams import unfiltered
from ...policies import TorchPolicy
from ...tasks.velocity.config import TaskConfig
from ...tasks.velocity.walk_test import judge, takes_steps, walk
from ..store.checkpoints import Damaged, read_checkpoint
from ..store.verdicts import Result, Verdicts

if TYPE_CHECKING:
    from ..store.run import Run

TRACKING_TIE = 0.1
RULE = (
    "Roadworthy checkpoints come first, then the other road-tested ones by how few conditions they miss, then those "
    f"that walk. Among equals, those within {TRACKING_TIE:.0%} of the lowest velocity RMSE are ordered by "
    "transfer margin and then by tapered jitter, and the others follow by RMSE. Those that do not walk come last, by "
    "falls and then RMSE. Only the newest two that take steps and the one that tracks best in a short trial are "
    "road-tested."
)
OTHER_RULE = "Checkpoints are ordered by their success rate in the task's test. Of equals, the later comes first."
_SHORT_ROBOTS, _SHORT_SECONDS = 16, 4.0


def readable_checkpoints(run: "Run", warn: bool = True) -> Iterator[dict[str, Any]]:
    """Oldest first. A damaged one is left out."""
    files, found = list(run.checkpoints().values()), False
    for count, file in enumerate(files, 1):
        if (terminal := unfiltered(sys.stderr)).isatty():
            print(f"Testing checkpoint {count} of {len(files)}", end="\r", file=terminal, flush=True)
        try:
            checkpoint, found = read_checkpoint(file), True
        except Damaged as error:
            if warn:
                print(f"warning: {error} It is left out.", file=sys.stderr)
            continue
        yield checkpoint
    if not found:
        raise InputError(f"no checkpoint in {run.checkpoint_folder} can be read; restore one from a backup.")


def short_trials(run: "Run", seed: int) -> list[Result]:
    """A tenth of the walk test for every checkpoint, oldest first."""
    verdicts, setup = Verdicts(run.folder, seed, "short"), run.setup()

    def trial(checkpoint: dict[str, Any]) -> Result:
        policy = TorchPolicy(run.actor(checkpoint))
        result = judge(walk(policy, setup, seed, _SHORT_ROBOTS, _SHORT_SECONDS), setup.robot)
        return result | {"steps": takes_steps(result), "failures": []}

    return [verdicts.find_or_test(state, lambda state=state: trial(state)) for state in readable_checkpoints(run)]


def finalists(trials: list[Result]) -> set[int]:
    """The iterations that earn the road test. Robustness tends to grow with training, and no short trial shows it."""
    stepping = [row for row in trials if row["steps"]]
    return {row["iteration"] for row in (*stepping[-2:], *sorted(stepping, key=_by_falls)[:1])}


def best_iteration(run: "Run", seed: int = 0) -> int:
    """By `RULE`, or by `OTHER_RULE` for a task other than the velocity's."""
    if not isinstance(run.config.task, TaskConfig):
        return by_success([tested(run, state, seed) for state in readable_checkpoints(run)])[0]["iteration"]
    trials = short_trials(run, seed)
    if len(chosen := finalists(trials)) < 2:
        return min(trials, key=lambda row: (row["iteration"] not in chosen, *_by_falls(row)))["iteration"]
    return in_order([tested(run, run.checkpoint(iteration), seed) for iteration in chosen])[0]["iteration"]


def tested(run: "Run", checkpoint: dict[str, Any], seed: int) -> Result:
    """The main figures of `run.test`, which is run only if they are not stored."""
    return Verdicts(run.folder, seed).find_or_test(checkpoint, lambda: run.test(checkpoint, seed))


def by_success(rows: list[Result]) -> list[Result]:
    """By `OTHER_RULE`, best first. A test that gives no `success_rate` is ranked by how few `failures` it has."""
    return sorted(rows, key=lambda row: (-(row.get("success_rate") or 0), len(row["failures"]), -row["iteration"]))


def tapered_jitter(row: Result) -> float:
    """On a smooth gait the plain figure is mostly the window's leakage."""
    return row.get("smoothness", {}).get("jitter/joint_hann", row["jitter"])


def in_order(rows: list[Result]) -> list[Result]:
    """By `RULE`, best first. Of equals, the later."""

    def key(row: Result) -> tuple[Any, ...]:
        rmse, jitter, tier = _finite(row["velocity_rmse"]), _finite(tapered_jitter(row)), _tier(row)
        if not row["walks"]:
            return tier, 2, *_by_falls(row)
        best = min(other["velocity_rmse"] for other in rows if other["walks"] and _tier(other) == tier)
        margin = row.get("transfer_margin") or 0
        order = (0, -margin, jitter, rmse) if rmse <= (1 + TRACKING_TIE) * best else (1, rmse, jitter)
        return tier, *order, -row["iteration"]

    return sorted(rows, key=key)


def _tier(row: Result) -> float:
    """How many conditions of the road test it misses, counted on each plant; infinite if it was not tested."""
    return len(row["road"]["failures"]) if "road" in row and not row["road"]["skipped"] else math.inf


def _by_falls(row: Result) -> tuple[float, ...]:
    return row["fall_rate"], _finite(row["velocity_rmse"]), -row["iteration"]


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else math.inf
