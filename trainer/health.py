"""The diagnostics of a live run. They have their own robots and random numbers, and change nothing in the learner."""

from typing import Any

import numpy as np
import torch

from ..diagnostics import HealthAlarms, Measurement, Watcher, pictures, rsl_rl_probe
from ..tasks.fleet import Fleet
from .evaluation.rollout import roll_out
from .evaluation.walk import held, trajectory_jitter
from .learner import Learner

# Forward and back at the speed of the jitter test: time to get going, then one window.
_COMMANDS = np.array([[0.5, 0, 0], [-0.5, 0, 0]])
_SETTLE, _WINDOW = 0.4, 2.0


def make_watcher(fleet: Fleet, seed: int) -> Watcher:
    groups = {name: columns.ravel().tolist() for name, columns in fleet.observer.columns().items()}
    return Watcher(fleet.robot.foot_names, fleet.actions.leg_actions, groups, seed)


class Watch:
    def __init__(self, learner: Learner) -> None:
        env = learner.env
        self.learner, self.alarms = learner, HealthAlarms()
        self.watcher = make_watcher(env.fleet, learner.config.seed)
        self._fleet = Fleet(env.robot, env.cfg, env.fleet.state.gait, len(_COMMANDS), threads=1, record=True)

    def record(self) -> None:
        """Take in the learner's last rollout."""
        learner = self.learner
        cycle = torch.from_numpy(learner.phase) if learner.env.fleet.state.gait else None
        self.watcher.record(
            learner.ppo.actor_obs, torch.from_numpy(learner.contacts), torch.from_numpy(learner.moving), cycle
        )

    def measure(self, draw: bool) -> tuple[Measurement, dict[str, np.ndarray]]:
        """Ranks, feature health and the deterministic policy's jitter; and pictures, if asked for."""
        learner, fleet = self.learner, self._fleet
        result = self.watcher.measure(rsl_rl_probe(learner.actor), rsl_rl_probe(learner.critic), learner.ppo.critic_obs)
        fleet.stand(np.arange(fleet.num_envs))
        commands, skip = held(_COMMANDS, _SETTLE + _WINDOW, fleet.dt), round(_SETTLE / fleet.dt)
        run = roll_out(learner.policy, fleet, commands)
        result.scalars.update(trajectory_jitter(run, fleet.robot, skip))
        contacts, joints = torch.from_numpy(run.contact[skip:]), torch.from_numpy(run.qpos[skip:, :, 7:])
        return result, pictures(result, contacts, joints, fleet.dt) if draw else {}

    def state_dict(self) -> dict[str, Any]:
        return {"watcher": self.watcher.state_dict(), "alarms": self.alarms.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.watcher.load_state_dict(state["watcher"])
        self.alarms.load_state_dict(state["alarms"])
