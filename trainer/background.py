"""A thread for the work that training need not wait for: measuring, logging and writing checkpoints."""

import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

_MOST_PENDING = 64  # jobs, each of which may hold copies of the networks
_SWITCH_INTERVAL = 1e-4  # s. At Python's own 5 ms, training would wait that long for the interpreter after every call.


def _one_torch_thread() -> None:
    torch.get_num_threads()  # a new thread takes over the process's count at its first call
    torch.set_num_threads(1)


class Background:
    """Runs jobs one after another, in the order in which they came. Unless `threaded`, each runs at once instead.

    A job must get copies of whatever training goes on changing. Once one has failed, no other runs, and its error is
    raised by the next `submit` or `wait`.
    """

    def __init__(self, threaded: bool) -> None:
        self.seconds = 0.0  # that the thread has worked
        self._pool = ThreadPoolExecutor(1, "gaitscope-background") if threaded else None
        self._pending: deque[Future[None]] = deque()
        self._stopped, self._interval = False, sys.getswitchinterval()
        if self._pool:
            self._pool.submit(_one_torch_thread).result()
            sys.setswitchinterval(_SWITCH_INTERVAL)

    def submit(self, job: Callable[..., None], *arguments: Any) -> Future[None] | None:
        """Returns what `wait` takes."""
        if not self._pool:
            return job(*arguments)
        while self._pending and (self._pending[0].done() or len(self._pending) >= _MOST_PENDING):
            self._pending.popleft().result()
        self._pending.append(self._pool.submit(self._run, job, arguments))
        return self._pending[-1]

    def _run(self, job: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        started = time.perf_counter()
        try:
            if not self._stopped:
                job(*arguments)
        except BaseException:
            self._stopped = True
            raise
        self.seconds += time.perf_counter() - started

    def wait(self, last: Future[None] | None = None) -> None:
        """Until the job `last` is done; by default, until all are."""
        while self._pending and (last is None or last in self._pending):
            self._pending.popleft().result()

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """An error of training leaves the pending checkpoint to be written. A second Ctrl-C does not wait for it."""
        sys.setswitchinterval(self._interval)
        self._stopped |= kind is KeyboardInterrupt
        if self._pool:
            self._pool.shutdown()
        if kind is None:
            self.wait()
