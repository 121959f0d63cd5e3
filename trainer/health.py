"""The diagnostics of a live run. They have their own robots and random numbers, and change nothing in the learner."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ..diagnostics import HealthAlarms, Measurement, RankTracker, eigenvalue_chart, pictures
from ..diagnostics.guard import Guard
from ..diagnostics.phases import NO_SWING
from ..policies import TorchPolicy
from ..tasks.shake import ShakeMeter
from .advice import advice_for
from .algorithms.fused import FusedNetwork, FusedPolicy
from .learner import Learner
from .networks import build_actor, build_critic
from .probes import UPRIGHT, make_probe, make_tracker
from .trial import HealthTrial

_TRIAL_SPACING = 4  # iterations; it bounds what extra trials cost
_MORE_FALLS = 3.0  # a minute: half of what it takes to raise the trial's alarm
_CHANCE = 3  # falls in an iteration, which a small batch has by chance


def closing_remarks(measurement: Measurement, has_wheels: bool) -> list[str]:
    """The messages that end a run. Those on how to read one family of tags are left to `diagnose`."""
    families = measurement.message_families
    return [text for text in measurement.messages if text not in families or (has_wheels and text == NO_SWING)]


class Snapshot(NamedTuple):
    """Copies of all that a measurement reads."""

    tracker: RankTracker
    weights: list[dict[str, torch.Tensor]]  # of the actor and the critic
    critic_obs: torch.Tensor


@dataclass
class FallWatch:
    """Calls for a trial between measurements when robots begin to fall more in training, which pushes may explain."""

    falls: float = 0.0  # a minute, smoothed over a few iterations
    fewest: float = math.inf  # since the last trial
    waited: int = 0  # iterations, since then

    def calls_for_trial(self, falls_per_minute: float, minutes: float, measuring: bool) -> bool:
        """Once an iteration, whose robots lived so many `minutes` in all. With `measuring`, it has a trial anyway."""
        self.falls += (falls_per_minute - self.falls) / 2
        self.fewest, self.waited = min(self.fewest, self.falls), self.waited + 1
        due = self.waited >= _TRIAL_SPACING and self.falls > 1.25 * self.fewest + max(_MORE_FALLS, _CHANCE / minutes)
        if due or measuring:
            self.fewest, self.waited = self.falls, 0
        return due and not measuring


class HealthCheck:
    """Ranks, feature health, the trial, the shake margin and alarms. A part that fails only gives a warning.

    `record` must end before the next `snapshot` or rollout. `measure` and the `alarms` may run beside all of these.
    """

    def __init__(self, learner: Learner) -> None:
        env, config = learner.env, learner.config
        self.learner, self.alarms, self._guard = learner, HealthAlarms(advice=advice_for(config)), Guard()
        self.tracker = make_tracker(learner.layout, env.robot.foot_names, config.seed)
        self._trial, self.fall_watch = HealthTrial(env), FallWatch()
        self._shake_meter: ShakeMeter | None = None
        with torch.random.fork_rng(devices=[]):
            self._models = [
                build(config, learner.layout, env.setup.modules).eval() for build in (build_actor, build_critic)
            ]
        shape = (config.ppo.steps, env.num_envs)  # these three: at the instant of each observation of a rollout
        self._contacts = np.zeros((*shape, len(env.robot.legs)), bool)
        self._moving, self._phase = np.zeros(shape, bool), np.zeros(shape, np.float32)
        learner.ppo.before_step.append(self._note_step)

    @cached_property
    def _policy(self) -> TorchPolicy:
        """Of the actor's copy. On so few robots, torch would spend most of a trial on its own overhead."""
        return (FusedPolicy if type(self.learner.ppo.actor_network) is FusedNetwork else TorchPolicy)(self._models[0])

    def _note_step(self, index: int) -> None:
        state = self.learner.env.state
        self._contacts[index], self._phase[index] = state.contact, state.phase
        self._moving[index] = state.moving * state.gravity[:, 2] < -UPRIGHT

    def record(self) -> None:
        """Take in the learner's last rollout."""
        if native := self.learner.ppo.native:
            self._contacts, self._phase = native.records.contact, native.records.phase[..., 0]
            self._moving = native.records.moving[..., 0] < -UPRIGHT
        cycle = torch.from_numpy(self._phase) if self.learner.env.state.gait else None
        contacts = torch.from_numpy(self._contacts)
        moving = torch.from_numpy(self._moving) if self.learner.env.task.command_size else None
        obs, states = self.learner.ppo.rollout.actor_obs, self.learner.ppo.rollout.states[:-1]
        with self._guard("record a rollout"):
            self.tracker.record(torch.cat([obs, states], 2) if states.numel() else obs, contacts, moving, cycle)

    def snapshot(self) -> Snapshot:
        models = self.learner.actor, self.learner.critic
        weights = [{name: value.to("cpu", copy=True) for name, value in m.state_dict().items()} for m in models]
        return Snapshot(self.tracker.snapshot(), weights, self.learner.ppo.rollout.critic_obs.to("cpu", copy=True))

    def measure(self, snapshot: Snapshot, draw: bool) -> tuple[Measurement, dict[str, np.ndarray]]:
        """Ranks, feature health and the deterministic policy's trial; and pictures, if asked for."""
        env, (actor, critic) = self._trial.env, self._models
        result, contacts, joints, images = Measurement(foot_names=env.robot.foot_names), None, None, {}
        for model, weights in zip(self._models, snapshot.weights, strict=True):
            model.load_state_dict(weights)
        with self._guard("measure ranks"):
            result = snapshot.tracker.measure(make_probe(actor), make_probe(critic), snapshot.critic_obs)
        if env.robot.has_wheels or not env.task.command_ranges(env.setup):  # nothing says that its feet should lift
            result.scalars.pop("rank_moving/least_lift_share", None)
        with self._guard("run their trial"):
            scalars, run = self._trial.run(self._policy)
            result.scalars |= scalars
            contacts, joints = map(torch.from_numpy, (run.contact, run.qpos[..., 7 + env.robot.servo_joints]))
        with self._guard("draw their pictures"):
            images = pictures(result, contacts, joints, env.dt) if draw else {}
        return result, images

    def try_policy(self, snapshot: Snapshot) -> dict[str, float]:
        """The trial alone."""
        self._models[0].load_state_dict(snapshot.weights[0])
        with self._guard("run their trial"):
            return self._trial.run(self._policy)[0]
        return {}

    def shake(self, snapshot: Snapshot, draw: bool) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The `shake/` tags, and the picture of the loop's eigenvalues. A task that never stands has neither."""
        setup, scalars, images = self._trial.env.setup, {}, {}
        if not setup.task.command_ranges(setup):
            return scalars, images
        self._models[0].load_state_dict(snapshot.weights[0])
        with self._guard("measure the shake margin"):
            self._shake_meter = self._shake_meter or ShakeMeter(setup)
            found = self._shake_meter.measure(self._policy)
            scalars = {"shake/margin": float(found.margin), "shake/frequency": float(found.frequency)}
            scalars |= {f"shake_joint/{name}": float(share) for name, share in found.amplitudes.items()}
            images = {"pictures/eigenvalues": eigenvalue_chart(found).pixels()} if draw and found.loop else {}
        return scalars, images

    def state_later(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the state of this iteration, once the alarms have reached it."""
        tracker, falls = self.tracker.snapshot(), asdict(self.fall_watch)
        return lambda: {"watcher": tracker.state_dict(), "alarms": self.alarms.state_dict(), "falls": falls}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tracker.load_state_dict(state["watcher"])
        self.alarms.load_state_dict(state["alarms"])
        self.fall_watch = FallWatch(**state["falls"])

    def close(self) -> None:
        self._trial.close()
        if self._shake_meter:
            self._shake_meter.close()
