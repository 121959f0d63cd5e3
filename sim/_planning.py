"""Arguments and results of the pool's rollouts and derivatives."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from . import _checks

MAX_STEPS = 1_000_000


class Rollout(NamedTuple):
    """T steps of n environments. A state is (qpos, qvel, act). From where one diverges, its rows are NaN."""

    states: np.ndarray  # (n, T + 1, nq + nv + na)
    ctrl: np.ndarray  # (n, T, nu) as applied: with feedback, and within the control range
    sensordata: np.ndarray  # (n, T + 1, nsensordata) at those states; the last under the last control


class Linearization(NamedTuple):
    """Derivatives of one step, as in `mjd_transitionFD`, with nx = 2 nv + na. NaN for an environment that diverges."""

    A: np.ndarray  # (n, nx, nx) next state by state
    B: np.ndarray  # (n, nx, nu) next state by control
    C: np.ndarray  # (n, nsensordata, nx) sensors by state


def rollout_inputs(
    model: mujoco.MjModel, n: int, ctrl: Any, gains: Any, nominal: Any
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The arrays of `BatchEnvPool.rollout`, as the core expects them."""
    ctrl = _checks.numbers("ctrl", ctrl)
    if ctrl.ndim != 3 or ctrl.shape[::2] != (n, model.nu):
        raise ValueError(f"ctrl must have shape ({n}, steps, {model.nu}), not {ctrl.shape}")
    steps = _checks.integer("the number of steps", ctrl.shape[1], 0, MAX_STEPS)
    if (gains is None) != (nominal is None):
        raise ValueError("gains and nominal go together; give both or neither")
    if gains is not None:
        gains = _checks.array("gains", gains, (steps, model.nu, 2 * model.nv + model.na))
        nominal = _checks.array("nominal", nominal, (steps, model.nq + model.nv + model.na))
    return ctrl, gains, nominal


def blank_rollout(model: mujoco.MjModel, n: int, steps: int) -> Rollout:
    nstate = model.nq + model.nv + model.na
    _checks.fits("the rollouts", 8 * n * (steps + 1) * (nstate + model.nu + model.nsensordata))
    shapes = (n, steps + 1, nstate), (n, steps, model.nu), (n, steps + 1, model.nsensordata)
    return Rollout(*(np.full(shape, np.nan) for shape in shapes))


def blank_linearization(model: mujoco.MjModel, n: int) -> Linearization:
    nx = 2 * model.nv + model.na
    _checks.fits("the derivatives", 8 * n * nx * (nx + model.nu + model.nsensordata))
    return Linearization(np.empty((n, nx, nx)), np.empty((n, nx, model.nu)), np.empty((n, model.nsensordata, nx)))
