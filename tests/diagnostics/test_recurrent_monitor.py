"""`Monitor` on recurrent policies."""

import torch

from .stock_runners import check_recurrent_monitor


def test_a_recurrent_runner_is_measured_in_its_own_states_and_trains_to_the_same_bits():
    monitor, runner = check_recurrent_monitor()  # .ci/check-diagnostics does the same on older versions.
    model, rows = runner.alg.get_policy().eval(), torch.randn(1, 7 + 10)
    hidden = rows[None, :, 7:12], rows[None, :, 12:]
    expected = torch.autograd.functional.jacobian(
        lambda x: model.mlp(model.rnn.rnn(x[None], hidden)[0][0]), model.obs_normalizer(rows[:, :7])
    )
    torch.testing.assert_close(monitor.view.actor.jacobians(rows), expected[:, :, 0])
