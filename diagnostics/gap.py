"""The swing-stance gap in rank, with its interval and its null."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .phases import as_array, as_flags, phase_masks, starved_message
from .probe import Network, Probe
from .spectra import entropy_rank, gram_rank, singular_values
from .stats import t_quantile

MIN_ENVIRONMENTS = 4
"""A phase that comes from fewer environments has no interval."""


@dataclass(frozen=True)
class PhaseRank:
    """Effective ranks of the mean policy Jacobian by phase. A figure that needs a starved phase is NaN."""

    swing: float
    stance: float
    gap: float
    """Swing minus stance."""
    gap_interval: tuple[float, float] = (math.nan, math.nan)
    """95% interval, from resampling environments."""
    gap_null: float = math.nan
    """The size of gap that shuffled labels stay below 95% of the time."""
    counts: dict[str, int] = field(default_factory=dict)
    """States available in each phase."""
    messages: tuple[str, ...] = ()


def phase_rank(
    policy: Network,
    obs: Tensor | ArrayLike,
    contacts: Tensor | ArrayLike,
    env_ids: Tensor | ArrayLike | None = None,
    *,
    max_states: int = 512,
    min_states: int = 128,
    resamples: int = 200,
    seed: int = 0,
    landed: Tensor | ArrayLike | None = None,
) -> PhaseRank:
    """Rank of a policy's mean Jacobian in swing and in stance.

    Args:
        policy: Any differentiable (B, D) -> (B, A) function with independent rows.
        obs: (B, D). The Jacobian is taken at, and with respect to, these values as given.
        contacts: (B, feet) bool.
        env_ids: (B,) the environment of each state. Without it, states count as independent, and the interval is
            too narrow for consecutive steps. For a log of one robot, number its stretches of a few seconds.
        max_states: Both phases average as many states as the rarer has, up to this.
        min_states: A phase with fewer states is starved.
        resamples: Bootstrap draws.
        seed: Of the private random numbers.
        landed: (B,) bool: a foot has just landed. With six feet or more, this gives a stance to a gait that never has
            more than half of them down.
    """
    obs, contacts = torch.as_tensor(obs), as_flags(contacts, "contacts")
    envs = np.arange(len(obs)) if env_ids is None else as_array(env_ids)
    if obs.ndim != 2 or contacts.ndim != 2 or len(contacts) != len(obs) or envs.shape != (len(obs),):
        raise ValueError(
            "phase_rank needs obs (B, D), contacts (B, feet) and env_ids (B,); "
            f"got {tuple(obs.shape)}, {contacts.shape} and {envs.shape}."
        )
    if min(max_states, min_states) < 1 or resamples < 8:
        raise ValueError("max_states and min_states must be at least 1, and resamples at least 8.")
    landed = np.zeros(len(obs), bool) if landed is None else as_flags(landed, "landed")
    if landed.shape != (len(obs),):
        raise ValueError(f"landed must have shape ({len(obs)},), got {landed.shape}.")
    rng = np.random.default_rng(seed)
    finite = as_array(obs.isfinite().all(1))
    members = {phase: np.flatnonzero(mask & finite) for phase, mask in phase_masks(contacts, landed).items()}
    counts = {phase: len(rows) for phase, rows in members.items()}
    fed = [phase for phase in ("swing", "stance") if counts[phase] >= min_states]
    states = min([max_states, *(counts[phase] for phase in fed)])
    rows = {phase: rng.choice(members[phase], states, replace=False) for phase in fed}
    jacobians = {phase: Probe(policy).jacobians(obs[rows[phase]]) for phase in fed}
    messages = [starved_message(p, counts[p], min_states) for p in ("swing", "stance") if p not in fed]
    if not finite.all():
        messages.append(f"{(~finite).sum()} states were left out because their observations are not finite.")
    if len(fed) < 2:
        ranks = {phase: float(gram_rank(jacobians[phase].mean(0))) for phase in fed}
        swing, stance = ranks.get("swing", math.nan), ranks.get("stance", math.nan)
        return PhaseRank(swing, stance, math.nan, counts=counts, messages=tuple(messages))
    both = torch.cat([jacobians["swing"], jacobians["stance"]])
    result = compare_phases(both, envs[np.concatenate([rows["swing"], rows["stance"]])], resamples, rng)
    return PhaseRank(**{**vars(result), "counts": counts, "messages": (*messages, *result.messages)})


def compare_phases(jacobians: Tensor, envs: np.ndarray, resamples: int, rng: np.random.Generator) -> PhaseRank:
    """The gap between (2n, A, D) Jacobians, n of swing and then n of stance, from the (2n,) environments `envs`."""
    halves = jacobians.unflatten(0, (2, -1))
    swing, stance = gram_rank(halves.mean(1)).tolist()
    gap = swing - stance
    if math.isnan(gap):
        return PhaseRank(swing, stance, gap, messages=("The policy's Jacobian is not finite: check its weights.",))
    null = _shuffled_null(jacobians, resamples // 2, rng)
    clusters = np.unique(envs, return_inverse=True)[1].reshape(2, -1)
    fewest = min(len(np.unique(half)) for half in clusters)
    if fewest < MIN_ENVIRONMENTS:
        message = f"The gap has no interval: a phase comes from {fewest} environments and needs {MIN_ENVIRONMENTS}."
        return PhaseRank(swing, stance, gap, gap_null=null, messages=(message,))
    return PhaseRank(swing, stance, gap, _interval(halves, clusters, gap, resamples, rng), null)


def _weighted_spectra(weights: np.ndarray, jacobians: Tensor) -> Tensor:
    """(R, K) singular values of the sums of (n, A, D) Jacobians under (R, n) weights."""
    means = torch.from_numpy(weights).to(jacobians.dtype) @ jacobians.flatten(1)
    return singular_values(means.unflatten(1, jacobians.shape[1:]))


def _shuffled_null(jacobians: Tensor, shuffles: int, rng: np.random.Generator) -> float:
    states = len(jacobians) // 2
    labels = rng.permuted(np.tile(np.arange(2 * states) < states, (shuffles, 1)), axis=1)
    ranks = entropy_rank(_weighted_spectra(np.concatenate([labels, ~labels]) / states, jacobians)).numpy()
    # Shuffled gaps are symmetric about 0, and with few shuffles their spread is steadier than a tail quantile.
    return t_quantile(shuffles) * math.sqrt(np.mean((ranks[:shuffles] - ranks[shuffles:]) ** 2))


def _interval(
    halves: Tensor, clusters: np.ndarray, gap: float, resamples: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Bootstrap over environments, for (2, n, A, D) Jacobians whose environments are numbered in (2, n) `clusters`.

    Noise in a mean raises its rank, and resampling adds the same noise again. A percentile interval would therefore
    carry the bias twice. Here the resamples give the bias, which is taken off, and the standard error. Two
    estimates of the bias agree where the means are well above their noise, and the interval spans both where not.
    """
    count, states = int(clusters.max()) + 1, clusters.shape[1]
    draws = rng.multinomial(count, np.full(count, 1 / count), size=resamples).astype(float)
    draws -= draws.mean(0)  # Balanced, so that luck in the draws is not mistaken for bias.
    draws /= draws.std(0, ddof=1).clip(min=1e-9)
    ranks, denoised, replicas, freedom = [], [], [], []
    for jacobians, cluster in zip(halves, clusters, strict=True):
        share = np.bincount(cluster, minlength=count) / states
        # An environment pulls the mean toward itself by its share, which hides that much of its deviation.
        extra = (draws / np.sqrt(1 - share))[:, cluster]
        # The reweighted mean to first order: unlike the ratio, it exists when a draw misses a rare phase altogether.
        resampled = _weighted_spectra((1 + extra - extra.mean(1, keepdims=True)) / states, jacobians)
        ranks.append(entropy_rank(resampled).numpy())
        rank, replica = _denoised_ranks(singular_values(jacobians.mean(0)), resampled)
        denoised.append(rank)
        replicas.append(replica)
        freedom.append(max(1 / np.sum(share**2) - 1, 1.0))
    variances = np.var(replicas, axis=1) + 1e-30
    welch = np.sum((variances / variances.sum()) ** 2 / freedom)
    half_width = t_quantile(1 / (welch + 1 / resamples)) * np.std(replicas[0] - replicas[1], ddof=1)
    half_width += 1e-5  # Rounding in float32 Jacobians must not pass for a gap where every state has the same one.
    centres = 2 * gap - np.mean(ranks[0] - ranks[1]), denoised[0] - denoised[1]
    return float(min(min(centres) - half_width, gap)), float(max(max(centres) + half_width, gap))


def _denoised_ranks(values: Tensor, resampled: Tensor) -> tuple[float, np.ndarray]:
    """Rank after the power that (R, K) resampling adds to each of (K,) singular values is taken off it.

    Where a singular value is mostly noise, doubling the noise raises it by only √2, so the plain bootstrap finds 41%
    of its bias. Squares add up, and show all of it. What holds less signal than noise counts as 0.
    Also returns the (R,) ranks of the resamples less the added power, which flattens spectra and hides spread.
    """
    power = values.square()
    noise = resampled.square().mean(0) - power
    signal = power - noise
    replicas = entropy_rank((resampled.square() - noise).clamp(min=0).sqrt())
    return float(entropy_rank(torch.where(signal > noise, signal, 0.0).sqrt())), replicas.numpy()
