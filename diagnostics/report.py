"""Writes the report: a page to read, with CSV and JSON beside it."""

import csv
import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .page import render_page
from .verdict import Comparison, RunRecord, compare_runs

_FORMAT, _VERSION = "gaitscope-report", 1


def write_report(
    runs: Sequence[RunRecord], path: str | os.PathLike, title: str = "gaitscope report", notes: Sequence[str] = ()
) -> Comparison:
    """Write the page to `path`, which ends in .html, and a .csv and a .json of the same name. Returns the findings.

    `notes` join the caveats. An earlier report is replaced. Any other file in the way is refused.
    """
    page = Path(path)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html, got {str(page)!r}.")
    table, data = page.with_suffix(".csv"), page.with_suffix(".json")
    if (taken := [file for file in (page, table, data) if file.exists()]) and not _is_report(data):
        raise FileExistsError(
            f"{taken[0]} exists and is no part of a report that can be replaced. Choose another name."
        )
    comparison = compare_runs(runs)
    comparison.caveats.extend(notes)
    records = [{**vars(run), "steps": run.steps(), "final": run.figures()} for run in runs]
    document = {"format": _FORMAT, "version": _VERSION, "title": title, **asdict(comparison), "runs": records}
    texts = {
        data: json.dumps(_plain(document), allow_nan=False),
        table: _csv(runs),
        page: render_page(title, runs, comparison),
    }
    page.parent.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        partial = file.with_name(f"{file.name}.{os.getpid()}.partial")
        partial.write_text(text, encoding="utf-8", newline="")
        partial.replace(file)
    return comparison


def _is_report(file: Path) -> bool:
    try:
        document = json.loads(file.read_text(encoding="utf-8"))
        return document["format"] == _FORMAT and document["version"] <= _VERSION
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _plain(value: Any) -> Any:
    """Strict JSON has neither NaN nor numpy's types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv(runs: Sequence[RunRecord]) -> str:
    """One row per run."""
    rows = [
        run.figures()
        | {f"parameters/{network}": count for network, count in run.parameters.items()}
        | {"run": run.name, "arm": run.arm, "seed": run.seed, "steps": round(run.steps())}
        for run in runs
    ]
    columns = list(dict.fromkeys(["run", "arm", "seed", "steps", *(column for row in rows for column in row)]))
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, columns), *([_cell(row.get(c)) for c in columns] for row in rows)])
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return _plain(value)
