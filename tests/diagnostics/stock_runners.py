"""A toy environment under a stock runner of any version of rsl_rl, and what `Monitor` must do on each."""

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensordict import TensorDict

from gaitscope.diagnostics import Monitor


class Toy:
    """Its observation shows its contacts. Like real ones, it reuses its buffer and draws from the global RNG."""

    def __init__(self, major=6):
        self.num_envs, self.num_actions, self.max_episode_length, self.device, self.cfg = 32, 3, 1000, "cpu", {}
        self.episode_length_buf, self.major = torch.zeros(32, dtype=torch.long), major
        self.down, self.joints = torch.ones(32, 4, dtype=torch.bool), torch.zeros(32, 3)

    def raw(self):
        return torch.cat([self.down.float(), self.joints], 1)

    def get_observations(self):
        if self.major == 2:
            return self.raw(), {"observations": {"critic": self.joints.clone()}}
        return TensorDict({"feet": self.down.float(), "joints": self.joints.clone()}, [32])

    def step(self, actions):
        self.down.copy_(torch.rand(32, 4) < 0.5)
        self.joints = 0.8 * self.joints + 0.2 * actions
        obs, extras = self.get_observations() if self.major == 2 else (self.get_observations(), {})
        return obs, -self.joints.square().sum(1), torch.rand(32) < 0.002, extras


def make_runner(log_dir=None, major=6, distribution="GaussianDistribution", **actor):
    from rsl_rl.runners import OnPolicyRunner

    torch.manual_seed(0)
    algorithm = {"class_name": "PPO", "num_learning_epochs": 1, "num_mini_batches": 2}
    config = {"num_steps_per_env": 16, "save_interval": 100, "algorithm": algorithm}
    policy = {"class_name": "ActorCritic", "actor_hidden_dims": [16], "critic_hidden_dims": [16]}
    model = {"class_name": "MLPModel", "hidden_dims": [16], "obs_normalization": True}
    if major == 2:
        config |= {"policy": policy | actor, "empirical_normalization": True}
    elif major == 3:
        config["policy"] = policy | {"actor_obs_normalization": True, "critic_obs_normalization": True} | actor
        config["obs_groups"] = {"policy": ["feet", "joints"], "critic": ["joints"]}
    else:
        config |= {"actor": model | {"distribution_cfg": {"class_name": distribution}} | actor, "critic": dict(model)}
        config["obs_groups"] = {"actor": ["feet", "joints"], "critic": ["joints"]}
    return OnPolicyRunner(Toy(major), config, log_dir and str(log_dir))


def check_monitor(folder, major=6, **actor):
    """It logs its tags at the runner's iterations, looks at the runner's policy, and changes no bit of training."""
    plain = make_runner(folder / "plain", major, **actor)
    plain.learn(4)
    runner = make_runner(folder / "watched", major, **actor)
    jitter = {"joint_pos": lambda env: env.joints, "dt": 0.02, "eval_env": Toy(major)}
    monitor = Monitor(runner, lambda env: env.down, every=2, **jitter)
    runner.learn(4)
    parameters = [each.alg.optimizer.param_groups[0]["params"] for each in (runner, plain)]
    torch.testing.assert_close(*parameters, rtol=0, atol=0)

    obs = runner.env.raw() if major == 2 else runner.env.get_observations()
    torch.testing.assert_close(
        monitor.view.actor.outputs(runner.env.raw()), runner.get_inference_policy()(obs).detach()
    )
    for batch in monitor.tracker.state_dict()["batches"]:  # Raw observations, each with its own contacts.
        torch.testing.assert_close(batch["obs"][:, :4], batch["contacts"].float(), rtol=0, atol=0.011)

    getattr(runner, "logger", runner).writer.close()
    events = EventAccumulator(str(folder / "watched")).Reload()
    for tag in ("rank/swing", "rank/stance", "rank/gap", "rank/global", "features/critic_rank", "jitter/joint"):
        assert [event.step for event in events.Scalars(tag)] == [1, 3]
        assert abs(events.Scalars(tag)[-1].value - monitor.latest.scalars[tag]) < 1e-5
    assert events.Scalars("0_overview/gap_moving")[-1].value == events.Scalars("rank_moving/gap")[-1].value
    assert len(events.Tags()["images"]) >= 4
    assert "custom_scalars__config__" in events.Tags()["tensors"]


def check_recurrent_monitor(major=6, folder=None):
    """Each recorded row gives the mean that the runner had, and no bit of training changes."""
    shape = {"class_name": "RNNModel" if major > 3 else "ActorCriticRecurrent", "rnn_hidden_dim": 5}
    plain = make_runner(folder, major, **shape)
    plain.learn(2)
    runner, means = make_runner(folder, major, **shape), []
    jitter = {"joint_pos": lambda env: env.joints, "dt": 0.04, "eval_env": Toy(major)}
    monitor = Monitor(runner, lambda env: env.down, every=1, **jitter)
    act = runner.alg.act

    def comparing_act(*obs):
        ours, actions = monitor.view.actor.outputs(monitor.view.from_act(*obs)[0]), act(*obs)
        means.append(
            (ours, runner.alg.transition.distribution_params[0] if major > 3 else runner.alg.policy.action_mean)
        )
        return actions

    runner.alg.act = comparing_act
    runner.learn(2)
    torch.testing.assert_close(*zip(*means, strict=True), atol=1e-5, rtol=0)
    parameters = [each.alg.optimizer.param_groups[0]["params"] for each in (runner, plain)]
    torch.testing.assert_close(*parameters, rtol=0, atol=0)
    scalars = monitor.latest.scalars
    assert 1 < scalars["rank/swing"] <= 3 and scalars["features/critic_rank"] > 1 and scalars["jitter/joint"] > 0
    return monitor, runner
