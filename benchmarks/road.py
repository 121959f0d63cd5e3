"""The road test of the default run, on five quadrupeds and two bipeds. Needs Menagerie.

    python benchmarks/road.py runs/road                       # trains what is missing, then prints the table
    python benchmarks/road.py runs/road --robots go1 --seeds 0

A run that was cut off resumes. Each finished one adds a row to FOLDER/road.csv, and the table is made from that file.
"""

import argparse
import itertools
import os
import statistics
from pathlib import Path
from typing import Any

from results import append, read, trained

QUADRUPEDS = {
    "quadruped": "quadruped",
    "go1": "unitree_go1",
    "go2": "unitree_go2",
    "go2_soft": str(Path(__file__).with_name("go2_soft.yaml")),
    "spot": "boston_dynamics_spot",
}
BIPEDS = {"humanoid": "humanoid", "g1": "unitree_g1"}
ROBOTS = QUADRUPEDS | BIPEDS


def train(folder: Path, robot: str, policy: str, seed: int) -> dict[str, Any]:
    summary = trained(folder / f"{robot}_{policy}_{seed}", {"robot": ROBOTS[robot], "policy": policy, "seed": seed})
    result = summary["evaluation"]
    road = result["road"]
    errors = [error for row in road.get("steady", []) for error in row["error_over_bound"]]
    return {
        "robot": robot,
        "policy": policy,
        "seed": seed,
        "roadworthy": int(result["roadworthy"]),
        "steady": round(max(errors, default=float("nan")), 2),
        **{key: round(result[f"{key}_margin"] or 0, 2) for key in ("push", "latency", "transfer")},
        "style": round(summary["latest"]["amp/style_share"], 2),
        "seconds": round(summary["seconds"] - summary["time"]["evaluation"]),
        "cores": len(os.sched_getaffinity(0)),
        "missed": road["skipped"] or " ".join(f"{miss['plant']}:{miss['condition']}" for miss in road["failures"]),
    }


def print_table(rows: list[dict[str, str]]) -> None:
    print("| robot | policy | roadworthy | steady | push, m/s | latency, s | transfer | style | core-s | missed |")
    print("|" + " --- |" * 10)
    for robot, policy in itertools.product(ROBOTS, ("mlp", "simba")):
        if own := [row for row in rows if (row["robot"], row["policy"]) == (robot, policy)]:
            cells = [robot, policy, f"{sum(int(row['roadworthy']) for row in own)} of {len(own)}"]
            for key in ("steady", "push", "latency", "transfer", "style"):
                ends = sorted({function(float(row[key]) for row in own) for function in (min, max)})
                cells.append(" to ".join(f"{end:g}" for end in ends))
            cells.append(f"{statistics.median(float(row['seconds']) * int(row['cores']) for row in own):.0f}")
            cells.append("; ".join(f"seed {row['seed']}: {row['missed']}" for row in own if row["missed"]))
            print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", nargs="*", choices=ROBOTS, default=list(ROBOTS))
    parser.add_argument("--policies", nargs="+", default=["mlp", "simba"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="a biped gets seed 0 of the MLP alone")
    args = parser.parse_args()
    file = args.folder / "road.csv"
    for seed, robot, policy in itertools.product(args.seeds, args.robots, args.policies):
        done = any((row["robot"], row["policy"], row["seed"]) == (robot, policy, str(seed)) for row in read(file))
        if not done and (robot in QUADRUPEDS or (policy, seed) == ("mlp", 0)):
            append(file, train(args.folder, robot, policy, seed))
    print_table(read(file))


if __name__ == "__main__":
    main()
