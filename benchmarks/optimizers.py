"""Muon against Adam, and the schedule, epochs, batch and network size, all at equal CPU time on one thread.

    python benchmarks/optimizers.py runs/optimizers                  # trains what is missing, then prints the table
    python benchmarks/optimizers.py runs/optimizers --cases quadruped --arms adam muon --seeds 0 --seconds 30

Each run trains for `--seconds` of CPU time. Its deterministic policy then takes the road test's steady commands and
pushes on the three plants. Each finished run adds a row to FOLDER/optimizers.csv, and is not repeated. The G1 needs
Menagerie.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from results import append, read

import gaitscope
from gaitscope.core.text import table
from gaitscope.tasks.velocity.commands import cruise_command, steady_commands, trained_bounds
from gaitscope.tasks.velocity.margins import push_margins
from gaitscope.tasks.velocity.road_trials import drive_steady, steady_errors
from gaitscope.trainer.algorithms.optim import step_scale
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.loop import TrainingLoop
from gaitscope.trainer.store.events import read_scalars

Settings = dict[str, Any]

CASES: dict[str, Settings] = {
    "quadruped": {"robot": "quadruped"},
    "g1": {"robot": "unitree_g1"},
    "random_weights": {"robot": "quadruped", "amp.warm_start": 0},
}
# The recipe's own are Muon, one epoch, a shrinking step, 512 robots and 128 units. Each arm changes that.
ADAM = {"ppo.optimizer": "adam"}
ARMS: dict[str, Settings] = {
    "recipe": {},
    "adam": ADAM,
    "adam_as_released": ADAM | {"ppo.anneal": 0, "ppo.learning_rate": 1e-3, "ppo.epochs": 2, "ppo.target_kl": 0.02},
    "unannealed": {"ppo.anneal": 0},
    "two_epochs": {"ppo.epochs": 2},
    "half_batch": {"num_envs": 256},
    "narrow": {"network.hidden": [96, 64]},
}
FIGURES = ("iterations", "reward", "falls_per_minute", "mean_error", "worst_error", "fell", "push_margin")


def train(folder: str, case: str, arm: str, seed: int, budget: float) -> tuple[gaitscope.Run, list[float]]:
    """A run whose end and schedule go by the CPU time of its iterations, and the seconds of each."""
    seconds, iterate = [], TrainingLoop._iterate

    def timed(loop: TrainingLoop) -> None:
        started = time.process_time()
        iterate(loop)
        seconds.append(time.process_time() - started)

    settings = CASES[case] | ARMS[arm] | {"threads": 1, "evaluate": False, "diagnostics.enabled": False}
    with (
        patch.object(TrainingLoop, "_iterate", timed),
        patch.object(TrainingLoop, "_reason_to_stop", lambda _: "finished" if sum(seconds) >= budget else None),
        patch.object(PPO, "step_scale", property(lambda ppo: step_scale(sum(seconds), budget, ppo.config.anneal))),
    ):
        run = gaitscope.train(settings, seed=seed, iterations=10**6, checkpoint_every=10**6, run_dir=f"{folder}/run")
    return run, seconds


def judge(run: gaitscope.Run) -> dict[str, float]:
    """Errors are shares of the road test's bound, on each command's worst axis. `fell` counts the steady commands."""
    policy, setup, curves = run.policy(), run.setup(), read_scalars(run.folder)
    bounds = trained_bounds(setup)
    steady = drive_steady(policy, setup, steady_commands(bounds), seed=0)
    errors = steady_errors(steady, setup.robot.free_axes)[1].max(axis=1)
    last = {tag: np.mean(list(curves[f"train/{tag}"].values())[-10:]) for tag in ("reward", "falls_per_minute")}
    pushes = list(push_margins(policy, setup, cruise_command(bounds)[None], seed=0)[0].values())
    found = last | {"mean_error": errors.mean(), "worst_error": errors.max(), "fell": steady.fallen[-1].sum()}
    return {key: round(float(value), 3) for key, value in (found | {"push_margin": np.mean(pushes)}).items()}


def print_table(rows: list[dict[str, str]]) -> None:
    """Medians over the seeds."""
    groups: dict[tuple[str, ...], list[dict[str, str]]] = {}
    for row in rows:
        groups.setdefault((row["case"], row["cpu_seconds"], row["arm"]), []).append(row)
    lines = [["case", "cpu_seconds", "arm", "seeds", *FIGURES]]
    for key, own in sorted(groups.items()):
        medians = (f"{statistics.median(float(row[figure]) for row in own):.3g}" for figure in FIGURES)
        lines.append([*key, " ".join(row["seed"] for row in own), *medians])
    print(table(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--seconds", type=int, default=120, help="the CPU time of each run's PPO iterations")
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.folder.mkdir(parents=True, exist_ok=True)
    file = args.folder / "optimizers.csv"
    for case, seed, arm in itertools.product(args.cases, args.seeds, args.arms):
        name = {"case": case, "cpu_seconds": str(args.seconds), "arm": arm, "seed": str(seed)}
        if not any(name.items() <= row.items() for row in read(file)):
            with tempfile.TemporaryDirectory() as folder:
                run, seconds = train(folder, case, arm, seed, args.seconds)
                append(file, name | {"iterations": len(seconds)} | judge(run))
    print_table(read(file))


if __name__ == "__main__":
    main()
