"""Jobs as processes of this machine."""

import json
import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch

from ...core.nested import as_settings, flatten, nest
from ...sim import available_cores
from ..config import Config
from ..machine import find_device, settle_automatic
from ..settings import with_values
from ..store.folder import is_run
from .jobs import Job
from .keys import CHANGEABLE


class LocalProcess:
    """A job under way. Its output goes to the job's log."""

    def __init__(self, job: Job, cores: int, device: str) -> None:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        order = json.dumps(_order(job, cores, device)).encode() + b"\n"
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


class ThisMachine:
    """Where jobs run without Ray."""

    def __init__(self) -> None:
        self.cores, self._on_gpus = available_cores(), list[tuple[str, LocalProcess]]()

    def check(self, device: str) -> None:
        find_device(device)

    def gpus(self, devices: Collection[str]) -> int:
        """How many GPUs jobs with these `device` settings can spread over."""
        return len({gpu for device in devices for gpu in _gpus(device)})

    def precision(self, config: Config) -> str:
        """What `ppo.precision=auto` means here."""
        return settle_automatic(config).ppo.precision

    def start(self, job: Job, cores: int) -> LocalProcess:
        """A job with `device=cuda` gets the GPU that has the fewest jobs."""
        busy = [gpu for gpu, process in self._on_gpus if process.poll() is None]
        device = min(_gpus(job.config.device), key=busy.count, default=job.config.device)
        self._on_gpus.append((device, process := LocalProcess(job, cores, device)))
        return process


def _gpus(device: str) -> list[str]:
    if device == "cuda":
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [device] if device.startswith("cuda") else []


def _order(job: Job, cores: int, device: str) -> dict[str, Any]:
    """The arguments of the worker's `_work`."""
    config = with_values(job.config, {"threads": job.config.threads or cores, "device": device})
    changes = {key: value for key, value in flatten(as_settings(settle_automatic(config, cores))) if key in CHANGEABLE}
    if not is_run(job.folder):
        changes |= {"seed": config.seed, "run_dir": str(job.folder)}
        return {"action": "start", "run_dir": str(job.source), "changes": nest(changes.items())}
    action = "test" if job.trained() else "resume"
    return {"action": action, "run_dir": str(job.folder), "changes": nest(changes.items())}
