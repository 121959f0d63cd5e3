import numpy as np
import pytest
import torch

from gaitscope.diagnostics import rsl_rl_probe
from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.robots import load_robot
from gaitscope.trainer.networks import build_actor
from gaitscope.trainer.settings import resolve

INPUTS, OUTPUTS = Reflection([1, 0, 2, 3], [1, 1, -1, 1]), Reflection([1, 0], [-1, -1])


def trained_on_lopsided_data(build):
    torch.manual_seed(0)
    model = PolicyModel("actor", 4, 2, build, noise=0.5, mirror=(INPUTS, OUTPUTS))
    model.observe(torch.randn(100, 4) * torch.tensor([1, 2, 3, 4]) + torch.tensor([5, -1, 2, 3]))
    return model


def test_simba_computes_the_papers_blocks():
    torch.manual_seed(0)
    network, x = SimBa(5, 3, width=8, blocks=2).double(), np.random.default_rng(0).normal(size=(4, 5))
    layers = [
        (m.weight.detach().numpy(), m.bias.detach().numpy())
        for m in network.modules()
        if isinstance(m, torch.nn.Linear)
    ]

    def linear(index, values):
        return values @ layers[index][0].T + layers[index][1]

    def norm(values):
        return (values - values.mean(1, keepdims=True)) / np.sqrt(values.var(1, keepdims=True) + 1e-5)

    stream = linear(0, x)
    for first in (1, 3):
        assert layers[first][0].shape == (32, 8)
        stream = stream + linear(first + 1, np.maximum(linear(first, norm(stream)), 0)) / np.sqrt(2)
    np.testing.assert_allclose(network(torch.tensor(x)).detach(), linear(5, norm(stream)), atol=1e-12)


def test_the_mlp_is_the_same_elu_network_with_and_without_gradients():
    torch.manual_seed(0)
    network, x = MLP(5, 3, (8,)), 3 * torch.randn(50, 5)
    expected = network[2](torch.nn.functional.elu(network[0](x)))
    with torch.no_grad():
        quick = network(x)
    torch.testing.assert_close(quick, expected)
    torch.testing.assert_close(network(x), expected)


@pytest.mark.parametrize("build", [MLP, SimBa])
def test_a_mirrored_policy_is_symmetric_on_raw_observations(build):
    model, obs = trained_on_lopsided_data(build), torch.randn(10, 4)
    assert model.mean(obs).abs().max() > 0.01
    torch.testing.assert_close(model.mean(INPUTS(obs)), OUTPUTS(model.mean(obs)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("build", [MLP, SimBa])
def test_the_policy_jacobian_matches_finite_differences(build):
    model, obs = trained_on_lopsided_data(build).double(), torch.randn(3, 4, dtype=torch.float64)
    steps = torch.diag(1e-6 * (model.normalizer.std + model.normalizer.eps))  # one millionth of a normalised unit
    expected = torch.stack([model.mean(obs + step) - model.mean(obs - step) for step in steps], dim=-1) / 2e-6
    torch.testing.assert_close(rsl_rl_probe(model).jacobians(obs), expected.detach(), atol=1e-7, rtol=0)


def test_a_reflection_must_undo_itself():
    with pytest.raises(ValueError, match="twice"):
        Reflection([1, 2, 0], [1, 1, 1])


@pytest.mark.parametrize("name", ["quadruped", "humanoid"])
def test_the_default_simba_has_at_least_the_default_mlps_parameters(name, standing_env):
    robot = load_robot(name)
    layout = standing_env(robot).layout()
    mlp, simba = (build_actor(resolve({"policy": policy}), layout) for policy in ("mlp", "simba"))
    assert simba.parameter_count() >= mlp.parameter_count()
