"""The physics under an `Env`."""

from .base import Engine, Scene
from .pool import PoolEngine, RecordingPool

__all__ = ["Engine", "PoolEngine", "RecordingPool", "Scene"]
