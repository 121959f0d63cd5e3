"""MLP and SimBa networks, mirror symmetry, and export."""

from .export import ExportError, to_onnx
from .mirror import Mirrored, Reflection
from .model import PolicyModel
from .networks import MLP, NETWORKS, SimBa, network
from .runtime import OnnxPolicy, Policy, TorchPolicy

__all__ = [
    "MLP",
    "NETWORKS",
    "ExportError",
    "Mirrored",
    "OnnxPolicy",
    "Policy",
    "PolicyModel",
    "Reflection",
    "SimBa",
    "TorchPolicy",
    "network",
    "to_onnx",
]
