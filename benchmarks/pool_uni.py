"""Resets, site Jacobians and height samples of 4,096 Go1, against mujoco-uni-runtime and a Python loop.

The peer pins another MuJoCo, so it runs in its own interpreter, and the two take turns:

    python -m venv uni && uni/bin/pip install mujoco-uni-runtime
    MENAGERIE_ROOT=... python benchmarks/pool_uni.py uni/bin/python
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import pool_common as common
from pool_common import FEET, SCAN, interleave, report, timed

ENVS = 4096
LOOP_SHARE = 16  # the loop does one environment in this many, and its time is scaled up
Jobs = dict[str, Callable[[], Any]]


def pool_jobs(model: mujoco.MjModel, qpos: np.ndarray, patches: dict[str, np.ndarray], threads: int) -> Jobs:
    from gaitscope.sim import BatchEnvPool

    pool, ids, qvel = BatchEnvPool(model, ENVS, threads), np.arange(ENVS), np.zeros((ENVS, model.nv))
    pool.bind("sensordata")  # the peer returns it
    return {
        "reset": lambda: pool.reset(ids, qpos, qvel),
        "reset with patches": lambda: pool.reset(ids, qpos, qvel, patches),
        "Jacobians": lambda: pool.compute_site_jacobians(FEET)[0],
        "heights": lambda: pool.sample_hfield_height("terrain", SCAN, "trunk"),
    }


def uni_jobs(model: mujoco.MjModel, qpos: np.ndarray, patches: dict[str, np.ndarray], threads: int) -> Jobs:
    from mujoco_uni.batch_env import BatchEnvPool  # pyright: ignore[reportMissingImports]

    pool, ids = BatchEnvPool(model, nbatch=ENVS, nthread=threads), np.arange(ENVS, dtype=np.int32)
    state = np.zeros((ENVS, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
    state[:, 1 : 1 + model.nq] = qpos
    rows = {name: values.reshape(ENVS, -1) for name, values in patches.items()}
    sites = [model.site(foot).id for foot in FEET]
    return {
        "reset": lambda: pool.reset(ids, state),
        "reset with patches": lambda: pool.reset(ids, state, randomization=rows),
        "Jacobians": lambda: pool.compute_site_jacobians(state, sites, jacp=True, jacr=True)[0],
        "heights": lambda: pool.sample_hfield_height(state, model.geom("terrain").id, SCAN, model.body("trunk").id),
    }


def loop_jobs(model: mujoco.MjModel, qpos: np.ndarray, patches: dict[str, np.ndarray]) -> Jobs:
    data, sites, field = mujoco.MjData(model), [model.site(foot).id for foot in FEET], model.hfield("terrain")
    qpos, jacobians = qpos[: ENVS // LOOP_SHARE], np.zeros((2, len(sites), 3, model.nv))

    def reset(rows: dict[str, np.ndarray]) -> None:
        for env, pose in enumerate(qpos):
            for name, values in rows.items():
                getattr(model, name)[:] = values[env]
            if rows:
                mujoco.mj_setConst(model, data)
            mujoco.mj_resetData(model, data)
            data.qpos = pose
            mujoco.mj_forward(model, data)

    def site_jacobians() -> None:
        for data.qpos in qpos:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            for s, site in enumerate(sites):
                mujoco.mj_jacSite(model, data, jacobians[0, s], jacobians[1, s], site)

    def heights() -> None:
        from scipy.ndimage import map_coordinates

        for data.qpos in qpos:
            mujoco.mj_kinematics(model, data)
            cos, sin = data.xmat[1, [0, 3]] / np.hypot(*data.xmat[1, [0, 3]])
            points = data.xpos[1, :2] + SCAN @ np.array([[cos, sin], [-sin, cos]])
            grid = (points / field.size[:2] + 1) / 2 * (len(field.data) - 1)
            map_coordinates(field.data, grid.T[::-1], order=1, mode="nearest")

    return {
        "reset": lambda: reset({}),
        "reset with patches": lambda: reset(patches),
        "Jacobians": site_jacobians,
        "heights": heights,
    }


def serve(jobs: Jobs) -> None:
    """For each job named on standard input, prints its seconds and the sum of what it returns."""
    for line in sys.stdin:
        start = time.perf_counter()
        result = jobs[line.strip()]()
        print(time.perf_counter() - start, np.abs(result).sum() if isinstance(result, np.ndarray) else 0, flush=True)


def compare(args: argparse.Namespace, ours: Jobs, loop: Jobs) -> None:
    command = [args.python, __file__, "--serve", "--threads", str(args.threads), "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def ask(job: str) -> list[float]:
            assert peer.stdin and peer.stdout
            print(job, file=peer.stdin, flush=True)
            return [float(word) for word in peer.stdout.readline().split()] or sys.exit("The peer failed.")

        for job in ours:
            if (result := ours[job]()) is not None:
                np.testing.assert_allclose(np.abs(result).sum(), ask(job)[1], rtol=1e-6, err_msg="the answers differ")
            timers = {"pool": timed(ours[job]), "uni": lambda job=job: ask(job)[0], "loop": timed(loop[job])}
            seconds = interleave(timers, args.rounds)
            report(f"{job}: mujoco-uni-runtime", seconds["pool"], seconds["uni"])
            report(f"{job}: Python loop", seconds["pool"], seconds["loop"] * LOOP_SHARE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has mujoco-uni-runtime")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    model = common.go1_on_terrain()
    inputs = model, common.scattered_poses(model, ENVS), common.patches(model, ENVS)
    if args.serve:
        serve(uni_jobs(*inputs, args.threads))
    else:
        compare(args, pool_jobs(*inputs, args.threads), loop_jobs(*inputs))
