"""The training loop of one process: iterations, logging, checkpoints, and stopping safely."""

import math
import shlex
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ..diagnostics import tensorboard_layout
from .checkpoints import checkpoint_path, survivors, write_checkpoint
from .evaluation import describe, evaluate
from .events import EventLog
from .learner import Learner
from .optim import NonFiniteLoss
from .progress import Display
from .run import FORMAT_VERSION, Run, to_json, write_text
from .watch import Watch


class TrainingFailed(RuntimeError):
    """Training cannot go on. The message says why, and what is left."""


class Session:
    """Every rank has one. Only the first touches the run's folder or measures anything."""

    def __init__(self, run: Run, learner: Learner, checkpoint: dict[str, Any] | None, started: float) -> None:
        """`started` is when the process did, by `time.monotonic`."""
        self.run, self.config, self.learner, self.ranks = run, run.config, learner, learner.ranks
        self.started, self.leads, self.signal = started, learner.ranks.rank == 0, 0
        self.watch = Watch(learner) if self.leads and self.config.diagnostics.enabled else None
        self.fresh = checkpoint is None
        self.rewards: dict[int, float] = {}  # at each checkpoint
        self.alarms: list[dict[str, Any]] = []
        self.latest: dict[str, float] = {}
        self._earlier_seconds, self._event_files = 0.0, {}
        if checkpoint:
            own = checkpoint["ranks"]
            with run.fitting():
                learner.load(checkpoint["learner"], own[self.ranks.rank] if self.ranks.rank < len(own) else None)
            if self.watch and checkpoint["watch"]:
                self.watch.load_state_dict(checkpoint["watch"])
            self.rewards, self.alarms, self.latest = checkpoint["rewards"], checkpoint["alarms"], checkpoint["latest"]
            self._earlier_seconds, self._event_files = checkpoint["seconds"], checkpoint["events"]
            learner.seconds.update(checkpoint["time"])
        learner.seconds["startup"] += time.monotonic() - started
        self.display = Display(learner.iteration, self.config.iterations, quiet=not self.leads)

    @property
    def seconds(self) -> float:
        """Wall time of all the run's processes so far."""
        return self._earlier_seconds + time.monotonic() - self.started

    def train(self) -> dict[str, Any]:
        """Run to the end, the time limit or a signal, and return the summary."""
        try:
            with self._catching_signals():
                status = self._loop()
            return self._finish(status) if self.leads else {"status": status, "signal": self.signal}
        except OSError as error:
            raise TrainingFailed(
                f"cannot write into {self.run.folder}: {error.strerror}. {self._what_is_left()}"
            ) from error
        except RuntimeError as error:
            if self.ranks.size == 1 or isinstance(error, TrainingFailed):
                raise
            raise TrainingFailed(f"another process of the job has gone ({error}). {self._what_is_left()}") from error
        finally:
            self.display.close()

    def _loop(self) -> str:
        learner, config = self.learner, self.config
        if self.leads:
            self.events = EventLog(self.run.folder, self._event_files, learner.iteration + 1)
            self.run.checkpoint_folder.mkdir(exist_ok=True)
            for iteration, file in self.run.checkpoints().items():
                if iteration > learner.iteration:  # it could not be read, and must not count as the newest again
                    file.replace(file.with_suffix(".damaged"))
        if self.fresh:
            learner.warm_start()
            if self.watch:
                self.events.add_layout(tensorboard_layout())
            self._save()
        saved, status = learner.iteration, "finished"
        while learner.iteration < config.iterations:
            if reason := self._reason_to_stop():
                status = reason
                break
            self._iterate()
            if learner.iteration % config.checkpoint_every == 0:
                saved = self._save()
        if saved != learner.iteration:
            self._save()
        return status

    def _reason_to_stop(self) -> str | None:
        limit = self.config.max_seconds
        late = limit is not None and time.monotonic() - self.started >= limit
        reasons = self.ranks.gather("interrupted" if self.signal else "time limit" if late else None)
        return next(filter(None, reasons), None)

    def _iterate(self) -> None:
        learner, before = self.learner, dict(self.learner.seconds)
        scalars = learner.collect()
        snapshot = tree_map_only(torch.Tensor, torch.clone, learner.shared_state())
        try:
            scalars |= learner.update()
        except NonFiniteLoss as error:
            raise self._dump(error, snapshot) from None
        if not self.leads:
            return
        iteration, images, every = learner.iteration, {}, self.config.diagnostics.every
        if self.watch:
            with learner.timed("diagnostics"):
                self.watch.record()
                if iteration % every == 0:
                    pictures = self.config.diagnostics.pictures_every
                    measurement, images = self.watch.measure(draw=pictures > 0 and iteration // every % pictures == 0)
                    scalars |= measurement.scalars
                for alarm in self.watch.alarms.update(iteration, scalars):
                    self.alarms.append(asdict(alarm))
                    self.display.say(f"alarm at iteration {iteration}: {alarm.message}")
        with learner.timed("logging"):
            self.latest |= scalars
            spent = {f"time/{name}": total - before.get(name, 0.0) for name, total in learner.seconds.items()}
            self.events.add(iteration, scalars | {tag: value for tag, value in spent.items() if value}, images)
            self.display.update(iteration, scalars)

    def _save(self) -> int:
        learner = self.learner
        with learner.timed("checkpoints"):
            own = self.ranks.gather(learner.own_state())
            if self.leads:
                self.rewards[learner.iteration] = self.latest.get("train/reward", -math.inf)
                self.rewards = {i: self.rewards[i] for i in survivors(self.rewards, self.config.keep_checkpoints)}
                state = {
                    "learner": learner.shared_state(),
                    "ranks": own,
                    "watch": self.watch and self.watch.state_dict(),
                }
                state |= {"rewards": self.rewards, "alarms": self.alarms, "latest": self.latest}
                state |= {"events": self.events.lengths(), "seconds": self.seconds, "time": dict(learner.seconds)}
                write_checkpoint(checkpoint_path(self.run.checkpoint_folder, learner.iteration), state)
                for iteration, file in self.run.checkpoints().items():
                    if iteration not in self.rewards:
                        file.unlink()
        return learner.iteration

    def _dump(self, error: NonFiniteLoss, snapshot: dict[str, Any]) -> TrainingFailed:
        message = f"{error} in iteration {self.learner.iteration + 1}. {self._what_is_left()}"
        if self.leads:
            file = self.run.folder / f"nonfinite_{self.learner.iteration + 1:06d}.pt"
            write_checkpoint(
                file, {"learner": snapshot, "own": self.learner.own_state(), "rollout": self.learner.rollout()}
            )
            write_text(self.run.folder / "summary.json", to_json(self._summary("failed")))
            message += f" To see the failing update again: gaitscope train --replay {shlex.quote(str(file))}"
        return TrainingFailed(message)

    def _resume_command(self) -> str:
        return (
            f"gaitscope train --resume {shlex.quote(str(self.run.folder))}{' --trust' if self.config.modules else ''}"
        )

    def _what_is_left(self) -> str:
        files = list(self.run.checkpoints().values())
        whole = f"The checkpoint {files[-1].name} is whole" if files else "There is no checkpoint yet"
        return f"{whole}; go on with `{self._resume_command()}`."

    def _finish(self, status: str) -> dict[str, Any]:
        """What follows the last checkpoint, and is therefore dropped from the log if the run goes on later."""
        learner, settings, evaluation = self.learner, self.config.diagnostics, None
        if self.watch and learner.has_rollout and status != "interrupted":
            count, beyond = divmod(learner.iteration, settings.every)
            draw = settings.pictures_every > 0 and bool(beyond or count % settings.pictures_every)
            with learner.timed("diagnostics"):
                measurement, images = self.watch.measure(draw)
                self.events.add(learner.iteration, measurement.scalars if beyond else {}, images)
            self.latest |= measurement.scalars
            for message in measurement.messages:
                self.display.say(message)
        self.events.close()
        self.display.close()
        if status == "finished" and self.config.evaluate:
            with learner.timed("evaluation"):
                evaluation, _ = evaluate(learner.policy, self.config, learner.env.robot)
            self.display.say(describe(evaluation))
        summary = self._summary(status) | {"evaluation": evaluation}
        write_text(self.run.folder / "summary.json", to_json(summary))
        shares = sorted(learner.seconds.items(), key=lambda item: -item[1])
        spent = ", ".join(
            f"{name} {value / self.seconds:.0%}" for name, value in shares if value > 0.005 * self.seconds
        )
        self.display.say(f"{status.capitalize()} at iteration {learner.iteration} after {self.seconds:.1f} s: {spent}.")
        self.display.say(f"The run is in {self.run.folder}")
        if status != "finished":
            self.display.say(f"To go on: {self._resume_command()}")
        return summary | {"signal": self.signal}

    def _summary(self, status: str) -> dict[str, Any]:
        learner, config = self.learner, self.config
        return {
            "format_version": FORMAT_VERSION,
            "status": status,
            "iteration": learner.iteration,
            "steps": learner.iteration * config.num_envs * config.ppo.steps * self.ranks.size,
            "seconds": self.seconds,
            "time": dict(learner.seconds),
            "parameters": {"actor": learner.actor.parameter_count(), "critic": learner.critic.parameter_count()},
            "alarms": self.alarms,
            "latest": self.latest,
        }

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM let the iteration finish and save. A second Ctrl-C stops at once."""

        def note(number: int, _: Any) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
