"""Health of a network's last hidden layer."""

import math

import torch
from torch import Tensor

from .probe import Probe
from .spectra import entropy_rank, singular_values, threshold_rank

DORMANT_LEVEL = 0.1
"""A unit is dormant when its mean |h| is at most this share of the layer's."""
_STUCK = 1e-4
"""Or when it varies by at most this share of its own mean |h|, as a saturated ELU or tanh does."""


def feature_health(features: Tensor) -> dict[str, float]:
    """Effective rank, PCA rank, srank and dormant share of (B, H) uncentred features."""
    values = singular_values(features)
    return {
        "rank": float(entropy_rank(values)),
        "pca_rank": threshold_rank(values**2),
        "srank": threshold_rank(values),
        "dormant": _dormant_share(features),
    }


def _dormant_share(units: Tensor) -> float:
    activity, spread = units.abs().mean(0), units.std(0, correction=0)
    dormant = (activity <= DORMANT_LEVEL * activity.mean()) | (spread <= _STUCK * activity)
    return float(dormant.double().mean()) if activity.isfinite().all() else math.nan


def network_health(name: str, probe: Probe, obs: Tensor, jacobians: Tensor) -> dict[str, float]:
    """The `features/` tags of one network, from (B, D) raw observations and (n, A, D) Jacobians."""
    features = probe.features(obs)
    health = {}
    if features is not None:
        health = feature_health(features)
        health["rank_share"] = health["rank"] / features.shape[1]
    if found := probe.preactivations(obs):
        layer, before = found
        if isinstance(layer, torch.nn.LayerNorm | torch.nn.RMSNorm):
            # Its gains are in effect part of the head, and a critic's one output lets most of them fall to 0.
            health["dormant"] = _dormant_share(before)
        health["preactivation_norm"] = float(torch.linalg.vector_norm(before.float(), dim=1).mean())
    health["jacobian_norm"] = float(torch.linalg.vector_norm(jacobians, dim=(1, 2)).mean())
    if parameters := probe.parameters():
        health["weight_norm"] = _norm(parameters)
    if probe.head is not None:
        health["head_norm"] = _norm(list(probe.head.parameters()))
    return {f"features/{name}_{key}": value for key, value in health.items()}


def _norm(parameters: list[torch.nn.Parameter]) -> float:
    return math.hypot(*(float(torch.linalg.vector_norm(parameter.detach())) for parameter in parameters))
