"""Jobs as processes of this machine."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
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
from .worker import DONE


class _Worker:
    """A process that does one job after another; see `worker.py`. Until the first, its output goes to `log`."""

    def __init__(self, cores: int, log: Path) -> None:
        limits = {name: str(cores) for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")}
        with open(log, "ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.worker"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=os.environ | limits | {"WORLD_SIZE": "1", "PYTHONIOENCODING": "utf-8"},
            )
        assert self.process.stdin and self.process.stdout
        self.cores, self.orders, self._replies = cores, self.process.stdin, self.process.stdout

    def give(self, order: dict[str, Any]) -> threading.Event:
        """Returns the event of the job's success. A failure ends the process."""
        done = threading.Event()

        def listen() -> None:
            with suppress(OSError, ValueError):  # it was closed meanwhile
                if any(line.endswith(DONE) for line in self._replies):
                    done.set()

        with suppress(OSError):  # it has died already, which its status tells
            self.orders.write(json.dumps(order).encode() + b"\n")
        threading.Thread(target=listen, daemon=True).start()
        return done

    def close(self) -> None:
        """Let it end, and wait for that."""
        self.orders.close()
        self.process.wait()
        self._replies.close()


class LocalProcess:
    """A job under way. Its output goes to the job's log.

    It takes its process from the `idle` ones if it can, and leaves it there, so that the libraries are loaded once for
    each slot. A job that runs a user's code, or holds a GPU, shares its process with no other.
    """

    def __init__(self, job: Job, cores: int, device: str, idle: list[_Worker] | None = None) -> None:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        order = _order(job, cores, device) | {"output": str(job.log)}
        self._idle, self._status = idle if device == "cpu" and not job.config.modules else None, None
        worker = next((each for each in self._idle or () if each.cores == cores and each.process.poll() is None), None)
        if worker and self._idle:
            self._idle.remove(worker)
        self._worker = worker or _Worker(cores, job.log)
        self._done = self._worker.give(order)

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        if self._status is None:
            self._status = 0 if self._done.is_set() else self._worker.process.poll()
            if self._status == 0 and self._idle is not None and not self._worker.orders.closed:
                self._idle.append(self._worker)
            elif self._status is not None:
                self._worker.close()
        return self._status

    def stop(self) -> None:
        """Ask it to finish its iteration and save."""
        self._worker.orders.close()

    def kill(self) -> None:
        self._worker.process.kill()


class ThisMachine:
    """Where jobs run without Ray."""

    def __init__(self) -> None:
        self.cores, self._on_gpus = available_cores(), list[tuple[str, LocalProcess]]()
        self._idle: list[_Worker] = []

    def close(self) -> None:
        for worker in self._idle:
            worker.orders.close()  # first all, so that they end side by side
        while self._idle:
            self._idle.pop().close()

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
        self._on_gpus.append((device, process := LocalProcess(job, cores, device, self._idle)))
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
