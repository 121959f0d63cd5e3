"""The deterministic policy, run under given commands and recorded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ...tasks.fleet import Fleet

Policy = Callable[[torch.Tensor], torch.Tensor]  # (N, D) raw observations -> (N, A) actions, on the CPU


@dataclass
class Trajectory:
    """Arrays are (T, N, ...), at the end of each control step."""

    dt: float
    command: np.ndarray
    obs: np.ndarray  # what the actor sees at that instant
    action: np.ndarray  # what led there
    qpos: np.ndarray
    velocity: np.ndarray  # forward, sideways and yaw, in the base frame
    torque: np.ndarray
    contact: np.ndarray
    foot_height: np.ndarray
    fallen: np.ndarray  # by then
    fast_joint_pos: np.ndarray | None = None  # (T substeps, N, J), from a fleet that records


def roll_out(
    policy: Policy, fleet: Fleet, commands: np.ndarray, before_step: Callable[[int], None] | None = None
) -> Trajectory:
    """Follow (T, N, 3) commands from the fleet's present state, which was just reset. Nothing is reset on the way."""
    state, rows, fast, fallen = fleet.state, [], [], np.zeros(fleet.num_envs, bool)
    fleet.command[:] = commands[0]
    obs = fleet.observe()
    for step in range(len(commands)):
        if before_step:
            before_step(step)
        with torch.no_grad():
            fleet.step(policy(torch.from_numpy(obs)).numpy())
        fallen = fallen | fleet.fallen() | fleet.pool.diverged
        velocity = np.concatenate([state.kinematics.linear[:, :2], state.qvel[:, 5:6]], axis=1)
        followed = fleet.command.copy()
        fleet.command[:] = commands[min(step + 1, len(commands) - 1)]
        obs = fleet.observe()
        motion = (state.qpos.copy(), velocity, state.torque.copy(), state.contact, state.foot_height)
        rows.append((followed, obs, state.action.copy(), *motion, fallen))
        if (record := fleet.control.out.record) is not None:
            fast.append(record.qpos[..., 7:].swapaxes(0, 1).copy())
    columns = [np.stack(column) for column in zip(*rows, strict=True)]
    return Trajectory(fleet.dt, *columns, np.concatenate(fast) if fast else None)  # pyright: ignore[reportCallIssue]
