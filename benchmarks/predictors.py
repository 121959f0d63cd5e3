"""Does a diagnostic predict the transfer margin? Small policies from random weights, each with a seed of its own.

    python benchmarks/predictors.py runs/predictors            # trains what is missing, then prints the table
    python benchmarks/predictors.py runs/predictors --only     # prints the table of what is there

A run that was cut off resumes. Each finished one adds a row to FOLDER/predictors.csv.
"""

import argparse
import itertools
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from alarms import replayed
from results import append, read, trained
from scipy.stats import rankdata

from gaitscope.diagnostics.stats import estimate
from gaitscope.trainer.store.events import read_scalars

ITERATIONS, REPEATS, RESAMPLES = 200, 2, 4000
GRID = {
    "policy": ("mlp", "simba"),
    "network.normalize": ("true", "false"),
    "task.rewards.action_rate": (0, -0.005, -0.03),
    "ppo.epochs": (2, 4),
}
POINTS = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())] * REPEATS
CURVES = {
    "gap": "rank/gap",
    "gap_sensors": "rank_sensors/gap",
    "feature_rank": "features/actor_rank",
    "jacobian_norm": "features/actor_jacobian_norm",
}


def train(folder: Path, seed: int) -> dict[str, Any]:
    run, settings = folder / f"seed_{seed}", {"seed": seed} | POINTS[seed]
    result = trained(run, settings | {"amp.warm_start": 0, "iterations": ITERATIONS})["evaluation"]
    curves = read_scalars(run)
    found = {key: statistics.fmean(curves[tag][at] for at in sorted(curves[tag])[-3:]) for key, tag in CURVES.items()}
    found |= {"jitter": result["smoothness"]["jitter/joint_hann"], "error": result["velocity_rmse"]}
    found |= {key: result[f"{key}_margin"] or 0 for key in ("transfer", "push", "latency")}
    found = {key: f"{value:.4g}" for key, value in found.items()}
    return settings | {"walks": int(result["walks"])} | found | {"alarms": " ".join(replayed(run))}


def partial_correlation(columns: np.ndarray) -> float:
    """Spearman's, of the first two of (runs, 3) columns, with the third held fixed."""
    r = np.corrcoef(rankdata(columns, axis=0).T)
    return (r[0, 1] - r[0, 2] * r[1, 2]) / np.sqrt((1 - r[0, 2] ** 2) * (1 - r[1, 2] ** 2))


def with_interval(rows: list[dict[str, str]], predictor: str, outcome: str) -> str:
    columns = np.array([[float(row[key]) for key in (predictor, outcome, "error")] for row in rows])
    columns = columns[np.isfinite(columns).all(axis=1)]
    resamples = np.random.default_rng(0).choice(columns, (RESAMPLES, len(columns)))
    low, high = np.nanpercentile([partial_correlation(sample) for sample in resamples], [2.5, 97.5])
    return f"{partial_correlation(columns):+.2f} ({low:+.2f} to {high:+.2f})"


def print_table(rows: list[dict[str, str]], outcome: str) -> None:
    groups = {name: [row for row in rows if row["policy"] == name and int(row["walks"])] for name in GRID["policy"]}
    groups = {name: own for name, own in groups.items() if len(own) >= 8}
    print(f"{sum(int(row['walks']) for row in rows)} of {len(rows)} walk.\n")
    print(f"| predictor | {' | '.join(f'{name}, {len(own)} policies' for name, own in groups.items())} |")
    print("|" + " --- |" * (1 + len(groups)))
    for predictor in (*CURVES, "jitter"):
        print(f"| {predictor} | {' | '.join(with_interval(own, predictor, outcome) for own in groups.values())} |")
    for (name, own), normalize in itertools.product(groups.items(), GRID["network.normalize"]):
        found = estimate([float(row[outcome]) for row in own if row["network.normalize"] == normalize])
        print(f"{name}, normalize={normalize}: {outcome} margin {found.mean:.2f} ± {found.high - found.mean:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", type=int, nargs="*", default=range(len(POINTS)), metavar="SEED")
    parser.add_argument("--outcome", choices=["transfer", "push", "latency"], default="transfer")
    args = parser.parse_args()
    file = args.folder / "predictors.csv"
    for seed in args.only:
        if not any(row["seed"] == str(seed) for row in read(file)):
            append(file, train(args.folder, seed))
    print_table(read(file), args.outcome)


if __name__ == "__main__":
    main()
