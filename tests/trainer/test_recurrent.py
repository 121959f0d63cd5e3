"""Training actors that remember."""

import copy
import json
import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from rsl_rl.algorithms import PPO as StockPPO
from rsl_rl.models import RNNModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

import gaitscope
from gaitscope.cli.main import main
from gaitscope.hardware.diagnosis.replay import answers
from gaitscope.hardware.diagnosis.steps import Steps
from gaitscope.hardware.diagnosis.wiring import check_actions
from gaitscope.policies import GRU, MLP, PolicyModel, Reflection, TorchPolicy
from gaitscope.tasks.environment import Env, Step
from gaitscope.trainer.algorithms.fused.gru import FusedGru
from gaitscope.trainer.algorithms.network import AutogradNetwork
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.algorithms.recurrent import Past, RecurrentAutograd, runs
from gaitscope.trainer.config import PPOConfig
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.preparing import prepare
from gaitscope.trainer.stages.parents import read_parent
from gaitscope.trainer.task_setup import make_setup

MIRROR = Reflection([1, 0, 2], [1, 1, -1]), Reflection([1, 0], [1, 1])
SMALL = partial(GRU, width=16, hidden=[24])
WORDS = "policy=gru", "network.width=16", "amp.warm_start=1", "ppo.anneal=0"
LSTM = """
import torch, gaitscope

@gaitscope.network
class Lstm(torch.nn.Module):
    def __init__(self, inputs, outputs, units=8):
        super().__init__()
        self.cell, self.head = torch.nn.LSTMCell(inputs, units), torch.nn.Linear(units, outputs)
        self.state_size = 2 * units

    def forward(self, x, state):
        h, c = self.cell(x, state.chunk(2, 1))
        return self.head(h), torch.cat([h, c], 1)
"""
CARELESS = """
import gaitscope
from gaitscope.tasks.environment import Env

@gaitscope.task
class Careless(gaitscope.Task):
    recipe = {"task": {"rewards": {"upright": -1.0}}}

    @classmethod
    def test(cls, policy, setup, seed=0):
        with Env.for_testing(setup, 1) as env:
            env.advance(policy(env.observe()))
        return {"failures": []}
"""


def ppo_of(actor, critic, config, robots, kind):
    network = lambda model: (kind if model.state_size else AutogradNetwork)(model)  # noqa: E731
    return PPO(SimpleNamespace(num_envs=robots), actor, critic, config, network=network)


def named_as_rsl_rls(actor):
    weights = {"distribution.log_std_param": actor.log_std}
    for ours, name in ((actor.mlp.from_input, "ih"), (actor.mlp.from_state, "hh")):
        weights |= {f"rnn.rnn.weight_{name}_l0": ours.weight, f"rnn.rnn.bias_{name}_l0": ours.bias}
    return weights | {f"mlp.{name}": weight for name, weight in actor.mlp.head.named_parameters()}


