"""Batched MuJoCo on CPU threads, with MuJoCo's own results. See docs/pool.md."""

from ._control import Control, ControlOutput, ControlRecord
from ._cores import available_cores
from ._pool import BatchEnvPool, SimulationError

__all__ = ["BatchEnvPool", "Control", "ControlOutput", "ControlRecord", "SimulationError", "available_cores"]
