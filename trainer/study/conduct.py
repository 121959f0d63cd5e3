"""A study from start to report."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ..run import Run
from ..store.folder import locked
from .cluster import Cluster, connected
from .jobs import Job
from .local import ThisMachine
from .pilots import measured_pace, pilot_jobs
from .plan import Study, plan_study
from .records import publish
from .schedule import Outcome, run_jobs
from .study_file import naming_arm

log = logging.getLogger(__name__)


def conduct(study: Study, at_once: int | None = None, ray_address: str | None = None) -> int:
    """Train and test what is still missing, and write the report. Returns the exit status."""
    with closing(ThisMachine()) if ray_address is None else connected(ray_address) as place:
        for arm, config in study.arms.items():
            with naming_arm(arm):
                place.check(config.device)
        automatic = {place.precision(config) for config in study.arms.values() if config.ppo.precision == "auto"}
        precision = automatic.pop() if len(automatic) == 1 else "float32"
        jobs = study.jobs(precision)
        if study.request.design.seconds and (pilots := pilot_jobs(jobs, study.manifest.paces)):
            if status := _time_arms(study, pilots, place, *_slots(place, jobs, at_once)):
                return status
            jobs = (study := plan_study(study.request)).jobs(precision)
            print(f"Iterations: {', '.join(f'{arm} {config.iterations}' for arm, config in study.arms.items())}.")
        with _claimed(study):
            pending = [job for job in jobs if not job.finished()]
            # Under equal time, a job that is left over gets no more cores than the others had.
            slots, share = _slots(place, jobs if study.request.design.seconds else pending, at_once)
            todo = f"{len(pending)} of {len(jobs)} jobs to do in {study.folder}, {slots} at a time."
            print(todo if pending else f"All {len(jobs)} jobs in {study.folder} are finished.", flush=True)
            outcome = _run(pending, place, slots, share)
            if not outcome.signals:
                _report(study, jobs)
    if unfinished := sum(not job.finished() for job in pending):
        log.info(f"{unfinished} of {len(jobs)} jobs are not finished; the same command goes on.")
        if any(job.config.max_seconds is not None for job in pending):
            log.info("max_seconds only pauses a job. To compare the arms at equal time, give seconds=N in its place.")
    return outcome.status


def _slots(place: ThisMachine | Cluster, jobs: list[Job], at_once: int | None) -> tuple[int, int]:
    widest = max((max(job.config.threads, 1) for job in jobs), default=1)
    return share_cores(place.cores, len(jobs), widest, at_once, place.gpus({job.config.device for job in jobs}))


def _run(jobs: list[Job], place: ThisMachine | Cluster, slots: int, share: int) -> Outcome:
    return run_jobs(jobs, slots, lambda job: place.start(job, job.config.threads or share))


def _time_arms(study: Study, pilots: list[Job], place: ThisMachine | Cluster, slots: int, share: int) -> int:
    """Store the arms' paces, as measured on the cores that their jobs will have. Returns the exit status."""
    with _claimed(study):
        print(f"Timing each arm, to fit it into {study.request.design.seconds:g} s.", flush=True)
        for pilot in pilots:
            shutil.rmtree(pilot.folder, ignore_errors=True)  # left by a study that was killed
        outcome = _run(pilots, place, slots, share)
        finished = [pilot for pilot in pilots if pilot.finished()]
        paces = study.manifest.paces | {pilot.folder.parent.name: measured_pace(pilot) for pilot in finished}
        replace(study.manifest, paces=paces).write(study.folder)
        for pilot in pilots:
            shutil.rmtree(pilot.folder, ignore_errors=True)
    return outcome.status or int(len(finished) < len(pilots))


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
        publish(arms, study.folder / "report.html", study.request.name, study.request.design, unfinished)