@pytest.mark.parametrize("kind", [RecurrentAutograd, FusedGru])
def test_the_rollout_and_the_update_equal_rsl_rls_recurrent_ppo(kind):
    """rsl_rl keeps and resets a state of its own, through a rollout that begins in the midst of its episodes."""
    torch.manual_seed(0)
    steps, robots, rates = 8, 10, {"learning_rate": 3e-3}
    config = PPOConfig(steps=steps, epochs=3, minibatches=2, target_kl=0.002, entropy=0.01, **rates)
    actor, critic = PolicyModel("actor", 3, 2, SMALL, False, 0.5), PolicyModel("critic", 3, 1, MLP, False)
    seen = torch.randn(steps + 1, robots, 3)
    obs = TensorDict({"actor": seen, "critic": seen}, batch_size=seen.shape[:2])
    gaussian = {"class_name": "rsl_rl.modules:GaussianDistribution", "std_type": "log"}
    shape = {"hidden_dims": [24], "rnn_type": "gru", "rnn_hidden_dim": 16}
    theirs = RNNModel(obs[0], {"actor": ["actor"]}, "actor", 2, distribution_cfg=gaussian, **shape)
    theirs.load_state_dict(named_as_rsl_rls(actor))
    options = {"num_learning_epochs": 3, "num_mini_batches": 2, "entropy_coef": 0.01, "desired_kl": 0.002} | rates
    storage = RolloutStorage("rl", robots, steps, obs[0], [2])
    stock = StockPPO(theirs, copy.deepcopy(critic), storage, gamma=config.gamma, lam=config.lam, **options)
    ours, nobody = ppo_of(actor, critic, config, robots, kind), np.zeros(robots, bool)
    rollout = ours.rollout
    rollout.begin(actor.log_std, torch.Generator())
    rollout.order[:], rollout.states[0] = torch.arange(steps * robots), torch.rand(robots, 16) - 0.5
    theirs.reset(hidden_state=rollout.states[:1].clone())
    with torch.no_grad():
        for index in range(steps):
            ours.actor_network.act(rollout, index, seen[index], seen[index])
            rollout.actions[index] = actions = stock.act(obs[index])
            rollout.log_probs[index, :, 0] = stock.transition.actions_log_prob
            reward, done = -(actions - seen[index - 1, :, :2]).square().sum(1), torch.rand(robots) < 0.2
            stock.process_env_step(obs[index + 1], reward, done.long(), {})
            rollout.record(index, Step(reward.numpy(), done.numpy(), nobody, nobody, seen[index].numpy()))
        stock.compute_returns(obs[-1])
    rollout.estimate_advantages(ours.critic_network, seen[-1], config.gamma, config.lam)
    torch.testing.assert_close(rollout.means, storage.distribution_params[0])
    stock.max_grad_norm = ours.actor_optimizer.max_norm = 1e9
    before = ours.actor_network.weights.clone()
    ours.update(), stock.update()
    assert (ours.actor_network.weights - before).abs().mean() > 1e-3
    assert ours.actor_optimizer.rate == pytest.approx(stock.learning_rate)
    torch.testing.assert_close(named_as_rsl_rls(actor), dict(theirs.named_parameters()), atol=5e-5, rtol=0)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.03)])
@pytest.mark.parametrize(("mirror", "hidden"), [(None, [37, 20]), (MIRROR, [37, 20]), (MIRROR, [])])
def test_the_compiled_gradient_is_autograds_on_any_threads(mirror, hidden, bfloat16, tolerance):
    torch.manual_seed(0)
    actor = PolicyModel("actor", 3, 2, partial(GRU, width=32, hidden=hidden), noise=0.5, mirror=mirror)
    obs, targets, rows = 1 + 2 * torch.randn(9 * 41, 3), torch.randn(9 * 41, 2), runs(torch.arange(30, 67), 7, 41)
    actor.observe(obs)
    past = Past(torch.rand(9, 41, actor.state_size) - 0.5, torch.rand(9, 41, 1) < 0.2)
    past.states[1:].masked_fill_(past.ended[:-1], 0)
    exact, one, three = RecurrentAutograd(actor), *(FusedGru(copy.deepcopy(actor), bfloat16, n) for n in (1, 3))
    losses = [network.imitate(obs, targets, past, rows) for network in (exact, one, three)]
    assert losses[0] == pytest.approx(losses[1], rel=tolerance) and torch.equal(one.gradient, three.gradient)
    sizes = [parameter.numel() for parameter in exact.parameters]
    for ours, wanted in zip(one.gradient.split(sizes), exact.gradient.split(sizes), strict=True):
        assert (ours - wanted).norm() <= tolerance * wanted.norm()


@pytest.mark.parametrize("way", ["native", "stepwise"])
def test_rollouts_carry_the_state_on_and_drop_it_at_an_episodes_end(way):
    ppo = {"steps": 6, "precision": "float32", "rollout": way}
    settings = {"policy": "gru", "ppo": ppo, "amp": {"weight": 0}, "task": {"episode_seconds": 0.14}, "threads": 1}
    config, robot, clips = prepare(settings)
    learner = Learner(config, Env.for_training(make_setup(config, robot, clips), 40))
    assert config.task.history == 1
    torch.nn.init.normal_(learner.actor.mlp.network.head[-1].weight)  # a fresh actor all but ignores what it sees
    policy, rollout = TorchPolicy(learner.actor).remembering(), learner.ppo.rollout
    for _ in range(2):
        learner.ppo.collect()
        assert rollout.done[-1].any() and not rollout.done[-1].all()
        for obs, mean, done in zip(rollout.actor_obs, rollout.means, rollout.done, strict=False):
            torch.testing.assert_close(policy(obs), mean, atol=1e-4, rtol=0)
            policy.reset(done[:, 0])


