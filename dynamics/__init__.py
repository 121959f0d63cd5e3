"""Batched, differentiable rigid-body dynamics, traced and compiled for each robot."""

from ._cache import cache_dir
from ._cpp import CompilerError, compile_library, run_on_threads, vector_target
from ._functions import (
    aba,
    center_of_mass,
    centroidal_momentum,
    crba,
    forward_kinematics,
    frame_acceleration,
    frame_velocity,
    jacobian,
    kinetic_energy,
    potential_energy,
    rnea,
)
from ._kernel import Kernel, fuse
from ._model import Model

__all__ = [
    "CompilerError",
    "Kernel",
    "Model",
    "aba",
    "cache_dir",
    "center_of_mass",
    "centroidal_momentum",
    "compile_library",
    "crba",
    "forward_kinematics",
    "frame_acceleration",
    "frame_velocity",
    "fuse",
    "jacobian",
    "kinetic_energy",
    "potential_energy",
    "rnea",
    "run_on_threads",
    "vector_target",
]
