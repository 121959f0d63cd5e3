"""Where messages go. Every module logs to `logging.getLogger(__name__)`, and this handler shows the result."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .text import printable


class _StandardError(logging.Handler):
    """Writes to the `sys.stderr` of the moment, since progress bars and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(printable(prefix + record.getMessage(), keep="\n\t"), file=sys.stderr)


def show_messages() -> None:
    """Print notes and warnings on standard error. `logging.getLogger("gaitscope")` can silence or redirect them."""
    logger = logging.getLogger("gaitscope")
    logger.addHandler(_StandardError())
    logger.setLevel(logging.INFO)
    logger.propagate = False  # or an application's own root handler would show each message again


@contextmanager
def silenced(quiet: bool = True) -> Iterator[None]:
    """Show no messages inside, if `quiet`: another process shows the same ones."""
    logger = logging.getLogger("gaitscope")
    level = logger.level
    logger.setLevel(logging.ERROR if quiet else level)
    try:
        yield
    finally:
        logger.setLevel(level)
