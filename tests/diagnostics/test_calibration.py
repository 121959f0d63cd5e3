"""Does the 95% interval cover the truth 95% of the time? With 300 trials, chance moves a share by about ±0.025."""

import numpy as np
import pytest
import torch

from gaitscope.diagnostics import effective_rank, phase_rank

TRIALS = 300
AS_IN_TRAINING = {"max_states": 64, "resamples": 48}


def covered(results, truth=0.0):
    share = np.mean([result.gap_interval[0] <= truth <= result.gap_interval[1] for result in results])
    print(f"covered: {share:.3f}")  # Shown by pytest -rP.
    return share


@pytest.fixture
def policy(mlp):
    network = mlp(16, 32, 6)
    return lambda obs: network(4 * obs)  # Far enough from linear that Jacobians vary as much as their mean.


@pytest.mark.parametrize("settings", [{}, AS_IN_TRAINING], ids=["default", "training"])
def test_random_lopsided_labels_cover_zero(policy, feet_down, settings):
    results = [
        phase_rank(policy, torch.randn(3000, 16), feet_down(4 * (torch.rand(3000) > 0.06)), seed=seed, **settings)
        for seed in range(TRIALS)
    ]
    assert 0.92 <= covered(results) <= 0.985
    assert abs(np.mean([result.gap for result in results])) < 0.2 * np.std([result.gap for result in results])
    assert 0.91 <= np.mean([abs(result.gap) < result.gap_null for result in results]) <= 0.985


def test_correlated_steps_need_environments_as_the_unit(policy, feet_down):
    envs = torch.arange(100).repeat_interleave(24)
    contacts = feet_down(4 * (envs >= 12))
    clustered, naive = [], []
    for seed in range(TRIALS):
        obs = torch.randn(100, 16)[envs] + 0.2 * torch.randn(2400, 16)
        clustered.append(phase_rank(policy, obs, contacts, envs, seed=seed, **AS_IN_TRAINING))
        naive.append(phase_rank(policy, obs, contacts, seed=seed, **AS_IN_TRAINING))
    assert covered(clustered) >= 0.92
    assert covered(naive) < 0.8


@pytest.mark.parametrize("tail", [0.1, 0.0], ids=["full rank", "rank deficient"])
def test_a_noisier_phase_is_not_mistaken_for_a_gap(feet_down, tail):
    """Both phases have the same mean Jacobian, but the rank of 64 states' mean is higher in the noisier one."""
    mean = torch.eye(6, 20) * torch.tensor([1, 0.7, 0.4, 2 * tail, tail, tail])[:, None]
    contacts, results = feet_down([0] * 128 + [4] * 128), []
    level = torch.tensor([0.12] * 128 + [0.03] * 128)[:, None, None]
    obs = torch.nn.functional.normalize(torch.randn(256, 20, generator=torch.Generator().manual_seed(0)))
    for seed in range(TRIALS):
        jacobians = mean + level * torch.randn(256, 6, 20)

        def linear(x, jacobians=jacobians):
            """Around each state, the linear map of its own Jacobian."""
            nearest = (x.detach() @ obs.T).argmax(1)
            return (jacobians[nearest] @ (x - obs[nearest])[..., None])[..., 0]

        results.append(phase_rank(linear, obs, contacts, seed=seed, **AS_IN_TRAINING))
    gaps = [result.gap for result in results]
    assert np.mean(gaps) > np.std(gaps), "the bias must matter for this test to mean anything"
    assert results[0].stance == pytest.approx(float(effective_rank(mean)), abs=0.5)
    assert covered(results) >= 0.92
