"""The terminal's view of a run: a bar with the time left, or plain lines where output goes to a file."""

import math
import time
from contextlib import suppress
from datetime import timedelta

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ..core.console import TextConsole
from ..core.text import number
from ..tasks.jitter import NO_JITTER

_SHOWN = {
    "train/reward": "reward",
    "trial/tracking_error": "error",
    "trial/falls": "falls",
    "chatter/overall": "chatter",
    "shake/margin": "shake margin",
}
_LINE_EVERY = 5.0  # s


class Display:
    """A run's progress on standard output, whose loss never stops it. `deadline` is a `time.monotonic` value."""

    def __init__(self, first: int, total: int, quiet: bool = False, deadline: float = math.inf) -> None:
        self._console = TextConsole(soft_wrap=True, quiet=quiet)
        columns = BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, auto_refresh=False, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=total, completed=first)
        self._total, self._shown, self._latest = total, time.monotonic(), {}
        self._deadline = deadline

    def say(self, message: str) -> None:
        with suppress(OSError, UnicodeError):
            self._console.print(message)

    def update(self, iteration: int, scalars: dict[str, float]) -> None:
        if "chatter" not in self._latest and math.isnan(scalars.get("jitter/joint_hann", 0)):  # the first measurement
            self.say(NO_JITTER)
        self._latest |= {name: scalars[tag] for tag, name in _SHOWN.items() if tag in scalars}
        self._bar.update(self._task, completed=iteration)
        if time.monotonic() - self._shown < (_LINE_EVERY if self._bar.disable else 0.25) and iteration < self._total:
            return
        self._shown = time.monotonic()
        text = "  ".join(f"{name} {number(value, '.3g')}" for name, value in self._latest.items())
        left = round(max(0, min(self._bar.tasks[0].time_remaining or 0, self._deadline - self._shown)))
        if self._bar.disable:
            self.say(f"iteration {iteration}/{self._total}  {left} s left  {text}")
        else:
            self._bar.update(self._task, description=f"{timedelta(seconds=left)} left  {text}")
            with suppress(OSError):
                self._bar.start()
                self._bar.refresh()

    def close(self) -> None:
        if not self._bar.disable:
            with suppress(OSError):
                self._bar.stop()
