"""The process of one job. It reads its order from standard input, and saves and stops when that input closes.

So a job never outlives the study, however that ends, and asking it to stop works alike on every system.
"""

import json
import os
import signal
import sys
import threading

from ...core.errors import InputError
from .. import STARTED


def _stop_when_input_closes() -> None:
    while os.read(0, 1024):
        pass
    signal.raise_signal(signal.SIGTERM)


def main() -> int:
    order = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()

    from ..loop import TrainingFailed
    from ..training import resume, train_run
    from .inputs import load_robot_as_of

    try:
        if order["resume"]:
            # The study has checked that the run's modules are the ones that its user named or trusted.
            summary = resume(order["resume"], order["settings"], True, STARTED)
        else:
            robot = load_robot_as_of(order["settings"]["robot"], order["robot_version"])
            _, summary = train_run(order["settings"], STARTED, robot)
    except (InputError, TrainingFailed, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 128 + summary["signal"] if summary["signal"] else 0


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
