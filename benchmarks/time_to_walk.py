"""Wall time from process start to the first checkpoint that walks, confirmed by a second evaluation seed.

    python benchmarks/time_to_walk.py all [--seeds 0 1 2]   # the baseline and our three recipes in turns, with ratios
    python benchmarks/time_to_walk.py ours [--cold] [CONFIG] [key=value ...]
    python benchmarks/time_to_walk.py baseline
    python benchmarks/time_to_walk.py stairs    # `rough`, until stairs and slope are each passed in 90% of 50 tries

Training is a process of its own. Whenever it has written a checkpoint it is suspended, its clock stopped, while that
checkpoint is judged; it ends at the first that passes. Needs POSIX signals. Run nothing else meanwhile.
"""

import argparse
import dataclasses
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import baseline
import numpy as np
import torch

import gaitscope
from gaitscope.sim import available_cores
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow, held
from gaitscope.tasks.task import TEST_ROBOTS, Setup
from gaitscope.tasks.velocity import TaskConfig, Velocity
from gaitscope.tasks.velocity.walk_test import SECONDS, judge, walk, walk_commands
from gaitscope.trainer.evaluation.terrain import NamedGround, terrain_test

RECIPES = {"baseline": [], "random weights": ["amp.warm_start=0"], "no clock": ["scratch"], "imitation": []}
Judge = Callable[[Path, int, int, float], dict[str, Any]]  # checkpoint, seed, robots, seconds -> figures


def judge_ours(file: Path, seed: int, envs: int, seconds: float) -> dict[str, Any]:
    run = gaitscope.load_run(file.parents[1])
    return judge(walk(run.policy(str(file)), run.setup(), seed, envs, seconds), run.robot)


def judge_baseline(file: Path, seed: int, envs: int, seconds: float) -> dict[str, Any]:
    """Under the same physics and commands as ours, with the baseline's own gains and observations."""
    gains = {"kp": baseline.KP, "kd": baseline.KD, "action_scale": baseline.ACTION_SCALE}
    robot = gaitscope.load_robot("quadruped")
    robot = dataclasses.replace(robot, **{key: np.full(12, value) for key, value in gains.items()})
    env, network = Env.for_testing(Setup(robot, TaskConfig(), task=Velocity), envs), baseline.MirroredMLP(50, 12)
    weights = torch.load(file, weights_only=True)["actor_state_dict"]
    network.load_state_dict({name[4:]: value for name, value in weights.items() if name.startswith("mlp.")})

    @torch.no_grad()
    def policy(_: np.ndarray) -> np.ndarray:
        s = env.state
        obs = baseline.observe(s.qpos, s.qvel, s.command, s.steps * env.dt * baseline.STRIDE_HZ, s.action)
        return network(torch.from_numpy(obs)).numpy()

    return judge(follow(policy, env, held(walk_commands(env.setup, envs, seed), seconds, env.dt)), robot)


def walks(result: dict[str, Any]) -> bool:
    return result["walks"]


def tracks(result: dict[str, Any]) -> bool:
    """The baseline is timed by velocity error alone, which can only favour it."""
    return result["velocity_rmse"] <= 0.25


def confirmed(judge: Judge, good: Callable[[dict[str, Any]], bool], file: Path) -> str | None:
    """The walk test's figures, if two seeds of it are `good`. A short test first spares it those far from the mark."""
    glance = judge(file, 0, 16, 3.0)
    far = max(glance["error_over_standing"].values()) > 0.65 or min(glance["swing_seconds"]) < 0.07
    if glance["velocity_rmse"] > 0.33 or (good is walks and far):
        return None
    if good(result := judge(file, 0, TEST_ROBOTS, SECONDS)) and good(judge(file, 1, TEST_ROBOTS, SECONDS)):
        return f"RMSE {result['velocity_rmse']:.3f}, {'; '.join(result['failures']) or 'walks'}"
    return None


def climbs(file: Path) -> str | None:
    """The shares that cross 8 cm steps and a 15 degree slope, if 90% do. Again a short test comes first."""
    run = gaitscope.load_run(file.parents[1])
    for tries, needed in ((8, 0.7), (50, 0.9)):
        grounds = [NamedGround("stairs", 0.08), NamedGround("slopes", 15)]
        rows = terrain_test(run.policy(str(file)), run.setup(), grounds, tries)["crossings"]
        if min(row["crossed"] for row in rows) < needed * tries:
            return None
    return ", ".join(f"{row['kind']} {row['direction']} {row['crossed'] / tries:.0%}" for row in rows)


def race(
    command: list[str], pattern: str, folder: Path, passes: Callable[[Path], str | None], env: dict[str, str]
) -> float:
    """Seconds until `command` has written a file under `folder` that passes; inf if it ends before."""
    seen, started = set(), time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | env)
    try:
        while True:
            running = process.poll() is None
            for file in sorted(set(folder.glob(pattern)) - seen):
                now = time.monotonic()
                time.sleep(0.03)  # rsl_rl writes its checkpoints in place
                process.send_signal(signal.SIGSTOP)
                stopped = time.monotonic()
                seen.add(file)
                if figures := passes(file):
                    print(f"  {now - started:.1f} s at {file.stem}: {figures}", flush=True)
                    return now - started
                started += time.monotonic() - stopped
                process.send_signal(signal.SIGCONT)
            if not running:
                print("  never", flush=True)
                return float("inf")
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()


def seconds_to_pass(
    who: str, settings: list[str], seed: int, cold: bool = False, python: str = sys.executable
) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder, env = Path(scratch) / "run", {"GAITSCOPE_CACHE": f"{scratch}/cache"} if cold else {}
        if who == "baseline":
            command = [baseline.__file__, str(folder), "--seed", str(seed), "--threads", str(available_cores())]
            pattern, passes = "model_*.pt", partial(confirmed, judge_baseline, tracks)
        else:
            command = ["-m", "gaitscope.trainer", "train", *settings, f"seed={seed}", f"run_dir={folder}"]
            pattern = "checkpoints/iteration_*.pt"
            passes = climbs if who == "stairs" else partial(confirmed, judge_ours, walks)
        return race([python, *command], pattern, folder, passes, env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("who", choices=["all", "ours", "baseline", "stairs"])
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--cold", action="store_true", help="start each run with an empty kernel cache")
    args = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    runners = RECIPES if args.who == "all" else {args.who: ["rough"] * (args.who == "stairs")}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for seed in args.seeds:
        for name, words in runners.items():
            print(f"{name}, seed {seed}", flush=True)
            times[name].append(seconds_to_pass(name, [*words, *args.settings], seed, args.cold))
    for name, own in times.items():
        median = statistics.median(own)
        ratio = f", {statistics.median(times['baseline']) / median:.1f} times sooner" if args.who == "all" else ""
        print(f"{name}: median {median:.1f} s, {min(own):.1f} to {max(own):.1f}{ratio}")


if __name__ == "__main__":
    main()
