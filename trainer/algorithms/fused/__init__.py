"""Compiled inference and gradients for the shipped networks on a CPU.

A tile of 128 rows goes through all layers, the loss and back while it is in cache. Loading a tile gathers, normalises
and mirrors it, so the rollout is never shuffled or copied. A sample whose surrogate is clipped leaves the tile before
the backward pass. With bfloat16, only the operands of products are rounded: sums, activations and weights stay float32.
Acting and learning share their forward pass, so the first minibatch's KL divergence is exactly 0 in either precision.
"""

from .gru import FusedGru
from .network import FusedNetwork, why_not_fused
from .policy import FusedPolicy

__all__ = ["FusedGru", "FusedNetwork", "FusedPolicy", "why_not_fused"]
