"""A study from start to report."""

import sys
from collections.abc import Callable
from contextlib import ExitStack

from ...sim import available_cores
from ..machine import find_device
from ..store.run import Run
from .cluster import connected
from .jobs import Job, claimed, list_jobs
from .local import LocalProcess
from .plan import Study, blaming
from .records import publish
from .schedule import Process, run_jobs


def conduct(study: Study, at_once: int | None = None, ray_address: str | None = None) -> int:
    """Train what is still missing, and write the report. Returns the exit status."""
    jobs = list_jobs(study)
    start: Callable[[Job, int], Process]
    with ExitStack() as stack:
        if ray_address is None:
            cores, start, check_device = available_cores(), LocalProcess, find_device
        else:
            cluster = stack.enter_context(connected(ray_address))
            cores, start, check_device = cluster.cores, cluster.start, cluster.most_cores
        for arm, config in study.arms.items():
            with blaming(arm):
                check_device(config.device)
        stack.enter_context(claimed(study))
        pending = [job for job in jobs if not job.finished()]
        widest = max(max(config.threads, 1) for config in study.arms.values())
        slots, share = share_cores(cores, len(pending), widest, at_once)
        todo = f"{len(pending)} of {len(jobs)} jobs to train in {study.folder}, {slots} at a time."
        print(todo if pending else f"All {len(jobs)} jobs in {study.folder} are finished.", flush=True)
        outcome = run_jobs(pending, slots, lambda job: start(job, job.config.threads or share))

        arms: dict[str, dict[str, Run]] = {arm: {} for arm in study.arms}
        unfinished = [job.name for job in jobs if not job.finished()]
        for job in jobs:
            if job.name not in unfinished:
                arms[job.arm][job.name] = Run.open(job.folder)
        if any(arms.values()) and not outcome.signals:
            publish(arms, study.folder / "report.html", study.name, unfinished)
    if unfinished:
        print(f"{len(unfinished)} of {len(jobs)} jobs are not finished; the same command goes on.", file=sys.stderr)
    return 128 + outcome.signals[0] if outcome.signals else int(bool(outcome.failed))


def share_cores(cores: int, jobs: int, threads: int, at_once: int | None) -> tuple[int, int]:
    """How many jobs run at once, and the cores of each, where a job needs at least `threads`."""
    slots = max(1, min(at_once or cores // threads, jobs))
    return slots, max(1, cores // slots)
