import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from gaitscope.diagnostics import Probe, effective_rank, feature_health, phase_rank
from gaitscope.diagnostics.spectra import gram_rank


def test_effective_rank_of_known_spectra():
    assert effective_rank(torch.eye(5)) == pytest.approx(5)
    assert effective_rank(np.diag([2, 1, 1])) == pytest.approx(2**1.5)  # Shares 1/2, 1/4, 1/4: 1.5 bits.
    assert effective_rank(torch.zeros(3, 4)) == 0
    batch = torch.eye(3).repeat(2, 2, 1, 1)
    batch[1, 0, 0, 0] = math.nan
    np.testing.assert_allclose(effective_rank(batch), [[3, 3], [math.nan, 3]], rtol=1e-6)
    with pytest.raises(ValueError, match="shape"):
        effective_rank(torch.ones(3))


@pytest.mark.parametrize("shape", [(12, 140), (300, 40)])
@pytest.mark.parametrize("rank", [1, 4, 12])
def test_gram_route_matches_svd_even_without_full_rank(shape, rank):
    matrices = 1e-4 * torch.randn(5, shape[0], rank) @ torch.randn(5, rank, shape[1])
    np.testing.assert_allclose(gram_rank(matrices), effective_rank(matrices), atol=1e-4)


def test_jacobian_is_by_the_normalised_input_and_matches_finite_differences(mlp):
    network, obs = mlp(5, 16, 3).double(), torch.randn(7, 5).double()
    inputs, steps = (obs - 2) / 3, 1e-6 * torch.eye(5).double()
    expected = torch.stack([(network(inputs + step) - network(inputs - step)) / 2e-6 for step in steps], dim=-1)
    with torch.inference_mode():
        found = Probe(network, lambda raw: (raw - 2) / 3).jacobians(obs.clone())
    torch.testing.assert_close(found, expected, atol=1e-8, rtol=0)


def test_features_of_a_mirrored_actor_are_those_of_the_original_rows(mlp):
    class Mirrored(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = mlp(5, 8, 3)

        def forward(self, obs):
            return self.inner(torch.cat([obs, -obs])).unflatten(0, (2, -1)).mean(0)

    actor, obs = Mirrored(), torch.randn(9, 5)
    torch.testing.assert_close(Probe(actor).features(obs), actor.inner[:2](obs))


def test_feature_health_by_hand():
    # Shares of Σσ: 0.885, 0.973, 0.9912, 1. Of Σσ²: 0.9896, 0.9995. Mean activity 22.6, so three units are dormant.
    health = feature_health(torch.diag(torch.tensor([100.0, 10, 2, 1, 0])))
    assert (health["pca_rank"], health["srank"], health["dormant"]) == (2, 3, 0.6)
    assert health["rank"] == pytest.approx(math.exp(stats.entropy([100, 10, 2, 1])))
    assert feature_health(torch.zeros(4, 3)) == {"rank": 0, "pca_rank": 0, "srank": 0, "dormant": 1}
    assert feature_health(torch.ones(9, 3))["rank"] == pytest.approx(1)  # Uncentred.


def test_planted_gap_of_one_is_recovered(switch, feet_down):
    obs, planted = torch.randn(2000, 8), switch(4, 3)
    contacts = feet_down(torch.where(obs[:, -1] > 0, 1, 3))
    exact = phase_rank(planted, obs, contacts)
    assert (exact.swing, exact.stance, exact.gap) == pytest.approx((4, 3, 1))
    noisy = phase_rank(lambda x: planted(x + 0.3 * torch.sin(3 * x)), obs, contacts, torch.arange(2000) % 50)
    assert noisy.gap == pytest.approx(1, abs=0.02)
    assert 0.9 < noisy.gap_interval[0] < 1 < noisy.gap_interval[1]
    assert noisy.gap_null < 0.2


@pytest.mark.parametrize(
    ("feet", "counts"),
    [(4, {"swing": 30, "double": 30, "stance": 90}), (2, {"flight": 10, "swing": 20, "stance": 30})],
)
def test_phases_follow_the_count_of_feet_down(mlp, feet_down, feet, counts):
    down = torch.cat([torch.full((10 * (n + 1),), n) for n in range(feet + 1)])
    assert phase_rank(mlp(3, 2), torch.randn(len(down), 3), feet_down(down, feet)).counts == counts


def test_starved_phase_is_nan_with_a_message(switch, feet_down):
    result = phase_rank(switch(3, 3), torch.randn(500, 8), feet_down([0] * 127 + [4] * 373))
    assert result.stance == pytest.approx(3)
    assert np.isnan([result.swing, result.gap, *result.gap_interval]).all()
    assert "swing phase is starved: it has 127" in result.messages[0]


def test_one_environment_gives_a_gap_without_an_interval(mlp, feet_down):
    result = phase_rank(mlp(4, 8, 3), torch.randn(400, 4), feet_down([0, 4] * 200), torch.zeros(400))
    assert math.isfinite(result.gap) and math.isnan(result.gap_interval[0])
    assert "no interval" in result.messages[0]


def test_bad_input_is_named(mlp):
    with pytest.raises(ValueError, match=r"vertical_force > 1"):
        phase_rank(mlp(3, 2), torch.randn(9, 3), 40 * torch.rand(9, 4))
    with pytest.raises(ValueError, match=r"\(9, 3\), \(8, 4\)"):
        phase_rank(mlp(3, 2), torch.randn(9, 3), torch.ones(8, 4))
