"""What the benchmarks of many runs share: training that resumes, and a CSV with a row for each finished run."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def run_gaitscope(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "gaitscope.trainer", *words], check=True)


def trained(run: Path, settings: dict[str, Any], *configs: str) -> dict[str, Any]:
    """The summary of `run`, once it has been trained to its end."""
    words = [f"{key}={value}" for key, value in (settings | {"run_dir": run}).items()]
    words = ["--resume", str(run)] if run.exists() else [*configs, *words]
    file = run / "summary.json"
    if not file.exists() or json.loads(file.read_text())["status"] not in ("finished", "time limit"):
        run_gaitscope("train", *words)
    return json.loads(file.read_text())


def read(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def append(file: Path, row: dict[str, Any]) -> None:
    with file.open("a", newline="") as stream:
        writer = csv.DictWriter(stream, list(row), lineterminator="\n")
        if not stream.tell():
            writer.writeheader()
        writer.writerow(row)
