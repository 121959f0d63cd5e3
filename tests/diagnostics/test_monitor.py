import pytest
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensordict import TensorDict

from gaitscope.diagnostics import AlarmThresholds, Monitor, rsl_rl_probe


class Toy(VecEnv):
    """Its observation shows its contacts. Like real ones, it reuses its buffer and draws from the global RNG."""

    def __init__(self):
        self.num_envs, self.num_actions, self.max_episode_length, self.device, self.cfg = 32, 3, 1000, "cpu", {}
        self.episode_length_buf = torch.zeros(32, dtype=torch.long)
        self.down, self.joints = torch.ones(32, 4, dtype=torch.bool), torch.zeros(32, 3)

    def get_observations(self):
        return TensorDict({"feet": self.down.float(), "joints": self.joints.clone()}, [32])

    def step(self, actions):
        self.down.copy_(torch.rand(32, 4) < 0.5)
        self.joints = 0.8 * self.joints + 0.2 * actions
        return self.get_observations(), -self.joints.square().sum(1), torch.rand(32) < 0.002, {}


def make_runner(log_dir=None, distribution="GaussianDistribution", **actor):
    torch.manual_seed(0)
    model = {"class_name": "MLPModel", "hidden_dims": [16], "obs_normalization": True}
    config = {
        "num_steps_per_env": 16,
        "save_interval": 100,
        "obs_groups": {"actor": ["feet", "joints"], "critic": ["joints"]},
        "algorithm": {"class_name": "PPO", "num_learning_epochs": 1, "num_mini_batches": 2},
        "actor": model | {"distribution_cfg": {"class_name": distribution}} | actor,
        "critic": dict(model),
    }
    return OnPolicyRunner(Toy(), config, log_dir and str(log_dir))


def test_stock_runner_gets_the_tags_and_trains_to_the_same_bits(tmp_path):
    plain = make_runner()
    plain.learn(4)
    watched = make_runner(tmp_path)
    monitor = Monitor(watched, lambda env: env.down, every=2, joint_pos=lambda env: env.joints, dt=0.02, eval_env=Toy())
    watched.learn(4)
    for key in ("actor_state_dict", "critic_state_dict"):
        torch.testing.assert_close(watched.alg.save()[key], plain.alg.save()[key], rtol=0, atol=0)

    watched.logger.writer.close()
    events = EventAccumulator(str(tmp_path)).Reload()
    for tag in ("rank/swing", "rank/stance", "rank/gap", "rank/global", "features/critic_rank", "jitter/joint"):
        assert [event.step for event in events.Scalars(tag)] == [1, 3]
        assert events.Scalars(tag)[-1].value == pytest.approx(monitor.latest.scalars[tag])
    assert len(events.Tags()["images"]) >= 4
    assert "custom_scalars__config__" in events.Tags()["tensors"]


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
    assert runner.iteration_callbacks == []
