"""A clip as the optimiser sees it: states, what the sensors would read, and torques to start from."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ...robots import Robot
from .. import Clip, clip_contacts
from ..feet import sole_points
from .footing import measure_footing
from .ilqr import Trajectory

_SLOW_ENDS = 0.04  # of a swing, which `clip_contacts` counts as down, s
_PYRAMID = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


@dataclass(frozen=True, eq=False)
class Reference:
    """The motion that the optimiser tracks, with a row per frame."""

    states: np.ndarray  # (T + 1, nq + nv)
    sensors: np.ndarray  # (T + 1, nsensordata)
    planted: np.ndarray  # (T + 1, feet) bool: the feet that should carry weight
    heights: np.ndarray  # (T + 1, feet) of the soles, m


def read_reference(robot: Robot, model: mujoco.MjModel, clip: Clip) -> Reference:
    """The reference of a clip, which must be at the model's rate."""
    states, data = np.c_[clip.qpos, clip.qvel()], mujoco.MjData(model)
    sensors = np.empty((clip.frames, model.nsensordata))
    for frame, state in enumerate(states):
        data.qpos[:], data.qvel[:] = np.split(state, [model.nq])
        mujoco.mj_forward(model, data)
        sensors[frame] = data.sensordata
    footing, margin = measure_footing(robot, model, clip.qpos, clip.fps), round(_SLOW_ENDS * clip.fps)
    down = clip_contacts(clip, robot)
    padded = np.pad(down, ((margin, margin), (0, 0)), mode="edge")
    surely_down = np.lib.stride_tricks.sliding_window_view(padded, 2 * margin + 1, axis=0).all(axis=-1)
    return Reference(states, sensors, surely_down | (down & footing.touching), footing.height)


def starting_state(reference: Reference) -> np.ndarray:
    """The first state, moved up or down until its lowest foot rests on the ground, unless it is in flight."""
    state, lowest = reference.states[0].copy(), reference.heights[0].min()
    if reference.planted[0].any() or lowest < 0:
        state[2] -= lowest + 2e-4
    return state


def first_guess(robot: Robot, model: mujoco.MjModel, reference: Reference) -> Trajectory:
    """Torques from inverse dynamics, and joint servos around them. It need not keep its balance for long."""
    data, step, nq, nv = mujoco.MjData(model), model.opt.timestep, model.nq, model.nv
    limit, steps = model.actuator_ctrlrange[:, 1], len(reference.states) - 1
    accelerations = np.gradient(reference.states[:, nq:], step, axis=0)
    soles = sole_points(robot, reference.states[:, :nq])
    friction = min(model.geom(name).friction[0] for names in robot.foot_geoms for name in names)
    edges = np.c_[friction * _PYRAMID, np.ones(4)]
    torques, gains = np.empty((steps, model.nu)), np.zeros((steps, model.nu, 2 * nv))
    needed, jacobian, inverse_mass = np.empty(nv), np.empty((3, nv)), np.empty((nv, nv))
    for t in range(steps):
        data.qpos[:], data.qvel[:] = np.split(reference.states[t], [nq])
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_fwdVelocity(model, data)
        mujoco.mj_mulM(model, data, needed, accelerations[t])
        needed += data.qfrc_bias - data.qfrc_passive
        pushes = []
        for foot in np.flatnonzero(reference.planted[t]):
            for point in soles[t, foot]:
                mujoco.mj_jac(model, data, jacobian, None, point, robot.legs[foot].body)
                pushes.extend(edges @ jacobian)
        if pushes:
            needed -= _ground_share(np.array(pushes), needed, robot.legs[0].length)
        torques[t] = np.clip(needed[6:], -limit, limit)

        # A servo that acts on the state after the step is stable at any rate.
        mujoco.mj_solveM(model, data, inverse_mass, np.eye(nv))
        damping = robot.kd + step * robot.kp
        softening = np.linalg.inv(np.eye(model.nu) + step * damping[:, None] * inverse_mass[6:, 6:])
        gains[t, :, 6:nv], gains[t, :, nv + 6 :] = -softening * robot.kp, -softening * damping
    return Trajectory(reference.states, torques, gains)


def _ground_share(pushes: np.ndarray, needed: np.ndarray, length: float) -> np.ndarray:
    """(nv,) the mix of `pushes` (P, nv), none negative, that best gives the base what it needs."""
    scale = np.r_[np.ones(3), np.full(3, 1 / length)]
    base, count = pushes[:, :6] * scale, len(pushes)
    forces, normal = np.zeros(count), base @ base.T + 1e-3 * np.eye(count)
    slope = -base @ (needed[:6] * scale)
    mujoco.mju_boxQP(forces, np.empty((count, count + 7)), None, normal, slope, np.zeros(count), None)
    return forces @ pushes
