"""The table of docs/results.md: the study `paper_spot_small`, and each SimBa run taken further with 5 and 10 epochs.

    python benchmarks/paper.py runs/paper                     # trains what is missing, then prints the table
    python benchmarks/paper.py runs/paper --arms mlp simba --seeds 0 --threads 1
    python benchmarks/paper.py runs/full --study paper_spot --arms mlp simba --config device=cuda

It goes seed by seed. A run that was cut off resumes, with the settings that it began with. Each finished one adds a row
to FOLDER/paper.csv, and the table is made from that file.
"""

import argparse
import itertools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from results import append, read, run_gaitscope, trained

from gaitscope.core.nested import as_settings
from gaitscope.diagnostics.report.wording import interval_text
from gaitscope.diagnostics.stats import estimate
from gaitscope.policies import TorchPolicy
from gaitscope.tasks.velocity.commands import steady_commands, trained_bounds
from gaitscope.tasks.velocity.margins import transfer_margin
from gaitscope.tasks.velocity.walk_test import largest_command, segment_jitter_test
from gaitscope.trainer.run import Run
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.study.plan import read_study

FURTHER_EPOCHS = {"simba_further": 5, "simba_doubled_epochs": 10}
ARMS = ("mlp", "mlp_normalised", "simba", *FURTHER_EPOCHS)
FURTHER = 0.2  # of a run's length
MEASUREMENTS = 10  # the last of each curve, which are averaged
TESTED = ("walks", "velocity_rmse", "yaw_rate_rmse", "fall_rate", "chatter", "shake_margin", "shake_frequency")
FAMILIES = ("", "_moving", "_sensors", "_raw", "_per_std", "_no_normalizer", "_per_state")
CURVES = (
    *("train/reward", "train/tracking_error", "rank/swing", "rank/stance"),
    *(f"rank{family}/gap" for family in FAMILIES),
    *("rank_moving/legs_gap", "rank/stance_standing_share", "features/actor_rank"),
)


def train(args: argparse.Namespace, arm: str, seed: int) -> Run:
    run, threads = args.folder / arm / f"seed_{seed}", args.threads
    run.parent.mkdir(parents=True, exist_ok=True)
    if arm in FURTHER_EPOCHS:
        parent = train(args, "simba", seed)
        if not run.exists():  # renamed once it is whole, so that half a copy never passes for a run
            shutil.copytree(parent.folder, run.with_suffix(".copy"), dirs_exist_ok=True).rename(run)
        words = f"iterations={round(parent.config.iterations * (1 + FURTHER))}", f"ppo.epochs={FURTHER_EPOCHS[arm]}"
        run_gaitscope("train", "--resume", str(run), *words, f"threads={threads}")
    else:
        file = run.with_suffix(".yaml")
        if not run.exists():
            study = read_study(args.study, [f"run_dir={args.folder / 'unused'}"])
            file.write_text(json.dumps(as_settings(study.arms[arm])))
        trained(run, {"seed": seed, "threads": threads}, str(file), *args.config)
    return Run.open(run)


def measure(run: Run) -> dict[str, Any]:
    """Jitter, chatter and margins are measured even if the policy fails the walk test."""
    policy, setup, curves = TorchPolicy(run.actor()), run.setup(), read_scalars(run.folder)
    result = run.tested().figures
    found = {"parameters": run.summary()["parameters"]["actor"]} | {key: result[key] for key in TESTED}
    found |= {"swing_height": min(result["swing_height"]), "first_gap": curves["rank/gap"][min(curves["rank/gap"])]}
    found |= {tag: np.nanmean([curves[tag][at] for at in sorted(curves[tag])[-MEASUREMENTS:]]) for tag in CURVES}
    found |= {tag: value for tag, value in segment_jitter_test(policy, setup).items() if not tag.endswith("_std")}
    found["jitter/joint_hann"] = result["smoothness"]["jitter/joint_hann"]
    walking = np.outer([-1, 1], largest_command(setup.robot))
    for key, bounds in (("transfer_margin", trained_bounds(setup)), ("walking_transfer_margin", walking)):
        found[key] = transfer_margin(policy, setup, steady_commands(bounds))
    return {key: "nan" if value is None else f"{value:.6g}" for key, value in found.items()}


def print_table(rows: list[dict[str, str]]) -> None:
    arms = {arm: own for arm in ARMS if (own := [row for row in rows if row["arm"] == arm])}
    print(f"| figure | {' | '.join(f'{arm}, {len(own)} seeds' for arm, own in arms.items())} |")
    print("|" + " --- |" * (1 + len(arms)))
    for key in list(rows[0])[2:]:
        cells = (interval_text(estimate([float(row[key]) for row in own])) for own in arms.values())
        print(f"| {key} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--study", choices=["paper_spot_small", "paper_spot"], default="paper_spot_small")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=0, help="of each run (default: all cores)")
    parser.add_argument("--config", nargs="+", default=[], help="KEY=VALUE words for each new run")
    args = parser.parse_args()
    file = args.folder / "paper.csv"
    if any(not row.keys() >= set(TESTED) for row in read(file)):
        parser.error(f"{file} lacks some of today's columns; move it away, and its runs are measured again")
    for seed, arm in itertools.product(args.seeds, args.arms):
        if not any((row["arm"], row["seed"]) == (arm, str(seed)) for row in read(file)):
            append(file, {"arm": arm, "seed": seed} | measure(train(args, arm, seed)))
    print_table(read(file))


if __name__ == "__main__":
    main()
