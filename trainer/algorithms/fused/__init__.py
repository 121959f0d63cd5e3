"""Compiled inference and gradients for the shipped networks on a CPU. docs/update.md has the method."""

from .network import FusedNetwork, why_not_fused

__all__ = ["FusedNetwork", "why_not_fused"]
