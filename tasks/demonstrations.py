"""What the actor would see and do if it followed the reference clips exactly: data for a warm start."""

import numpy as np

from .fleet import Fleet
from .motion import MotionLibrary
from .motion.ik import foot_frames
from .state import State

_DOWN = 0.004  # a reference foot this close above the lowest one carries weight, m


def _torques(fleet: Fleet, library: MotionLibrary) -> np.ndarray:
    """(F, J) by inverse dynamics, with the ground's force shared evenly among the feet that are down."""
    down = library.foot_height <= library.foot_height.min(axis=1, keepdims=True) + _DOWN
    needed = library.kinematics.inverse_dynamics
    forces = (down / down.sum(axis=1, keepdims=True))[..., None] * needed[:, None, :3]
    jacobian = foot_frames(fleet.robot, library.qpos)["jacobian"][:, :, :3, 6:]
    return needed[:, 6:] - np.einsum("bfij,bfi->bj", jacobian, forces)


def demonstrations(fleet: Fleet, library: MotionLibrary) -> tuple[np.ndarray, np.ndarray]:
    """Observations (P, D) and the actions (P, A) that follow them."""
    robot, frames = fleet.robot, np.arange(len(library.qpos))
    torques = np.clip(_torques(fleet, library), -robot.torque_limit, robot.torque_limit)
    now = fleet.actions.for_torque(torques, library.qpos, library.qvel).astype(np.float32)
    # An action is held until the next frame, and arrives late: it has to suit that frame.
    actions = np.zeros_like(now)
    actions[library.has_next] = now[library.has_next + 1]

    state = State(robot, fleet.state.gait)
    state.set_motion(library.qpos, library.qvel, library.kinematics)
    state.set_command(library.command, library.phase)
    state.height, state.foot_height, state.contact = (
        library.qpos[:, 2],
        library.foot_height,
        library.foot_height < _DOWN,
    )
    state.torque, state.action, state.previous_action = torques, now, now
    state.scan = np.zeros((len(frames), fleet.state.scan.shape[1]), np.float32)
    state.physics = np.tile(fleet.state.physics.mean(axis=0), (len(frames), 1))

    observer = fleet.observer
    values, obs = observer.read(state), np.zeros((len(frames), observer.size), np.float32)
    for age in reversed(range(observer.history)):
        obs = observer.advance(obs, values[np.maximum(frames - age, library.start)], frames[:0])
    return obs[library.has_next], actions[library.has_next]
