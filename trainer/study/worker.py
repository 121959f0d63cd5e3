"""The process of a study's jobs. It reads an order from each line of standard input, and says when that is done.

When the input closes, it saves and stops. So a job never outlives the study, however that ends, and asking it to stop
works alike on every system. A job that fails ends the process, and so leaves nothing behind for the next.
"""

import gc
import json
import logging
import os
import signal
import threading
from queue import SimpleQueue
from typing import Any

from ...core.errors import InputError
from ...core.startup import import_quickly
from .. import STARTED

log = logging.getLogger(__spec__.name if __spec__ else __name__)

DONE = b"done\n"


def _read_orders(orders: SimpleQueue[dict[str, Any] | None], busy: threading.Event) -> None:
    with open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            busy.set()
            orders.put(json.loads(line))
    orders.put(None)
    if busy.is_set():
        signal.raise_signal(signal.SIGTERM)


def _work(action: str, run_dir: str, changes: dict[str, Any], started: float | None = None) -> int | None:
    """Returns the signal that stopped it, if any."""
    from ..run import Run
    from ..settings import with_values
    from ..training import resume, train_like

    # The study has checked that the run's modules are the ones that its user named or trusted.
    if action == "resume":
        return resume(run_dir, changes, True, started)["signal"]
    (run := Run.open(run_dir)).trust_modules(True)
    if action == "start":
        return train_like(run, changes, started)["signal"]
    run.config = with_values(run.config, {"threads": changes["threads"]})
    log.info(run.task.describe(run.test(run.checkpoint())))
    return None


def main() -> int:
    orders, busy, replies, started = SimpleQueue[dict[str, Any] | None](), threading.Event(), os.dup(1), STARTED
    os.dup2(2, 1)
    threading.Thread(target=_read_orders, args=(orders, busy), daemon=True).start()

    import_quickly("trainer.training")
    from ..loop import TrainingFailed

    while order := orders.get():
        try:
            with open(order.pop("output"), "ab") as output:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
            if stopped_by := _work(**order, started=started):
                return 128 + stopped_by
        except (InputError, TrainingFailed, OSError) as error:
            log.info(str(error))  # The study shows the last line as the cause.
            return 1
        started = None
        gc.collect()
        busy.clear()
        os.write(replies, DONE)
    return 0


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
