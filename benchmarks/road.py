"""The default run and its verdict, on many robots with nothing tuned. Needs Menagerie.

    python benchmarks/road.py runs/road                       # five quadrupeds: 3 seeds, MLP and SimBa
    python benchmarks/road.py runs/road --robots humanoid g1 t1=t1.xml --policies mlp --seeds 0 1
    python benchmarks/road.py runs/road --robots go2 --policies mlp --seeds 0 --config rough threads=1

A run that was cut off resumes. Each finished one adds a row to FOLDER/road.csv, and the table is made from that file.
"""

import argparse
import itertools
import os
import statistics
from pathlib import Path
from typing import Any

from results import append, read, trained

import gaitscope

QUADRUPEDS = {
    "quadruped": "quadruped",
    "go1": "unitree_go1",
    "go2": "unitree_go2",
    "go2_soft": str(Path(__file__).with_name("go2_soft.yaml")),
    "spot": "boston_dynamics_spot",
}
NAMED = QUADRUPEDS | {"g1": "unitree_g1", "h1": "unitree_h1", "anymal_c": "anybotics_anymal_c"}
FIGURES = ("linear_error", "yaw_error", "push_walking", "push_standing", "touchdown", "shake_margin", "cpu_seconds")


def measure(folder: Path, settings: dict[str, Any], words: list[str]) -> dict[str, Any]:
    """Errors are the worst of all steady commands and plants, and pushes the least. `cpu_seconds` is training's."""
    before = sum(os.times()[2:4])
    summary = trained(folder, settings | {"evaluate": "false"}, *words)
    seconds, result = sum(os.times()[2:4]) - before, gaitscope.load_run(folder).evaluate()
    road, steps = result["road"], result.get("highest_step") or {}
    tested = not road["skipped"]
    figures = {
        "rmse": result["velocity_rmse"],
        "linear_error": tested and road["steady_error"]["linear"],
        "yaw_error": tested and road["steady_error"]["yaw"],
        **{f"push_{state}": tested and min(road["push"][state].values()) for state in ("walking", "standing")},
        "touchdown": tested and road["gentle"]["touchdown_speed"],
        **{key: result[key] for key in ("shake_margin", "latency_margin", "transfer_margin")},
        **{f"step_{way}": steps.get(way) for way in ("up", "down")},
    }
    return {
        "iterations": summary["iteration"],
        "walks": int(result["walks"]),
        "roadworthy": int(result["roadworthy"]),
        **{key: round(value, 3) if isinstance(value, float) else None for key, value in figures.items()},
        "cpu_seconds": round(seconds),
        "missed": " ".join(dict.fromkeys(miss["condition"] for miss in road["failures"])),
    }


def print_table(rows: list[dict[str, str]]) -> None:
    """The range of each figure over the seeds."""
    print(f"| robot | config | policy | walks | roadworthy | {' | '.join(FIGURES)} | missed |\n|{' --- |' * 13}")
    for key in dict.fromkeys((row["robot"], row["config"], row["policy"]) for row in rows):
        own = [row for row in rows if (row["robot"], row["config"], row["policy"]) == key]
        cells = [*key, *(f"{sum(int(row[name]) for row in own)} of {len(own)}" for name in ("walks", "roadworthy"))]
        for name in FIGURES:
            values = sorted(float(row[name]) for row in own if row[name])
            ends = [statistics.median(values)] if name == "cpu_seconds" else sorted({*values[:1], *values[-1:]})
            cells.append(" to ".join(f"{end:.3g}" for end in ends))
        cells.append("; ".join(f"seed {row['seed']}: {row['missed']}" for row in own if row["missed"]))
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", nargs="*", default=list(QUADRUPEDS), help="names, or NAME=FILE")
    parser.add_argument("--policies", nargs="+", default=["mlp", "simba"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--config", nargs="+", default=[], help="a shipped config's name, and KEY=VALUE words")
    parser.add_argument("--trust", action="store_true", help="expand xacro files")
    args = parser.parse_args()
    file, config = args.folder / "road.csv", " ".join(word for word in args.config if not word.startswith("threads="))
    for seed, robot, policy in itertools.product(args.seeds, args.robots, args.policies):
        name, _, source = robot.partition("=")
        key = {"robot": name, "config": config, "policy": policy, "seed": str(seed)}
        if not any(key.items() <= row.items() for row in read(file)):
            settings = {"robot": source or NAMED.get(name, name), "policy": policy, "seed": seed}
            words = args.config + ["--trust"] * args.trust
            append(file, key | measure(args.folder / "_".join(filter(None, key.values())), settings, words))
    print_table(read(file))


if __name__ == "__main__":
    main()
