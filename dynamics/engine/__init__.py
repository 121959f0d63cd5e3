"""MuJoCo's model of a legged robot on the ground, stepped one robot to a SIMD lane."""

from ._simulator import Simulator
from ._support import Unsupported

__all__ = ["Simulator", "Unsupported"]
