"""The terminal's view of a run: a bar with the time left, or plain lines where output goes to a file."""

import time
from contextlib import suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SHOWN = {"train/reward": "reward", "amp/style_reward": "style", "rank/gap": "gap", "jitter/joint_hann": "jitter"}
_LINE_EVERY = 5.0  # s


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would exit, and Ctrl-C ends a `| tee` before the run has saved


class Display:
    """Losing the terminal or the log file never stops a run."""

    def __init__(self, first: int, total: int, quiet: bool = False) -> None:
        self._console = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet)
        columns = (
            BarColumn(20),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("left  {task.description}", markup=False),
        )
        self._bar = Progress(*columns, console=self._console, auto_refresh=False, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=total, completed=first)
        self._total, self._shown, self._latest = total, time.monotonic(), {}

    def say(self, message: str) -> None:
        with suppress(OSError, UnicodeError):
            self._console.print(message)

    def update(self, iteration: int, scalars: dict[str, float]) -> None:
        self._latest |= {name: scalars[tag] for tag, name in _SHOWN.items() if tag in scalars}
        text = "  ".join(f"{name} {value:.3g}" for name, value in self._latest.items())
        self._bar.update(self._task, completed=iteration, description=text)
        if time.monotonic() - self._shown < (_LINE_EVERY if self._bar.disable else 0.25) and iteration < self._total:
            return
        self._shown = time.monotonic()
        if self._bar.disable:
            self.say(
                f"iteration {iteration}/{self._total}  {self._bar.tasks[0].time_remaining or 0:.0f} s left  {text}"
            )
        else:
            with suppress(OSError):
                self._bar.start()
                self._bar.refresh()

    def close(self) -> None:
        if not self._bar.disable:
            with suppress(OSError):
                self._bar.stop()
