"""Runs on disk as the plain records that a report takes."""

import logging
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ...core.errors import InputError
from ...core.text import printable
from ...diagnostics import RunRecord, write_report
from ...diagnostics.report.figures import COST, FIGURES, SECONDS
from ..run import Run
from ..store.events import read_scalars, read_seconds
from .design import Design
from .grouping import settings_by_content
from .keys import BOOKKEEPING, INPUT_OF
from .plan import steps_per_iteration

log = logging.getLogger(__name__)

_RANKS = ("rank", "rank_moving", "rank_per_std", "rank_per_state", "rank_sensors", "rank_raw", "rank_no_normalizer")
_GROUPS = ("train", "trial", "amp", *_RANKS, "sensitivity", "features", "jitter", "chatter", "shake")
_CURVES = tuple(f"{group}/" for group in _GROUPS)
_SMOOTHNESS = [tag for tag in FIGURES if tag.startswith("jitter/") and not tag.startswith("jitter/segment")]


def _record(run: Run, name: str, arm: str, settings: dict[str, Any], damage: list[str]) -> RunRecord:
    """What the run has lost is appended to `damage`."""
    summary, scalars = run.summary(), read_scalars(run.folder, damage)  # in this order, for a run that is training
    scalars |= {SECONDS: seconds} if (seconds := read_seconds(run.folder)) else {}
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
    standing = {alarm["name"]: ", and still at the end" for alarm in summary.get("standing_alarms", [])}
    alarms = [
        f"iteration {alarm['iteration']}{standing.get(alarm.get('name'), '')}: {alarm['message']}"
        for alarm in summary.get("alarms", [])
    ]
    about = {"robot": settings["robot"], "control_hz": run.config.task.physics.control_rate, "settings": settings}
    record = RunRecord(name, arm, run.config.seed, summary.get("parameters", {}), curves, alarms=alarms, **about)
    try:
        checkpoint = run.checkpoint()
    except InputError as error:
        damage.append(f"{name} cannot be tested or deployed: {error}")
        return record
    cost = {COST: _multiply_adds(checkpoint["learner"]["actor_state_dict"], run.config.network.mirror)}
    if not (verdict := run.verdict(checkpoint)):
        folder = os.path.join(".", run.folder) if str(run.folder).startswith("-") else str(run.folder)
        command = ["gaitscope", "eval", folder, *["--trust"] * bool(run.config.modules)]
        return replace(record, final=cost, test_command=shlex.join(command))
    final = _test_figures(verdict.figures) | cost
    return replace(record, final=final, iteration=verdict.iteration, failures=verdict.failures)


def _multiply_adds(actor: Mapping[str, Any], mirror: bool) -> float:
    """Of one action, counted from the weight matrices, so that no user's code runs. NaN for a convolution.

    A network that the `mirror` setting has wrapped, as `Mirrored.network`, is evaluated twice.
    """
    weights = {name: value for name, value in actor.items() if name.startswith("mlp.") and value.ndim > 1}
    if not weights or any(value.ndim > 2 for value in weights.values()):
        return math.nan
    twice = mirror and all(name.startswith("mlp.network.") for name in weights)
    return (1 + twice) * sum(value.numel() for value in weights.values())


def _test_figures(result: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a test's result that a report knows. A robot that fell has no steady error, and so its run has none."""
    road = result.get("road", {})
    figures = {**road.get("costs", {}), **result}
    figures |= {f"highest_step_{way}": height for way, height in (result.get("highest_step") or {}).items()}
    if (rows := road.get("steady")) and not any(row["fell"] for row in rows):
        figures["steady_error"] = max(error for row in rows for error in row["error_over_bound"])
    figures |= {tag: value for tag, value in result.get("smoothness", {}).items() if tag in _SMOOTHNESS}
    return {key: value for key, value in figures.items() if key in (*FIGURES, "jitter")}


def _unlike_seeds(arm: str, runs: list[dict[str, Any]]) -> list[str]:
    """The caveat for an arm whose runs differ in more than their seeds, if they do."""
    keys = [key for key in runs[0] if key == "ppo.precision" or key not in BOOKKEEPING]
    differing = [key for key in keys if any(run.get(key) != runs[0][key] for run in runs)]
    listed = ", ".join(f"what '{key}' names" if key in INPUT_OF else f"'{key}'" for key in differing[:5])
    return [f"The runs of {arm} differ in more than their seeds: in {listed}."] if differing else []


def publish(
    arms: Mapping[str, Mapping[str, Run]],
    file: Path,
    title: str,
    design: Design,
    left_out: Sequence[str] = (),
    figures: str = "svg",
) -> None:
    """Write the report of runs by arm and name, and print its verdict."""
    settings = settings_by_content({name: run for runs in arms.values() for name, run in runs.items()})
    records, warnings = [], []
    for arm, runs in arms.items():
        warnings += _unlike_seeds(arm, [settings[name] for name in runs]) if runs else []
        for name, run in runs.items():
            try:
                records.append(_record(run, name, arm, settings[name], warnings))
            except (DecodeError, KeyError, TypeError, AttributeError):
                raise InputError(f"the log or summary of {run.folder} is damaged; leave that run out.") from None
    for warning in warnings:
        log.warning(printable(warning))
    notes = [*warnings, f"Left out, as unfinished: {', '.join(left_out)}."] if left_out else [*warnings]
    if design.seconds:
        notes.append(f"Each arm got the iterations that fit {design.seconds:g} s, by the pace of a short pilot run.")
    if any("jitter" in record.final for record in records) and not all("jitter" in record.final for record in records):
        # The jitter test and training differ in physics and commands, so one table must not hold both.
        notes.append("Not every run has had the jitter test, so jitter is that of the end of training in all of them.")
        records = [replace(r, final={k: v for k, v in r.final.items() if "jitter" not in k}) for r in records]
    baseline = design.baseline if arms.get(design.baseline or "") else None  # it may have no finished run yet
    try:
        found = write_report(
            records, file, title, notes, figure_format=figures, measures=design.measures, baseline=baseline
        )
    except (ValueError, FileExistsError) as error:
        raise InputError(str(error)) from None
    where = f"The report is {file}, with CSV and JSON beside it."
    print("\n".join(map(printable, [found.recommendation.text, *found.verdict, *found.caveats, where])))
