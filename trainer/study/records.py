"""Runs on disk as the plain records that a report takes."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ...core.errors import InputError
from ...core.text import printable
from ...diagnostics import RunRecord, write_report
from ..store.events import read_scalars
from ..store.run import Run
from .grouping import recipes_by_content
from .inputs import INPUTS
from .plan import steps_per_iteration

_RANKS = ("rank", "rank_moving", "rank_per_std", "rank_per_state", "rank_sensors", "rank_raw", "rank_no_normalizer")
_CURVES = tuple(f"{group}/" for group in ("train", "amp", *_RANKS, "sensitivity", "features", "jitter"))
_EVALUATED = (
    *("walks", "roadworthy", "push_margin", "latency_margin", "transfer_margin", "success_rate", "body_error"),
    *("velocity_rmse", "yaw_rate_rmse", "fall_rate", "jitter"),
)
_SMOOTHNESS = ("joint_hann", "power", "fast", "jerk", "action_second_difference", "torque_rate")


def read_record(run: Run, name: str, arm: str, recipe: dict[str, Any], damage: list[str]) -> RunRecord:
    """What its log has lost is appended to `damage`."""
    try:
        return _record(run, name, arm, recipe, damage)
    except (DecodeError, KeyError, TypeError, AttributeError):
        raise InputError(f"the events or summary.json of {run.folder} are damaged; leave that run out.") from None


def _record(run: Run, name: str, arm: str, recipe: dict[str, Any], damage: list[str]) -> RunRecord:
    summary, scalars = run.summary(), read_scalars(run.folder, damage)  # in this order, for a run that is training
    # No checksum shows a file that is missing, or one that was cut between two records.
    if (logged := len(scalars.get("train/reward", []))) < (done := summary.get("iteration", 0)):
        damage.append(f"The log of {name} holds {logged} of its {done} iterations; its figures are of those alone.")
    # Under torchrun only the summary knows the number of processes.
    stride = summary["steps"] // summary["iteration"] if summary.get("iteration") else steps_per_iteration(run.config)
    curves = {
        tag: ([stride * iteration for iteration in sorted(values)], [values[iteration] for iteration in sorted(values)])
        for tag, values in scalars.items()
        if tag.startswith(_CURVES)
    }
    # A run that has gone on keeps its old summary until it ends again.
    outdated = summary.get("iteration", 0) < max(scalars.get("train/reward", [0]))
    evaluation = (not outdated and summary.get("evaluation")) or {}
    final = {key: evaluation[key] for key in _EVALUATED if key in evaluation}
    final |= {tag: v for tag, v in evaluation.get("smoothness", {}).items() if tag.partition("/")[2] in _SMOOTHNESS}
    alarms = [f"iteration {alarm['iteration']}: {alarm['message']}" for alarm in summary.get("alarms", [])]
    config = run.config
    about = {"robot": recipe["robot"], "control_hz": config.task.physics.control_rate, "settings": recipe}
    about["iteration"] = summary.get("iteration")
    return RunRecord(name, arm, config.seed, summary.get("parameters", {}), curves, final, alarms, **about)


def publish(
    arms: Mapping[str, Mapping[str, Run]], file: Path, title: str, left_out: Sequence[str] = (), figures: str = "svg"
) -> None:
    """Write the report of runs by arm and name, and print its verdict."""
    recipes, warnings = recipes_by_content({name: run for runs in arms.values() for name, run in runs.items()}), []
    records = [read_record(run, name, arm, recipes[name], warnings) for arm in arms for name, run in arms[arm].items()]
    warnings += [
        f"The runs of {arm} are not seeds of one arm: what '{key}' names was edited between them."
        for arm, runs in arms.items()
        for key in INPUTS
        if len({str(recipes[name][key]) for name in runs}) > 1
    ]
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    notes = [*warnings, f"Left out, as unfinished: {', '.join(left_out)}."] if left_out else [*warnings]
    if not all("jitter" in r.final for r in records) and not all("success_rate" in r.final for r in records):
        # The jitter test and training differ in physics and commands, so one table must not hold both.
        notes.append("Not every run has been evaluated, so jitter is that of the end of training in all of them.")
        records = [replace(r, final={k: v for k, v in r.final.items() if "jitter" not in k}) for r in records]
    try:
        found = write_report(records, os.path.expanduser(file), title, notes, figure_format=figures)
    except (ValueError, FileExistsError) as error:
        raise InputError(str(error)) from None
    lines = [
        found.recommendation.text,
        *found.verdict,
        *found.caveats,
        f"The report is {file}, with CSV and JSON beside it.",
    ]
    print("\n".join(map(printable, lines)))
