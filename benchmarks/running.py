"""`gaitscope train running` on the Go2: its speed when told 3 m/s, and its stops from there. Needs Menagerie.

python benchmarks/running.py runs/running [--seeds 0 1 2]
"""

import argparse
from pathlib import Path

import numpy as np
from results import trained

import gaitscope
from gaitscope.tasks.velocity import road_trials as trials

COMMAND = np.array([3.0, 0, 0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    args = parser.parse_args()
    lines = ["| seed | m/s on each plant | falls in starts and stops | drift, cm | feet lifted | roadworthy | s |"]
    for seed in args.seeds:
        summary = trained(folder := args.folder / f"seed_{seed}", {"robot": "unitree_go2", "seed": seed}, "running")
        run, bounds = gaitscope.load_run(folder), np.array([0 * COMMAND, COMMAND])
        policy, setup = run.policy(), run.setup()
        speeds = trials.steady_errors(trials.drive_steady(policy, setup, COMMAND[None], 0), (True,) * 3)[0][:, 0]
        changes = trials.read_changes(trials.drive_changes(policy, setup, bounds, 0)).values()
        standing = trials.read_standing(trials.drive_standing(policy, setup, bounds, 0)).values()
        cells = [
            seed,
            ", ".join(f"{speed:.2f}" for speed in speeds),
            f"{sum(row['fell'] for row in changes)} of {sum(row['robots'] for row in changes)}",
            f"{100 * max(row['drift'] for row in standing):.1f}",
            max(row["feet_lifted"] for row in standing),
            summary["evaluation"]["roadworthy"],
            round(summary["seconds"] - summary["time"]["evaluation"]),
        ]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    print(lines[0], "|" + " --- |" * 7, *lines[1:], sep="\n")


if __name__ == "__main__":
    main()
