"""The process of one job. It reads its order from standard input, and saves and stops when that input closes.

So a job never outlives the study, however that ends, and asking it to stop works alike on every system.
"""

import json
import logging
import os
import signal
import sys
import threading
from typing import Any

from ...core.errors import InputError
from ...core.startup import import_quickly
from .. import STARTED

log = logging.getLogger(__spec__.name if __spec__ else __name__)


def _stop_when_input_closes() -> None:
    while os.read(0, 1024):
        pass
    signal.raise_signal(signal.SIGTERM)


def _work(action: str, run_dir: str, changes: dict[str, Any]) -> int | None:
    """Returns the signal that stopped it, if any."""
    from ..run import Run
    from ..settings import with_values
    from ..training import resume, train_like

    # The study has checked that the run's modules are the ones that its user named or trusted.
    if action == "resume":
        return resume(run_dir, changes, True, STARTED)["signal"]
    (run := Run.open(run_dir)).trust_modules(True)
    if action == "start":
        return train_like(run, changes, STARTED)["signal"]
    run.config = with_values(run.config, {"threads": changes["threads"]})
    log.info(run.task.describe(run.test(run.checkpoint())))
    return None


def main() -> int:
    order = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()

    import_quickly("trainer.training")
    from ..loop import TrainingFailed

    try:
        stopped_by = _work(**order)
    except (InputError, TrainingFailed, OSError) as error:
        log.info(str(error))  # The study shows the last line as the cause.
        return 1
    return 128 + stopped_by if stopped_by else 0


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
