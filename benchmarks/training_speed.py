"""Training steps a second against release 1, in turns, and the memory of 4,096 robots. Needs Linux or macOS.

    python benchmarks/training_speed.py PYTHON [--seeds 0 1 2]

PYTHON is the interpreter of an environment that has release 1 (commit 1dd8b8e). Both sides get 1,024 environments and
that release's networks and PPO settings; the task and the engine are each side's defaults.
"""

import argparse
import statistics
import sys

from scaling import train

ENVS, STEPS = 1024, 24
SETTINGS = [
    f"num_envs={ENVS}",
    f"ppo.steps={STEPS}",
    "ppo.epochs=4",
    "ppo.minibatches=4",
    "diagnostics.pictures_every=0",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", metavar="PYTHON")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    args = parser.parse_args()
    sides = {
        "release 1": (args.release, ["iterations=5"]),
        "now": (sys.executable, ["iterations=9"]),
        "now, one thread": (sys.executable, ["iterations=5", "threads=1"]),
    }
    print("| policy | | steps a second | range | against release 1 |\n|" + " --- |" * 5)
    for policy in ("mlp", "simba"):
        rates: dict[str, list[float]] = {name: [] for name in sides}
        for seed in args.seeds:
            for name, (python, words) in sides.items():
                seconds, _ = train([*SETTINGS, *words, f"policy={policy}", f"seed={seed}"], python)
                rates[name].append(ENVS * STEPS / seconds)
        for name, own in rates.items():
            ratio = (median := statistics.median(own)) / statistics.median(rates["release 1"])
            print(
                f"| {policy} | {name} | {median:,.0f} | {min(own):,.0f} to {max(own):,.0f} | {ratio:.1f}× |", flush=True
            )
    _, memory = train(["num_envs=4096", "iterations=4", "checkpoint_every=2"])
    print(f"4,096 quadrupeds: at most {max(memory):,.0f} MB")


if __name__ == "__main__":
    main()
