"""Which checkpoint of a velocity run is the best."""

import math
from typing import Any

from ...core.text import number
from ..rollout import Policy
from ..task import Result, Setup
from .road_test import is_roadworthy
from .walk_test import judge, takes_steps, walk

TRACKING_TIE = 0.1
RULE = (
    "Roadworthy checkpoints come first, then the other road-tested ones by how few conditions they miss, then those "
    f"that walk. Among equals, those within {TRACKING_TIE:.0%} of the lowest velocity RMSE are ordered by "
    "transfer margin and then by chatter, and the others follow by RMSE. Those that do not walk come last, by "
    "falls and then RMSE. Only the newest two that take steps and the one that tracks best in a short trial are "
    "road-tested."
)
_SHORT_ROBOTS, _SHORT_SECONDS = 16, 4.0


def short_trial(policy: Policy, setup: Setup, seed: int) -> Result:
    """A tenth of the walk test."""
    result = judge(walk(policy, setup, seed, _SHORT_ROBOTS, _SHORT_SECONDS), setup.robot)
    return {"steps": takes_steps(result), "fall_rate": result["fall_rate"], "velocity_rmse": result["velocity_rmse"]}


def finalists(trials: list[Result]) -> set[int]:
    """The iterations that earn the road test. Robustness tends to grow with training, and no short trial shows it."""
    stepping = [row for row in trials if row["steps"]]
    return {row["iteration"] for row in (*stepping[-2:], min(stepping or trials, key=_by_falls))}


def in_order(rows: list[Result]) -> list[Result]:
    """By `RULE`, best first. Of equals, the later."""

    def key(row: Result) -> tuple[Any, ...]:
        rmse, chatter, tier = _finite(row["velocity_rmse"]), _finite(row.get("chatter")), _tier(row)
        if not row["walks"]:
            return tier, 2, *_by_falls(row)
        best = min(other["velocity_rmse"] for other in rows if other["walks"] and _tier(other) == tier)
        margin = row.get("transfer_margin") or 0
        order = (0, -margin, chatter, rmse) if rmse <= (1 + TRACKING_TIE) * best else (1, rmse, chatter)
        return tier, *order, -row["iteration"]

    return sorted(rows, key=key)


def table_cells(row: Result) -> dict[str, str]:
    return {
        "roadworthy": "-" if row.get("roadworthy") is None else "yes" if is_roadworthy(row) else "no",
        "push m/s": number(row.get("push_margin"), ".2f"),
        "transfer": number(row.get("transfer_margin"), ".2f"),
        "walks": "yes" if row["walks"] else "no",
        "RMSE m/s": number(row["velocity_rmse"], ".3f"),
        "falls": number(row["fall_rate"], ".0%"),
        "chatter rad": number(row.get("chatter"), ".2g"),
    }


def _tier(row: Result) -> float:
    """How many conditions of the road test it misses, counted on each plant; infinite if it was not tested."""
    tested = "road" in row and not row["road"]["skipped"]
    return len(row["road"]["failures"]) + len(row["failures"]) if tested else math.inf


def _by_falls(row: Result) -> tuple[float, ...]:
    return row["fall_rate"], _finite(row["velocity_rmse"]), -row["iteration"]


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else math.inf
