"""A report's files: a page to read, with its data, its charts and its table beside it."""

import csv
import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .charts import report_charts
from .comparison import Comparison, compare_runs
from .page import render_page
from .record import RunRecord
from .tables import latex, summary_table

_FORMAT, _VERSION = "gaitscope-report", 1


def write_report(
    runs: Sequence[RunRecord],
    path: str | os.PathLike,
    title: str = "gaitscope report",
    notes: Sequence[str] = (),
    *,
    figure_format: str = "svg",
    measures: Sequence[str] = (),
    baseline: str | None = None,
) -> Comparison:
    """Write the page to `path`, NAME.html, with NAME.csv and NAME.json beside it. Returns the findings.

    The folder NAME_figures gets each chart in `figure_format`, "svg" or "pdf", and the final figures as table.tex.
    `notes` join the caveats; `measures` and `baseline` are those of `compare_runs`. An earlier report is replaced.
    Any other file in the way is refused.
    """
    page = Path(path)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html, got {str(page)!r}.")
    if figure_format not in ("svg", "pdf"):
        raise ValueError(f"The figures' format must be svg or pdf, got {figure_format!r}.")
    table, data, folder = page.with_suffix(".csv"), page.with_suffix(".json"), page.with_name(f"{page.stem}_figures")
    earlier = _earlier_figures(data)
    _refuse([page, table, data] if earlier is None else [])
    _refuse([] if folder.is_dir() else [folder])
    comparison = compare_runs(runs, measures, baseline)
    comparison.caveats.extend(notes)

    charts = report_charts(runs, comparison)
    figures = {f"{chart.name}.{figure_format}": chart.file(figure_format) for chart in chain(*charts.values())}
    figures["table.tex"] = latex(summary_table(runs)).encode()
    replaced = [file for file in folder.glob("*") if file.name in (earlier or ())]
    _refuse([folder / name for name in figures if folder / name not in replaced])
    records = [
        {field.name: getattr(run, field.name) for field in fields(run)}
        | {"steps": run.steps(), "final": run.figures, "verdict": run.verdict(), "failures": run.faults()}
        for run in runs
    ]
    document = {"format": _FORMAT, "version": _VERSION, "title": title, **asdict(comparison), "runs": records}
    contents = {  # The JSON goes first, since it tells the next report which files it may replace.
        data: json.dumps(_plain(document | {"figures": list(figures)}), allow_nan=False, default=str).encode(),
        table: _csv(runs).encode(),
        page: render_page(title, runs, comparison, charts).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    _write_all(contents | {folder / name: content for name, content in figures.items()})
    for file in replaced:
        if file.name not in figures:
            file.unlink(missing_ok=True)
    return comparison


def _write_all(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are written, so a full disk leaves an earlier report whole."""
    partials = {file: file.with_name(f"{file.name}.{os.getpid()}.partial") for file in contents}
    try:
        for file, content in contents.items():
            try:
                partials[file].write_bytes(content)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(file)) from error
        for file, partial in partials.items():
            partial.replace(file)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def _refuse(files: Sequence[Path]) -> None:
    for file in files:
        if file.exists():
            raise FileExistsError(
                f"{file} exists and is no part of a report that can be replaced. Choose another name."
            )


def _earlier_figures(file: Path) -> list[str] | None:
    """The names of the figures that the report with this JSON file wrote; None if the file is no report."""
    try:
        document = json.loads(file.read_text(encoding="utf-8"))
        ours = document["format"] == _FORMAT and document["version"] <= _VERSION
        return list(document.get("figures", [])) if ours else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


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
        run.figures
        | {f"parameters/{network}": count for network, count in run.parameters.items()}
        | {"run": run.name, "arm": run.arm, "seed": run.seed, "steps": round(run.steps())}
        | {"checkpoint": run.iteration, "verdict": run.verdict(), "failures": "; ".join(run.faults() or ())}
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
