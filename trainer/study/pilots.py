"""Equal budgets of time: a short pilot run finds each arm's pace, and so how many iterations fit.

A clock that cut the runs off would be unfair, since schedules count in iterations, and no seed could be repeated.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..settings import with_values
from ..store.events import read_seconds
from .jobs import Job

_WARM_UP, _TIMED = 5, 40  # iterations; by default the timed ones hold one measurement of the diagnostics


def pilot_jobs(jobs: Sequence[Job], paced: Collection[str]) -> list[Job]:
    """One for each arm whose folder is not among the `paced`."""
    quiet = {"evaluate": False, "logger": "tensorboard", "diagnostics.pictures_every": 0}
    values = {"iterations": _WARM_UP + _TIMED, "max_seconds": None, **quiet}
    arms = {job.folder.parent: job for job in jobs if job.folder.parent.name not in paced}
    return [replace(job, config=with_values(job.config, values), folder=arm / "pilot") for arm, job in arms.items()]


def measured_pace(pilot: Job) -> list[float]:
    """The seconds that a run takes once, as for its warm start, and those of each iteration."""
    seconds, end = read_seconds(pilot.folder), pilot.config.iterations
    each = max((seconds[end] - seconds[_WARM_UP]) / _TIMED, 1e-6)
    return [max(seconds[end] - end * each, 0.0), each]


def iterations_within(seconds: float, pace: Sequence[float]) -> int:
    once, each = pace
    return round((seconds - once) / each)
