"""One stretch of a clip as a problem for the solver, simulated in the pool."""

import copy
from typing import Any

import mujoco
import numpy as np

from ...sim import BatchEnvPool
from .cost import TrackingCost
from .ilqr import STEP_SIZES, Expansion, Trajectory

_JUMP = 1e4  # stiff contacts give derivatives of a few thousand, and a jump of 0.01 m/s gives this
_HAIR = 2e-5  # m or rad


class Window:
    """Tracking from a given frame and state, for up to `horizon` steps."""

    def __init__(self, model: Any, cost: TrackingCost, servo: np.ndarray, horizon: int, threads: int) -> None:
        self.limit: np.ndarray = model.actuator_ctrlrange[:, 1].copy()
        self.cost, self._servo, self._nq = cost, servo, model.nq
        self._first, self._start = 0, np.zeros(model.nq + model.nv)
        self._trials = BatchEnvPool(model, len(STEP_SIZES), threads)
        # Derivatives leave out the joints' dry friction: under it, a joint at rest seems deaf to its motor.
        smooth = copy.copy(model)
        smooth.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)
        self._knots = BatchEnvPool(smooth, horizon + 1, threads)
        self._sensors = self._knots.bind("sensordata")

    def move_to(self, frame: int, state: np.ndarray) -> None:
        self._first, self._start = frame, state

    def rollouts(self, controls: np.ndarray, gains: np.ndarray, nominal: np.ndarray) -> list[Trajectory]:
        ids = self._place(self._trials, np.tile(self._start, (len(controls), 1)))
        states, torques, sensors = self._trials.rollout(controls, gains, nominal, ids)
        costs = np.nan_to_num(self.cost.total(self._first, states, sensors, torques), nan=np.inf, posinf=np.inf)
        return [Trajectory(states[row], torques[row], gains, float(costs[row])) for row in ids]

    def expand(self, trajectory: Trajectory) -> Expansion:
        states, torques = trajectory.states, trajectory.controls
        ids = self._place(self._knots, states)
        self._knots.bind("ctrl")[: len(torques)] = torques
        self._knots.forward(ids)
        by_state, by_torque, sensors_by_state = self._knots.linearize(ids)
        # The force jumps where a contact or a joint's stop begins, and the optimiser likes to stop just there. A
        # difference across the jump is no derivative, so take it again a hair's breadth away.
        for nudge in (-_HAIR, 2 * _HAIR):
            jumps = np.flatnonzero(np.abs(by_state).max(axis=(1, 2)) > _JUMP)
            self._knots.bind("qpos")[jumps] += nudge * np.r_[0, 0, 1, np.zeros(4), np.full(self._nq - 7, 0.7)]
            by_state[jumps], by_torque[jumps], _ = self._knots.linearize(jumps)
        cost = self.cost.derivatives(self._first, states, self._sensors[ids], torques, sensors_by_state)
        return Expansion(by_state[:-1], by_torque[:-1], *cost, self._servo[self._first :][: len(torques)])

    def close(self) -> None:
        self._trials.close()
        self._knots.close()

    def _place(self, pool: BatchEnvPool, states: np.ndarray) -> np.ndarray:
        ids = np.arange(len(states))
        pool.bind("qpos")[ids], pool.bind("qvel")[ids] = states[:, : self._nq], states[:, self._nq :]
        return ids
