"""An actor as a `Policy` on the compiled library. For a few robots that is many times as fast as torch."""

import numpy as np
import torch

from ....policies import PolicyModel, TorchPolicy
from .network import FusedNetwork


class FusedPolicy(TorchPolicy):
    """A shipped MLP or SimBa, in float32 on one thread. It takes over the model's parameters, as any `Network` does."""

    def __init__(self, model: PolicyModel) -> None:
        super().__init__(model)
        self._network = FusedNetwork(model)

    def step(self, obs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._network(torch.from_numpy(obs)).numpy(), state
