"""Where messages go. Every module logs to `logging.getLogger(__name__)`, and this handler shows the result."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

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
def held_back(show: bool = True) -> Iterator[None]:
    """Keep the messages from inside until the end, and then `show` them. An error drops them, and stands alone."""
    logger, held = logging.getLogger("gaitscope"), BufferingHandler(sys.maxsize)
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [held], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
    for record in held.buffer if show else ():
        logger.handle(record)
