"""The physics under an `Env`."""

from .base import Engine, Scene
from .choice import training_engine
from .compiled import CompiledEngine
from .mixed import MixedEngine
from .pool import PoolEngine, RecordingPool

__all__ = ["CompiledEngine", "Engine", "MixedEngine", "PoolEngine", "RecordingPool", "Scene", "training_engine"]