@pytest.fixture(scope="module")
def gru_run(train_tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gru") / "run"
    assert train_tiny(folder, *WORDS, "iterations=3") == 0
    return gaitscope.load_run(folder)


def test_a_resumed_run_is_the_same_to_the_bit(gru_run, train_tiny, run_outcome, differences, tmp_path):
    assert train_tiny(tmp_path / "run", *WORDS, "iterations=2") == 0
    assert main(["train", "--resume", str(tmp_path / "run"), "iterations=3"]) == 0
    assert differences(run_outcome(tmp_path / "run"), run_outcome(gru_run.folder)) == []


def test_a_child_with_a_longer_history_acts_as_its_parent(gru_run):
    config, robot, clips = prepare({"init_from": str(gru_run.folder), "task": {"history": 2}, "threads": 1})
    env = Env.for_training(make_setup(config, robot, clips), 2)
    child = TorchPolicy(Learner(config, env, parent=read_parent(config)).actor).remembering()
    parent = gru_run.policy()
    for obs in torch.randn(3, 2, env.observer.size):
        torch.testing.assert_close(child(obs), parent(obs[:, : parent.observation_size]), atol=1e-5, rtol=0)


def test_the_export_says_that_it_has_a_state_and_unitrees_runner_is_refused(gru_run, capsys):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert main(["export", str(gru_run.folder), "--for", "unitree", "--force"]) == 2
    assert "Unitree's runner cannot carry the state" in capsys.readouterr().err
    assert main(["export", str(gru_run.folder)]) == 0
    file = str(gru_run.folder / "policy.onnx")
    properties = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    assert list(properties) == ["gaitscope"] and json.loads(properties["gaitscope"])["format_version"] > 2
    controller = runpy.run_path(str(Path(__file__).parents[2] / "examples/deploy_onnx.py"))["Controller"](file)
    for _ in range(2):
        policy = gru_run.policy()
        for obs in torch.randn(3, policy.observation_size).numpy():
            np.testing.assert_allclose(controller.infer(obs), policy(obs), atol=1e-5)
        controller.reset()


def test_a_users_lstm_is_taught_by_a_gru_and_trains_and_exports(gru_run, train_tiny, tmp_path):
    (module := tmp_path / "my_lstm.py").write_text(LSTM)
    words = f"modules=[{module}]", "network.kind=lstm", f"distill_from={gru_run.folder}", "distill_rounds=1"
    folder = tmp_path / "run"
    assert train_tiny(folder, *words, "iterations=9", "diagnostics.enabled=false") == 0
    assert main(["export", str(folder), "--trust"]) == 0
    own, exported = gaitscope.load_policy(folder, trust=True), gaitscope.load_policy(folder / "policy.onnx")
    obs = torch.randn(2, own.observation_size)
    first, second = own(obs), own(obs)
    torch.testing.assert_close((exported(obs), exported(obs)), (first, second))
    assert own.state_size == 32 and (first - second).abs().max() > 1e-3


def test_a_users_test_that_would_lose_the_state_is_refused_before_training(train_tiny, tmp_path, capsys):
    (module := tmp_path / "my_careless.py").write_text(CARELESS)
    assert train_tiny(tmp_path / "run", f"modules=[{module}]", "task.name=careless", "policy=gru", "amp.weight=0") == 2
    assert "write `env.act(policy)`" in capsys.readouterr().err


def test_a_log_is_replayed_with_its_states_and_a_port_that_drops_them_is_named(gru_run):
    policy, obs = gru_run.policy(), np.random.default_rng(0).normal(size=(200, gru_run.layout.actor.size))
    with torch.no_grad():
        policy.model.mlp.network.head[-1].weight.normal_(generator=torch.Generator().manual_seed(0))
    faithful = np.array([policy(row) for row in obs])[20:]  # the log starts late, and drops a step
    policy.reset()
    forgetful, obs = policy(obs[20:]), obs[20:]
    obs[70] = np.nan
    for actions, kinds in ((faithful, []), (forgetful, ["state"])):
        found = check_actions(Steps(0.02, {"obs": obs, "action": actions}), None, policy, answers(policy, obs))
        assert [each.kind for each in found] == kinds
