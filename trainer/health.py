"""The diagnostics of a live run. They have their own robots and random numbers, and change nothing in the learner."""

from typing import Any

import numpy as np
import torch

from ..diagnostics import HealthAlarms, Measurement, Probe, RankTracker, pictures
from ..diagnostics.guard import Guard
from ..policies import PolicyModel
from ..tasks.engines import RecordingPool
from ..tasks.environment import Env
from ..tasks.jitter import trajectory_jitter
from ..tasks.layout import Layout
from .learner import Learner

UPRIGHT = 0.87  # cosine of 30 degrees
_ROBOTS, _SETTLE, _WINDOW = 2, 0.4, 2.0  # of the jitter probe: time to get going, then one window, s


def make_tracker(layout: Layout, foot_names: list[str], seed: int) -> RankTracker:
    return RankTracker(foot_names, layout.leg_actions, layout.groups, seed)


def make_probe(model: PolicyModel) -> Probe:
    return Probe(model.mlp, model.obs_normalizer)


class HealthCheck:
    """Ranks, feature health, jitter and alarms. A part that fails gives a warning, and never ends the run."""

    def __init__(self, learner: Learner) -> None:
        env, config = learner.env, learner.config
        self.learner, self.alarms, self._guard = learner, HealthAlarms(), Guard()
        self.tracker = make_tracker(learner.layout, env.robot.foot_names, config.seed)
        self._probe = Env(env.setup, _ROBOTS, env.settings.physics, engine=RecordingPool)
        shape = (config.ppo.steps, env.num_envs)  # these three: at the instant of each observation of a rollout
        self._contacts = np.zeros((*shape, len(env.robot.legs)), bool)
        self._moving, self._phase = np.zeros(shape, bool), np.zeros(shape, np.float32)
        learner.ppo.before_step.append(self._note_step)

    def _note_step(self, index: int) -> None:
        state = self.learner.env.state
        self._contacts[index], self._phase[index] = state.contact, state.phase
        self._moving[index] = state.moving * state.gravity[:, 2] < -UPRIGHT

    def record(self) -> None:
        """Take in the learner's last rollout."""
        cycle = torch.from_numpy(self._phase) if self.learner.env.state.gait else None
        contacts, moving = torch.from_numpy(self._contacts), torch.from_numpy(self._moving)
        with self._guard("record a rollout"):
            self.tracker.record(self.learner.ppo.core.actor_obs, contacts, moving, cycle)

    def measure(self, draw: bool) -> tuple[Measurement, dict[str, np.ndarray]]:
        """Ranks, feature health and the deterministic policy's jitter; and pictures, if asked for."""
        learner, env = self.learner, self._probe
        result, contacts, joints, images = Measurement(foot_names=env.robot.foot_names), None, None, {}
        with self._guard("measure ranks"):
            probes = make_probe(learner.actor), make_probe(learner.critic)
            result = self.tracker.measure(*probes, learner.ppo.core.critic_obs)
        with self._guard("measure jitter"):
            run, skip = env.task.probe(learner.policy, _SETTLE + _WINDOW), round(_SETTLE / env.dt)
            result.scalars.update(trajectory_jitter(run, env.robot, skip))
            contacts, joints = torch.from_numpy(run.contact[skip:]), torch.from_numpy(run.qpos[skip:, :, 7:])
        with self._guard("draw their pictures"):
            images = pictures(result, contacts, joints, env.dt) if draw else {}
        return result, images

    def state_dict(self) -> dict[str, Any]:
        return {"watcher": self.tracker.state_dict(), "alarms": self.alarms.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tracker.load_state_dict(state["watcher"])
        self.alarms.load_state_dict(state["alarms"])

    def close(self) -> None:
        self._probe.close()
