"""A reward, an observation and a network of your own, without editing gaitscope.

    gaitscope train examples/custom_terms.yaml --trust

The YAML names this file under `modules`, and turns each part on. The run keeps a copy of it, which `eval`, `play`,
`export` and `--resume` run only with --trust.
"""

import numpy as np
from torch import Tensor, nn

from gaitscope import State, network, observation, reward, signs


@reward
def narrow_stance(s: State) -> np.ndarray:
    """(N,) how far the feet are inside their standing width, summed, m. A negative weight makes it a penalty."""
    return np.maximum(np.abs(s.robot.stance[:, 1]) - np.abs(s.kinematics.foot_local[..., 1]), 0).sum(axis=1)


# `mirror` says what happens when left and right trade places: a yaw rate changes its sign.
# The docstring goes into the export, for whoever has to compute the term on the robot.
@observation(scale=0.25, noise=0.2, mirror=signs(-1))
def yaw_rate_error(s: State) -> np.ndarray:
    """The commanded yaw rate minus the gyro's z component, rad/s."""
    return s.command[:, 2:] - s.qvel[:, 5:6]


@network
class Gated(nn.Module):
    """One gated linear unit. It is `network.kind=gated`, and `network.options` sets `units`."""

    def __init__(self, inputs: int, outputs: int, units: int = 128, head_gain: float = 1.0) -> None:
        super().__init__()
        self.value, self.gate, self.head = nn.Linear(inputs, units), nn.Linear(inputs, units), nn.Linear(units, outputs)
        nn.init.orthogonal_(self.head.weight, head_gain)  # small for the actor, which then starts by standing
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.value(x) * self.gate(x).sigmoid())
