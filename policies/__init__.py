"""MLP and SimBa networks, mirror symmetry, and export."""

from .export import ExportError, to_onnx
from .mirror import Mirrored, Reflection
from .model import PolicyModel
from .networks import MLP, NETWORKS, SimBa, network

__all__ = ["MLP", "NETWORKS", "ExportError", "Mirrored", "PolicyModel", "Reflection", "SimBa", "network", "to_onnx"]
