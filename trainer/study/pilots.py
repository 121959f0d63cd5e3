"""Equal budgets of time: a short pilot run finds each arm's pace, and so how many iterations fit.

A clock that cut the runs off would be unfair, since schedules count in iterations, and no seed could be repeated.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..run import Run
from ..settings import with_values
from ..store.events import read_seconds
from .jobs import Job

_ITERATIONS = 40  # the second half is timed: the kernels are warm by then, and it holds one default measurement


def pilot_jobs(jobs: Sequence[Job], paced: Collection[str]) -> list[Job]:
    """One for each arm whose folder is not among the `paced`."""
    values = {"iterations": _ITERATIONS, "evaluate": False, "max_seconds": None, "logger": "tensorboard"}
    values["diagnostics.pictures_every"] = 0
    arms = {job.folder.parent: job for job in jobs if job.folder.parent.name not in paced}
    return [replace(job, config=with_values(job.config, values), folder=arm / "pilot") for arm, job in arms.items()]


def measured_pace(pilot: Job) -> list[float]:
    """The seconds that a run takes once, as for its warm start, and those of each iteration."""
    seconds, end = read_seconds(pilot.folder), pilot.config.iterations
    each = max((seconds[end] - seconds[end // 2]) / (end - end // 2), 1e-6)
    return [float(Run.open(pilot.folder).summary()["time"].get("warm_start", 0)), each]


def iterations_within(seconds: float, pace: Sequence[float]) -> int:
    once, each = pace
    return max(1, round((seconds - once) / each))
