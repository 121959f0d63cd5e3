"""Whether the alarms stay quiet on healthy runs, and how soon they name faults that are planted in small real runs.

python benchmarks/alarms.py healthy RUN...     # runs, or folders of runs
python benchmarks/alarms.py planted [FAULT ...] [--seeds 1 2 3] [--keep FOLDER]

The thresholds were set on runs of seed 0, and those of a stall on seeds 0 to 3.
"""

import argparse
import contextlib
import io
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gaitscope import Run
from gaitscope.core.words import parse_words
from gaitscope.diagnostics import AlarmThresholds, HealthAlarms
from gaitscope.diagnostics.alarms import ADVICE
from gaitscope.tasks.environment import Env
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.training import resume, train
from gaitscope.trainer.trial import HealthTrial

Curves = dict[str, dict[int, float]]

SMALL = "num_envs=64 threads=1 evaluate=false ppo.anneal=0 diagnostics.pictures_every=0 checkpoint_every=1000"


class Fault(NamedTuple):
    alarms: tuple[str, ...]  # that it should raise
    settings: str
    later: str = ""  # settings with which the run is then resumed
    every: int = 20  # iterations between measurements: half the default, which halves the run


FAULTS = {
    "wild_steps": Fault(
        ("kl_blowup", "rank_collapse", "dormant_units"),
        "ppo.optimizer=adam ppo.learning_rate=0.1 ppo.target_kl=null iterations=80",
    ),
    "tiny_target": Fault(("rate_at_floor",), "iterations=10", "ppo.target_kl=1e-6 iterations=25"),
    "paid_to_tilt": Fault(
        ("rising_falls",),
        "iterations=10",
        "task.rewards.upright=300 iterations=39 checkpoint_every=1 keep_checkpoints=40",
        every=40,
    ),
    "paid_to_thrash": Fault(
        ("chatter", "rising_jitter"), "iterations=80", "task.rewards.action_rate=10 iterations=140"
    ),
    "careless": Fault(
        ("would_shake",),
        "task.rewards.action_rate=0 task.randomization.delay=[0,0] task.randomization.noise=0 iterations=240",
    ),
    "timid": Fault(
        ("starved_phase", "stalled_curriculum"),
        "amp.weight=0 ppo.noise=0.02 ppo.entropy=0 task.randomization.push_speed=0 iterations=160",
    ),
    "too_fast": Fault(
        ("stalled_curriculum",), "task.commands.forward=[-6,6] task.commands.first_speed=4 iterations=160"
    ),
    "blind_and_outmatched": Fault(
        ("discriminator_won",),
        "ppo.optimizer=adam task.randomization.noise=100 amp.gradient_penalty=0 amp.updates=16 iterations=120",
    ),
}


def replay(curves: Curves) -> dict[str, int]:
    """The iteration at which today's alarms first fire on these curves."""
    alarms = HealthAlarms()
    for iteration in (iterations := [0, *sorted(curves["train/reward"])]):
        scalars = {tag: curve[iteration] for tag, curve in curves.items() if iteration in curve}
        alarms.update(iteration, scalars, last=iteration == iterations[-1])
    return {alarm.name: alarm.iteration for alarm in reversed(alarms.fired)}


def replayed(folder: Path) -> dict[str, int]:
    """`replay` of a run's log. Jitter's alarm is judged as under a `Monitor`, which knows no chatter."""
    curves = read_scalars(folder)
    without = replay({tag: curve for tag, curve in curves.items() if not tag.startswith("chatter")})
    return without | replay(curves)


def shows_at(alarm: str, folder: Path) -> int | None:
    """The first iteration at which the fault is there to be seen, for the alarms that must come in time."""
    curves, limits = read_scalars(folder), AlarmThresholds()
    if alarm == "kl_blowup":
        return next((at for at, kl in curves["train/kl"].items() if kl > limits.kl_limit), None)
    if alarm == "rate_at_floor":
        return next(
            (at for at, rate in curves["train/learning_rate"].items() if rate <= 1.01 * limits.rate_floor), None
        )
    if alarm == "stalled_curriculum":
        shares, window = curves["curriculum/commands"], limits.stall_window
        flat = (at for at in shares if at >= window and shares[at] - shares[at - window + 1] < limits.stall_gain)
        return next(flat, None)
    if alarm == "rising_falls":  # the run tried only some of its iterations, so try every one
        run = Run.open(folder)
        with Env.for_training(run.setup(), 2) as env, contextlib.closing(HealthTrial(env)) as trial:
            falls = ((at, trial.run(run.policy(at))[0]["trial/falls"]) for at in run.checkpoints())
            return next((at for at, share in falls if share >= limits.falls_rise), None)
    return None


def plant(name: str, seed: int, folder: Path) -> dict[str, bool]:
    """Train with the fault, print when each alarm fired, and return whether those that should have did so in time."""
    fault, caught, told = FAULTS[name], {}, []
    with contextlib.redirect_stdout(io.StringIO()):
        words = f"{SMALL} {fault.settings} seed={seed} diagnostics.every={fault.every}".split()
        train(parse_words([*words, f"run_dir={folder}"]))
        if fault.later:
            resume(folder, parse_words(fault.later.split()))
    fired = replayed(folder)
    for alarm in fault.alarms:
        shown = shows_at(alarm, folder)
        if alarm == "rising_falls" and shown is None:  # these robots learnt to tilt without falling
            told.append("no falls to catch")
            continue
        caught[alarm] = alarm in fired and (shown is None or fired[alarm] <= shown + 10)
        told.append(f"{alarm} at {fired.pop(alarm, 'no time')}" + (f" (shows at {shown})" if shown else ""))
    print(f"{name}, seed {seed}: {', '.join(told)}; others {fired}", flush=True)
    return caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["healthy", "planted"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--keep", type=Path, help="a folder for the planted runs")
    args, counts, tries = parser.parse_args(), Counter(), Counter()
    if args.kind == "planted":
        with tempfile.TemporaryDirectory() as scratch:
            for name in args.names or FAULTS:
                for seed in args.seeds:
                    counts.update(caught := plant(name, seed, (args.keep or Path(scratch)) / f"{name}_{seed}"))
                    tries.update(caught.keys())
        for alarm, count in counts.items():
            print(f"{alarm}: caught {count:d} of {tries[alarm]}")
        return
    files = [file for name in args.names for file in sorted(Path(name).rglob("summary.json"))]
    for file in files:
        counts.update(list(fired := replayed(file.parent)))
        print(f"{file.parent}: {fired or 'nothing fired'}")
    for alarm in ADVICE:
        print(f"{alarm}: {counts[alarm]} of {len(files)} runs")


if __name__ == "__main__":
    main()
