import copy

import pytest
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.tasks.environment import Env
from gaitscope.trainer.algorithms.amp import Amp
from gaitscope.trainer.algorithms.ppo_update import FastPPO
from gaitscope.trainer.config import AmpConfig, PPOConfig
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.preparing import prepare
from gaitscope.trainer.task_setup import make_setup


def groups(obs):
    return TensorDict({"actor": obs, "critic": obs.clone()}, batch_size=[len(obs)])


def filled(config, build=MLP):
    """A learner with a rollout of random transitions."""
    torch.manual_seed(0)
    mirror = Reflection([1, 0, 2], [1, 1, -1]), Reflection([1, 0], [1, 1])
    actor = PolicyModel("actor", 3, 2, build, noise=0.5, mirror=mirror)
    ppo = FastPPO(actor, PolicyModel("critic", 3, 1, build), groups(torch.zeros(16, 3)), config)
    with torch.no_grad():
        for _ in range(config.steps):
            obs = groups(torch.randn(16, 3))
            reward = -(ppo.act(obs) - obs["actor"][:, :2]).square().sum(1)
            ppo.process_env_step(obs, reward, torch.rand(16) < 0.1, {"diverged": torch.zeros(16, dtype=torch.bool)})
        ppo.compute_returns(obs)
    return ppo


def test_stored_log_probabilities_match_rsl_rls_distribution():
    ppo = filled(PPOConfig(steps=4))
    ppo.actor(ppo.storage.observations.flatten(0, 1), stochastic_output=True)
    expected = ppo.actor.get_output_log_prob(ppo.storage.actions.flatten(0, 1))
    torch.testing.assert_close(ppo.storage.actions_log_prob.flatten(), expected.detach())


def test_a_real_rollout_stores_the_observations_that_its_actions_came_from():
    settings = {"ppo": {"steps": 8, "precision": "float32"}, "amp": {"weight": 0}, "task": {"episode_seconds": 0.06}}
    config, robot, clips = prepare(settings | {"threads": 1})
    learner = Learner(config, Env.for_training(make_setup(config, robot, clips), 4))
    torch.nn.init.normal_(learner.actor.mlp.network[-1].weight)  # a fresh actor all but ignores what it sees
    learner.ppo.collect()
    storage = learner.ppo.core.storage
    learner.actor(storage.observations.flatten(0, 1), stochastic_output=True)
    expected = learner.actor.get_output_log_prob(storage.actions.flatten(0, 1)).detach()
    assert storage.dones.any()
    torch.testing.assert_close(storage.actions_log_prob.flatten(), expected, atol=1e-3, rtol=0)


def test_the_episode_length_is_that_of_the_episodes_that_ended():
    config, robot, clips = prepare({"ppo": {"steps": 4}, "amp": {"weight": 0}, "threads": 1})
    env = Env.for_training(make_setup(config, robot, clips), 4)
    ppo = Learner(config, env).ppo
    env.episode_end[:] = [5, 8, 100, 100]
    assert "train/episode_seconds" not in ppo.collect()
    ppo.update()
    assert ppo.collect()["train/episode_seconds"] == pytest.approx(6.5 * 0.02)


@pytest.mark.parametrize(("build", "target_kl"), [(MLP, None), (SimBa, None), (MLP, 0.002)])
def test_the_update_equals_stock_rsl_rls(build, target_kl):
    config = PPOConfig(steps=8, epochs=3, minibatches=2, target_kl=target_kl, entropy=0.01, learning_rate=3e-3)
    ours = filled(config, build)
    storage: RolloutStorage = copy.deepcopy(ours.storage)
    storage.distribution_params = (ours.means.clone(), torch.full_like(ours.means, 0.5))
    options = {"num_learning_epochs": 3, "num_mini_batches": 2, "entropy_coef": 0.01, "learning_rate": 3e-3}
    stock = PPO(
        copy.deepcopy(ours.actor),
        copy.deepcopy(ours.critic),
        storage,
        **options,
        use_clipped_value_loss=False,
        desired_kl=target_kl,
    )
    torch.manual_seed(1)
    ours.order = torch.randperm(8 * 16)
    ours.update()
    torch.manual_seed(1)
    stock.update()
    assert ours.actor_adam.rate == pytest.approx(stock.learning_rate)
    # rsl_rl adapts the critic's rate along with the actor's; ours keeps it.
    for name in ("actor",) if target_kl else ("actor", "critic"):
        for mine, theirs in zip(getattr(ours, name).parameters(), getattr(stock, name).parameters(), strict=True):
            torch.testing.assert_close(mine, theirs, atol=2e-4, rtol=0)


