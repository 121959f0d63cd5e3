"""What benchmarks share: timing a call, training that resumes, and a CSV with a row for each result."""

import csv
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from gaitscope.trainer.store.events import read_scalars


def median_seconds(call: Callable[[], object], seconds: float, device: str) -> float:
    """Of at least three calls, and of as many more as fit in `seconds`."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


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


def iteration_seconds(run: Path) -> float:
    """The median, without the first iteration."""
    parts = [curve for tag, curve in read_scalars(run).items() if tag.startswith("time/")]
    last = json.loads((run / "summary.json").read_text())["iteration"]
    return statistics.median(sum(part.get(i, 0) for part in parts) for i in range(2, last + 1))


def read(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def append(file: Path, row: dict[str, Any]) -> None:
    with file.open("a", newline="") as stream:
        writer = csv.DictWriter(stream, list(row), lineterminator="\n")
        if not stream.tell():
            writer.writeheader()
        writer.writerow(row)
