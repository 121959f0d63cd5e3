import pytest
import torch
from torch import nn

from gaitscope.diagnostics import Probe


def true_jacobians(function, obs):
    return torch.stack([torch.autograd.functional.jacobian(lambda x: function(x[None])[0], row) for row in obs])


@pytest.mark.parametrize("activation", [nn.ELU, nn.ReLU])
@pytest.mark.parametrize("outputs", [1, 12])
def test_an_ordinary_network_keeps_autograd(mlp, activation, outputs):
    network, obs = mlp(40, 256, 128, outputs, activation=activation), torch.randn(64, 40) * torch.logspace(-2, 1, 40)
    probe = Probe(network)
    torch.testing.assert_close(probe.jacobians(obs)[:4], true_jacobians(network, obs[:4]))
    assert not probe.used_differences


HIDDEN = {
    "detached": lambda branch, x: branch(x).detach(),
    "without_grad": lambda branch, x: torch.no_grad()(branch)(x),
    "through_numpy": lambda branch, x: branch(torch.from_numpy(x.numpy())),
    "scaled_gradient": lambda branch, x: 0.5 * branch(x) + 0.5 * branch(x).detach(),
    "gradient_of_nan": lambda branch, x: branch(x) + (0 * x[:, :1]).sqrt(),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_what_autograd_misses_is_found_by_differences(mlp, kind):
    trunk, branch, obs = mlp(10, 32, 6), mlp(10, 32, 6), torch.randn(40, 10)
    probe = Probe(lambda x: trunk(x) + 0.2 * HIDDEN[kind](branch, x))
    expected = true_jacobians(lambda x: trunk(x) + 0.2 * branch(x), obs)
    assert (probe.jacobians(obs) - expected).norm() < 2e-3 * expected.norm() and probe.used_differences


def test_a_network_may_change_its_input_in_place(mlp):
    network, obs = mlp(5, 8, 3), torch.randn(8, 5)
    probe, before = Probe(lambda x: network(x.mul_(2))), obs.clone()
    torch.testing.assert_close(probe.jacobians(obs), true_jacobians(lambda x: network(2 * x), obs))
    torch.testing.assert_close(probe.outputs(obs), network(2 * before))
    assert torch.equal(obs, before)
