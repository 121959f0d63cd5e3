"""Iterative LQR with bounded controls, after Tassa, Mansard and Todorov (ICRA 2014). It knows nothing of robots."""

from dataclasses import dataclass, replace
from typing import Protocol

import mujoco
import numpy as np

STEP_SIZES = 0.6 ** np.arange(10)  # of the line search, all tried at once
_MOST_DAMPING = 1e3
_SETBACK = 1.2  # the dearest trial to go on from, against the cheapest rollout so far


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
    servo: np.ndarray  # (T, nu, nx) gains that are safe whatever the derivatives say; 0 if none are known


class Problem(Protocol):
    """A system, a start and a cost."""

    @property
    def limit(self) -> np.ndarray:
        """(nu,) the largest size of each control."""
        ...

    def rollouts(self, controls: np.ndarray, gains: np.ndarray, nominal: np.ndarray) -> list[Trajectory]:
        """A closed-loop rollout for each of `controls` (n, T, nu). One that diverges has an infinite cost."""
        ...

    def expand(self, trajectory: Trajectory) -> Expansion: ...


def backward_pass(
    model: Expansion, low: np.ndarray, high: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The best change of controls (T, nu) within [low, high], and gains (T, nu, nx). None if it needs more damping.

    Damping is a cost, in units of `luu`, on doing anything but what the servo would. It shortens the step and draws
    the gains to the servo's, which still hold when a contact comes or goes and the derivatives do not.
    """
    steps, nx, nu = model.B.shape
    dynamics = np.concatenate([model.A, model.B], axis=2)
    pull = damping * model.luu @ model.servo
    change, gains = np.zeros((steps, nu)), np.zeros((steps, nu, nx))
    factor, order = np.empty((nu, nu + 7)), np.empty(nu, np.int32)
    vx, vxx = model.lx[-1], model.lxx[-1]
    for t in reversed(range(steps)):
        slope, curvature = vx @ dynamics[t], dynamics[t].T @ (vxx @ dynamics[t])
        qu, qux, quu = model.lu[t] + slope[nx:], curvature[nx:, :nx], model.luu + curvature[nx:, nx:]
        damped = quu + damping * model.luu
        if not np.isfinite(damped).all():
            return None
        count = mujoco.mju_boxQP(change[t], factor, order, damped, qu, low[t], high[t])
        if count < 0:
            return None
        free = order[:count]  # a control at its bound gets no feedback
        gains[t, free] = -np.linalg.inv(damped[free][:, free]) @ (qux - pull[t])[free]
        vx = model.lx[t] + slope[:nx] + (quu @ change[t] + qu) @ gains[t] + change[t] @ qux
        vxx = model.lxx[t] + curvature[:nx, :nx] + gains[t].T @ (quu @ gains[t] + 2 * qux)
        vxx = (vxx + vxx.T) / 2
    return change, gains


def improve(
    problem: Problem, trajectory: Trajectory, iterations: int, tolerance: float = 0.02, damping: float = 100.0
) -> Trajectory:
    """Lower the cost of a rollout of `problem`, until a third of the iterations in a row gain less than a share `tolerance`.

    The cheapest trial is taken even if it costs more: the cost jumps where a contact begins, and a strict descent
    ends at the first such edge. The result is the cheapest rollout that was seen.
    """
    best, costs, model, patience = trajectory, [trajectory.cost], None, max(2, iterations // 3)
    for _ in range(iterations):
        model = model or problem.expand(trajectory)  # a failed step leaves the derivatives as they were
        controls, size = trajectory.controls, 0.0
        if step := backward_pass(model, -problem.limit - controls, problem.limit - controls, damping):
            change, gains = step
            tried = problem.rollouts(controls + STEP_SIZES[:, None, None] * change, gains, trajectory.states[:-1])
            winner = int(np.argmin([trial.cost for trial in tried]))
            size = STEP_SIZES[winner] if tried[winner].cost < trajectory.cost else 0.0
            if tried[winner].cost < _SETBACK * best.cost:
                trajectory, model = tried[winner], None
            best = min(best, trajectory, key=lambda rollout: rollout.cost)
        if model and damping == _MOST_DAMPING:
            break
        # The step that won tells how far the derivatives can be trusted.
        damping = damping / 3 if size > 0.5 else max(damping, 1.0) * (1 if size > 0.2 else 3 if size else 10)
        damping = min(damping, _MOST_DAMPING)
        costs.append(best.cost)
        if len(costs) > patience and costs[-1] > (1 - tolerance) * costs[-1 - patience]:
            break
    return best


def holding_gains(model: Expansion, caution: float) -> np.ndarray:
    """(T, nu, nx) the servo, plus the LQR of the system under it, with controls `caution` times dearer."""
    unbounded, level = np.full_like(model.lu, 1e10), {"lx": 0 * model.lx, "lu": 0 * model.lu}
    held = replace(model, A=model.A + model.B @ model.servo, luu=caution * model.luu, **level)
    step = backward_pass(held, -unbounded, unbounded, 0)
    return model.servo + (step[1] if step else 0)
