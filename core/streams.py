"""Standard output and error, on which no name from a user's file can act as a terminal's command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from .files import writing
from .text import printable

LAYOUT = "\n\t"  # the only control characters that printed text needs


class _TextOnly:
    def __init__(self, stream: TextIO, name: str) -> None:
        self.unfiltered, self._name = stream, name

    def write(self, text: str) -> int:
        with writing(self._name):
            self.unfiltered.write(printable(text, LAYOUT))
        return len(text)

    def flush(self) -> None:
        with writing(self._name):
            self.unfiltered.flush()

    def isatty(self) -> bool:
        """No, so that libraries send no colours, which would be spelt out."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


def unfiltered(stream: TextIO) -> TextIO:
    """The real stream, for what draws on a terminal and makes its own text printable."""
    return getattr(stream, "unfiltered", stream)


@contextmanager
def text_only() -> Iterator[None]:
    """Whatever is printed inside has its control characters spelt out, but for line breaks and tabs."""
    out: Any = sys.stdout and _TextOnly(sys.stdout, "standard output")  # None in a process that has it closed
    err: Any = sys.stderr and _TextOnly(sys.stderr, "standard error")
    with redirect_stdout(out), redirect_stderr(err):
        yield
        with suppress(BrokenPipeError):
            print(end="", flush=True)  # a full disk shows here, or only after the exit status has been given
