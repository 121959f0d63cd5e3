"""Recurrent networks, and who keeps their state."""

from functools import partial

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.policies import GRU, MLP, OnnxPolicy, PolicyModel, Reflection, TorchPolicy, to_onnx
from gaitscope.tasks.rollout import follow

MIRROR = Reflection([1, 0, 2, 3, 5, 4], [1, 1, -1, 1, -1, -1]), Reflection([1, 0, 2], [1, 1, -1])
SMALL = partial(GRU, width=5, hidden=[8])


def actor(inputs=6, outputs=3, mirror=None):
    torch.manual_seed(0)
    return PolicyModel("actor", inputs, outputs, SMALL, noise=0.5, mirror=mirror)


def test_the_gru_is_torchs():
    network, torchs, obs = SMALL(6, 3), torch.nn.GRU(6, 5), torch.randn(7, 2, 6)
    for ours, name in ((network.from_input, "ih"), (network.from_state, "hh")):
        getattr(torchs, f"weight_{name}_l0").data, getattr(torchs, f"bias_{name}_l0").data = ours.weight, ours.bias
    state = torch.zeros(2, 5)
    for x, expected in zip(obs, torchs(obs)[0], strict=True):
        action, state = network(x, state)
        torch.testing.assert_close((action, state), (network.head(expected), expected))


def test_a_mirrored_past_gives_mirrored_actions():
    model = actor(mirror=MIRROR)
    direct, image = (TorchPolicy(model).remembering() for _ in range(2))
    for obs in torch.randn(5, 4, 6):
        torch.testing.assert_close(image(MIRROR[0](obs)), MIRROR[1](direct(obs)))


def test_a_feed_forward_network_may_have_an_attribute_named_state_size():
    network = MLP(6, 3)
    network.state_size = 6
    assert PolicyModel("actor", 6, 3, lambda *_: network).state_size == 0


@pytest.mark.parametrize("mirror", [None, MIRROR], ids=["plain", "mirrored"])
def test_the_export_remembers_and_forgets_as_the_policy_does(mirror, tmp_path):
    pytest.importorskip("onnxruntime")
    model, obs = actor(mirror=mirror), 3 + torch.randn(6, 3, 6)
    model.observe(obs)
    (file := tmp_path / "policy.onnx").write_bytes(to_onnx(model, obs[0], {}))
    own, exported = TorchPolicy(model).remembering(), OnnxPolicy(file).remembering()
    first = own(obs[0])
    own.reset()
    for x in obs:
        torch.testing.assert_close(exported(x), own(x))
    for policy, done in ((own, torch.tensor([False, False, True])), (exported, [2])):
        policy.reset(done)
        assert ((policy(obs[0]) - first).abs().amax(1) < 1e-5).tolist() == [False, False, True]


def test_calls_that_would_mix_up_states_are_refused():
    policy, obs = TorchPolicy(actor()), np.zeros((3, 6))
    with pytest.raises(ValueError, match=r"env\.act"):
        policy(obs)
    (policy := policy.remembering())(obs)
    with pytest.raises(ValueError, match="states of 3 robots"):
        policy(obs[:2])
    with pytest.raises(ValueError, match="one step at a time"):
        policy(obs[:, None])
    for numbers in ([0, 1, 0], [[0], [1], [0]]):
        with pytest.raises(ValueError, match="mask of bools"):
            policy.reset(np.array(numbers))


def test_a_robot_that_is_reset_or_restored_inherits_no_state(standing_env):
    env, commands = standing_env(gaitscope.load_robot("quadruped"), 2), np.zeros((4, 2, 3))
    policy, start = TorchPolicy(actor(env.observer.size, 12)).remembering(), env.get_state()
    first = follow(policy, env, commands)
    for obs, state, action in zip(first.obs, first.memory, first.action[1:], strict=False):
        np.testing.assert_allclose(policy.step(obs, state)[0], action, atol=1e-6)
    env.reset(np.array([1]))
    assert env.memory(5).any(axis=1).tolist() == [True, False]
    np.testing.assert_allclose(follow(policy, env, commands).action[:, 1], first.action[:, 1], atol=1e-6)
    env.set_state(start)
    np.testing.assert_allclose(follow(policy, env, commands).action, first.action, atol=1e-6)
