"""The scheduler, which keeps jobs running side by side until all have ended or the user stops them."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ...core.console import TextConsole
from ..signals import noting_signals
from .jobs import Job

_POLL, _LINE_EVERY = 0.2, 60.0  # s


class Process(Protocol):
    def poll(self) -> int | None: ...
    def stop(self) -> None: ...
    def kill(self) -> None: ...


@dataclass
class Outcome:
    failed: list[Job] = field(default_factory=list)
    signals: list[int] = field(default_factory=list)

    @property
    def status(self) -> int:
        """The exit status of the command."""
        return 128 + self.signals[0] if self.signals else int(bool(self.failed))


def run_jobs(jobs: Sequence[Job], slots: int, start: Callable[[Job], Process]) -> Outcome:
    """Start the jobs in order, `slots` at a time. A signal lets all save and stop; a second Ctrl-C kills them."""
    waiting, outcome = deque(jobs), Outcome()
    running: list[tuple[Job, Process]] = []

    def ended(job: Job, cause: str | None) -> None:
        if cause and not outcome.signals and not job.finished():
            outcome.failed.append(job)
            display.say(f"{job.name} failed: {cause}")
        else:
            display.say(_ending(job))

    try:
        with noting_signals(outcome.signals), _ProgressDisplay(jobs) as display:
            while running or (waiting and not outcome.signals):
                while waiting and len(running) < slots and not outcome.signals:
                    job = waiting.popleft()
                    try:
                        running.append((job, start(job)))
                    except OSError as error:
                        ended(job, str(error))
                time.sleep(_POLL)
                for job, process in list(running):
                    if outcome.signals:
                        process.stop()
                    done, cause = _check(job, process)
                    if done:
                        running.remove((job, process))
                        ended(job, cause)
                display.show([job for job, _ in running])
    except KeyboardInterrupt:
        for _, process in running:
            process.kill()
        raise
    return outcome


def _check(job: Job, process: Process) -> tuple[bool, str | None]:
    """Whether the job has ended, and why, if it ended badly."""
    try:
        status = process.poll()
    except OSError as error:
        return True, str(error)
    return status is not None, _cause(job, status) if status else None


def _ending(job: Job) -> str:
    return f"{job.name} finished." if job.finished() else f"{job.name} stopped at iteration {job.iteration()}."


def _cause(job: Job, status: int) -> str:
    if status < 0 or status > 128:
        cause = f"it was ended by signal {abs(status) % 128}."
    else:
        lines = job.log.read_text("utf-8", "replace").strip().splitlines() if job.log.is_file() else []
        cause = lines[-1] if lines else f"its exit status is {status}."
    return f"{cause} Its output is in {job.log}"


class _ProgressDisplay:
    """A bar over all jobs' saved iterations, or a line now and then where output goes to a file."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._console = TextConsole(soft_wrap=True)
        self._done, self._shown = {job.name: job.iteration() for job in jobs}, time.monotonic()
        text = TextColumn("left  {task.description}", markup=False)
        self._bar = Progress(
            *(BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), text),
            console=self._console,
            auto_refresh=False,
            transient=True,
            speed_estimate_period=600,
        )
        total = sum(job.config.iterations for job in jobs)
        self._task = self._bar.add_task("", total=total, completed=sum(self._done.values()))

    def __enter__(self) -> "_ProgressDisplay":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message)

    def show(self, running: Sequence[Job]) -> None:
        self._done |= {job.name: job.iteration() for job in running}
        text = ", ".join(f"{job.name} at {self._done[job.name]}" for job in running)
        self._bar.update(self._task, completed=sum(self._done.values()), description=text, refresh=True)
        if not self._console.is_terminal and running and time.monotonic() - self._shown > _LINE_EVERY:
            self._shown = time.monotonic()
            self.say(f"{self._bar.tasks[0].percentage:.0f}% of the iterations done: {text}")
