import pytest
import torch

from gaitscope.diagnostics import AlarmThresholds, Monitor, joint_jitter, rsl_rl_probe

from .stock_runners import check_monitor, make_runner


def test_stock_runner_gets_the_tags_and_trains_to_the_same_bits(tmp_path):
    check_monitor(tmp_path)  # .ci/check-diagnostics does the same on older versions.


def test_robots_that_act_without_noise_give_the_policys_own_jitter():
    runner, taken = make_runner(), []
    step, policy = runner.env.step, runner.alg.get_policy()

    def recording_step(actions):
        taken.append((actions.clone(), policy(runner.env.get_observations()), runner.env.joints.clone()))
        obs, reward, dones, extras = step(actions)
        return obs, reward, torch.zeros_like(dones).index_fill(0, torch.tensor(3), len(taken) == 30), extras

    runner.env.step = recording_step
    monitor = Monitor(
        runner, lambda env: env.down, every=1, joint_pos=lambda env: env.joints, dt=0.04, deterministic_envs=4
    )
    runner.learn(3)
    assert not any("jitter" in tag for tag in monitor.latest.scalars)  # 48 steps, of a window of 50.
    runner.learn(1)
    actions, means, joints = map(torch.stack, zip(*taken, strict=True))
    torch.testing.assert_close(actions[:, :4], means[:, :4])
    stored = runner.alg.storage.actions
    assert torch.equal(stored[:, 4:], actions[-16:, 4:]) and (stored[:, :4] - actions[-16:, :4]).std() > 0.5
    assert monitor.latest.scalars["jitter/joint_hann"] == pytest.approx(joint_jitter(joints[-50:, :3], 0.04, hann=True))


def test_contacts_belong_to_their_observation_and_noisy_jitter_is_named_so():
    runner = make_runner()
    monitor = Monitor(runner, lambda env: env.down, every=2, joint_pos=lambda env: env.joints, dt=0.02)
    runner.learn(2)
    for batch in monitor.watcher.state_dict()["batches"]:
        assert torch.equal(batch["obs"][:, :4].bool(), batch["contacts"])
    assert monitor.latest.scalars["noisy_jitter/joint"] > 0 and "jitter/joint" not in monitor.latest.scalars


@pytest.mark.parametrize("distribution", ["GaussianDistribution", "HeteroscedasticGaussianDistribution"])
def test_probe_is_the_deterministic_policy(distribution):
    runner = make_runner(distribution=distribution)
    runner.learn(1)
    actor, obs = runner.alg.get_policy(), runner.env.get_observations()
    torch.testing.assert_close(rsl_rl_probe(actor).outputs(torch.cat([obs["feet"], obs["joints"]], 1)), actor(obs))


def test_alarms_reach_the_terminal(capsys):
    runner = make_runner(activation="relu")
    runner.alg.get_policy().mlp[0].bias.data[:12] = -100
    Monitor(runner, lambda env: env.down, every=1, thresholds=AlarmThresholds(warmup_iterations=0))
    runner.learn(3)
    assert "actor's last hidden layer are dormant" in capsys.readouterr().err


def test_mistakes_are_refused_before_training():
    with pytest.raises(ValueError, match="not RNNModel"):
        Monitor(make_runner(class_name="RNNModel"), lambda env: env.down)
    runner = make_runner()
    with pytest.raises(ValueError, match=r"shape \(32, feet\)"):
        Monitor(runner, lambda env: env.down[0])
    with pytest.raises(ValueError, match="second environment"):
        Monitor(runner, lambda env: env.down, joint_pos=lambda env: env.joints, dt=0.02, eval_env=runner.env)
    with pytest.raises(ValueError, match="deterministic_envs must be 0 to 31"):
        Monitor(runner, lambda env: env.down, joint_pos=lambda env: env.joints, dt=0.02, deterministic_envs=32)
    with pytest.raises(ValueError, match="OnPolicyRunner with PPO"):
        Monitor(runner.env, lambda env: env.down)
    assert runner.iteration_callbacks == []
