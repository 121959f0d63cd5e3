import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from rsl_rl.algorithms import PPO as StockPPO
from rsl_rl.modules import EmpiricalNormalization
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.tasks.environment import Env, Step
from gaitscope.trainer.algorithms.amp import Amp
from gaitscope.trainer.algorithms.network import AutogradNetwork
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.algorithms.rollout import Rollout
from gaitscope.trainer.config import AmpConfig, PPOConfig
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.preparing import prepare
from gaitscope.trainer.task_setup import make_setup


def filled(config, build=MLP, **options):
    """A PPO with a rollout of random transitions."""
    torch.manual_seed(0)
    mirror = Reflection([1, 0, 2], [1, 1, -1]), Reflection([1, 0], [1, 1])
    actor, critic = PolicyModel("actor", 3, 2, build, noise=0.5, mirror=mirror), PolicyModel("critic", 3, 1, build)
    network, nobody = partial(AutogradNetwork, lipschitz=config.lipschitz), np.zeros(16, bool)
    ppo = PPO(SimpleNamespace(num_envs=16), actor, critic, config, network=network, **options)
    ppo.rollout.begin(actor.log_std, torch.Generator())
    for index in range(config.steps):
        obs = torch.randn(16, 3)
        ppo.actor_network.act(ppo.rollout, index, obs, obs)
        reward = -(ppo.rollout.actions[index] - obs[:, :2]).square().sum(1)
        ppo.rollout.record(index, Step(reward.numpy(), torch.rand(16).numpy() < 0.1, nobody, nobody, obs.numpy()))
    ppo.rollout.estimate_advantages(ppo.critic_network, obs, config.gamma, config.lam)
    return ppo


def groups(actor_obs, critic_obs):
    return TensorDict({"actor": actor_obs, "critic": critic_obs}, batch_size=actor_obs.shape[:-1])


def rsl_rls_log_probs(ppo):
    ppo.actor(groups(ppo.rollout.actor_obs, ppo.rollout.critic_obs).flatten(0, 1), stochastic_output=True)
    return ppo.actor.get_output_log_prob(ppo.rollout.actions.flatten(0, 1)).detach()


def test_stored_log_probabilities_match_rsl_rls_distribution():
    ppo = filled(PPOConfig(steps=4))
    torch.testing.assert_close(ppo.rollout.log_probs.flatten(), rsl_rls_log_probs(ppo))


def test_a_real_rollout_stores_the_observations_that_its_actions_came_from():
    settings = {"ppo": {"steps": 8, "precision": "float32"}, "amp": {"weight": 0}, "task": {"episode_seconds": 0.06}}
    config, robot, clips = prepare(settings | {"threads": 1})
    learner = Learner(config, Env.for_training(make_setup(config, robot, clips), 4))
    torch.nn.init.normal_(learner.actor.mlp.network[-1].weight)  # a fresh actor all but ignores what it sees
    learner.ppo.collect()
    rollout = learner.ppo.rollout
    assert rollout.done.any()
    torch.testing.assert_close(rollout.log_probs.flatten(), rsl_rls_log_probs(learner.ppo), atol=1e-3, rtol=0)


def test_the_discount_grows_with_the_ramp():
    settings = {"ppo": {"steps": 5, "first_gamma": 0.5, "gamma": 0.9}, "amp": {"weight": 0}, "task": {"ramp": 0.2}}
    config, robot, clips = prepare(settings | {"threads": 1})
    ppo, found = Learner(config, Env.for_training(make_setup(config, robot, clips), 8)).ppo, []
    for _ in range(4):
        found.append(ppo.gamma)
        ppo.collect()
        ppo.update()
    assert found == pytest.approx([0.5, 0.6, 0.9, 0.9])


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
    rollout = ours.rollout
    obs = groups(rollout.actor_obs, rollout.critic_obs)
    storage = RolloutStorage("rl", 16, 8, obs[0], [2])
    storage.observations.update_(obs)
    storage.actions[:], storage.actions_log_prob[:] = rollout.actions, rollout.log_probs
    storage.rewards[:], storage.dones[:], storage.values[:] = rollout.rewards, rollout.done, rollout.values
    storage.distribution_params = (rollout.means.clone(), torch.full_like(rollout.means, 0.5))
    options = {"num_learning_epochs": 3, "num_mini_batches": 2, "entropy_coef": 0.01, "learning_rate": 3e-3}
    stock = StockPPO(
        copy.deepcopy(ours.actor),
        copy.deepcopy(ours.critic),
        storage,
        **options,
        use_clipped_value_loss=False,
        desired_kl=target_kl,
        gamma=config.gamma,
        lam=config.lam,
    )
    stock.compute_returns(obs[-1])
    torch.testing.assert_close((rollout.returns, rollout.advantages), (storage.returns, storage.advantages))
    torch.manual_seed(1)
    rollout.order[:] = torch.randperm(8 * 16)
    ours.update()
    torch.manual_seed(1)
    stock.update()
    assert ours.actor_optimizer.rate == pytest.approx(stock.learning_rate)
    # rsl_rl adapts the critic's rate along with the actor's; ours keeps it.
    for name in ("actor",) if target_kl else ("actor", "critic"):
        for mine, theirs in zip(getattr(ours, name).parameters(), getattr(stock, name).parameters(), strict=True):
            torch.testing.assert_close(mine, theirs, atol=2e-4, rtol=0)


