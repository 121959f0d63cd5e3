"""Batched, differentiable rigid-body dynamics, traced and compiled for each robot."""

from typing import TYPE_CHECKING, Any

from ..native import CompilerError, cache_dir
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

if TYPE_CHECKING:
    from .engine import Simulator, Unsupported

__all__ = [
    "CompilerError",
    "Kernel",
    "Model",
    "Simulator",
    "Unsupported",
    "aba",
    "cache_dir",
    "center_of_mass",
    "centroidal_momentum",
    "crba",
    "forward_kinematics",
    "frame_acceleration",
    "frame_velocity",
    "fuse",
    "jacobian",
    "kinetic_energy",
    "potential_energy",
    "rnea",
]


def __getattr__(name: str) -> Any:
    if name in ("Simulator", "Unsupported"):  # on first use, as the rest of the library does not load MuJoCo
        from . import engine

        return getattr(engine, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
