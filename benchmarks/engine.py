"""The compiled engine against the MuJoCo pool, side by side under the training's own physics.

Robots have randomised parameters and delays, stand and step under noisy targets, and are reset when they fall or time
out. Both engines start from the same states and get the same targets, in turns. Run: python benchmarks/engine.py
"""

import argparse
import copy
import os
import tempfile
import time
from collections import defaultdict

import mujoco
import numpy as np

from gaitscope.dynamics import Simulator
from gaitscope.native import vector_target
from gaitscope.robots import load_robot
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.tasks.engines.base import Scene
from gaitscope.tasks.engines.pool import PoolEngine
from gaitscope.tasks.randomization import Variation
from gaitscope.tasks.settings import RandomizationConfig, TerrainConfig
from gaitscope.tasks.terrain import Terrain

CASES = {
    "quadruped": ("quadruped", False),
    "G1": ("unitree_g1", False),
    "Cassie": ("agility_cassie", False),
    "quadruped, stairs": ("quadruped", True),
    "G1, stairs": ("unitree_g1", True),
}
STAIRS = TerrainConfig(kinds=["stairs"], resolution=0.04, stair_depth=0.32, stair_height=0.11)  # as in `rough`
NOISE = 0.15  # rad
EPISODE = 400  # steps
SEEDS, SETTLING, UNTIMED, TIMED = 3, 60, 2, 8


class Workload:
    def __init__(self, robot: str, stairs: bool) -> None:
        self.ranges, self.terrain = RandomizationConfig(), Terrain(STAIRS) if stairs else None
        physics = PhysicsConfig(collisions="ground" if stairs else "feet")
        self.scene = Scene.build(load_robot(robot), physics, self.terrain, self.ranges.delay[1])

    def compiled(self, count: int, threads: int) -> Simulator:
        scene = self.scene
        options = {"contacts": scene.contacts, "max_delay": scene.max_delay, "threads": threads}
        return Simulator(scene.model, count, scene.substeps, **options)

    def starts(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        robot = self.scene.robot
        qpos = np.tile(robot.standing_qpos, (count, 1))
        if self.terrain:
            qpos[:, :2] = rng.choice(self.terrain.origins.reshape(-1, 2), count) + rng.uniform(-2.5, 2.5, (count, 2))
            qpos[:, 2] += self.terrain.height(qpos[:, None, :2] + robot.stance[:, :2]).max(axis=1)
        parameters = Variation.draw(robot, count, self.ranges, rng).parameters(self.scene)
        parameters.setdefault("torque_limit", np.tile(robot.torque_limit, (count, 1)))
        return qpos, np.zeros((count, self.scene.model.nv)), parameters

    def step(self, engine: Simulator | PoolEngine, rng: np.random.Generator) -> tuple[float, float]:
        """The seconds of one control step, and of it together with the resets that follow."""
        targets = rng.normal(self.scene.robot.pose, NOISE, engine.torque.shape).astype(np.float32)
        started = time.perf_counter()
        engine.step(targets)
        stepping = time.perf_counter() - started
        tilted = (engine.qpos[:, 4:6] ** 2).sum(axis=1) > 0.25  # past 60 degrees
        ids = np.flatnonzero(tilted | engine.diverged | (rng.random(len(targets)) < 1 / EPISODE))
        starts = self.starts(len(ids), rng)
        started = time.perf_counter()
        engine.reset(ids, *starts)
        return stepping, stepping + time.perf_counter() - started


def measure(work: Workload, count: int, threads: int) -> dict[str, np.ndarray]:
    """For each engine, (seeds, 2) microseconds a robot: for a step alone, and with resets."""
    engines = {"compiled": work.compiled(count, threads), "pool": PoolEngine(work.scene, count, threads)}
    sim, everyone, results = engines["compiled"], np.arange(count), defaultdict(list)
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        qpos, qvel, parameters = work.starts(count, rng)
        sim.reset(everyone, qpos, qvel, parameters)
        for _ in range(SETTLING):
            work.step(sim, rng)
        qpos, qvel, seconds = sim.qpos.astype(float), sim.qvel.astype(float), defaultdict(list)
        for engine in engines.values():
            engine.reset(everyone, qpos, qvel, parameters)
        for step in range(UNTIMED + TIMED):
            for name, engine in engines.items():
                seconds[name].append(work.step(engine, np.random.default_rng([seed, step])))
        for name, values in seconds.items():
            results[name].append(np.median(values[UNTIMED:], axis=0) * 1e6 / count)
    for engine in engines.values():
        engine.close()
    return {name: np.array(values) for name, values in results.items()}


def measure_warp(work: Workload, count: int) -> float:
    """Microseconds a robot for MuJoCo Warp on one CPU thread: Newton, as it has no PGS, with no delays or resets."""
    import mujoco_warp
    import warp

    robot, model, rng = work.scene.robot, copy.copy(work.scene.model), np.random.default_rng(0)
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    with warp.ScopedDevice("cpu"):
        theirs, data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, nworld=count, nconmax=16, njmax=128)
        theirs.opt.warn_overflow = 0  # that the solver stops at the training's few iterations
        qpos, qvel, forces, seconds = data.qpos.numpy(), data.qvel.numpy(), data.qfrc_applied.numpy(), []
        qpos[:] = robot.standing_qpos
        for _ in range(UNTIMED + TIMED):
            targets, started = rng.normal(robot.pose, NOISE, (count, len(robot.pose))), time.perf_counter()
            for _ in range(work.scene.substeps):
                torque = robot.kp * (targets - qpos[:, 7:]) - robot.kd * qvel[:, 6:]
                forces[:, 6:] = np.clip(torque, -robot.torque_limit, robot.torque_limit)
                mujoco_warp.step(theirs, data)
            seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[UNTIMED:])) * 1e6 / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--warp", action="store_true", help="also time mujoco-warp, which must be installed, on planes")
    args = parser.parse_args()

    print(f"{args.envs} robots, {vector_target()[0] // 4} to a vector; medians of {SEEDS} seeds; microseconds a robot")
    print(f"{'':<20}{'threads':>8}{'compiled':>10}{'pool':>10}{'ratio':>8}{'with resets':>13}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GAITSCOPE_CACHE"] = cache
        builds = []
        for case in args.cases:
            work = Workload(*CASES[case])
            for _ in range(1 if builds else 2):
                started = time.perf_counter()
                work.compiled(args.envs, 1)
                builds.append(f"{case} {time.perf_counter() - started:.3g} s")
            for threads in args.threads:
                times = measure(work, args.envs, threads)
                ours, pool = (np.median(times[name][:, 0]) for name in ("compiled", "pool"))
                alone, with_resets = np.median(times["pool"] / times["compiled"], axis=0)
                print(f"{case:<20}{threads:>8}{ours:>10.2f}{pool:>10.1f}{alone:>8.1f}{with_resets:>13.1f}", flush=True)
            if args.warp and not work.terrain:
                print(f"{case}: MuJoCo Warp on one thread takes {measure_warp(work, args.envs):.1f}", flush=True)
    print(f"First build: {builds[0]}. From the cache: {'; '.join(builds[1:])}.")


if __name__ == "__main__":
    main()
