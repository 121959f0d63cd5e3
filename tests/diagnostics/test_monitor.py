import pytest
import torch
from rsl_rl.models import MLPModel
from tensordict import TensorDict

from gaitscope.diagnostics import AlarmThresholds, Monitor, joint_jitter, rsl_rl_probe

from .stock_runners import Toy, check_monitor, make_runner


def test_stock_runner_gets_the_tags_and_trains_to_the_same_bits(tmp_path):
    check_monitor(tmp_path)  # .ci/check-diagnostics does the same on older versions.


def test_robots_that_act_without_noise_give_the_policys_own_jitter():
    runner, taken = make_runner(), []
    step, policy = runner.env.step, runner.alg.get_policy()

    def recording_step(actions):
        taken.append((actions.clone(), policy(runner.env.get_observations()), runner.env.joints.clone()))
        obs, reward, dones, extras = step(actions)
        return obs, reward, torch.zeros_like(dones).index_fill(0, torch.tensor(ids[3]), len(taken) == 30), extras

    runner.env.step = recording_step
    monitor = Monitor(
        runner, lambda env: env.down, every=1, joint_pos=lambda env: env.joints, dt=0.04, deterministic_envs=4
    )
    ids = monitor.deterministic_ids
    assert [index // 8 for index in ids] == [0, 1, 2, 3]  # Terrains are dealt out in blocks.
    runner.learn(3)
    assert not any("jitter" in tag for tag in monitor.latest.scalars)  # 48 steps, of a window of 50.
    runner.learn(1)
    actions, means, joints = map(torch.stack, zip(*taken, strict=True))
    torch.testing.assert_close(actions[:, ids], means[:, ids])
    noise = runner.alg.storage.actions - actions[-16:]
    assert noise.abs().sum((0, 2)).nonzero().flatten().tolist() == ids and noise[:, ids].std() > 0.5
    expected = joint_jitter(joints[-50:, ids[:3]], 0.04, hann=True)
    assert monitor.latest.scalars["jitter/joint_hann"] == pytest.approx(expected)


def test_contacts_belong_to_their_observation_and_noisy_jitter_is_named_so():
    runner = make_runner()
    monitor = Monitor(runner, lambda env: env.down, every=2, joint_pos=lambda env: env.joints, dt=0.02)
    runner.learn(2)
    for batch in monitor.tracker.state_dict()["batches"]:
        assert torch.equal(batch["obs"][:, :4].bool(), batch["contacts"])
    assert monitor.latest.scalars["noisy_jitter/joint"] > 0 and "jitter/joint" not in monitor.latest.scalars


@pytest.mark.parametrize("distribution", ["GaussianDistribution", "HeteroscedasticGaussianDistribution"])
def test_probe_is_the_deterministic_policy(distribution):
    runner = make_runner(distribution=distribution)
    runner.learn(1)
    actor, obs = runner.alg.get_policy(), runner.env.get_observations()
    torch.testing.assert_close(rsl_rl_probe(actor, obs).outputs(torch.cat([obs["feet"], obs["joints"]], 1)), actor(obs))


class Squashed(MLPModel):
    def get_latent(self, obs, *args):
        return torch.tanh(3 * super().get_latent(obs))


class WithEstimator(MLPModel):
    """A detached estimate widens its latent. It is made from a group that `obs_groups` does not list."""

    def __init__(self, obs, groups, *args, **kwargs):
        super().__init__(obs, groups | {"actor": ["feet"]}, *args, **kwargs)
        self.estimator = torch.nn.Linear(3, 2)

    def _get_latent_dim(self):
        return self.obs_dim + 2

    def get_latent(self, obs, *args):
        return torch.cat([super().get_latent(obs), self.estimator(obs["joints"]).detach()], 1)


class Noisy(MLPModel):
    def get_latent(self, obs, *args):
        return torch.normal(super().get_latent(obs), 1.0)


@pytest.mark.parametrize("model", [Squashed, WithEstimator])
def test_a_model_with_its_own_latent_is_measured_as_it_is(model):
    runner = make_runner(class_name=model)
    monitor = Monitor(runner, lambda env: env.down, every=1)
    runner.learn(1)
    actor, obs = runner.alg.get_policy().eval(), runner.env.raw()[:4]
    normalizer = actor.obs_normalizer
    unit = torch.ones(7)  # The raw size of one unit of each normalised input.
    unit[: actor.obs_dim] = normalizer.std + normalizer.eps

    def act(x):
        return actor(TensorDict({"feet": x[:, :4], "joints": x[:, 4:]}, [len(x)])).detach()

    expected = torch.stack([(act(obs + step) - act(obs - step)) / 2e-3 for step in 1e-3 * torch.diag(unit)], 2)
    torch.testing.assert_close(monitor.view.actor.jacobians(obs), expected, atol=2e-3, rtol=0)
    assert 1 < monitor.latest.scalars["rank/global"] <= 3


@pytest.mark.parametrize("part", ["contacts", "tracker", "eval_env"])
def test_a_failing_diagnostic_warns_once_and_changes_no_training(capsys, part):
    plain = make_runner()
    plain.learn(3)
    runner, broken = make_runner(), []

    def fail(*_):
        raise IndexError("out of luck")

    second = Toy()
    jitter = {"joint_pos": lambda env: env.joints, "dt": 0.1, "eval_env": second}
    monitor = Monitor(runner, lambda env: fail() if "contacts" in broken else env.down, every=1, **jitter)
    broken.append(part)
    if part == "tracker":
        monitor.tracker.measure = fail
    if part == "eval_env":
        second.step = fail
    runner.learn(3)
    torch.testing.assert_close(*(each.alg.get_policy().state_dict() for each in (runner, plain)), rtol=0, atol=0)
    assert capsys.readouterr().err.count("IndexError: out of luck") == 1
    assert (monitor.latest is not None) == (part == "eval_env")


def test_alarms_reach_the_terminal(capsys):
    runner = make_runner(activation="relu")
    runner.alg.get_policy().mlp[0].bias.data[:12] = -100
    Monitor(runner, lambda env: env.down, every=1, thresholds=AlarmThresholds(warmup_iterations=0))
    runner.learn(3)
    assert "actor's last hidden layer are dormant" in capsys.readouterr().err


def test_mistakes_are_refused_before_training():
    with pytest.raises(ValueError, match="Noisy is no function of one observation"):
        Monitor(make_runner(class_name=Noisy), lambda env: env.down)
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


def test_chatter_is_of_the_actions_in_radians():
    found = []
    for scale in (0.25, [0.5, 0.5, 0.5]):
        runner = make_runner()
        jitter = {"joint_pos": lambda env: env.joints, "dt": 0.1, "eval_env": Toy(), "action_scale": scale}
        monitor = Monitor(runner, lambda env: env.down, every=1, **jitter)
        runner.learn(1)
        found.append(monitor.latest.scalars["chatter/overall"])
    assert found[1] == pytest.approx(2 * found[0]) and found[0] > 0
