"""Iterative LQR with bounded controls, after Tassa, Mansard and Todorov (ICRA 2014). It knows nothing of robots."""

from dataclasses import dataclass, replace
from typing import Protocol

import mujoco
import numpy as np

STEP_SIZES = 0.6 ** np.arange(10)  # of the line search, all tried at once
_LEAST_DAMPING, _MOST_DAMPING = 1e-3, 1e4


@dataclass(frozen=True, eq=False)
class Trajectory:
    """T steps, and the law `control = controls[t] + gains[t] (state - states[t])` that holds a system to them."""

    states: np.ndarray  # (T + 1, state)
    controls: np.ndarray  # (T, nu)
    gains: np.ndarray  # (T, nu, nx)
    cost: float = np.inf

    def part(self, first: int, last: int) -> "Trajectory":
        """From state `first` to state `last`."""
        return Trajectory(self.states[first : last + 1], self.controls[first:last], self.gains[first:last])

    def then(self, other: "Trajectory") -> "Trajectory":
        """This one, with `other` in place of its last state."""
        states = np.concatenate([self.states[:-1], other.states])
        return Trajectory(states, np.r_[self.controls, other.controls], np.r_[self.gains, other.gains])


@dataclass(frozen=True, eq=False)
class Expansion:
    """Linear dynamics and a quadratic cost around a trajectory."""

    A: np.ndarray  # (T, nx, nx)
    B: np.ndarray  # (T, nx, nu)
    lx: np.ndarray  # (T + 1, nx)
    lxx: np.ndarray  # (T + 1, nx, nx)
    lu: np.ndarray  # (T, nu)
    luu: np.ndarray  # (nu, nu)


class Problem(Protocol):
    """A system, a start and a cost."""

    @property
    def limit(self) -> np.ndarray:
        """(nu,) the largest size of each control."""
        ...

    def best_rollout(self, controls: np.ndarray, gains: np.ndarray, nominal: np.ndarray) -> Trajectory:
        """The cheapest of the closed-loop rollouts of `controls` (n, T, nu); of infinite cost if all diverge."""
        ...

    def expand(self, trajectory: Trajectory) -> Expansion: ...


def backward_pass(
    model: Expansion, low: np.ndarray, high: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The best change of controls (T, nu) within [low, high], and gains (T, nu, nx). None if it needs more damping.

    Damping penalises a change of the next state, so that large values hold the system to the old trajectory.
    """
    steps, nx, nu = model.B.shape
    dynamics = np.concatenate([model.A, model.B], axis=2)
    penalty = damping * (model.B.mT @ dynamics)
    change, gains = np.zeros((steps, nu)), np.zeros((steps, nu, nx))
    factor, order = np.empty((nu, nu + 7)), np.empty(nu, np.int32)
    vx, vxx = model.lx[-1], model.lxx[-1]
    for t in reversed(range(steps)):
        slope, curvature = vx @ dynamics[t], dynamics[t].T @ (vxx @ dynamics[t])
        qu, qux, quu = model.lu[t] + slope[nx:], curvature[nx:, :nx], model.luu + curvature[nx:, nx:]
        damped = quu + penalty[t, :, nx:]
        if not np.isfinite(damped).all():
            return None
        count = mujoco.mju_boxQP(change[t], factor, order, damped, qu, low[t], high[t])
        if count < 0:
            return None
        free = order[:count]  # a control at its bound gets no feedback
        gains[t, free] = -np.linalg.inv(damped[free][:, free]) @ (qux + penalty[t, :, :nx])[free]
        vx = model.lx[t] + slope[:nx] + (quu @ change[t] + qu) @ gains[t] + change[t] @ qux
        vxx = model.lxx[t] + curvature[:nx, :nx] + gains[t].T @ (quu @ gains[t] + 2 * qux)
        vxx = (vxx + vxx.T) / 2
    return change, gains


def improve(
    problem: Problem, trajectory: Trajectory, iterations: int, tolerance: float = 0.01, damping: float = 0.1
) -> Trajectory:
    """Lower the cost of a rollout of `problem`, until two iterations in a row gain less than a share `tolerance`."""
    model, stalls = None, 0
    for _ in range(iterations):
        model = model or problem.expand(trajectory)  # a failed step leaves the derivatives as they were
        controls, gained = trajectory.controls, 0.0
        if step := backward_pass(model, -problem.limit - controls, problem.limit - controls, damping):
            change, gains = step
            best = problem.best_rollout(controls + STEP_SIZES[:, None, None] * change, gains, trajectory.states[:-1])
            if best.cost < trajectory.cost:
                gained, trajectory, model = 1 - best.cost / trajectory.cost, best, None
            else:
                trajectory = replace(trajectory, gains=gains)
        if gained >= tolerance:
            stalls, damping = 0, damping / 4 if damping > _LEAST_DAMPING else 0.0
            continue
        stalls, damping = stalls + 1, max(10 * damping, 100 * _LEAST_DAMPING)
        if stalls >= (2 if gained else 4) or damping > _MOST_DAMPING:
            break
    return trajectory
