"""One stretch of a clip as a problem for the solver, simulated in the pool."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from ...sim import BatchEnvPool, Linearization
from .cost import TrackingCost
from .ilqr import STEP_SIZES, Stage, Trajectory

_JUMP = 1e4  # stiff contacts give derivatives of a few thousand, and a jump of 0.01 m/s gives this
_HAIR = 2e-5  # m or rad
_BATCH = 24  # states whose derivatives are taken at once


class Window:
    """The iLQR problem of tracking the reference from a given frame and state on."""

    def __init__(self, model: mujoco.MjModel, cost: TrackingCost, servo: np.ndarray, threads: int) -> None:
        self.limit: np.ndarray = model.actuator_ctrlrange[:, 1].copy()
        self._cost, self._servo, self._nq = cost, servo, model.nq
        self._first, self._start = 0, np.zeros(model.nq + model.nv)
        self._trials = BatchEnvPool(model, len(STEP_SIZES), threads)
        # Derivatives leave out the joints' dry friction: under it, a joint at rest seems deaf to its motor.
        smooth = copy.copy(model)
        smooth.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)
        self._knots = BatchEnvPool(smooth, _BATCH, threads)
        self._sensors = self._knots.bind("sensordata")
        # The backward pass is serial, so the pool works on earlier states meanwhile. Only this thread uses `_knots`.
        self._ahead = ThreadPoolExecutor(1) if self._knots.threads > 1 else None

    def move_to(self, frame: int, state: np.ndarray) -> None:
        self._first, self._start = frame, state

    def rollouts(self, controls: np.ndarray, gains: np.ndarray, nominal: np.ndarray) -> list[Trajectory]:
        ids = self._place(self._trials, np.tile(self._start, (len(controls), 1)))
        states, torques, sensors = self._trials.rollout(controls, gains, nominal, ids)
        costs = np.nan_to_num(self._cost.total(self._first, states, sensors, torques), nan=np.inf, posinf=np.inf)
        return [Trajectory(states[row], torques[row], gains, float(costs[row])) for row in ids]

    def expand(self, trajectory: Trajectory) -> Iterator[Stage]:
        count = len(trajectory.states)
        torques = np.r_[trajectory.controls, trajectory.controls[-1:]]
        batches = [slice(max(0, end - _BATCH), end) for end in range(count, 0, -_BATCH)]
        work = self._ahead.map if self._ahead else map
        results = work(lambda rows: self._linearize(trajectory.states[rows], torques[rows]), batches)
        for rows, (sensors, (A, B, C)) in zip(batches, results, strict=True):
            first = self._first + rows.start
            lx, lxx, lu, luu = self._cost.derivatives(
                first, trajectory.states[rows], sensors, torques[rows], C, ends=rows.stop == count
            )
            for t in reversed(range(len(A))):
                yield Stage(A[t], B[t], lx[t], lxx[t], lu[t], luu, self._servo[min(first + t, len(self._servo) - 1)])

    def close(self) -> None:
        if self._ahead:
            self._ahead.shutdown(cancel_futures=True)
        self._trials.close()
        self._knots.close()

    def _linearize(self, states: np.ndarray, torques: np.ndarray) -> tuple[np.ndarray, Linearization]:
        """The sensors' readings at each state, and the derivatives."""
        ids = self._place(self._knots, states)
        self._knots.bind("ctrl")[ids] = torques
        self._knots.forward(ids)
        sensors, result = self._sensors[ids], self._knots.linearize(ids)
        # The force jumps where a contact or a joint's stop begins, and the optimiser likes to stop just there. A
        # difference across the jump is no derivative, so take it again a hair's breadth away.
        for nudge in (-_HAIR, 2 * _HAIR):
            if len(jumps := np.flatnonzero(np.abs(result.A).max(axis=(1, 2)) > _JUMP)):
                self._knots.bind("qpos")[jumps] += nudge * np.r_[0, 0, 1, np.zeros(4), np.full(self._nq - 7, 0.7)]
                result.A[jumps], result.B[jumps], _ = self._knots.linearize(jumps)
        return sensors, result

    def _place(self, pool: BatchEnvPool, states: np.ndarray) -> np.ndarray:
        ids = np.arange(len(states))
        pool.bind("qpos")[ids], pool.bind("qvel")[ids] = states[:, : self._nq], states[:, self._nq :]
        return ids
