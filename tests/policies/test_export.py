import json

import numpy as np
import pytest
import torch

from gaitscope.policies import MLP, ExportError, PolicyModel, Reflection, SimBa, to_onnx

onnxruntime = pytest.importorskip("onnxruntime")
MIRROR = Reflection([1, 0, 2, 3, 5, 4], [1, 1, -1, 1, -1, -1]), Reflection([1, 0, 2], [1, 1, -1])


def raw(count):
    return torch.randn(count, 6) * torch.tensor([0.1, 3, 20, 1, 0.5, 2]) + torch.tensor([5.0, -2, 40, 9, 1, 0])


@pytest.mark.parametrize("mirror", [None, MIRROR], ids=["plain", "mirrored"])
@pytest.mark.parametrize("build", [MLP, SimBa])
def test_the_export_is_the_policy_on_raw_observations(build, mirror):
    torch.manual_seed(0)
    policy = PolicyModel("actor", 6, 3, build, noise=0.5, mirror=mirror)
    policy.observe(raw(500))
    session = onnxruntime.InferenceSession(to_onnx(policy, raw(4), {"robot": 'a "quoted" é'}))
    assert [(port.name, port.shape) for port in (*session.get_inputs(), *session.get_outputs())] == [
        ("obs", ["batch", 6]),
        ("actions", ["batch", 3]),
        ("action", ["batch", 3]),
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["gaitscope"]) == {"robot": 'a "quoted" é'}
    assert policy.training
    for count in (1, 2, 33):
        obs = raw(count)
        action, twin = session.run(None, {"obs": obs.numpy()})
        assert (action == twin).all()
        with torch.no_grad():
            np.testing.assert_allclose(action, policy.mean(obs), atol=1e-5)
            assert np.abs(action - policy.mlp(obs).numpy()).max() > 0.05  # the statistics matter


class Branching(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + (1 if len(x) > 2 else 0)


class MixingRows(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class Remembering(torch.nn.Linear):
    """It forgets whenever the size of the batch changes, so its first call is always that of the trace."""

    last = torch.zeros(0)

    def forward(self, x):
        action = super().forward(x) + (0.1 * self.last if len(self.last) == len(x) else 0)
        self.last = action.detach()
        return action


@pytest.mark.parametrize(
    ("network", "message"), [(Branching, "does not act as"), (MixingRows, "does not act as"), (Remembering, "hidden")]
)
def test_a_network_that_tracing_would_change_is_refused(network, message):
    torch.manual_seed(0)
    with pytest.raises(ExportError, match=message):
        to_onnx(PolicyModel("actor", 6, 3, network), raw(4), {})
