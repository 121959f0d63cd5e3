"""A study from start to report."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..run import Run
from ..store.folder import locked
from .cluster import connected
from .jobs import Job
from .local import ThisMachine
from .plan import Study
from .records import publish
from .schedule import run_jobs
from .study_file import naming_arm

log = logging.getLogger(__name__)


def conduct(study: Study, at_once: int | None = None, ray_address: str | None = None) -> int:
    """Train and test what is still missing, and write the report. Returns the exit status."""
    with nullcontext(ThisMachine()) if ray_address is None else connected(ray_address) as place:
        for arm, config in study.arms.items():
            with naming_arm(arm):
                place.check(config.device)
        automatic = {place.precision(config) for config in study.arms.values() if config.ppo.precision == "auto"}
        jobs = study.jobs(automatic.pop() if len(automatic) == 1 else "float32")
        with _claimed(study):
            pending = [job for job in jobs if not job.finished()]
            widest = max(max(job.config.threads, 1) for job in jobs)
            gpus = place.gpus({job.config.device for job in pending})
            slots, share = share_cores(place.cores, len(pending), widest, at_once, gpus)
            todo = f"{len(pending)} of {len(jobs)} jobs to do in {study.folder}, {slots} at a time."
            print(todo if pending else f"All {len(jobs)} jobs in {study.folder} are finished.", flush=True)
            outcome = run_jobs(pending, slots, lambda job: place.start(job, job.config.threads or share))
            if not outcome.signals:
                _report(study, jobs)
    if unfinished := sum(not job.finished() for job in pending):
        log.info(f"{unfinished} of {len(jobs)} jobs are not finished; the same command goes on.")
    return 128 + outcome.signals[0] if outcome.signals else int(bool(outcome.failed))


def share_cores(cores: int, jobs: int, threads: int, at_once: int | None, gpus: int = 0) -> tuple[int, int]:
    """How many jobs run at once, and the cores of each, where a job needs at least `threads` and any GPU to itself."""
    slots = max(1, min(at_once or min(cores // threads, gpus or cores), jobs))
    return slots, max(1, cores // slots)


@contextmanager
def _claimed(study: Study) -> Iterator[None]:
    """Hold the study's folder. The inputs of new arms are stored first, so that all their seeds get the same."""
    with locked(study.folder):
        study.manifest.write(study.folder)
        shutil.rmtree(study.staging, ignore_errors=True)
        try:
            study.stage()
            yield
        finally:
            shutil.rmtree(study.staging, ignore_errors=True)


def _report(study: Study, jobs: list[Job]) -> None:
    arms: dict[str, dict[str, Run]] = {arm: {} for arm in study.arms}
    unfinished = [job.name for job in jobs if not job.trained()]
    for job in jobs:
        if job.name not in unfinished:
            arms[job.arm][job.name] = Run.open(job.folder)
    if any(arms.values()):
        publish(arms, study.folder / "report.html", study.name, unfinished)
