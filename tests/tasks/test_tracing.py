"""The native rollout, with the step-wise environment as its oracle."""

from pathlib import Path

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.cli.main import main
from gaitscope.tasks.environment import Env
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.tracing import Records, Runner, Untraceable, check
from gaitscope.tasks.tracing.check import step_both_ways
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.preparing import prepare
from gaitscope.trainer.task_setup import make_setup

GOAL = str(Path(__file__).parents[2] / "examples" / "walk_to_goal.py")
QUICK = {"amp": {"generated": 4, "warm_start": 0}}
OFTEN = {"episode_seconds": 0.2, "randomization": {"push_every": [0.1, 0.2], "push_ramp": 0.1}}
CASES = {
    "flat": QUICK | {"task": OFTEN | {"commands": {"hold": [0.1, 0.2]}, "ramp": 0.2}},
    "from clips": QUICK | {"task": OFTEN | {"commands": {"from_clips": True}, "physics": {"engine": "compiled"}}},
    "terrain": QUICK | {"task": OFTEN | {"terrain": {"kinds": ["stairs"], "levels": 2, "resolution": 0.1}}},
    "getup": {"task": OFTEN | {"name": "getup"}},
    "paper": {"robot": "quadruped", "task": OFTEN | {"name": "paper", "physics": {"engine": "mujoco"}}},
    "impedance": {"amp": {"weight": 0}, "task": OFTEN | {"action": "impedance"}},
    "tracking": {"task": OFTEN | {"name": "tracking"}},
    "a user's": {"modules": [GOAL], "task": OFTEN | {"name": "walk_to_goal"}},
}


def runner_of(steps=4, robots=41, **settings):
    env = gaitscope.make_env(num_envs=robots, threads=1, **settings).env
    return Runner(env, Records.allocate(env, steps))


@pytest.mark.parametrize("case", CASES)
def test_a_native_step_equals_numpys(case, trot_clip):
    settings = CASES[case]
    if case == "tracking":
        settings = {"task": settings["task"] | {"clip": str(trot_clip)}}
    runner, rng = runner_of(**settings), np.random.default_rng(0)
    env, ended, wrong = runner.env, 0, 0
    if env.curriculum:
        env.curriculum.level[:] = 1
        env.start_staggered()
    for _ in range(12):
        actions = rng.normal(0, 0.5, (41, 12)).astype(np.float32)
        actions[:3], actions[3, 0] = 10, np.nan  # these fall, and this one counts as diverged
        differ = [
            name
            for name, (native, numpy) in step_both_ways(runner, actions).items()
            for own, right in zip(native, numpy, strict=True)
            if not np.allclose(own, right, rtol=1e-3, atol=1e-3)
        ]
        wrong, ended = wrong + bool(differ), ended + runner.records.timed_out[0].sum()
    assert wrong <= 1 and ended > 30, differ  # rounding may put one foot on the other side of a threshold


@pytest.mark.parametrize("case", ["flat", "terrain", "a user's"])
def test_a_restarted_robot_is_what_its_observation_and_its_engine_say(case):
    runner = runner_of(steps=1, **CASES[case])
    env, state = runner.env, runner.env.state
    if env.curriculum:
        env.curriculum.level[:] = 1
        env.start_staggered()
    env.episode_end[:], before = 1, env.gain_factor.astype(np.float32)
    env.episode_end[::5] = 9
    runner.run(None)
    fresh = runner.records.done[0, :, 0]
    assert fresh[-2] and fresh.sum() >= 32 and (state.steps == ~fresh).all()
    np.testing.assert_allclose(env.critic_obs, env.critic_observer.read(state), atol=1e-4)
    assert ((env.gain_factor != before).any(axis=1) == fresh).all() and len(np.unique(env.gain_factor[:, 0])) > 25
    gains = np.r_[env.engine.compiled.get_state()["compiled"]["kp"], env.engine.pool.control.kp]
    np.testing.assert_allclose(gains, env.robot.kp * env.gain_factor, rtol=1e-5)
    assert np.abs(state.foot_height[fresh].min(axis=1)).max() < 0.06
    places = env.curriculum.origins(slice(None)) if env.curriculum else 0
    assert np.abs(state.qpos[:, :2] - places)[fresh].max() <= 0.2001
    frames = env.obs[:, env.observer.columns()["joint_pos"]]
    assert ((frames[:, 0] == frames[:, -1]).all(axis=1) == fresh).all()