def test_time_outs_bootstrap_from_the_final_observation():
    """Robots count 1, 2, 3 and earn 1 a step; a state is worth its count. After the second step the episode ends."""

    def counting(inputs, outputs):
        layer = torch.nn.Linear(inputs, outputs)
        torch.nn.init.ones_(layer.weight), torch.nn.init.zeros_(layer.bias)
        return layer

    actor, critic = PolicyModel("actor", 1, 1, MLP, noise=1.0), PolicyModel("critic", 1, 1, counting, normalize=False)
    ppo = FastPPO(actor, critic, groups(torch.zeros(3, 1)), PPOConfig(steps=2, gamma=0.5, lam=1.0))
    timed_out, diverged, nobody = torch.tensor([[1, 0, 0], [0, 0, 1], [0, 0, 0]]).bool()
    with torch.no_grad():
        ppo.act(groups(torch.ones(3, 1)))
        ppo.process_env_step(None, torch.ones(3), nobody, {"diverged": nobody})
        ppo.act(groups(torch.full((3, 1), 2.0)))
        extras = {"time_outs": timed_out, "diverged": diverged, "final_critic_obs": torch.full((3, 1), 3.0)}
        ppo.process_env_step(None, torch.ones(3), ~nobody, extras)
        ppo.compute_returns(groups(torch.full((3, 1), 100.0)))
    # A time-out, a fall, and a divergence, whose return is the value that the critic had anyway.
    assert ppo.storage.returns[..., 0].tolist() == [[1 + 0.5 * 2.5, 1.5, 2], [1 + 0.5 * 3, 1, 2]]
    assert ppo.storage.advantages[1, 2] == 0


def test_the_lipschitz_penalty_flattens_the_policy():
    slopes = []
    for weight in (0.0, 0.5):
        ppo = filled(PPOConfig(steps=8, epochs=10, target_kl=None, lipschitz=weight))
        ppo.update_actor()
        slopes.append(
            torch.func.vmap(torch.func.jacrev(lambda x, p=ppo: p.actor.mlp(x[None])))(torch.randn(50, 3)).norm()
        )
    assert slopes[1] < 0.7 * slopes[0]


def test_the_discriminator_normalises_raw_features_and_rewards_the_reference():
    generator = torch.Generator().manual_seed(0)
    reference, policy = 5 + torch.randn(2, 2000, 6, generator=generator) + torch.tensor([1.0, -1.0])[:, None, None]
    torch.manual_seed(0)
    amp = Amp(reference, AmpConfig(hidden=[32], updates=30, learning_rate=3e-3))
    for _ in range(5):
        scalars = amp.update(policy, generator)
    torch.testing.assert_close(amp.discriminator.normalizer.mean, torch.full((3,), 5.0), atol=0.1, rtol=0)
    assert scalars["amp/score_reference"] > 0.2 > -0.2 > scalars["amp/score_policy"]
    assert amp.style_reward(reference).mean() > amp.style_reward(policy).mean() + 0.2


@pytest.mark.parametrize(("score", "reward"), [(1, 1), (0, 0.75), (-1, 0), (-3, 0), (2, 0.75)])
def test_style_reward_at_known_scores(score, reward):
    amp = Amp(torch.zeros(4, 2), AmpConfig(hidden=[2]))
    head = amp.discriminator.network[-1]
    torch.nn.init.zeros_(head.weight), torch.nn.init.constant_(head.bias, score)
    assert amp.style_reward(torch.zeros(1, 2)).item() == reward
