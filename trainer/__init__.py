"""PPO with AMP, runs and checkpoints, evaluation, comparison, and the command line."""

import time

STARTED = time.monotonic()  # as near to the start of the process as is portable
