"""`import gaitscope`, as docs/extending.md describes it."""

import dataclasses
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.cli.main import main
from gaitscope.tasks.engines import pool

TINY = {"iterations": 1, "num_envs": 8, "evaluate": False, "amp": {"warm_start": 1, "generated": 4}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return gaitscope.train(run_dir=tmp_path_factory.mktemp("api") / "run", diagnostics={"enabled": False}, **TINY)


def test_the_import_loads_nothing_heavy(run_python):
    code = "import sys, gaitscope; gaitscope.InputError; assert not {'torch', 'mujoco', 'numpy'} & sys.modules.keys()"
    result = run_python("-c", code)
    assert result.returncode == 0, result.stderr
    assert all(getattr(gaitscope, name) for name in gaitscope.__all__)


def test_training_gives_torch_its_threads_back(tmp_path):
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        run = gaitscope.train(run_dir=tmp_path / "run", diagnostics={"pictures_every": 0}, **TINY)
        run.policy()(np.zeros(131))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_mistake_is_an_input_error():
    with pytest.raises(gaitscope.InputError, match="did you mean 'num_envs'"):
        gaitscope.make_env(num_env=4)


def test_a_runs_settings_are_frozen(run):
    config = gaitscope.load_run(run.folder).config
    changes = [
        lambda: setattr(config, "seed", 1),
        lambda: setattr(config.task.physics, "substeps", 9),
        lambda: config.task.rewards.update(upright=1),
        lambda: config.network.hidden.append(1),
    ]
    for change in changes:
        with pytest.raises(dataclasses.FrozenInstanceError):
            change()
    assert dataclasses.replace(config, seed=1).seed == 1


def test_evaluate_gives_what_the_command_prints(run, capsys):
    assert main(["eval", str(run.folder), "--json"]) == 0
    assert run.evaluate() == json.loads(capsys.readouterr().out)


@pytest.fixture(params=["checkpoint", "export"])
def policy(request, run, monkeypatch):
    if request.param == "export":
        pytest.importorskip("onnxruntime")
        assert main(["export", str(run.folder)]) == 0
    monkeypatch.setattr(pool, "BatchEnvPool", None)  # loading builds no simulator
    monkeypatch.setattr(gaitscope.Run, "robot", None)  # nor a robot
    return gaitscope.load_policy(run.folder / "policy.onnx" if request.param == "export" else run.folder)


def test_a_policy_answers_in_kind(policy, run):
    obs = np.random.default_rng(0).normal(0, 0.3, (5, 131))
    expected = run.actor().mean(torch.from_numpy(obs).float()).detach()
    assert policy(obs).dtype == np.float32 and np.abs(policy(obs) - expected.numpy()).max() < 1e-5
    torch.testing.assert_close(policy(torch.from_numpy(obs)), expected)
    np.testing.assert_allclose(policy(obs[0]), expected[0], atol=1e-5)
    with pytest.raises(ValueError, match="takes 131 observations"):
        policy(obs[:, 2:])


def test_environments_have_the_clock_that_the_policy_needs(run):
    stored, fresh = run.make_env(num_envs=4), gaitscope.make_env(num_envs=4, amp=TINY["amp"])
    for _ in range(3):
        actions = run.policy()(stored.get_observations()["actor"])
        (obs, reward, *_), (same, same_reward, *_) = stored.step(actions), fresh.step(actions)
    assert obs["actor"].shape == (4, 131) and (obs == same).all() and torch.equal(reward, same_reward)


def test_a_stock_rsl_rl_runner_trains_the_environment(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "rsl_rl_runner.py"))
    example["main"](["--iterations=2", "--envs=8", f"--log={tmp_path}"])
    first, last = (torch.load(tmp_path / f"model_{i}.pt", weights_only=True)["actor_state_dict"] for i in (0, 1))
    assert all(last[key].isfinite().all() for key in last) and not torch.equal(
        first["mlp.0.weight"], last["mlp.0.weight"]
    )


@pytest.fixture
def gym():
    pytest.importorskip("gymnasium")
    task = {"episode_seconds": 0.06, "randomization": {"noise": 0}, "terrain": {"kinds": ["rough"], "levels": 2}}
    return gaitscope.make_gym(num_envs=3, amp={"generated": 4}, task=task)


def test_gym_resets_on_the_step_after_an_end(gym):
    from gymnasium.wrappers.vector import RecordEpisodeStatistics

    counted, action = RecordEpisodeStatistics(gym), np.full((3, 12), 0.4, np.float32)
    obs, info = counted.reset(seed=0)
    assert obs in gym.observation_space and action in gym.action_space and info == {}
    last_action = gym.env.observer.columns()["last_action"][0]
    for step in range(1, 9):
        obs, reward, terminated, truncated, info = counted.step(action)
        assert not terminated.any() and (truncated == (step % 4 == 3)).all()
        np.testing.assert_allclose(obs[:, last_action], 0.1 * (step % 4 > 0))
        assert step % 4 or not reward.any()
        assert step % 4 != 3 or info["episode"]["l"].tolist() == [3, 3, 3]


def test_gym_repeats_under_a_seed_and_goes_on_without_one(gym):
    def episode(seed):
        action = np.full((3, 12), 0.4, np.float32)
        return np.array([gym.reset(seed=seed)[0], *(gym.step(action)[0] for _ in range(6))])

    first, following = episode(7), episode(None)
    assert not np.array_equal(first, following) and not np.array_equal(first, episode(8))
    np.testing.assert_array_equal(episode(7), first)
    np.testing.assert_array_equal(episode(None), following)
