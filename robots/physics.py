"""The settings of a simulated scene. Nothing here needs MuJoCo."""

from dataclasses import dataclass
from typing import Literal

from ..core.options import Group, option


@dataclass
class PhysicsConfig(Group):
    control_rate: float = option(50.0, "Policy steps per second, Hz.", 20, 500)
    substeps: int | None = option(
        None, "Physics steps per policy step in training. Null: as few as keep the robot's PD control stable.", 1, 100
    )
    collisions: Literal["feet", "ground", "all"] = option(
        "feet", "What collides in training: the feet with the ground, every shape with the ground, or everything."
    )
    solver: Literal["pgs", "newton"] = option("pgs", "MuJoCo's solver in training. Evaluation uses Newton.")
    solver_iterations: int = option(6, "Most solver iterations per physics step in training.", 2, 1000)
    engine: Literal["auto", "compiled", "mujoco"] = option(
        "auto",
        "What simulates training. Auto: the compiled engine where it can, with 1 robot in 64 on MuJoCo; else MuJoCo.",
        inherited=False,
    )
    foot_friction: Literal["full", "sliding"] = option(
        "full", "Under PGS: keep the file's impratio, and its feet's torsional and rolling friction."
    )
