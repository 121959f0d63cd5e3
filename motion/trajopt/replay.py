"""A plan played in closed loop in one plain MuJoCo simulation, and the physics read from it.

It shares no stepping code with the optimiser, so that it can check it.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from .states import difference, turn_between


@dataclass(frozen=True, eq=False)
class Replay:
    """The record of a replay, with a row per physics step, read after `mj_forward`. Vectors are in world axes."""

    step: float  # s
    gravity: float  # m/s²
    qpos: np.ndarray  # (S, nq)
    torques: np.ndarray  # (S, J), N m
    com: np.ndarray  # (S, 3) centre of mass, m
    com_velocity: np.ndarray  # (S, 3), m/s
    momentum: np.ndarray  # (S, 3) angular, about the centre of mass, N m s
    ground_force: np.ndarray  # (S, nbody, 3) on each body, in weights of the whole robot
    diverged: bool  # if so, the rows end there

    @property
    def time(self) -> np.ndarray:
        return self.step * np.arange(len(self.qpos))

    @property
    def rotation(self) -> np.ndarray:
        """(S, 3) the base's angular velocity in its own axes, summed over time, degrees. Pitching back is -y."""
        turns = turn_between(self.qpos[:-1, 3:7], self.qpos[1:, 3:7])
        return np.degrees(np.cumsum(np.r_[np.zeros((1, 3)), turns], axis=0))

    @property
    def flight(self) -> tuple[int, int] | None:
        """The longest stretch without ground force: its first row, and the row of the landing (or the last row)."""
        free = np.r_[False, ~self.ground_force[:-1].any(axis=(1, 2)), False]
        stretches = np.flatnonzero(free[1:] != free[:-1]).reshape(-1, 2).tolist()
        return max(((first, last) for first, last in stretches), key=lambda ends: ends[1] - ends[0], default=None)

    def ballistic_time(self, takeoff: int, landing: int) -> float:
        """The time of free fall between the centre of mass's state at one row and its height at another, s."""
        rise, drop = self.com_velocity[takeoff, 2], self.com[takeoff, 2] - self.com[landing, 2]
        impact = np.sqrt(max(rise**2 + 2 * self.gravity * drop, 0))
        return float((rise + (impact if self.com_velocity[landing, 2] <= 0 else -impact)) / self.gravity)


def replay(
    model: mujoco.MjModel, states: np.ndarray, torques: np.ndarray, gains: np.ndarray, substeps: int = 1
) -> Replay:
    """Play from `states[0]`, holding each torque for `substeps` steps of the model. Body 1 is the floating base."""
    data, rows, diverged = mujoco.MjData(model), [], False
    data.qpos[:], data.qvel[:] = np.split(states[0], [model.nq])
    gravity = float(np.linalg.norm(model.opt.gravity))
    for index in range(len(torques) * substeps + 1):
        t, inner = divmod(index, substeps)
        if inner == 0 and t < len(torques):
            error = difference(np.r_[data.qpos, data.qvel], states[t])
            data.ctrl[:] = np.clip(torques[t] + gains[t] @ error, *model.actuator_ctrlrange.T)
        mujoco.mj_forward(model, data)  # without it, forces are those of the step before, or 0
        # Stop short of MuJoCo's own check, which would restart the robot and write a log file.
        if rows and not (np.abs(np.r_[data.qvel, data.qacc]) < 1e8).all():
            diverged = True
            break
        mujoco.mj_subtreeVel(model, data)
        force = _ground_force(model, data) / (gravity * model.body_subtreemass[1])
        body = data.subtree_com[1], data.subtree_linvel[1], data.subtree_angmom[1]
        rows.append([value.copy() for value in (data.qpos, data.actuator_force, *body, force)])
        mujoco.mj_step(model, data)
    qpos, applied, com, velocity, momentum, forces = map(np.array, zip(*rows, strict=True))
    return Replay(model.opt.timestep, gravity, qpos, applied, com, velocity, momentum, forces, diverged)


def _ground_force(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """(nbody, 3) N."""
    forces, wrench = np.zeros((model.nbody, 3)), np.empty(6)
    for index, (one, other) in enumerate(model.geom_bodyid[data.contact.geom]):
        if one == 0 or other == 0:
            mujoco.mj_contactForce(model, data, index, wrench)
            forces[one or other] += (-1 if one else 1) * wrench[:3] @ data.contact.frame[index].reshape(3, 3)
    return forces
