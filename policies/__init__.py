"""MLP, SimBa and GRU networks, mirror symmetry, and export."""

from .export import ExportError, to_onnx
from .mirror import Mirrored, Reflection
from .model import PolicyModel
from .networks import GRU, MLP, SimBa
from .runtime import OnnxPolicy, Policy, TorchPolicy

__all__ = [
    "GRU",
    "MLP",
    "ExportError",
    "Mirrored",
    "OnnxPolicy",
    "Policy",
    "PolicyModel",
    "Reflection",
    "SimBa",
    "TorchPolicy",
    "to_onnx",
]
