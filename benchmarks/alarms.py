"""How often the health alarms fire on healthy runs, and how early on runs that are broken on purpose.

python benchmarks/alarms.py healthy RUN...     # runs, or folders of runs
python benchmarks/alarms.py broken [ALARM ...] [--seeds 1 2 3]
"""

import argparse
import contextlib
import io
import tempfile
from collections import Counter
from pathlib import Path

from gaitscope.core.words import parse_words
from gaitscope.diagnostics import HealthAlarms
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.training import resume, train

SMALL = ["num_envs=64", "threads=1", "evaluate=false", "diagnostics.pictures_every=0", "checkpoint_every=1000"]
LAST, LATER, CHUNK = 280, 80, 40
SYMPTOMS = ("rank/global", "rank/gap", "features/actor_rank", "jitter/joint_hann")
# For each alarm: settings from the start, and settings from iteration LATER on.
FAULTS = {
    "rank_collapse": (["ppo.learning_rate=0.1", "ppo.target_kl=null"], []),
    "rank_inflation": (["policy=simba"], ["ppo.epochs=16"]),
    "dormant_units": (["ppo.learning_rate=0.1", "ppo.target_kl=null"], []),
    "rising_jitter": ([], ["task.rewards.action_rate=10"]),
    "starved_phase": (["task.commands.standing=1", "task.randomization.push_speed=0"], []),
    "discriminator_won": (["amp.gradient_penalty=0", "amp.updates=16"], []),
}


def first_firings(alarms: list[dict]) -> dict[str, int]:
    return {alarm["name"]: alarm["iteration"] for alarm in reversed(alarms)}


def replayed(folder: Path) -> dict[str, int]:
    """What today's alarms make of a run's log."""
    curves, alarms = read_scalars(folder), HealthAlarms()
    for iteration in sorted(curves["train/reward"]):
        alarms.update(iteration, {tag: curve[iteration] for tag, curve in curves.items() if iteration in curve})
    return first_firings(alarms.state_dict()["fired"])


def broken_run(alarm: str, seed: int) -> str:
    """Train until `alarm` fires or LAST is reached. Tell when each alarm first fired, and whether the fault took."""
    start, later = FAULTS[alarm]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        summary = train(parse_words([*SMALL, *start, f"seed={seed}", f"iterations={LATER}", f"run_dir={folder}"]))
        while alarm not in first_firings(summary["alarms"]) and summary["iteration"] < LAST:
            summary = resume(folder, parse_words([*later, f"iterations={summary['iteration'] + CHUNK}"]))
        curves = read_scalars(Path(folder))
    changes = (f"{tag} {curves[tag][LATER]:.3g} to {curves[tag][summary['iteration']]:.3g}" for tag in SYMPTOMS)
    return f"{first_firings(summary['alarms']) or 'nothing fired'}; {', '.join(changes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["healthy", "broken"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    if args.kind == "broken":
        for alarm in args.names or FAULTS:
            for seed in args.seeds:
                print(f"broken for {alarm}, seed {seed}: {broken_run(alarm, seed)}", flush=True)
        return
    files, counts = [file for name in args.names for file in sorted(Path(name).rglob("summary.json"))], Counter()
    for file in files:
        counts.update(list(fired := replayed(file.parent)))
        print(f"{file.parent}: {fired or 'nothing fired'}")
    for alarm in FAULTS | counts:
        print(f"{alarm}: {counts[alarm]} of {len(files)} runs")


if __name__ == "__main__":
    main()
