"""Plots the control step's throughput against environments, substeps and threads.

MENAGERIE_ROOT=... python benchmarks/pool_plot.py docs/images/pool_throughput.png
"""

import argparse

import numpy as np
import pool as bench
from matplotlib.figure import Figure
from pool_common import interleave

from gaitscope.sim import available_cores


def throughput(models: dict[bool, object], rounds: int, envs: int, nstep: int, threads: int) -> dict[str, np.ndarray]:
    """Each contestant's quartiles, in thousands of substeps a second."""
    timers = {
        "gaitscope": bench.controller(models[False], threads, envs, nstep),
        "mujoco.batch, position actuators": bench.batch_controller(models[True], threads, True, False, envs, nstep),
        "mujoco.batch, PD in NumPy": bench.batch_controller(models[False], threads, False, False, envs, nstep),
    }
    work = envs * nstep * bench.CALLS / 1e3
    return {name: np.percentile(work / seconds, [25, 50, 75]) for name, seconds in interleave(timers, rounds).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    cores = available_cores()
    base = {"envs": bench.ENVS, "nstep": bench.SUBSTEPS, "threads": cores}
    sweeps = {
        "envs": ("environments", [4, 16, 64, 256, 1024, 4096]),
        "nstep": ("substeps per call", [1, 2, 4, 8, 16]),
        "threads": (f"threads ({cores} cores)", [2**i for i in range(cores.bit_length() + 1)]),
    }
    models = {servos: bench.control_model(fast=True, servos=servos) for servos in (False, True)}
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for panel, (key, (label, values)) in zip(panels, sweeps.items(), strict=True):
        points = [throughput(models, args.rounds, **base | {key: value}) for value in values]
        for name in points[0]:
            low, median, high = np.array([point[name] for point in points]).T
            panel.plot(values, median, "o-", markersize=4, label=name)
            panel.fill_between(values, low, high, alpha=0.2)
        panel.set_xscale("log", base=2)
        panel.set_xticks(values, map(str, values))
        panel.set_xlabel(label)
        panel.grid(alpha=0.3)
    panels[0].set(ylabel="thousand substeps / s", ylim=(0, None))
    panels[0].legend(loc="lower right", fontsize=8)
    figure.suptitle(
        f"Quick Go1; unless varied, {bench.ENVS} environments, {bench.SUBSTEPS} substeps, {cores} threads",
        fontsize=10,
    )
    figure.savefig(args.output, dpi=90)
