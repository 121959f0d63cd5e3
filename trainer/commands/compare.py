"""Train arms x seeds under equal budgets, and write a report. Run it again to go on; see docs/comparing.md."""

import argparse
import sys

from ...tasks.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gaitscope compare [STUDY] [key=value ...] [--jobs N] [--ray [ADDRESS]] [--trust]"
    parser.epilog = "keys: seeds (a count, or a list), run_dir (the study's folder), and those of train, for every arm"
    parser.add_argument("settings", nargs="*", help="a YAML file or a shipped study (default mlp_vs_simba), then keys")
    parser.add_argument("--jobs", type=int, metavar="N", help="how many train at once (default: one for each core)")
    parser.add_argument("--trust", action="store_true", help="run the Python modules that the study names")


def run(args: argparse.Namespace) -> int:
    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {args.jobs}.")

    from ...sim import available_cores
    from ..run import Run
    from ..settings import split_arguments
    from ..study.jobs import claimed, list_jobs
    from ..study.local import LocalProcess
    from ..study.plan import read_study
    from ..study.records import publish, read_record
    from ..study.schedule import run_jobs

    study = read_study(*split_arguments(args.settings), args.trust)
    with claimed(study):
        jobs = list_jobs(study)
        pending = [job for job in jobs if not job.finished()]
        slots = max(1, min(args.jobs or available_cores(), len(pending)))
        print(f"{len(pending)} of {len(jobs)} jobs to train in {study.folder}, {slots} at a time.", flush=True)
        outcome = run_jobs(pending, slots, lambda job: LocalProcess(job, max(1, available_cores() // slots)))
        finished = [job for job in jobs if job.finished()]
        if finished and not outcome.signals:
            records = [read_record(Run.open(job.folder), job.name, job.arm) for job in finished]
            publish(records, study.folder / "report.html", study.name)
    if len(finished) < len(jobs):
        print(f"{len(finished)} of {len(jobs)} jobs are finished; the same command goes on.", file=sys.stderr)
    return 128 + outcome.signals[0] if outcome.signals else int(bool(outcome.failed))
