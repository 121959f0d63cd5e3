"""PPO with AMP, runs and checkpoints, evaluation, comparison, and the command line."""

import os
import time

STARTED = time.monotonic()  # as near to the start of the process as is portable


def in_job() -> bool:
    """Whether `torchrun` started this process as one of several."""
    return os.environ.get("WORLD_SIZE", "1") != "1" and "MASTER_ADDR" in os.environ
