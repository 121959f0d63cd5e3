"""The record of training: the log, the diagnostics and their alarms. Nothing here changes what is learnt."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np

from ..diagnostics import Alarm, headline_scalars, tensorboard_layout
from ..tasks.engines import MixedEngine
from .background import Background
from .engine_check import EngineCheck
from .health import HealthCheck, Snapshot, closing_remarks
from .learner import Learner
from .progress import Display
from .run import Run
from .store.events import EventLog
from .store.wandb_log import WandbLog

_FIRST_PICTURES = 5  # the measurement that has them at the latest; drawing takes as long as five iterations
_SHAKE_EVERY = 2  # measurements between shake margins, of which each costs as much as the rest of a measurement


class Recorder:
    """Measures a learner, and logs the figures. Only the first rank has one.

    The public methods take copies of what they need, and leave the work to the `background`. The log, the alarms and
    `latest` belong to its jobs, whose order is fixed, so they come out the same however far training runs ahead.
    """

    def __init__(self, learner: Learner, display: Display) -> None:
        self.learner, self.display, self.settings = learner, display, learner.config.diagnostics
        self.health = HealthCheck(learner) if self.settings.enabled else None
        env = learner.env
        self.engines = (
            EngineCheck(env.engine.first_on_pool, env.num_envs) if isinstance(env.engine, MixedEngine) else None
        )
        self.alarms: list[dict[str, Any]] = []
        self.latest: dict[str, float] = {}  # the last value of each scalar
        # The measurement that ends a run, with the log's lengths before it. It is dropped if the run goes on.
        self._closing: dict[str, Any] | None = None
        self._last_tags: set[str] = set()  # of the last iteration that was logged
        self._event_lengths: dict[str, int] = {}
        self._measured: tuple[dict[str, float], dict[str, np.ndarray]] = {}, {}  # until its iteration is logged

    def state_later(self) -> Callable[[], dict[str, Any]]:
        """A function that gives its entries of this iteration's checkpoint, for the next job of the background."""
        health, engines = self.health and self.health.state_later(), self.engines and self.engines.state_dict()
        return lambda: {
            "watch": health and health(),
            "engines": engines,
            "alarms": self.alarms,
            "latest": self.latest,
            "closing": self._closing,
            "events": self.events.lengths(),
        }

    def load_state_dict(self, checkpoint: dict[str, Any]) -> None:
        if self.health and checkpoint["watch"]:
            self.health.load_state_dict(checkpoint["watch"])
        if self.engines and checkpoint.get("engines"):
            self.engines.load_state_dict(checkpoint["engines"])
        self.alarms, self.latest, self._closing = checkpoint["alarms"], checkpoint["latest"], checkpoint["closing"]
        self._event_lengths = checkpoint["events"]

    def open(self, run: Run, stack: ExitStack, going_on: bool) -> None:
        """Cut the run's log back to the checkpoint, and go on with it until `stack` closes."""
        if self.health:
            stack.callback(self.health.close)
        if going_on and self._closing:
            self._event_lengths, self._closing = self._closing["events"], None
        self.events = stack.enter_context(
            closing(EventLog(run.folder, self._event_lengths, self.learner.iteration + 1))
        )
        if self.health and not self._event_lengths:
            self.events.add_layout(tensorboard_layout())
        if going_on and run.config.logger == "wandb":
            self.events.copies.append(stack.enter_context(WandbLog(run)).add)
        threaded = self.learner.env.setup.threads > 1
        self.background = stack.enter_context(Background(threaded))
        self._sampling = stack.enter_context(Background(threaded))  # it must not queue behind a measurement

    def after_rollout(self) -> None:
        """Take in the last rollout. The first one also shows the policy before PPO, as iteration 0."""
        if not self.health:
            return
        with self.learner.seconds.timing("diagnostics"):
            self._sampling.submit(self.health.record)  # beside the update, which only reads the rollout
            if self.learner.iteration == 0:
                self._sampling.wait()
                self.background.submit(self._log_first, self.health, self.health.snapshot())

    def _log_first(self, health: HealthCheck, snapshot: Snapshot) -> None:
        scalars = health.measure(snapshot, draw=False)[0].scalars
        health.alarms.update(0, scalars)  # none can fire yet, but a warm start sets what later trials are held to
        self.events.add(0, scalars | headline_scalars(scalars))

    def after_update(self, scalars: dict[str, float], seconds_before: dict[str, float]) -> None:
        """Log an iteration's `scalars`, with the measurement that is due and the time that each part took."""
        learner, iteration, every, alarms = self.learner, self.learner.iteration, self.settings.every, []
        if "train/kl" in scalars and (target := learner.config.ppo.target_kl):
            scalars = scalars | {"train/kl_target": target * scalars.get("train/step_scale", 1.0)}
        if self.engines:
            figures, warning = self.engines.update(learner.ppo.robot_rewards)
            scalars, alarms = scalars | figures, [Alarm("engines_differ", iteration, warning)] if warning else []
        if health := self.health:
            with learner.seconds.timing("diagnostics"):
                self._sampling.wait()
                minutes = learner.ppo.rollout.done.numel() * learner.env.dt / 60
                if health.fall_watch.calls_for_trial(
                    scalars["train/falls_per_minute"], minutes, iteration % every == 0
                ):
                    self.background.submit(self._try_policy, health, health.snapshot())
                if iteration % every == 0:
                    self.background.submit(self._measure, health, health.snapshot(), iteration // every)
        with learner.seconds.timing("logging"):
            spent = {f"time/{name}": total - seconds_before.get(name, 0.0) for name, total in learner.seconds.items()}
            self.background.submit(self._log, iteration, scalars, spent, alarms)

    def _measure(self, health: HealthCheck, snapshot: Snapshot, count: int) -> None:
        measurement, images = health.measure(snapshot, draw := self._draws(count))
        shake, picture = health.shake(snapshot, draw) if draw or count % _SHAKE_EVERY == 0 else ({}, {})
        self._measured = measurement.scalars | shake, images | picture

    def _try_policy(self, health: HealthCheck, snapshot: Snapshot) -> None:
        self._measured = health.try_policy(snapshot), {}

    def _log(self, iteration: int, scalars: dict[str, float], spent: dict[str, float], alarms: list[Alarm]) -> None:
        (measured, images), self._measured = self._measured, ({}, {})
        scalars = scalars | measured
        for alarm in [*alarms, *(self.health.alarms.update(iteration, scalars) if self.health else ())]:
            self.alarms.append(asdict(alarm))
            self.display.say(f"alarm at iteration {iteration}: {alarm.message}")
        self.latest |= scalars
        self._last_tags = set(scalars)
        times = {tag: value for tag, value in spent.items() if value}
        self.events.add(iteration, scalars | headline_scalars(scalars) | times, images)
        self.display.update(iteration, scalars)

    def _draws(self, count: int) -> bool:
        """Whether the measurement with this number has pictures."""
        every = self.settings.pictures_every
        return every > 0 and (count % every == 0 or count == min(every, _FIRST_PICTURES))

    def after_last_update(self) -> None:
        """Give the last iteration its measurement and its pictures, if it has not had them."""
        if self.health:
            with self.learner.seconds.timing("diagnostics"):
                self.background.submit(self._log_last, self.health, self.health.snapshot(), self.learner.iteration)

    def _log_last(self, health: HealthCheck, snapshot: Snapshot, iteration: int) -> None:
        count, beyond = divmod(iteration, self.settings.every)
        draw = self.settings.pictures_every > 0 and bool(beyond or not self._draws(count))
        measurement, images = health.measure(snapshot, draw)
        shake, picture = health.shake(snapshot, draw)
        scalars, alarms = measurement.scalars | shake, deepcopy(health.alarms)
        unlogged = {tag: value for tag, value in scalars.items() if tag not in self._last_tags}
        self._closing = {
            "events": self.events.lengths(),
            "scalars": scalars,
            "alarms": [asdict(alarm) for alarm in alarms.update(iteration, unlogged | shake, last=True)],
            "standing": [asdict(alarm) for alarm in alarms.standing()],
        }
        self.events.add(iteration, unlogged | headline_scalars(unlogged), images | picture)
        for remark in closing_remarks(measurement, self.learner.env.robot.has_wheels):
            self.display.say(remark)

    def _standing_alarms(self) -> list[dict[str, Any]]:
        if self._closing:
            return self._closing["standing"]
        return [asdict(alarm) for alarm in self.health.alarms.standing()] if self.health else []

    def repeat_alarms(self) -> None:
        """Say again what is still wrong, since the lines that first told it have long scrolled by."""
        if standing := self._standing_alarms():
            self.display.say("Still wrong at the end of training:")
        for alarm in standing:
            self.display.say(f"  - {alarm['message']}")

    def summary(self) -> dict[str, Any]:
        """Its entries of `summary.json`."""
        last = self._closing or {"alarms": [], "scalars": {}}
        return {
            "alarms": self.alarms + last["alarms"],
            "standing_alarms": self._standing_alarms(),
            "latest": self.latest | last["scalars"],
        }
