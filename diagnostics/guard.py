"""What keeps a failing diagnostic from ending a training run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class Guard:
    """A context that turns an error into a warning, which is given once for each part and kind of error."""

    def __init__(self) -> None:
        self._reported: set[tuple[str, type]] = set()

    @contextmanager
    def __call__(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # users' networks, environments and writers may raise anything
            if (part, type(error)) not in self._reported:
                self._reported.add((part, type(error)))
                cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
                log.warning("The diagnostics could not %s (%s). Training goes on, and they keep trying.", part, cause)
                log.debug("The traceback:", exc_info=True)
