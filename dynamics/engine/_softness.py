"""MuJoCo's `solref` and `solimp`, mixed and resolved as it does."""

from typing import Any

import mujoco
import numpy as np

from ._support import Unsupported


def softness(solref: np.ndarray, solimp: np.ndarray, timestep: float) -> tuple[float, ...]:
    """The members of the kernel's `Softness`."""
    if (solref[0] > 0) != (solref[1] > 0):
        raise Unsupported("a solref of one positive and one negative number")
    low, high, midpoint = np.clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    if solref[0] > 0:
        time = max(solref[0], 2 * timestep)
        stiffness, damping = 1 / (high * time * solref[1]) ** 2, 2 / (high * time)
    else:
        stiffness, damping = -solref[0] / high**2, -solref[1] / high
    scales = 1 / midpoint, 1 / (1 - midpoint)
    if solimp[2] <= mujoco.mjMINVAL:
        return stiffness, damping, (low + high) / 2, (low + high) / 2, 0, midpoint, 1, *scales
    return stiffness, damping, low, high, 1 / solimp[2], midpoint, max(solimp[4], 1), *scales


def contact_parameters(model: mujoco.MjModel, geom: int, ground: int) -> dict[str, Any]:
    """The members of the kernel's `Shape` that come from both sides of a contact."""
    pair = np.array([geom, ground])
    counts = model.geom_priority[pair] == model.geom_priority[pair].max()
    sides = pair[counts]
    solref = model.geom_solref[sides]
    solref = solref.mean(axis=0) if (solref[:, 0] > 0).all() else solref.min(axis=0)
    return {
        "dim": model.geom_condim[sides].max(),
        "margin": model.geom_margin[pair].sum(),
        "own_friction": counts[0],
        "ground_friction": counts[1],
        "contact": softness(solref, model.geom_solimp[sides].mean(axis=0), model.opt.timestep),
    }