def test_native_tracking_starts_where_episodes_have_failed(trot_clip):
    runner = runner_of(steps=1, robots=64, task={"name": "tracking", "clip": str(trot_clip)})
    env, task, ids = runner.env, runner.env.task, np.arange(64)
    qpos, qvel = task.start_at(ids, np.full(64, 55))
    qpos[:10, 2] += 1  # these have lost the clip
    env.reset(ids, qpos, qvel)
    task.begin(ids)
    task.failures[:], env.episode_end[:] = 0, 999
    runner.run(None)
    assert task.failures.tolist() == [0, 10]
    for failures, low, high in (([1e4, 0], 0.8, 1), ([0, 1e4], 0.5, 0.8)):
        task.failures[:], env.episode_end[:] = failures, 1
        runner.run(None)
        assert low < (task.first < 50).mean() <= high


def test_a_robot_on_the_pool_is_restarted_and_pushed_too():
    runner = runner_of(steps=1, **CASES["flat"])
    env, before = runner.env, runner.env.gain_factor[-1].astype(np.float32)
    env.episode_end[-1] = 1
    runner.run(None)
    assert env.state.steps[-1] == 0 and (env.gain_factor[-1] != before).all()
    np.testing.assert_allclose(env.engine.pool.control.kp[0], env.robot.kp * env.gain_factor[-1], rtol=1e-5)
    env.push_at[-1], env.episode_end[-1], env.age[...] = 0, 9, 1
    native, numpy = step_both_ways(runner, np.zeros((41, 12), np.float32))["qvel"]
    assert env.push_at[-1] > 0 and native[-1] == pytest.approx(numpy[-1], abs=1e-3)


def test_many_steps_in_one_call_equal_numpys():
    task = {"reference_starts": 0, "randomization": {"enabled": False}, "commands": {"hold": [9, 9]}}
    runner = runner_of(steps=5, **QUICK, task=task)
    env, records = runner.env, runner.records
    env.episode_end[:], records.actions[:] = 99, np.random.default_rng(0).normal(0, 0.2, records.actions.shape)
    saved = env.get_state()
    runner.run(None)
    means = env.rewards.take_means()
    env.set_state(saved)
    for index, actions in enumerate(records.actions):
        np.testing.assert_allclose(records.actor_obs[index], env.obs, atol=2e-3)
        assert (records.contact[index] == env.state.contact).all() and (records.length[index] == index + 1).all()
        np.testing.assert_allclose(records.reward[index, :, 0], env.step(actions).reward, atol=2e-3)
    assert means[0] == pytest.approx(env.rewards.take_means()[0], abs=1e-4)


def test_the_random_numbers_are_uniform_and_unrelated():
    runner, noise = runner_of(steps=1, robots=256, **QUICK), []
    for _ in range(8):
        runner.run(None)
        noise.append(np.hstack(runner.drawn))
    values = np.array(noise, float) - 0.5
    assert np.histogram(values, 10, (-0.5, 0.5))[0] / values.size == pytest.approx([0.1] * 10, abs=0.005)
    for axis in range(3):
        assert abs((values * np.roll(values, 1, axis)).mean()) * 12 < 0.015


def counting():
    calls = []
    return lambda s: s.height * len(calls.append(0) or calls)


UNTRACEABLE = {
    "mixes the values of several robots": lambda s: s.height - s.height.mean(),
    "branches on a robot's value": lambda s: s.height * len(np.flatnonzero(s.moving)),
    "np.cbrt has no rule": lambda s: np.cbrt(s.height),
    "`calls` may change": counting(),
    "the reward 'mine' gives other values": lambda s: s.height * np.arange(len(s.height)),
}


@pytest.mark.parametrize("reason", UNTRACEABLE)
def test_a_term_that_cannot_be_traced_is_found(reason, monkeypatch):
    monkeypatch.setitem(REWARDS, "mine", UNTRACEABLE[reason])
    with pytest.raises(Untraceable, match=reason):
        check(runner_of(robots=8, amp={"weight": 0}, task={"rewards": {"mine": 1}}))


def test_a_start_that_depends_on_the_past_is_found(monkeypatch):
    def begin(task, ids):
        task.command_end[ids] += 50

    monkeypatch.setattr("gaitscope.tasks.velocity.task.Velocity.begin", begin)
    with pytest.raises(Untraceable, match="`command_end` depends on the past"):
        runner_of(robots=8, amp={"weight": 0})


