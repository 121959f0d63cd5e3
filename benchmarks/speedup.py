"""This checkout beside an earlier one, in turns, as medians over seeds. Run nothing else meanwhile. Needs Menagerie.

    python benchmarks/speedup.py EARLIER/.venv/bin/python [--rows threads walk] [--output speedup.csv]

Both get the same model files. The rows:

steps    Steps a second of the quadruped, with the earlier checkout's networks and PPO settings. Diagnostics and
         checkpoints count, and start-up does not. Also the serial share, which is the share of the time in which only
         one thread worked, from the CPU time that was not spent spinning; and two projections to more cores.
g1       The same steps a second for the G1.
threads  Two threads against one and, if that is under 1.8, against two one-thread runs at once. This checkout only.
reward   What a user's reward, that of examples/custom_terms.py, adds to an iteration. This checkout only.
walk     Seconds from the process's start until the quadruped walks, from random weights, with each side's defaults.
tests    Seconds of the walk and road tests of one policy: that of `--run`, or else of a short run. First seed only.
memory   Peak memory of 4,096 quadrupeds. This checkout and the first seed only.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path

import torch
from omegaconf import OmegaConf
from results import append
from time_to_walk import seconds_to_pass

from gaitscope.core.text import table
from gaitscope.robots.source import find_model_file
from gaitscope.sim import available_cores

ROWS = ("steps", "g1", "threads", "reward", "walk", "tests", "memory")
SIDES = ("earlier", "now")
_ONCE = ("tests", "memory")  # they take long, and seeds change them little
_SHARED = {
    "": "num_envs",
    "network.": "hidden normalize mirror mirror_critic",
    "ppo.": "steps epochs minibatches learning_rate target_kl gamma lam clip entropy noise max_grad_norm",
    "amp.": "weight hidden updates batch",
    "task.": "actor_obs critic_obs history",
}
_UNTIMED = 10  # iterations; also the interval of checkpoints
_USER_TERMS = Path(__file__).parents[1] / "examples" / "custom_terms.py"
_TIME_TESTS = """
import sys, time, gaitscope
run = gaitscope.load_run(sys.argv[1])
run.make_env(1).close()  # loads the kernels, as training would have
started = time.perf_counter()
tested = not run.evaluate(seed=int(sys.argv[2]))["road"]["skipped"]
print(time.perf_counter() - started if tested else "nan")
"""

Figure = tuple[str, str, float]  # its name, its side and its value


def model(robot: str) -> str:
    return f"robot={find_model_file(robot)}"


@dataclass
class Training:
    """A process that trains."""

    process: subprocess.Popen[bytes]
    folder: Path

    def wait(self) -> float:
        """Its peak memory, GB."""
        _, status, usage = os.wait4(self.process.pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, self.process.args))} failed:\n{self.folder.with_suffix('.log').read_text()}")  # pyright: ignore[reportArgumentType]
        return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)

    @cached_property
    def summary(self) -> dict:
        return json.loads((self.folder / "summary.json").read_text())

    @cached_property
    def _checkpoints(self) -> list[dict]:
        """One after the warm-up, and the last one before the run's closing work."""
        ends = _UNTIMED, self.summary["iteration"] - 1
        return [torch.load(self.folder / "checkpoints" / f"iteration_{n:06d}.pt", weights_only=True) for n in ends]

    @property
    def steps_a_second(self) -> float:
        (first, last), count = self._checkpoints, self.summary["iteration"]
        return self.summary["steps"] / count * (count - 1 - _UNTIMED) / (last["seconds"] - first["seconds"])

    def cores(self, clock: str) -> float:
        """How many cores were at work on average, by one of the CPU clocks of the run's pace."""
        first, last = (checkpoint["pace"] for checkpoint in self._checkpoints)
        return (last[clock] - first[clock]) / (last["seconds"] - first["seconds"])


