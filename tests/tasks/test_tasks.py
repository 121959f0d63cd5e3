"""What every task must do, for the built-in ones and for the example of a user's."""

import json
from pathlib import Path

import numpy as np
import pytest

import gaitscope
from gaitscope.cli.main import main

GOAL = str(Path(__file__).parents[2] / "examples" / "walk_to_goal.py")
TASKS = {"velocity": {"amp": {"generated": 4}}, "walk_to_goal": {"modules": [GOAL]}, "tracking": {}, "getup": {}}


@pytest.fixture(params=TASKS)
def make(request, trot_clip):
    def env(count=6, **task):
        task = {"name": request.param, "episode_seconds": 0.2} | task
        task |= {"clip": str(trot_clip)} if request.param == "tracking" else {}
        return gaitscope.make_env(num_envs=count, threads=1, task=task, **TASKS[request.param]).env

    return env


def steps(env, count, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        step = env.step(rng.normal(0, 1, (env.num_envs, env.actions.size)).astype(np.float32))
        rows.append(np.c_[env.obs, env.critic_obs, step.reward, step.done])
    return np.array(rows)


def test_a_saved_environment_goes_on_exactly_in_another(make):
    env, other = make(), make()
    steps(env, 13)
    other.set_state(env.get_state())
    expected = steps(env, 25, seed=1)
    assert np.isfinite(expected).all() and expected[..., -1].sum() >= 12
    np.testing.assert_array_equal(steps(other, 25, seed=1), expected)


def test_a_policy_that_does_nothing_useful_fails_the_tasks_own_test(make):
    env = make(1, episode_seconds=1)
    action = 10 * (env.settings.name == "tracking")  # there, 0 plays the clip's joint angles
    result = env.task.test(lambda obs: np.full((len(obs), 12), action, np.float32), env.setup)
    assert result["failures"] and result["failures"][0] in env.task.describe(result)


def test_the_probe_moves_alike_at_every_call(make):
    env = make(2, randomization={"enabled": False})
    first, second = (env.task.probe(lambda obs: np.tanh(obs[:, :12]), 0.3).qpos for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_goal_is_reached_by_standing_on_it():
    env = gaitscope.make_env(
        num_envs=1, modules=[GOAL], task={"name": "walk_to_goal", "distance": [0, 0.1], "episode_seconds": 1}
    ).env
    assert env.task.test(lambda obs: np.zeros((len(obs), 12), np.float32), env.setup)["success_rate"] == 1


def test_a_users_task_trains_resumes_evaluates_and_exports(tmp_path, run_outcome, differences, capsys):
    words = ["train", f"modules={GOAL}", "task.name=walk_to_goal", "task.radius=0.3", "task.episode_seconds=0.3"]
    words += ["num_envs=8", "ppo.steps=8", "diagnostics.pictures_every=0", "evaluate=false", "ppo.anneal=0"]
    assert main([*words, "iterations=3", f"run_dir={tmp_path}/a"]) == 0
    assert main([*words, "iterations=1", f"run_dir={tmp_path}/b"]) == 0
    assert gaitscope.Run.open(tmp_path / "b").config.task.radius == 0.3
    assert main(["eval", f"{tmp_path}/b"]) == 2 and "--trust" in capsys.readouterr().err
    assert main(["train", "--resume", f"{tmp_path}/b", "iterations=3", "--trust"]) == 0
    assert not differences(run_outcome(tmp_path / "a"), run_outcome(tmp_path / "b"))
    capsys.readouterr()
    assert main(["eval", f"{tmp_path}/b", "--trust", "--json"]) == 0
    assert 0 <= json.loads(capsys.readouterr().out)["success_rate"] < 0.5
    assert main(["export", f"{tmp_path}/b", "--trust"]) == 0
    (command, *_) = gaitscope.load_policy(tmp_path / "b" / "policy.onnx").description["observations"]
    assert "way to the goal" in command["meaning"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("task.radius=0", "'task.radius' must be between"),
        ("task.episode_seconds=-1", "'task.episode_seconds' must be between"),
        ("task.radios=1", "did you mean 'task.radius'"),
        ("amp.weight=0.5", "has no clips of its own; give amp.clips"),
        ("task.name=walk_to_gaol", "did you mean 'walk_to_goal'"),
    ],
)
def test_a_users_settings_are_checked_like_ours(word, message, capsys):
    name = [] if word.startswith("task.name") else ["task.name=walk_to_goal"]
    assert main(["train", f"modules={GOAL}", *name, word]) == 2
    assert message in capsys.readouterr().err
