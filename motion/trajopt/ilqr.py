"""Iterative LQR with bounded controls, after Tassa, Mansard and Todorov (ICRA 2014). It knows nothing of robots."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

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
        """The stretch from state `first` to state `last`."""
        return Trajectory(self.states[first : last + 1], self.controls[first:last], self.gains[first:last])

    def then(self, other: "Trajectory") -> "Trajectory":
        """This one, with `other` in place of its last state."""
        states = np.concatenate([self.states[:-1], other.states])
        return Trajectory(states, np.r_[self.controls, other.controls], np.r_[self.gains, other.gains])


class Stage(NamedTuple):
    """Linear dynamics and a quadratic cost around one state and its control."""

    A: np.ndarray  # (nx, nx)
    B: np.ndarray  # (nx, nu)
    lx: np.ndarray  # (nx,)
    lxx: np.ndarray  # (nx, nx)
    lu: np.ndarray  # (nu,)
    luu: np.ndarray  # (nu, nu)
    servo: np.ndarray  # (nu, nx) gains that are safe whatever the derivatives say; 0 if none are known


class Problem(Protocol):
    """A system, a start and a cost."""

    @property
    def limit(self) -> np.ndarray:
        """(nu,) the largest size of each control."""
        ...

    def rollouts(self, controls: np.ndarray, gains: np.ndarray, nominal: np.ndarray) -> list[Trajectory]:
        """A closed-loop rollout for each of `controls` (n, T, nu). One that diverges has an infinite cost."""
        ...

    def expand(self, trajectory: Trajectory) -> Iterator[Stage]:
        """A stage for each of the T + 1 states, from the last, of which only `lx` and `lxx` count, to the first."""
        ...


def backward_pass(
    stages: Iterator[Stage], low: np.ndarray, high: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The best change of controls (T, nu) within [low, high], and gains (T, nu, nx). None if the numbers overflow.

    Damping is a cost, in units of `luu`, on doing anything but what the servo would. It shortens the step and draws
    the gains to the servo's, which still hold when a contact comes or goes and the derivatives do not.
    """
    last = next(stages)
    vx, vxx, (steps, nu), nx = last.lx, last.lxx, low.shape, len(last.lx)
    change, gains = np.zeros((steps, nu)), np.zeros((steps, nu, nx))
    factor, order = np.empty((nu, nu + 7)), np.empty(nu, np.int32)
    for t, stage in zip(reversed(range(steps)), stages, strict=True):
        dynamics, pull = np.concatenate([stage.A, stage.B], axis=1), damping * stage.luu
        slope, curvature = vx @ dynamics, dynamics.T @ (vxx @ dynamics)
        qu, qux, quu = stage.lu + slope[nx:], curvature[nx:, :nx], stage.luu + curvature[nx:, nx:]
        damped = quu + pull
        if not np.isfinite(damped).all():
            return None
        count = mujoco.mju_boxQP(change[t], factor, order, damped, qu, low[t], high[t])
        if count < 0:
            return None
        free = order[:count]  # a control at its bound gets no feedback
        gains[t, free] = -np.linalg.inv(damped[free][:, free]) @ (qux - pull @ stage.servo)[free]
        vx = stage.lx + slope[:nx] + (quu @ change[t] + qu) @ gains[t] + change[t] @ qux
        vxx = stage.lxx + curvature[:nx, :nx] + gains[t].T @ (quu @ gains[t] + 2 * qux)
        vxx = (vxx + vxx.T) / 2
    return change, gains


def improve(
    problem: Problem, trajectory: Trajectory, iterations: int, tolerance: float = 0.02, damping: float = 100.0
) -> Trajectory:
    """Lower the cost of a rollout of `problem`, until a third of `iterations` in a row gain under a share `tolerance`.

    The cheapest trial is taken even if it costs a little more: the cost jumps where a contact begins, and a strict
    descent ends at the first such edge. The result is the cheapest rollout that was seen.
    """
    best, costs, patience = trajectory, [trajectory.cost], max(2, iterations // 3)
    for _ in range(iterations):
        before, controls, size = trajectory, trajectory.controls, 0.0
        if step := backward_pass(problem.expand(before), -problem.limit - controls, problem.limit - controls, damping):
            change, gains = step
            tried = problem.rollouts(controls + STEP_SIZES[:, None, None] * change, gains, before.states[:-1])
            winner = int(np.argmin([trial.cost for trial in tried]))
            size = STEP_SIZES[winner] if tried[winner].cost < before.cost else 0.0
            trajectory = tried[winner] if tried[winner].cost < _SETBACK * best.cost else before
            best = min(best, trajectory, key=lambda rollout: rollout.cost)
        costs.append(best.cost)
        stuck = trajectory is before and damping == _MOST_DAMPING
        if stuck or (len(costs) > patience and costs[-1] > (1 - tolerance) * costs[-1 - patience]):
            break
        # The step that won tells how far the derivatives can be trusted.
        damping = damping / 3 if size > 0.5 else max(damping, 1.0) * (1 if size > 0.2 else 3 if size else 10)
        damping = min(damping, _MOST_DAMPING)
    return best


def with_feedback(problem: Problem, trajectory: Trajectory, caution: float) -> Trajectory:
    """`trajectory` with the servo's gains, plus the LQR of the system under it with controls `caution` times dearer.

    The search's own gains hold a robot badly: they are damped towards joint servos, which know nothing of balance.
    """
    servos, unbounded = [], np.full_like(trajectory.controls, 1e10)

    def held(stage: Stage) -> Stage:
        servos.append(stage.servo)
        A = stage.A + stage.B @ stage.servo
        return stage._replace(A=A, lx=0 * stage.lx, lu=0 * stage.lu, luu=caution * stage.luu)

    step = backward_pass(map(held, problem.expand(trajectory)), -unbounded, unbounded, 0)
    return replace(trajectory, gains=np.array(servos[:0:-1]) + step[1]) if step else trajectory
