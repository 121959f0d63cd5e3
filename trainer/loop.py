"""The training loop of one process: iterations, logging, checkpoints, and stopping safely."""

import math
import shlex
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ..diagnostics import Alarm, headline_scalars, tensorboard_layout
from ..tasks.engines import MixedEngine
from .algorithms.optim import NonFiniteLoss
from .engine_check import EngineCheck
from .health import HealthCheck
from .learner import Learner
from .progress import Display
from .run import Run
from .signals import noting_signals
from .store.checkpoints import checkpoint_path, prune_checkpoints, survivors, write_checkpoint
from .store.events import EventLog
from .store.folder import FORMAT_VERSION, to_json, write_text
from .store.wandb_log import WandbLog

_FIRST_PICTURES = 5  # the measurement that has them at the latest; drawing takes as long as five iterations


class TrainingFailed(RuntimeError):
    """Training cannot go on. The message says why, and what is left."""


class TrainingLoop:
    """Every rank has one. Only the first touches the run's folder or measures anything."""

    def __init__(self, run: Run, learner: Learner, checkpoint: dict[str, Any] | None, started: float) -> None:
        """`started` is when the process did, by `time.monotonic`."""
        self.run, self.config, self.learner, self.ranks = run, run.config, learner, learner.ranks
        self.started, self.leads = started, learner.ranks.rank == 0
        self.signals: list[int] = []
        self.health = HealthCheck(learner) if self.leads and self.config.diagnostics.enabled else None
        engine, self.engines = learner.env.engine, None
        if isinstance(engine, MixedEngine):
            self.engines = EngineCheck(engine.first_on_pool, learner.env.num_envs)
        self.fresh = checkpoint is None
        self.rewards: dict[int, float] = {}  # at each checkpoint
        self.alarms: list[dict[str, Any]] = []
        self.latest: dict[str, float] = {}
        # The measurement that ends a run, with the log's lengths before it. It is dropped if the run goes on.
        self._closing: dict[str, Any] | None = None
        self._earlier_seconds, self._event_files = 0.0, {}
        if checkpoint:
            with run.fitting():
                self._restore(checkpoint)
        learner.seconds["startup"] += time.monotonic() - started
        self._deadline = math.inf if self.config.max_seconds is None else started + self.config.max_seconds
        self.display = Display(learner.iteration, self.config.iterations, not self.leads, self._deadline)

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        own, rank = checkpoint["ranks"], self.ranks.rank
        if self.leads and not own:
            print("That checkpoint holds only the networks, so episodes and optimisers start afresh.", file=sys.stderr)
        self.learner.load(checkpoint["learner"], own[rank] if rank < len(own) else None)
        self.learner.seconds.update(checkpoint["time"])
        if self.health and checkpoint["watch"]:
            self.health.load_state_dict(checkpoint["watch"])
        if self.engines and checkpoint.get("engines"):
            self.engines.load_state_dict(checkpoint["engines"])
        self.rewards, self.alarms, self.latest = checkpoint["rewards"], checkpoint["alarms"], checkpoint["latest"]
        self._earlier_seconds, self._event_files = checkpoint["seconds"], checkpoint["events"]
        self._closing = checkpoint["closing"]

    @property
    def seconds(self) -> float:
        """Wall time of all the run's processes so far."""
        return self._earlier_seconds + time.monotonic() - self.started

    def train(self) -> dict[str, Any]:
        """Run to the end, the time limit or a signal, and return the summary."""
        try:
            with noting_signals(self.signals), closing(self.display), ExitStack() as stack:
                if self.health:
                    stack.callback(self.health.close)
                status = None if self.fresh else self._reason_to_stop()
                if self.leads:
                    self.events = stack.enter_context(closing(self._rewind(going_on=not status)))
                if self.leads and self.config.logger == "wandb" and not status:
                    self.events.copies.append(stack.enter_context(WandbLog(self.run)).add)
                status = status or self._loop()
                summary = self._finish(status) if self.leads else {"status": status}
            return summary | {"signal": self.signals[0] if self.signals else 0}
        except KeyboardInterrupt:
            self.display.say(f"Stopped without saving. {self._what_is_left()}")
            raise
        except OSError as error:
            cause = error.strerror or error
            raise TrainingFailed(f"cannot write into {self.run.folder}: {cause}. {self._what_is_left()}") from error
        except RuntimeError as error:
            if not (cause := self.ranks.explain(error)):
                raise
            raise TrainingFailed(f"{cause}. {self._what_is_left()}") from error

    def _rewind(self, going_on: bool) -> EventLog:
        """Put the folder back to how it was at the checkpoint."""
        self.run.checkpoint_folder.mkdir(exist_ok=True)
        for iteration, file in self.run.checkpoints().items():
            if iteration > self.learner.iteration:  # it could not be read, and must not count as the newest again
                file.replace(file.with_suffix(".damaged"))
        if going_on and self._closing:
            self._event_files, self._closing = self._closing["events"], None
        return EventLog(self.run.folder, self._event_files, self.learner.iteration + 1)

    def _loop(self) -> str:
        status = None
        if self.fresh:
            if self.health:
                self.events.add_layout(tensorboard_layout())
            try:
                self.learner.warm_start()
            except NonFiniteLoss as error:
                raise TrainingFailed(f"{error}; check the clips and observations, or set amp.warm_start=0.") from None
            self._save()
            status = self._reason_to_stop()
        while not status:
            self._iterate()
            status = self._reason_to_stop()
            if status != "finished" and (status or self.learner.iteration % self.config.checkpoint_every == 0):
                self._save()  # at once: whoever stops the run may not wait long
            if status in ("finished", "time limit"):
                self._measure_last()
                self._save()
        return status

    def _reason_to_stop(self) -> str | None:
        if self.learner.iteration >= self.config.iterations:
            return "finished"
        late = time.monotonic() >= self._deadline
        reasons = self.ranks.gather("interrupted" if self.signals else "time limit" if late else None)
        return next(filter(None, reasons), None)

    def _iterate(self) -> None:
        learner, before = self.learner, dict(self.learner.seconds)
        scalars = learner.ppo.collect()
        if self.health:
            self._take_in(self.health)
        snapshot = tree_map_only(torch.Tensor, torch.clone, learner.ppo.state_dict())
        stored = learner.style.amp.stored if learner.style else 0
        try:
            scalars |= learner.ppo.update()
        except NonFiniteLoss as error:
            if learner.style:
                learner.style.amp.stored = stored  # so that a replay writes the same pairs to the same rows again
            raise self._dump(error, snapshot) from None
        if not self.leads:
            return
        iteration, images, every = learner.iteration, {}, self.config.diagnostics.every
        alarms = []
        if self.engines:
            figures, warning = self.engines.update(learner.ppo.robot_rewards)
            scalars, alarms = scalars | figures, [Alarm("engines_differ", iteration, warning)] if warning else []
        if self.health:
            with learner.seconds.timing("diagnostics"):
                if iteration % every == 0:
                    measurement, images = self.health.measure(self._draws(iteration // every))
                    scalars |= measurement.scalars
                alarms += self.health.alarms.update(iteration, scalars)
        for alarm in alarms:
            self.alarms.append(asdict(alarm))
            self.display.say(f"alarm at iteration {iteration}: {alarm.message}")
        with learner.seconds.timing("logging"):
            self.latest |= scalars
            spent = {f"time/{name}": total - before.get(name, 0.0) for name, total in learner.seconds.items()}
            logged = scalars | headline_scalars(scalars) | {tag: value for tag, value in spent.items() if value}
            self.events.add(iteration, logged, images)
            self.display.update(iteration, scalars)

    def _take_in(self, health: HealthCheck) -> None:
        """Record the last rollout. The first one also shows the policy before PPO, as iteration 0."""
        with self.learner.seconds.timing("diagnostics"):
            health.record()
            if self.learner.iteration == 0:
                scalars = health.measure(draw=False)[0].scalars
                self.events.add(0, scalars | headline_scalars(scalars), {})

    def _draws(self, count: int) -> bool:
        """Whether the measurement with this number has pictures."""
        every = self.config.diagnostics.pictures_every
        return every > 0 and (count % every == 0 or count == min(every, _FIRST_PICTURES))

    def _measure_last(self) -> None:
        """The last iteration always has its measurement and its pictures."""
        if not self.health:
            return
        learner, settings = self.learner, self.config.diagnostics
        count, beyond = divmod(learner.iteration, settings.every)
        draw = settings.pictures_every > 0 and bool(beyond or not self._draws(count))
        with learner.seconds.timing("diagnostics"):
            measurement, images = self.health.measure(draw)
            self._closing = {"events": self.events.lengths(), "scalars": measurement.scalars}
            self.events.add(
                learner.iteration, measurement.scalars | headline_scalars(measurement.scalars) if beyond else {}, images
            )
        for message in measurement.messages:
            self.display.say(message)

    def _save(self) -> None:
        learner = self.learner
        with learner.seconds.timing("checkpoints"):
            own = self.ranks.collect(learner.own_state())
            if not self.leads:
                return
            rewards = {iteration: self.rewards.get(iteration, -math.inf) for iteration in self.run.checkpoints()}
            rewards[learner.iteration] = self.latest.get("train/reward", -math.inf)
            self.rewards = {i: rewards[i] for i in survivors(rewards, self.config.keep_checkpoints)}
            state = {
                "run": self.run.id,
                "identity": asdict(self.run.identity),
                "learner": learner.ppo.state_dict(),
                "ranks": own,
                "watch": self.health and self.health.state_dict(),
            }
            state |= {"rewards": self.rewards, "alarms": self.alarms, "latest": self.latest, "closing": self._closing}
            state["engines"] = self.engines and self.engines.state_dict()
            state |= {"events": self.events.lengths(), "seconds": self.seconds, "time": dict(learner.seconds)}
            write_checkpoint(checkpoint_path(self.run.checkpoint_folder, learner.iteration), state)
            prune_checkpoints(self.run.checkpoint_folder, self.rewards, self.config.whole_checkpoints)
            self._summarize("running")

    def _dump(self, error: NonFiniteLoss, snapshot: dict[str, Any]) -> TrainingFailed:
        """Gradients are averaged, so all ranks fail together. The dump is of one whose rollout is to blame, if any."""
        iteration = self.learner.iteration + 1
        rollout = {name: values.cpu() for name, values in self.learner.ppo.rollout().items()}
        dumps = self.ranks.collect({"own": self.learner.own_state(), "rollout": rollout})
        if not self.leads:
            return TrainingFailed(f"{error} in iteration {iteration}.")
        dump = min(dumps, key=lambda dump: all(values.isfinite().all() for values in dump["rollout"].values()))
        write_checkpoint(file := self.run.folder / f"nonfinite_{iteration:06d}.pt", {"learner": snapshot, **dump})
        self._summarize("failed")
        return TrainingFailed(
            f"{error} in iteration {iteration}; `{self._command('--replay', file)}` repeats that update. "
            f"{self._what_is_left()} Unless you change the cause, it will fail there again."
        )

    def _command(self, flag: str, path: Path) -> str:
        return f"gaitscope train {flag} {shlex.quote(str(path))}{' --trust' if self.config.modules else ''}"

    def _what_is_left(self) -> str:
        files = list(self.run.checkpoints().values())
        whole = f"The checkpoint {files[-1].name} is whole" if files else "There is no checkpoint yet"
        return f"{whole}; go on with `{self._command('--resume', self.run.folder)}`."

    def _finish(self, status: str) -> dict[str, Any]:
        learner, evaluation = self.learner, None
        self.display.close()
        if status == "finished" and self.config.evaluate and self.signals:
            status = "interrupted"  # resuming does the evaluation
        elif status == "finished" and self.config.evaluate:
            with learner.seconds.timing("evaluation"):
                evaluation = learner.env.task.test(learner.policy, learner.env.setup)
            self.run.record({"learner": learner.ppo.state_dict()}, evaluation)
            self.display.say(learner.env.task.describe(evaluation))
        summary = self._summarize(status, evaluation)
        shares = sorted(learner.seconds.items(), key=lambda item: -item[1])
        spent = ", ".join(
            f"{name} {value / self.seconds:.0%}" for name, value in shares if value > 0.005 * self.seconds
        )
        self.display.say(f"{status.capitalize()} at iteration {learner.iteration} after {self.seconds:.1f} s: {spent}.")
        self.display.say(f"The run is in {self.run.folder}")
        if status != "finished":
            self.display.say(f"To go on: {self._command('--resume', self.run.folder)}")
        return summary

    def _summarize(self, status: str, evaluation: dict[str, Any] | None = None) -> dict[str, Any]:
        """Write `summary.json`, and return what it holds."""
        learner, config = self.learner, self.config
        summary = {
            "format_version": FORMAT_VERSION,
            "status": status,
            "iteration": learner.iteration,
            "steps": learner.iteration * config.num_envs * config.ppo.steps * self.ranks.size,
            "seconds": self.seconds,
            "time": dict(learner.seconds),
            "parameters": {"actor": learner.actor.parameter_count(), "critic": learner.critic.parameter_count()},
            "alarms": self.alarms,
            "latest": self.latest | (self._closing["scalars"] if self._closing else {}),
            "evaluation": evaluation,
        }
        write_text(self.run.folder / "summary.json", to_json(summary))
        return summary
