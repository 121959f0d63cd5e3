"""Wall time from process start to the first checkpoint that walks, confirmed by a second evaluation seed.

    python benchmarks/time_to_walk.py ours [--seeds 0 1 2 3 4] [--cold] [key=value ...]
    python benchmarks/time_to_walk.py baseline [--seeds 0 1 2 3 4]
    python benchmarks/time_to_walk.py physics      # 5.2 million substeps of Menagerie's Go1 in mujoco.batch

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
from gaitscope.tasks.velocity import TaskConfig
from gaitscope.tasks.velocity.walk_test import SECONDS, judge, walk, walk_commands

Judge = Callable[[Path, int, int, float], dict[str, Any]]  # checkpoint, seed, robots, seconds -> figures


def judge_ours(file: Path, seed: int, envs: int, seconds: float) -> dict[str, Any]:
    run = gaitscope.load_run(file.parents[1])
    return judge(walk(run.policy(str(file)), run.setup(), seed, envs, seconds), run.robot)


def judge_baseline(file: Path, seed: int, envs: int, seconds: float) -> dict[str, Any]:
    """Under the same physics and commands as ours, with the baseline's own gains and observations."""
    gains = {"kp": baseline.KP, "kd": baseline.KD, "action_scale": baseline.ACTION_SCALE}
    robot = gaitscope.load_robot("quadruped")
    robot = dataclasses.replace(robot, **{key: np.full(12, value) for key, value in gains.items()})
    env, network = Env.for_testing(Setup(robot, TaskConfig()), envs), baseline.MirroredMLP(50, 12)
    weights = torch.load(file, weights_only=True)["actor_state_dict"]
    network.load_state_dict({name[4:]: value for name, value in weights.items() if name.startswith("mlp.")})

    @torch.no_grad()
    def policy(_: np.ndarray) -> np.ndarray:
        s = env.state
        obs = baseline.observe(s.qpos, s.qvel, s.command, s.steps * env.dt * baseline.STRIDE_HZ, s.action)
        return network(torch.from_numpy(obs)).numpy()

    return judge(follow(policy, env, held(walk_commands(robot, envs, seed), seconds, env.dt)), robot)


def walks(result: dict[str, Any]) -> bool:
    return result["walks"]


def tracks(result: dict[str, Any]) -> bool:
    """The baseline is timed by velocity error alone, which can only favour it."""
    return result["velocity_rmse"] <= 0.25


def confirmed(judge: Judge, good: Callable[[dict[str, Any]], bool], file: Path) -> dict[str, Any] | None:
    """The walk test's figures, if two seeds of it are `good`. A short test first spares it those far from the mark."""
    glance = judge(file, 0, 16, 3.0)
    if glance["velocity_rmse"] > 0.33 or (good is walks and max(glance["error_over_standing"].values()) > 0.65):
        return None
    return (
        result
        if good(result := judge(file, 0, TEST_ROBOTS, SECONDS)) and good(judge(file, 1, TEST_ROBOTS, SECONDS))
        else None
    )


def race(
    command: list[str], pattern: str, folder: Path, passes: Callable[[Path], dict[str, Any] | None], env: dict[str, str]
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
                if result := passes(file):
                    figures = f"RMSE {result['velocity_rmse']:.3f}, {'; '.join(result['failures']) or 'walks'}"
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


def physics_seconds() -> float:
    """Measured on a twentieth of the substeps, under noisy position targets."""
    import mujoco_menagerie
    from mujoco.batch import Batch

    model, rng = mujoco_menagerie.load("unitree_go1"), np.random.default_rng(0)
    batch = Batch(model, 1024, available_cores())
    batch.bind("qpos")[:] = model.key_qpos[0]
    started = time.monotonic()
    for _ in range(50):
        batch.bind("ctrl")[:] = model.key_ctrl[0] + 0.1 * rng.standard_normal((1024, model.nu))
        batch.step(nstep=5)
    return (time.monotonic() - started) * 5.2e6 / (50 * 5 * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("who", choices=["ours", "baseline", "physics"])
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--cold", action="store_true", help="start each run with an empty kernel cache")
    args = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    if args.who == "physics":
        print(f"{physics_seconds():.1f} s")
        return
    times = []
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            folder, env = Path(scratch) / "run", {"GAITSCOPE_CACHE": f"{scratch}/cache"} if args.cold else {}
            if args.who == "ours":
                command = ["-m", "gaitscope.trainer", "train", *args.settings, f"seed={seed}", f"run_dir={folder}"]
                pattern, passes = "checkpoints/iteration_*.pt", partial(confirmed, judge_ours, walks)
            else:
                command = [baseline.__file__, str(folder), "--seed", str(seed), "--threads", str(available_cores())]
                pattern, passes = "model_*.pt", partial(confirmed, judge_baseline, tracks)
            times.append(race([sys.executable, *command], pattern, folder, passes, env))
    print(args.who, *args.settings, f"median {statistics.median(times):.1f} s, {min(times):.1f} to {max(times):.1f}")


if __name__ == "__main__":
    main()
