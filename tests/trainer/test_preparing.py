"""Recipes, and how they are fitted to a robot."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from gaitscope.core.errors import InputError
from gaitscope.robots import load_robot
from gaitscope.tasks.velocity import recipes
from gaitscope.trainer import preparing


def test_a_cap_on_damping_reaches_the_physics_and_the_stored_robot_and_is_said(train_tiny, tmp_path, capsys):
    (tmp_path / "sticky.yaml").write_text("model: quadruped\ndamping: {'*': 0.1, '*_calf_joint': 2}\n")
    assert train_tiny(tmp_path / "run", f"robot={tmp_path}/sticky.yaml", "max_damping=0.2", "iterations=1") == 0
    assert "capped at 0.2" in capsys.readouterr().err
    model = load_robot(tmp_path / "run" / "robot" / "robot.yaml").model
    (data := mujoco.MjData(model)).qvel[6:] = 1
    mujoco.mj_forward(model, data)
    assert data.qfrc_passive[6:] == pytest.approx(np.tile([-0.1, -0.1, -0.2], 4))


def test_a_teacher_that_is_worse_than_standing_still_is_dropped_unless_the_user_asks_for_it(monkeypatch, capsys):
    assert preparing.prepare({})[0].amp.warm_start > 0
    monkeypatch.setattr(recipes, "try_teacher", lambda _: (1.5, 0))
    config = preparing.prepare({})[0]
    assert config.amp.warm_start == 0 and config.ppo.noise > 1 and "random weights" in capsys.readouterr().err
    assert preparing.prepare({"amp": {"warm_start": 3}})[0].amp.warm_start == 3


def test_an_axis_without_joints_is_named_and_never_commanded(tmp_path, capsys):
    spec = load_robot("quadruped").spec.copy()
    for part in [*spec.actuators, *spec.keys, *(joint for joint in spec.joints if "hip" in joint.name)]:
        spec.delete(part)
    (file := tmp_path / "planar.xml").write_text(spec.to_xml())
    commands = preparing.prepare({"robot": str(file)})[0].task.commands
    assert (tuple(commands.sideways), tuple(commands.yaw)) == ((0, 0), (0, 0)) and commands.forward[1] > 0
    assert "no joints to move sideways or yaw" in capsys.readouterr().err


def test_stuttering_feet_cost_more_unless_the_user_says_otherwise(monkeypatch, capsys):
    assert "stutter" not in preparing.prepare({})[0].task.rewards
    monkeypatch.setattr(recipes, "try_teacher", lambda _: (0.5, 0.5))
    config = preparing.prepare({"ppo": {"noise": 0.7}})[0]
    assert config.task.rewards["stutter"] < 0 and config.ppo.noise == 0.7 and "bounce" in capsys.readouterr().err


def test_a_small_biped_steps_quicker_unless_the_user_says_otherwise(monkeypatch):
    monkeypatch.setattr(recipes, "try_teacher", lambda _: (0.5, 0))
    settings = {"robot": str(Path(__file__).parents[1] / "robots" / "cases" / "servo_biped.xml")}
    config, robot, _ = preparing.prepare(settings)
    assert config.task.stride.period < 0.8 / robot.stride_frequency and config.task.rewards["gait_height"] < -5
    assert preparing.prepare(settings | {"task": {"stride": {"period": 0.5}}})[0].task.stride.period == 0.5
    assert preparing.prepare({"robot": "humanoid"})[0].task.stride.period is None


def test_a_warm_started_quadruped_on_a_floor_trots_quicker_unless_the_user_says_otherwise():
    config, robot, _ = preparing.prepare({"task": {"rewards": {"track_yaw": 0.25}}})
    assert config.task.stride.period < 0.9 / robot.stride_frequency and config.task.randomization.push_speed > 2
    assert config.task.rewards["track_yaw"] == 0.25
    for settings in ({"amp": {"warm_start": 0}}, {"task": {"terrain": {"kinds": ["rough"]}}}):
        assert preparing.prepare(settings)[0].task.stride.period is None


def test_a_stated_recipe_takes_the_place_of_the_chosen_one():
    default, cold = (preparing.configure(settings)[0] for settings in ({}, {"amp": {"warm_start": 0}}))
    assert (default.recipe, cold.recipe) == ("quadruped", "velocity_no_warm_start")
    assert preparing.configure({"recipe": cold.recipe})[0] == cold
    assert (cold.iterations, cold.num_envs, cold.ppo.steps) == (default.iterations, default.num_envs, default.ppo.steps)
    with pytest.raises(InputError, match="did you mean 'quadruped'"):
        preparing.configure({"recipe": "quadraped"})


def test_a_formula_takes_the_robots_facts_and_runs_no_code():
    config, robot, _ = preparing.configure({"task": {"fall_penalty": "${formula:'mass / legs'}"}})
    assert config.task.fall_penalty == pytest.approx(mujoco.mj_getTotalmass(robot.model) / 4, abs=1e-3)
    with pytest.raises(InputError, match=r"'task.fall_penalty' cannot be interpolated"):
        preparing.configure({"task": {"fall_penalty": """${formula:'__import__("os").getpid()'}"""}})


def test_delays_are_drawn_around_the_robots_own(tmp_path):
    (file := tmp_path / "late.yaml").write_text("model: quadruped\ndelay: 0.05\nuncertainty: {delay: 0.03}\n")
    assert preparing.configure({"robot": str(file)})[0].task.randomization.delay == pytest.approx((0.02, 0.08))
