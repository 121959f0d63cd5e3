"""The training loop of one process: iterations, checkpoints, and stopping safely."""

import logging
import math
import shlex
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..native import working_seconds
from .algorithms.optim import NonFiniteLoss
from .evaluation.policy import tested_policy
from .learner import Learner
from .progress import Display
from .recorder import Recorder
from .run import Run
from .signals import noting_signals
from .store.checkpoints import (
    checkpoint_path,
    networks_only,
    prune_checkpoints,
    set_aside_damaged,
    survivors,
    write_checkpoint,
)
from .store.folder import FORMAT_VERSION, to_json, write_text

log = logging.getLogger(__name__)

State = dict[str, Any]


def _copied(state: Any) -> Any:
    """Dicts and lists with their tensors cloned. It runs before every update, where torch's `tree_map` is slow."""
    if isinstance(state, dict):
        return {key: _copied(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return type(state)(map(_copied, state))
    return state.clone() if isinstance(state, torch.Tensor) else state


def _clocks() -> dict[str, float]:
    working, kernels = working_seconds()
    return {"seconds": time.perf_counter(), "working_seconds": working, "kernel_seconds": kernels}


class TrainingFailed(RuntimeError):
    """Training cannot go on. The message says why, and what is left."""


class TrainingLoop:
    """Every rank's loop over iterations. Only the first has a `recorder`, and touches the run's folder."""

    def __init__(self, run: Run, learner: Learner, checkpoint: dict[str, Any] | None, started: float) -> None:
        """`started` is when the process did, by `time.monotonic`."""
        self.run, self.config, self.learner, self.ranks = run, run.config, learner, learner.ranks
        self.started, self.fresh, leads = started, checkpoint is None, learner.ranks.rank == 0
        self.signals: list[int] = []
        self._deadline = math.inf if self.config.max_seconds is None else started + self.config.max_seconds
        first = checkpoint["learner"]["iteration"] if checkpoint else 0
        self.display = Display(first, self.config.iterations, not leads, self._deadline)
        self.recorder = Recorder(learner, self.display) if leads else None
        self._origin = {"run": run.id, "identity": asdict(run.identity)} if leads else {}
        self._rewards: dict[int, float] = {}  # at each checkpoint that is kept
        self._slim: dict[int, State] = {}  # what is to remain of the newest ones
        self._earlier_seconds = 0.0
        self._writing: Future[None] | None = None  # the last checkpoint
        self._pace = dict.fromkeys(("iterations", *_clocks()), 0.0)  # of this process's PPO iterations
        if checkpoint:
            with run.fitting():
                self._restore(checkpoint)
        learner.seconds["startup"] += time.monotonic() - started

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        own, rank = checkpoint["ranks"], self.ranks.rank
        self.learner.load(checkpoint["learner"], own[rank] if rank < len(own) else None)
        self.learner.seconds.update(checkpoint["time"])
        self._rewards, self._earlier_seconds = checkpoint["rewards"], checkpoint["seconds"]
        if self.recorder:
            self.recorder.load_state_dict(checkpoint)
            if not own:
                log.info("That checkpoint holds only the networks, so episodes and optimisers start afresh.")

    @property
    def seconds(self) -> float:
        """The wall time of all the run's processes so far."""
        return self._earlier_seconds + time.monotonic() - self.started

    def train(self) -> dict[str, Any]:
        """Run to the end, the time limit or a signal, and return the summary."""
        try:
            with noting_signals(self.signals), closing(self.display), ExitStack() as stack:
                status = None if self.fresh else self._reason_to_stop()
                if self.recorder:
                    set_aside_damaged(self.run.checkpoint_folder, self.learner.iteration)
                    self.recorder.open(self.run, stack, going_on=not status)
                status = status or self._loop()
                summary = self._finish(status, self.recorder) if self.recorder else {"status": status}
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

    def _loop(self) -> str:
        status = None
        if self.fresh:
            try:
                self.learner.warm_start()
            except NonFiniteLoss as error:
                raise TrainingFailed(f"{error}; check the clips and observations, or set amp.warm_start=0.") from None
            self._save()
            status = self._reason_to_stop()
        while not status:
            before = _clocks()
            self._iterate()
            status = self._reason_to_stop()
            if status != "finished" and (status or self.learner.iteration % self.config.checkpoint_every == 0):
                self._save()  # at once: whoever stops the run may not wait long
            self._pace["iterations"] += 1
            for name, now in _clocks().items():
                self._pace[name] += now - before[name]
            if status in ("finished", "time limit"):
                if self.recorder:
                    self.recorder.after_last_update()
                self._save()
        return status

    def _reason_to_stop(self) -> str | None:
        if self.learner.iteration >= self.config.iterations:
            return "finished"
        late = time.monotonic() >= self._deadline
        reasons = self.ranks.gather("interrupted" if self.signals else "time limit" if late else None)
        return next(filter(None, reasons), None)

    def _iterate(self) -> None:
        learner, seconds = self.learner, dict(self.learner.seconds)
        snapshot = {}  # for the dump of a failed update
        scalars = learner.ppo.collect(lambda: snapshot.update(_copied(learner.ppo.state_dict())))
        if self.recorder:
            self.recorder.after_rollout()
        stored = learner.style.stored if learner.style else 0
        try:
            scalars |= learner.ppo.update()
        except NonFiniteLoss as error:
            if learner.style:
                learner.style.stored = stored  # so that a replay writes the same pairs to the same rows again
            raise self._dump(error, snapshot) from None
        if self.recorder:
            self.recorder.after_update(scalars, seconds)

    def _save(self) -> None:
        """Copy the state, for the background to write. Only one checkpoint is ever waiting."""
        learner, recorder = self.learner, self.recorder
        with learner.seconds.timing("checkpoints"):
            own = self.ranks.collect(learner.own_state())
            if not recorder:
                return
            if self._writing:
                recorder.background.wait(self._writing)
            state = _copied({"learner": learner.ppo.state_dict(), "ranks": own})
            state |= {"seconds": self.seconds, "time": dict(learner.seconds), "pace": dict(self._pace)}
            summary = self._summary("running")
            self._writing = recorder.background.submit(self._write, recorder, state, recorder.state_later(), summary)

    def _write(self, recorder: Recorder, state: State, recorded: Callable[[], State], summary: State) -> None:
        iteration, folder = state["learner"]["iteration"], self.run.checkpoint_folder
        rewards = {each: self._rewards.get(each, -math.inf) for each in self.run.checkpoints()}
        rewards[iteration] = recorder.latest.get("train/reward", -math.inf)
        self._rewards = {each: rewards[each] for each in survivors(rewards, self.config.keep_checkpoints)}
        folder.mkdir(exist_ok=True)
        state = self._origin | state | recorded() | {"rewards": self._rewards}
        write_checkpoint(checkpoint_path(folder, iteration), state)
        prune_checkpoints(folder, self._rewards, whole := self.config.whole_checkpoints, self._slim)
        self._slim[iteration] = _copied(networks_only(state))
        self._slim = dict(list(self._slim.items())[-(whole or 1) :])
        self._write_summary(recorder, summary)

    def _dump(self, error: NonFiniteLoss, snapshot: dict[str, Any]) -> TrainingFailed:
        """Store a failed update. All ranks fail together, and the dump is of one whose rollout is to blame, if any."""
        iteration = self.learner.iteration + 1
        rollout = {name: values.cpu() for name, values in self.learner.ppo.update_inputs().items()}
        dumps = self.ranks.collect({"own": self.learner.own_state(), "rollout": rollout})
        if not self.recorder:
            return TrainingFailed(f"{error} in iteration {iteration}.")
        self.recorder.background.wait()
        dump = min(dumps, key=lambda dump: all(values.isfinite().all() for values in dump["rollout"].values()))
        file = self.run.folder / f"nonfinite_{iteration:06d}.pt"
        write_checkpoint(file, self._origin | {"learner": snapshot, **dump})
        self._write_summary(self.recorder, self._summary("failed"))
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

    def _finish(self, status: str, recorder: Recorder) -> dict[str, Any]:
        learner, evaluation = self.learner, None
        with learner.seconds.timing("checkpoints"):
            recorder.background.wait()
        self.display.close()
        if status == "finished" and self.config.evaluate and self.signals:
            status = "interrupted"  # resuming does the evaluation
        elif status == "finished" and self.config.evaluate:
            with learner.seconds.timing("evaluation"):
                evaluation = learner.env.task.test(tested_policy(learner.actor, self.config.ppo), learner.env.setup)
            self.run.record({"learner": learner.ppo.state_dict()}, evaluation)
            self.display.say(learner.env.task.describe(evaluation))
        recorder.repeat_alarms()
        summary, total = self._write_summary(recorder, self._summary(status, evaluation)), self.seconds
        shares = sorted(learner.seconds.items(), key=lambda item: -item[1])
        spent = ", ".join(f"{name} {value / total:.0%}" for name, value in shares if value > 0.005 * total)
        self.display.say(f"{status.capitalize()} at iteration {learner.iteration} after {total:.1f} s: {spent}.")
        self.display.say(f"The run is in {self.run.folder}")
        if unfinished := learner.unfinished_schedule():
            log.warning(unfinished)
        if status != "finished":
            self.display.say(f"To go on: {self._command('--resume', self.run.folder)}")
        return summary

    def _summary(self, status: str, evaluation: State | None = None) -> State:
        """The entries of `summary.json` that are not the recorder's."""
        learner, config = self.learner, self.config
        return {
            "format_version": FORMAT_VERSION,
            "status": status,
            "iteration": learner.iteration,
            "steps": learner.iteration * config.num_envs * config.ppo.steps * self.ranks.size,
            "seconds": self.seconds,
            "time": dict(learner.seconds),
            "parameters": {"actor": learner.actor.parameter_count(), "critic": learner.critic.parameter_count()},
            "pace": self._pace | {"threads": learner.env.setup.threads},
            "evaluation": evaluation,
        }

    def _write_summary(self, recorder: Recorder, summary: State) -> State:
        summary = summary | recorder.summary()
        summary["pace"]["background_seconds"] = recorder.background.seconds
        write_text(self.run.folder / "summary.json", to_json(summary))
        return summary
