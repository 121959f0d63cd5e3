"""The independent trials of a test, side by side in forked processes.

A trial has few robots, so Python takes a third of its time. Threads would share one interpreter, and processes do not.
"""

import ctypes
import gc
import math
import os
import signal
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, Self

import torch

from ..sim import available_cores
from .rollout import Policy
from .setup import Setup

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job:
    """One trial of a test."""

    run: Callable[[Policy, Setup], Any]  # its result must pickle
    cost: float  # roughly, as a multiple of the other trials'; it affects only the order and the share of the cores


class SideBySide:
    """`trials[name]` is the result of a trial, which is the same on any number of threads. Use it in a `with`.

    On Linux, and for a policy that says that it `survives_fork`, each trial gets a process, the dearest first, with at
    most `setup.threads` at once. Otherwise a trial runs when its result is asked for, on all threads. So does one whose
    process failed, which raises its error here.
    """

    def __init__(self, policy: Policy, setup: Setup, trials: Mapping[str, Job]) -> None:
        self._policy, self._setup, self._trials = policy, setup, trials
        self._cores = setup.threads or available_cores()
        forks = self._cores > 1 and sys.platform == "linux" and getattr(policy, "survives_fork", False)
        self._queue = sorted(trials, key=lambda name: trials[name].cost) if forks else []
        self._running: dict[Connection, tuple[str, int]] = {}
        self._results: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        while name in self._queue or any(name == running for running, _ in self._running.values()):
            if self._queue and len(self._running) < self._cores:
                with suppress(OSError):  # no room for another process
                    self._start(self._queue.pop())
            else:
                self._collect()
        if name not in self._results:
            self._results[name] = self._trials[name].run(self._policy, self._setup)
        return self._results[name]

    def _start(self, name: str) -> None:
        trial, parent = self._trials[name], os.getpid()
        threads = math.ceil(self._cores * trial.cost / sum(each.cost for each in self._trials.values()))
        reader, writer = Pipe(duplex=False)
        # Python warns of any fork beside other threads. Ours are idle, and the child makes its own.
        with writer, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not (child := os.fork()):
                _serve(writer, parent, lambda: trial.run(self._policy, replace(self._setup, threads=threads)))
        self._running[reader] = name, child

    def _collect(self) -> None:
        ready = wait(list(self._running))
        for reader in [reader for reader in self._running if reader in ready]:
            with suppress(EOFError, OSError):
                self._results[self._running[reader][0]] = reader.recv()
            self._end(reader)

    def _end(self, reader: Connection) -> None:
        _, child = self._running.pop(reader)
        with reader, suppress(ProcessLookupError, ChildProcessError):  # if the program ignores SIGCHLD
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for reader in list(self._running):
            self._end(reader)


def _serve(writer: Connection, parent: int, work: Callable[[], Any]) -> NoReturn:
    """The whole life of a forked process. It runs none of its parent's clean-up, and leaves signals to the parent."""
    try:
        gc.freeze()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # an orphan would keep the run locked
        if os.getppid() == parent:
            torch.set_num_threads(1)  # OpenMP would wait for threads that the fork left behind
            writer.send(work())
    finally:
        os._exit(0)