class Widening(gaitscope.Stateful):
    def __init__(self, s):
        self.level = np.zeros(1)

    def reset(self, s, ids):
        if (s.steps > 500).any():
            self.level[0] += 1

    def __call__(self, s):
        return s.height * float(self.level[0])


def test_a_curriculum_that_would_move_only_later_is_found(monkeypatch):
    monkeypatch.setitem(REWARDS, "mine", Widening)
    with pytest.raises(Untraceable, match="Widening's `level` may change"):
        runner_of(robots=8, amp={"weight": 0}, task={"rewards": {"mine": 1}})


def test_such_a_term_trains_step_by_step_and_one_line_says_why(tmp_path, train_tiny, capsys):
    code = "import gaitscope, numpy as np\n@gaitscope.reward\ndef tall(s):\n    return np.cbrt(s.height)\n"
    (module := tmp_path / "mine.py").write_text(code)
    words = f"modules={module}", "task.rewards.tall=1", "iterations=1"
    assert train_tiny(tmp_path / "a", *words) == 0
    assert "tall (mine.py, line 4) cannot be traced: np.cbrt has no rule" in capsys.readouterr().err
    assert train_tiny(tmp_path / "b", *words, "ppo.rollout=native") == 2


def test_a_term_that_reads_a_file_is_not_left_frozen(tmp_path, monkeypatch, capsys):
    (file := tmp_path / "bonus").write_text("1")
    monkeypatch.setitem(REWARDS, "mine", lambda s: np.zeros_like(s.height) + float(file.read_text()))
    settings = {"num_envs": 8, "threads": 1, "ppo": {"steps": 2}, "amp": {"weight": 0}}
    config, robot, clips = prepare(settings | {"task": {"rewards": {"mine": 1}}})
    ppo = Learner(config, Env.for_training(make_setup(config, robot, clips), 8)).ppo
    ppo.iteration = 10
    assert ppo.collect()["reward/mine"] == 1 and ppo.native
    file.write_text("2")
    assert ppo.collect()["reward/mine"] == 2 and "the reward 'mine' gives other values" in capsys.readouterr().err


def test_training_gives_the_same_bits_on_any_threads_and_after_resuming(tmp_path):
    words = ["train", "num_envs=100", "ppo.steps=8", "ppo.rollout=native", "amp.generated=4", "amp.warm_start=0"]
    words += ["task.episode_seconds=0.3", "evaluate=false", "diagnostics.enabled=false"]
    assert main([*words, "iterations=3", "threads=1", "ppo.anneal=0", f"run_dir={tmp_path}/a"]) == 0
    assert main([*words, "iterations=1", "threads=3", "ppo.anneal=0", f"run_dir={tmp_path}/b"]) == 0
    assert main(["train", "--resume", f"{tmp_path}/b", "iterations=3", "threads=2"]) == 0
    first, second = (gaitscope.load_run(tmp_path / name).actor().state_dict() for name in "ab")
    assert all(torch.equal(first[key], second[key]) for key in first)


def test_the_forces_on_feet_and_links_carry_a_lying_robot_and_can_be_traced(monkeypatch):
    def carried(s):
        return (s.foot_force[..., 2].sum(axis=1) + s.body_force[..., 2].sum(axis=1)) / (9.81 * s.robot.mass)

    monkeypatch.setitem(REWARDS, "carried", carried)
    task = {"name": "getup", "contact_bodies": ["*"], "rewards": {"carried": 1}, "randomization": {"enabled": False}}
    runner = runner_of(steps=50, robots=16, task=task | {"upright_starts": 0})
    check(runner)
    env, state = runner.env, runner.env.state
    env.episode_end[:], runner.records.actions[:] = 999, 0
    for _ in range(3):
        runner.run(None)
    assert np.median(runner.last_terms[-1]) / 50 == pytest.approx(1, abs=0.03)
    trunk = state.body_force[:, state.contact_bodies.index(env.robot.base)].any(axis=1)
    assert trunk.any() and (trunk == state.trunk_contact).all()
    with pytest.raises(gaitscope.InputError, match=r"collisions=ground"):
        runner_of(amp={"weight": 0}, task={"contact_bodies": ["*"]})
