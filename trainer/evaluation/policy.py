"""The form in which an actor is tested."""

import copy

from ...policies import PolicyModel, TorchPolicy
from ..algorithms.fused import FusedPolicy, why_not_fused
from ..config import PPOConfig


def tested_policy(actor: PolicyModel, config: PPOConfig) -> TorchPolicy:
    """On the compiled kernels where they apply, since torch spends a fifth of a test's time on its small batches.

    Every test goes through here: the two round differently, and a verdict must not depend on which command asks for it.
    """
    if (
        config.update == "autograd"
        or actor.state_size
        or why_not_fused(actor, actor, PPOConfig(), str(actor.log_std.device))
    ):
        return TorchPolicy(actor)
    return FusedPolicy(copy.deepcopy(actor))
