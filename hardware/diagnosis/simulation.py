"""A run's policy in simulation, under the commands of a log."""

from typing import Any

import numpy as np

from ...diagnostics.jitter import WINDOW_SECONDS
from ...tasks.actions import ACTION_LIMIT
from ...tasks.environment import Env
from ...tasks.rollout import Policy, follow
from ...tasks.setup import Setup
from ..logs import Channel, Log
from .shaking import shaking

MOST_WINDOWS = 64
_LEAD_SECONDS = 2.0


def simulated_shaking(
    policy: Policy,
    setup: Setup,
    log: Log,
    starts: np.ndarray,
    commands: Channel | None,
    stride_hz: tuple[float, float],
    notes: list[str],
) -> dict[str, Any] | None:
    """`shaking` of one nominal robot for each of the log's windows. Each gets the commands that led up to it, too.

    Without `commands`, the robots do what the task does by itself.
    """
    with Env.for_testing(setup, len(starts)) as env:
        lead, length = round(_LEAD_SECONDS / env.dt), round(WINDOW_SECONDS / env.dt)
        robot, sent = env.robot, []

        def act(obs: np.ndarray) -> np.ndarray:
            origin, action = env.task.action_origin(), env.act(policy, obs)
            if setup.settings.action == "position":
                offsets = robot.action_scale * action.clip(-ACTION_LIMIT, ACTION_LIMIT)
                sent.append(offsets + (robot.pose if origin is None else origin))
            return action

        if commands is None:
            run = env.task.probe(act, min(log.seconds, setup.settings.episode_seconds, 10 * WINDOW_SECONDS) + env.dt)
            rows = np.rint(starts * log.dt / env.dt).astype(int) % max(1, len(run.qpos) - length + 1)
        else:
            # A window near the log's start is met as the robot met it, from a stand.
            first = np.rint(starts * log.dt / env.dt).astype(int)
            rows = first.clip(max=lead)
            steps = first - rows + np.arange(lead + length)[:, None]
            run = follow(act, env, commands.values[commands.rows_at((steps + 0.5) * env.dt)])
    window = (rows + np.arange(length)[:, None]).clip(max=len(run.qpos) - 1), np.arange(len(starts))
    joints = [robot.joint_names.index(name) for name in log.joint_names]
    if not (up := ~run.fallen[window].any(0)).all():
        notes.append(
            f"The simulated robot fell in {(~up).sum()} of {len(starts)} windows, which are left out of its figures."
        )
    if not up.any():
        return None
    targets = np.array(sent)[window][:, up][..., joints] if sent else None
    return shaking(log.joint_names, [run.qpos[window][:, up, 7:][..., joints]], run.dt, targets, run.dt, stride_hz)
