"""MLP and SimBa networks, mirror symmetry, and export."""

from .mirror import Mirrored, Reflection
from .model import PolicyModel
from .networks import MLP, NETWORKS, SimBa, network

__all__ = ["MLP", "NETWORKS", "Mirrored", "PolicyModel", "Reflection", "SimBa", "network"]
