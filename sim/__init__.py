"""Batched MuJoCo on CPU threads, with MuJoCo's own results."""

from ._control import Control, ControlOutput, ControlRecord
from ._cores import available_cores
from ._planning import Linearization, Rollout
from ._pool import BatchEnvPool, SimulationError
from ._speed_up import Change, speed_up

__all__ = [
    "BatchEnvPool",
    "Change",
    "Control",
    "ControlOutput",
    "ControlRecord",
    "Linearization",
    "Rollout",
    "SimulationError",
    "available_cores",
    "speed_up",
]
