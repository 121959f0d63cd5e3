"""Runs on disk as the plain records that a report takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...diagnostics import RunRecord, write_report
from ...tasks.errors import InputError
from ..events import read_scalars
from ..run import Run
from .plan import steps_per_iteration

_CURVES = ("train/", "amp/", "rank/", "rank_moving/", "rank_per_std/", "rank_per_state/", "features/", "jitter/")
_EVALUATED = ("walks", "velocity_rmse", "yaw_rate_rmse", "fall_rate", "jitter")


def read_record(run: Run, name: str, arm: str) -> RunRecord:
    scalars, summary = read_scalars(run.folder), run.summary()
    # Under torchrun only the summary knows the number of processes.
    stride = summary["steps"] // summary["iteration"] if summary.get("iteration") else steps_per_iteration(run.config)
    curves = {
        tag: ([stride * iteration for iteration in sorted(values)], [values[iteration] for iteration in sorted(values)])
        for tag, values in scalars.items()
        if tag.startswith(_CURVES)
    }
    # A run that went on since keeps its old summary until it ends again.
    current = summary.get("iteration") == max(scalars.get("train/reward", [0]))
    evaluation = (current and summary.get("evaluation")) or {}
    final = {key: evaluation[key] for key in _EVALUATED if key in evaluation} | evaluation.get("smoothness", {})
    alarms = [f"iteration {alarm['iteration']}: {alarm['message']}" for alarm in summary.get("alarms", [])]
    return RunRecord(name, arm, run.config.seed, summary.get("parameters", {}), curves, final, alarms)


def publish(records: Sequence[RunRecord], file: str | Path, title: str) -> None:
    """Write the report, and print its verdict."""
    try:
        found = write_report(records, os.path.expanduser(file), title)
    except (ValueError, FileExistsError) as error:
        raise InputError(str(error)) from None
    print("\n".join([*found.verdict, *found.caveats, f"The report is {file}, with CSV and JSON beside it."]))