def test_time_outs_bootstrap_from_the_final_observation():
    """Robots count 1, 2, 3 and earn 1 a step; a state is worth its count. After the second step the episode ends."""

    rollout, (timed_out, failed, diverged), nobody = Rollout(2, 3, 1, 1, 1, "cpu"), np.eye(3) > 0, np.zeros(3, bool)
    rollout.critic_obs[0], rollout.critic_obs[1], ones = 1, 2, np.ones(3, np.float32)
    rollout.record(0, Step(ones, nobody, nobody, nobody, 2 * ones[:, None]))
    rollout.record(1, Step(ones, failed, timed_out, diverged, 3 * ones[:, None]))
    rollout.estimate_advantages(lambda count: count, torch.full((3, 1), 100.0), gamma=0.5, lam=1.0)
    # A time-out, a fall, and a divergence, whose return is the value that the critic had anyway.
    assert rollout.returns[..., 0].tolist() == [[1 + 0.5 * 2.5, 1.5, 2], [1 + 0.5 * 3, 1, 2]]
    assert rollout.advantages[1, 2] == 0


def test_compression_shrinks_a_falls_advantage_and_leaves_the_returns():
    rewards, nobody = np.float32([-99, 0, 1, 2, 3]), np.zeros(5, bool)  # their median is 1, and so is their deviation's
    rollout = Rollout(1, 5, 1, 1, 1, "cpu")
    rollout.record(0, Step(rewards, ~nobody, nobody, nobody, np.zeros((5, 1), np.float32)))
    rollout.estimate_advantages(torch.zeros_like, torch.zeros(5, 1), gamma=0.5, lam=1.0, compress=2)
    by_hand = torch.tensor([-4.60527, -0.48121, 0, 0.48121, 0.88137])  # asinh of -50, -0.5, 0, 0.5 and 1
    torch.testing.assert_close(rollout.advantages.flatten(), (by_hand - by_hand.mean()) / by_hand.std())
    assert rollout.returns.flatten().tolist() == rewards.tolist()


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
    amp = Amp(reference, AmpConfig(hidden=[32], updates=30, learning_rate=3e-3), (1, 2000))
    amp.pairs[0] = policy
    for _ in range(5):
        scalars = amp.update(torch.zeros(1, 2000, 1, dtype=torch.bool), generator)
    torch.testing.assert_close(amp.discriminator.normalizer.mean, torch.full((3,), 5.0), atol=0.1, rtol=0)
    assert scalars["amp/score_reference"] > 0.2 > -0.2 > scalars["amp/score_policy"]
    assert amp.style_reward(reference).mean() > amp.style_reward(policy).mean() + 0.2


@pytest.mark.parametrize(("score", "reward"), [(1, 1), (0, 0.75), (-1, 0), (-3, 0), (2, 0.75)])
def test_style_reward_at_known_scores(score, reward):
    amp = Amp(torch.zeros(4, 2), AmpConfig(hidden=[2]), (1, 1))
    head = amp.discriminator.network[-1]
    torch.nn.init.zeros_(head.weight), torch.nn.init.constant_(head.bias, score)
    assert amp.style_reward(torch.zeros(1, 2)).item() == reward


def test_the_normaliser_learns_what_rsl_rls_does_from_rows_and_their_images():
    torch.manual_seed(0)
    mirror = Reflection([1, 0, 2], [1, 1, -1]), Reflection([0], [1])
    ours, stock = PolicyModel("critic", 3, 1, MLP, mirror=mirror), EmpiricalNormalization(3)
    for centre in ([5.0, -1, 2], [1000.0, 1000, 0]):
        obs = torch.tensor(centre) + torch.randn(4, 50, 3) * torch.tensor([0.01, 2, 3])
        ours.observe(obs)
        stock.update(torch.cat([obs, mirror[0](obs)]).flatten(0, 1))
        torch.testing.assert_close(ours.normalizer.state_dict(), stock.state_dict(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("iteration", "scale"), [(0, 1), (50, 1), (75, 0.5), (90, 0.2), (99, 0.02)])
def test_the_step_shrinks_over_the_last_share_of_the_run(iteration, scale):
    """Adam's first step moves each weight by its rate."""
    ppo = filled(PPOConfig(steps=8, epochs=1, minibatches=1, target_kl=None, anneal=0.5), iterations=100)
    ppo.iteration, networks = iteration, (ppo.actor_network, ppo.critic_network)
    before = [network.weights.clone() for network in networks]
    assert ppo.update()["train/step_scale"] == pytest.approx(scale)
    moved = [float((network.weights - old).abs().max()) for network, old in zip(networks, before, strict=True)]
    assert moved == pytest.approx([1e-3 * scale] * 2, rel=0.01)


def test_the_kl_target_shrinks_too():
    divergences = []
    for iteration in (0, 99):
        ppo = filled(PPOConfig(steps=8, epochs=10, minibatches=4, learning_rate=1e-5, anneal=0.5), iterations=100)
        ppo.iteration = iteration
        divergences.append(ppo.update()["train/kl"])
    assert divergences[1] < 0.2 * divergences[0]
