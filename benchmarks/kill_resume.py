"""Kill training with SIGKILL at random moments, and check that each run then ends as one that was left alone.

A third of the kills fall anywhere in a run, a third while its folder is being set up, and a third during a save.
Runs are forked from this process, which has imported everything, so each costs a fraction of a second. POSIX only.
"""

import argparse
import contextlib
import io
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # threads do not survive a fork

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from torch import Tensor
from torch.utils._pytree import tree_map_only

from gaitscope.cli.main import main as gaitscope
from gaitscope.trainer.run import Run

SETTINGS = [
    *("iterations=6", "checkpoint_every=1", "keep_checkpoints=3", "num_envs=8", "threads=2", "evaluate=false"),
    *("ppo.steps=8", "ppo.epochs=1", "amp.generated=4", "amp.warm_start=1"),
    *("diagnostics.every=4", "diagnostics.pictures_every=0"),
]


def train(folder: Path) -> int:
    """What a user would do: resume, or start again if the run died before it had a config."""
    words = ["--resume", str(folder)] if (folder / "config.yaml").exists() else [*SETTINGS, f"run_dir={folder}"]
    with contextlib.redirect_stdout(io.StringIO()):
        return gaitscope(["train", *words])


def outcome(folder: Path) -> str:
    """Weights, optimisers, environments, and every logged value but the timings."""
    run = Run.open(folder)
    checkpoint, summary = run.checkpoint(), run.summary()
    state = tree_map_only(Tensor, lambda x: hash(x.numpy().tobytes()), [checkpoint["learner"], checkpoint["ranks"]])
    events = [event for file in sorted(folder.glob("*tfevents*")) for event in LegacyEventFileLoader(str(file)).Load()]
    log = [(e.step, v.tag, v.simple_value) for e in events for v in e.summary.value if not v.tag.startswith("time/")]
    return repr([state, log, summary["status"], summary["latest"], list(folder.rglob(".partial-*"))])


def kill_once(folder: Path, trigger: str | None, delay: float) -> bool:
    """Kill a run `delay` after a file matches `trigger`, or after its start. False if it had ended by then."""
    if (child := os.fork()) == 0:
        try:
            train(folder)
        finally:
            os._exit(0)
    while trigger and not any(folder.glob(trigger)):
        if os.waitpid(child, os.WNOHANG)[0]:
            return False
        time.sleep(0.0005)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def where_it_died(folder: Path) -> str:
    if not (folder / "config.yaml").exists():
        return "while its folder was set up" if folder.exists() else "before it had a folder"
    if any(folder.glob("checkpoints/.partial-*")):
        return "while writing a checkpoint"
    return "between checkpoints" if any(folder.glob("checkpoints/*.pt")) else "before the first checkpoint"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, moments, good = random.Random(args.seed), Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # what the killed runs leave there goes with it
        train(Path(scratch, "warm-up"))
        started = time.process_time()
        train(Path(scratch, "alone"))
        seconds, expected = time.process_time() - started, outcome(Path(scratch, "alone"))
        while (done := moments.total()) < args.kills:
            trigger, longest = [
                (None, 2 * seconds),
                (".lock", 0.02),
                (f"checkpoints/.partial-*{rng.randrange(7)}.pt", 0.003),
            ][done % 3]
            with tempfile.TemporaryDirectory() as parent:
                if not kill_once(folder := Path(parent, "run"), trigger, rng.uniform(0, longest)):
                    continue
                moments[moment := where_it_died(folder)] += 1
                if train(folder) == 0 and outcome(folder) == expected:
                    good += 1
                else:
                    print(f"FAILED: kill {done + 1}, {moment}")
    for moment, count in moments.most_common():
        print(f"{count:3d} killed {moment}")
    print(f"{good} of {args.kills} ended exactly as the run that was left alone.")
    return int(good < args.kills)


if __name__ == "__main__":
    sys.exit(main())