class Comparison:
    """Each row is a method, which yields its figures for one seed."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.pythons = args, scratch, {"earlier": args.python, "now": sys.executable}
        self.sizes = ["num_envs=32", "ppo.steps=2", "amp.generated=4"] * args.tiny
        self.default_run = cache(self._default_run)

    def start(self, side: str, *words: str) -> Training:
        folder = Path(tempfile.mkdtemp(dir=self.scratch), "run")
        given = ["evaluate=false", f"run_dir={folder}", *words, *self.sizes]
        last_of_each = {word.partition("=")[0]: word for word in given}.values()
        command = [self.pythons[side], "-m", "gaitscope.trainer", "train", *last_of_each]
        with folder.with_suffix(".log").open("w") as log:
            return Training(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder.parent), folder)

    def start_timed(self, side: str, robot: str, seed: int, *words: str) -> Training:
        timed = self.args.iterations if robot == "quadruped" else min(self.args.iterations, 20)
        settings = [model(robot), f"seed={seed}", f"iterations={_UNTIMED + timed + 1}", f"checkpoint_every={_UNTIMED}"]
        settings += ["keep_checkpoints=1000", "diagnostics.pictures_every=0"]
        if side == "now":
            earlier = OmegaConf.load(self.default_run("earlier", robot, self.args.seeds[0]).folder / "config.yaml")
            keys = [group + key for group, names in _SHARED.items() for key in names.split()]
            settings += [f"{key}={OmegaConf.select(earlier, key)}" for key in keys]
            settings += ["ppo.optimizer=adam", "ppo.anneal=0"]
        return self.start(side, *settings, *words)

    def timed(self, side: str, robot: str, seed: int, *words: str) -> Training:
        (run := self.start_timed(side, robot, seed, *words)).wait()
        sizes = (run if side == "earlier" else self.default_run("earlier", robot, self.args.seeds[0])).summary
        if run.summary["parameters"] != sizes["parameters"]:
            sys.exit(f"The networks differ: {run.summary['parameters']} parameters against {sizes['parameters']}.")
        return run

    def _default_run(self, side: str, robot: str, seed: int) -> Training:
        return self.timed(side, robot, seed)

    def steps(self, seed: int) -> Iterator[Figure]:
        for side in SIDES:
            yield "steps a second, quadruped", side, self.default_run(side, "quadruped", seed).steps_a_second
        run = self.default_run("now", "quadruped", seed)
        if (threads := run.summary["pace"]["threads"]) == 1:
            return
        working, kernels = run.cores("working_seconds"), run.cores("kernel_seconds")
        serial = min(max((threads - working) / (threads - 1), 0), 1)
        yield f"serial share on {threads} threads, %", "now", 100 * serial
        # By Amdahl's law, which knows no limit of memory or of work to share. Python that hides beside a kernel on a
        # few cores would not on many, so the second projection takes all of it as serial.
        laws = {"serial share": (serial, (1 - serial) * threads), "all Python": (working - kernels, kernels)}
        for cores, (name, (alone, shared)) in product((16, 64), laws.items()):
            projected = run.steps_a_second / (alone + shared / cores)
            yield f"projection, not measured: steps a second on {cores} cores, by {name}", "now", projected

    def g1(self, seed: int) -> Iterator[Figure]:
        for side in SIDES:
            yield "steps a second, G1", side, self.default_run(side, "unitree_g1", seed).steps_a_second

    def threads(self, seed: int) -> Iterator[Figure]:
        two = self.default_run("now", "quadruped", seed)
        if available_cores() != 2:
            two = self.timed("now", "quadruped", seed, "threads=2")
        one = self.timed("now", "quadruped", seed, "threads=1")
        yield "two threads against one", "now", (gain := two.steps_a_second / one.steps_a_second)
        if gain < 1.8:
            pair = [self.start_timed("now", "quadruped", seed, "threads=1") for _ in range(2)]
            for run in pair:
                run.wait()
            together = sum(run.steps_a_second for run in pair)
            yield "two threads against two one-thread runs, %", "now", 100 * two.steps_a_second / together

    def reward(self, seed: int) -> Iterator[Figure]:
        plain = self.default_run("now", "quadruped", seed)
        own = self.timed("now", "quadruped", seed, f"modules=[{_USER_TERMS}]", "task.rewards.narrow_stance=-1")
        yield "cost of a user's reward, %", "now", 100 * (plain.steps_a_second / own.steps_a_second - 1)

    def walk(self, seed: int) -> Iterator[Figure]:
        words = [model("quadruped"), "amp.warm_start=0", f"checkpoint_every={_UNTIMED}"]
        for side in SIDES:
            self.default_run(side, "quadruped", self.args.seeds[0])  # fills the kernel cache
            seconds = seconds_to_pass(
                "ours", [*words, *self.sizes, *["iterations=1"] * self.args.tiny], seed, python=self.pythons[side]
            )
            yield "seconds to walk from random weights", side, seconds

    def tests(self, seed: int) -> Iterator[Figure]:
        source = self.args.run or self.default_run("earlier", "quadruped", self.args.seeds[0]).folder
        for side in SIDES:
            copy = shutil.copytree(source, self.scratch / f"tested_{side}_{seed}")
            output = subprocess.check_output([self.pythons[side], "-c", _TIME_TESTS, copy, str(seed)], cwd=self.scratch)
            yield "seconds of the final tests", side, float(output.split()[-1])

    def memory(self, seed: int) -> Iterator[Figure]:
        run = self.start("now", model("quadruped"), f"seed={seed}", "num_envs=4096", "iterations=2")
        yield "peak GB of 4,096 quadrupeds", "now", run.wait()


def print_table(values: dict[str, dict[str, list[float]]]) -> None:
    def text(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    lines = [["median (range)", *SIDES, "now / earlier"]]
    for name, sides in values.items():
        medians = {side: statistics.median(own) for side, own in sides.items()}
        cells = {side: f"{text(medians[side])} ({text(min(own))} to {text(max(own))})" for side, own in sides.items()}
        ratio = f"{medians['now'] / medians['earlier']:.2f}" if len(sides) == 2 else ""
        lines.append([name, *(cells.get(side, "") for side in SIDES), ratio])
    print(table(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=os.path.abspath, help="the earlier checkout's")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument(
        "--iterations", type=int, default=60, choices=range(20, 1001, 20), metavar="N", help="timed, of a quadruped"
    )
    parser.add_argument("--tiny", action="store_true", help="only try the rows, with 32 robots; it measures nothing")
    parser.add_argument("--run", type=Path, help="for `tests`: a quadruped's run, made by the earlier checkout")
    parser.add_argument("--output", type=Path, default=Path("speedup.csv"), help="each figure is added as it comes")
    args = parser.parse_args()
    torch.set_num_threads(1)
    values: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(args, Path(scratch))
        try:
            for seed in args.seeds:
                for row in [row for row in args.rows if row not in _ONCE or seed == args.seeds[0]]:
                    for name, side, value in getattr(comparison, row)(seed):
                        values.setdefault(name, {}).setdefault(side, []).append(value)
                        append(args.output, {"figure": name, "side": side, "seed": seed, "value": f"{value:.5g}"})
                        print(f"seed {seed}, {name}, {side}: {value:.5g}", flush=True)
        finally:
            print_table(values)


if __name__ == "__main__":
    main()
