"""The diagnostics' tracker and probes for gaitscope's own networks, in training and in `diagnose`."""

import torch

from ..diagnostics import Probe, RankTracker
from ..policies import PolicyModel
from ..tasks.layout import Layout

UPRIGHT = 0.87  # cosine of 30 degrees


def make_tracker(layout: Layout, foot_names: list[str], seed: int) -> RankTracker:
    return RankTracker(foot_names, layout.leg_actions, layout.groups, seed)


def make_probe(model: PolicyModel) -> Probe:
    """That of a recurrent model takes rows of an observation and a state."""
    return Probe(_OnRows(model) if model.state_size else model.mlp, model.obs_normalizer, None, model.state_size)


class _OnRows(torch.nn.Module):
    def __init__(self, model: PolicyModel) -> None:
        super().__init__()
        self.network, self._sizes = model.mlp, [model.obs_dim, model.state_size]

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.network(*(part.clone() for part in rows.split(self._sizes, 1)))[0]
