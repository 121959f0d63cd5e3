"""Requests to stop, which training honours between two iterations."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def noting_signals(received: list[int]) -> Iterator[None]:
    """Append Ctrl-C, SIGTERM and a closed terminal's SIGHUP to `received`. A second Ctrl-C raises as usual."""

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it
        numbers.append(signal.SIGHUP)
    allowed = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in numbers if allowed}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
