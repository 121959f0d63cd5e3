"""Which figures a report tests."""

import difflib
from collections.abc import Collection, Sequence

from ..jitter import PLAIN_TAG, TAPERED_TAG
from .figures import FIGURES, TALLIES
from .record import RunRecord, measured

CRITERIA = (
    *("success_rate", "highest_step_up", "highest_step_down"),
    *("transfer_margin", "push_margin", "latency_margin", "shake_margin"),
    *("steady_error", "velocity_rmse", "body_error", "touchdown_speed", "chatter"),
)
"""The figures of a test that decide what to deploy, the weightiest first, unless others are named."""
_GAP, _MOVING_GAP, _LEGS_GAP = "rank/gap", "rank_moving/gap", "rank_moving/legs_gap"


def find_headlines(runs: Sequence[RunRecord]) -> tuple[str, str, str]:
    """The figures that stand for tracking error, gap and roughness.

    The gap of all states may only compare standing with moving, and jitter counts a quick stride's harmonics. So they
    serve only for runs that never logged the gap of moving robots, or chatter.
    """
    names = {name for run in runs for name in run.figures}
    tapered = TAPERED_TAG in names and all(TAPERED_TAG in run.figures for run in runs if PLAIN_TAG in run.figures)
    jitter = TAPERED_TAG if tapered else PLAIN_TAG
    rough = next((name for name in ("chatter", "chatter/overall") if measured(runs, name)), jitter)
    return "velocity_rmse", _MOVING_GAP if _MOVING_GAP in names else _GAP, rough


def default_measures(runs: Sequence[RunRecord]) -> list[str]:
    """The criteria and the headline diagnostics, as far as some run has them."""
    shake = "shake_margin" if measured(runs, "shake_margin") else "shake/margin"
    _, gap, rough = find_headlines(runs)
    return [name for name in dict.fromkeys([*CRITERIA, shake, gap, _LEGS_GAP, rough]) if measured(runs, name)]


def check_measures(measures: Sequence[str], own: Collection[str] = ()) -> None:
    """Raise a ValueError unless each names a figure, once. `own` are the user's figures."""
    known = [name for name in (*FIGURES, *own) if name not in TALLIES]
    for name in measures:
        if name in TALLIES:
            raise ValueError(f"The share of seeds that pass is always tested; leave {name!r} out of the measures.")
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose among {', '.join(dict.fromkeys(known))}."
            raise ValueError(f"There is no measure {name[:60]!r}; {hint}")
        if measures.count(name) > 1:
            raise ValueError(f"The measure {name!r} is named twice; keep one.")
