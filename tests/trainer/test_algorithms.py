"""That each `Algorithm` learns."""

import copy

import numpy as np
import pytest

import gaitscope
from gaitscope.tasks.environment import Env
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.velocity.teacher import ClipTeacher
from gaitscope.trainer.algorithms.imitation import Imitation
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.machine import settle_automatic
from gaitscope.trainer.preparing import prepare
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.task_setup import make_setup


def make():
    amp = {"generated": 4, "warm_start": 0, "replay": 8, "batch": 8}
    config, robot, clips = prepare({"num_envs": 16, "threads": 1, "ppo": {"steps": 6}, "amp": amp})
    return Learner(settle_automatic(config), Env.for_training(make_setup(config, robot, clips), 16)).ppo


def iterate(algorithm):
    scalars = algorithm.collect() | algorithm.update()
    assert scalars and np.isfinite(list(scalars.values())).all()
    return {tag: value for tag, value in scalars.items() if not tag.startswith(("amp/", "loss/discriminator"))}


def test_ppo_goes_on_from_what_it_saved(differences):
    first, second = make(), make()
    iterate(first)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    second.env.set_state(first.env.get_state())
    assert second.iteration == 1 and iterate(second) == iterate(first)
    assert not differences(*(each.state_dict() | {"amp": None} for each in (first, second)))


def test_imitation_comes_near_its_teacher():
    plain = {"randomization": {"enabled": False}}  # the teacher knows what is drawn, and its pupil cannot
    config, robot, clips = prepare({"num_envs": 64, "threads": 1, "amp": {"generated": 4}, "task": plain})
    env = Env.for_training(make_setup(config, robot, clips), 64)
    imitation = Imitation(env, Learner(settle_automatic(config), env).ppo, ClipTeacher(env), 16)
    errors = [iterate(imitation)["imitation/action_error"] for _ in range(16)]
    assert min(errors[-4:]) < 0.5 * errors[0]  # by then the pupil drives alone


def test_ppo_learns_from_random_weights(tmp_path, monkeypatch):
    """No clips and no warm start: only PPO can teach a robot to stand as low as a reward asks."""
    monkeypatch.setitem(REWARDS, "crouch", lambda s: np.exp(-(((s.height / s.robot.height - 0.7) / 0.15) ** 2)))
    rewards = dict.fromkeys(prepare({"amp": {"weight": 0}})[0].task.rewards, 0) | {"crouch": 1}
    task = {"rewards": rewards, "clock": False, "randomization": {"enabled": False}}
    settings = {
        "num_envs": 64,
        "iterations": 40,
        "ppo": {"steps": 16, "epochs": 4, "noise": 0.35},
        "amp": {"weight": 0},
    }
    run = gaitscope.train(
        run_dir=tmp_path / "run", evaluate=False, diagnostics={"enabled": False}, task=task, **settings
    )
    curve = list(read_scalars(run.folder)["reward/crouch"].values())
    assert curve[0] < 0.5 and curve[-1] > 0.75
    heights = []
    for checkpoint in (0, None):
        env, policy = run.make_env(num_envs=1), run.policy(checkpoint)
        for _ in range(40):
            env.step(policy(env.get_observations()["actor"]))
        heights.append(env.env.state.height[0] / run.robot.height)
    assert heights[0] > 0.84 and heights[1] == pytest.approx(0.7, abs=0.07)


def test_a_bipeds_teacher_stops_it_by_stepping_with_the_clock_off():
    config, robot, _ = prepare({"robot": "humanoid", "amp": {"warm_start": 1, "generated": 8}, "threads": 1})
    with Env.for_training(make_setup(config, robot, []), 32, 0) as env:
        teacher, stopping = ClipTeacher(env), np.zeros(32, bool)
        stepped, stood = stopping.copy(), stopping.copy()
        for _ in range(150):
            was_moving = env.state.moving > 0
            teacher.prepare()
            env.advance(teacher.actions())
            stopping = (stopping | was_moving) & (env.state.moving == 0) & (env.state.steps > 1)
            stepped |= stopping & (env.state.foot_height.max(axis=1) > 0.05) & ~was_moving
            stood |= stopping & stepped & ~env.task.command.any(axis=1) & env.state.contact.all(axis=1)
            teacher.follow_up()
    assert stepped.sum() >= 8 and stood.sum() >= 4
