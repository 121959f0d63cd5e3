"""The console for bars and tables."""

import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from .streams import LAYOUT, unfiltered
from .text import printable


class TextConsole(Console):
    """Shows strings as they are: markup, emoji codes and escape codes in them have no effect."""

    def __init__(self, stderr: bool = False, **options: Any) -> None:
        stream = unfiltered(sys.stderr if stderr else sys.stdout)
        super().__init__(file=stream, markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().render_str(printable(text, LAYOUT), **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would exit, and Ctrl-C ends a `| tee` before a run has saved
