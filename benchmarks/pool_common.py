"""Models and timing for the pool's benchmarks. Imports no gaitscope, because a peer's interpreter uses it too."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

SCENES = {
    "Go1": "unitree_go1/scene.xml",
    "Allegro": "wonik_allegro/scene_right.xml",
    "Panda": "franka_emika_panda/scene.xml",
    "G1": "unitree_g1/scene.xml",
}
FEET = ["FR", "FL", "RR", "RL"]  # Go1's foot geoms, and its sites
SCAN = np.stack(np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11)), -1).reshape(-1, 2)

Timer = Callable[[], float]  # does the work once, and returns the seconds it took


def scene(name: str) -> Any:
    """A Menagerie scene's MjSpec."""
    if "MENAGERIE_ROOT" not in os.environ:
        sys.exit("Set MENAGERIE_ROOT to a checkout of MuJoCo Menagerie.")
    return mujoco.MjSpec.from_file(str(Path(os.environ["MENAGERIE_ROOT"], SCENES[name])))


def go1_on_terrain() -> Any:
    """Go1's MjModel, with a rough height field called "terrain" under its floor.

    It has no visual meshes, which a peer that copies the model for each environment could not hold 4,096 times.
    """
    spec = scene("Go1")
    spec.compiler.discardvisual = True
    heights = np.random.default_rng(0).random(128 * 128)
    spec.add_hfield(name="terrain", nrow=128, ncol=128, size=[8, 8, 0.1, 0.1], userdata=heights)
    spec.worldbody.add_geom(name="terrain", type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="terrain", pos=[0, 0, -1])
    return spec.compile()


def start_poses(model: mujoco.MjModel, n: int) -> np.ndarray:
    """(n, nq): the first keyframe or qpos0, with noise on the hinges."""
    qpos = np.tile(model.key_qpos[0] if model.nkey else model.qpos0, (n, 1))
    hinges = model.jnt_qposadr[model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)]
    qpos[:, hinges] += np.random.default_rng(0).normal(0, 0.05, (n, len(hinges)))
    return qpos


def scattered_poses(model: mujoco.MjModel, n: int) -> np.ndarray:
    """As `start_poses`, for a floating base, spread over 12 m and every heading."""
    qpos, rng = start_poses(model, n), np.random.default_rng(1)
    qpos[:, :2] = rng.uniform(-6, 6, (n, 2))
    half = rng.uniform(0, np.pi, n)
    qpos[:, 3], qpos[:, 6] = np.cos(half), np.sin(half)
    return qpos


def patches(model: mujoco.MjModel, n: int) -> dict[str, np.ndarray]:
    """Random masses, inertias, centres of mass and friction."""
    rng = np.random.default_rng(2)
    scale = rng.uniform(0.8, 1.2, (n, model.nbody))
    return {
        "body_mass": model.body_mass * scale,
        "body_inertia": model.body_inertia * scale[..., None],
        "body_ipos": model.body_ipos * rng.uniform(0.9, 1.1, (n, model.nbody, 1)),
        "geom_friction": model.geom_friction * rng.uniform(0.5, 1.2, (n, 1, 1)),
    }


def timed(work: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> Timer:
    def timer() -> float:
        prepare()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def interleave(timers: dict[str, Timer], rounds: int) -> dict[str, np.ndarray]:
    """Each timer's seconds in every round. They take turns, in rotating order, after one round of warm-up."""
    names = list(timers)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            seconds[name].append(timers[name]())
    return {name: np.array(values[1:]) for name, values in seconds.items()}


def report(label: str, ours: np.ndarray, peer: np.ndarray) -> None:
    """Prints both medians, and the median and quartiles of the rounds' ratios of speed."""
    low, ratio, high = np.percentile(peer / ours, [25, 50, 75])
    times = f"{np.median(ours) * 1e3:9.4g} ms against {np.median(peer) * 1e3:9.4g} ms"
    print(f"{label:<62}{times}  {ratio:6.2f} x  ({low:.2f} to {high:.2f})", flush=True)
