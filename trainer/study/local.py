"""Running a job as a process of this machine."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from ...core.nested import as_settings, flatten, nest
from ..machine import settle_automatic
from ..settings import with_values
from ..store.folder import is_run
from .jobs import Job

_ON_RESUME = ("iterations", "max_seconds", "threads", "device", "checkpoint_every", "keep_checkpoints", "evaluate")


class LocalProcess:
    """A job under way. Its output goes to the job's log."""

    def __init__(self, job: Job, cores: int) -> None:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        order = json.dumps(_order(job, cores)).encode() + b"\n"
        limits = {name: str(cores) for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")}
        with open(job.log, "ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.worker"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | limits | {"WORLD_SIZE": "1", "PYTHONIOENCODING": "utf-8"},
            )
        assert self._process.stdin is not None
        self._input = self._process.stdin
        with suppress(BrokenPipeError):  # it has died already, which `poll` tells
            self._input.write(order)

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        if (status := self._process.poll()) is not None:
            self._input.close()
        return status

    def stop(self) -> None:
        """Ask it to finish its iteration and save."""
        self._input.close()

    def kill(self) -> None:
        self._process.kill()


def _order(job: Job, cores: int) -> dict[str, Any]:
    config = with_values(job.config, {"run_dir": str(job.folder), "threads": job.config.threads or cores})
    settings = as_settings(settle_automatic(config, cores))
    if not is_run(job.folder):
        return {"resume": None, "settings": settings, "robot_version": job.robot_version}
    changes = (
        pair for pair in flatten(settings) if pair[0].startswith((*_ON_RESUME, "logger", "ppo.threads", "diagnostics."))
    )
    return {"resume": str(job.folder), "settings": nest(changes)}
