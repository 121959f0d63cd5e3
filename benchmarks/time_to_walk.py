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
from pathlib import Path
from typing import Any

import baseline
import numpy as np
import torch

from gaitscope.sim import available_cores
from gaitscope.tasks.robots import load_robot
from gaitscope.trainer.evaluation import MAX_RMSE, SECONDS, careful_fleet, held, judge, walk_commands, walk_test
from gaitscope.trainer.rollout import roll_out
from gaitscope.trainer.run import Run
from gaitscope.trainer.settings import resolve

Judge = Callable[[Path, int], dict[str, Any]]  # checkpoint and evaluation seed -> the walk test's figures


def judge_ours(file: Path, seed: int) -> dict[str, Any]:
    run = Run.open(file.parents[1])
    trajectory = walk_test(run.actor(run.checkpoint(str(file))).mean, run.config, run.robot, seed)
    return judge(trajectory, run.robot.kind, run.robot.foot_names)


def judge_baseline(file: Path, seed: int, envs: int = 64, seconds: float = SECONDS) -> dict[str, Any]:
    """Under the same physics and commands as ours, with the baseline's own gains and observations."""
    gains = {"kp": baseline.KP, "kd": baseline.KD, "action_scale": baseline.ACTION_SCALE}
    robot = dataclasses.replace(load_robot("quadruped"), **{key: np.full(12, value) for key, value in gains.items()})
    fleet, network = careful_fleet(resolve({}, robot.kind), robot, envs), baseline.MirroredMLP(50, 12)
    weights = torch.load(file, weights_only=True)["actor_state_dict"]
    network.load_state_dict({name[4:]: value for name, value in weights.items() if name.startswith("mlp.")})

    def policy(_: torch.Tensor) -> torch.Tensor:
        state, phase = fleet.state, fleet.steps * fleet.dt * baseline.STRIDE_HZ
        return network(torch.from_numpy(baseline.observe(state.qpos, state.qvel, fleet.command, phase, state.action)))

    commands = held(walk_commands(robot.kind, envs, seed), seconds, fleet.dt)
    return judge(roll_out(policy, fleet, commands), robot.kind, robot.foot_names)


def baseline_passes(file: Path) -> dict[str, Any] | None:
    """By velocity error alone, which can only favour it. A short test first spares the long one far from the mark."""
    if judge_baseline(file, 0, envs=16, seconds=2.5)["velocity_rmse"] > 1.4 * MAX_RMSE["quadruped"]:
        return None
    return confirmed(judge_baseline, file, lambda result: result["velocity_rmse"] <= MAX_RMSE["quadruped"])


def confirmed(judge: Judge, file: Path, good: Callable[[dict[str, Any]], bool]) -> dict[str, Any] | None:
    return result if good(result := judge(file, 0)) and good(judge(file, 1)) else None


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
                pattern, passes = "checkpoints/iteration_*.pt", lambda f: confirmed(judge_ours, f, lambda r: r["walks"])
            else:
                command = [baseline.__file__, str(folder), "--seed", str(seed), "--threads", str(available_cores())]
                pattern, passes = "model_*.pt", baseline_passes
            times.append(race([sys.executable, *command], pattern, folder, passes, env))
    print(
        f"{args.who} {' '.join(args.settings)}: median {statistics.median(times):.1f} s, {min(times):.1f} to {max(times):.1f}"
    )


if __name__ == "__main__":
    main()
