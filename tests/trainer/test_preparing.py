"""Recipes, and how they are fitted to a robot."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from gaitscope.core.errors import InputError
from gaitscope.robots import load_robot
from gaitscope.trainer import preparing


def test_a_cap_on_damping_reaches_the_physics_and_the_stored_robot_and_is_said(train_tiny, tmp_path, capsys):
    (tmp_path / "sticky.yaml").write_text("model: quadruped\ndamping: {'*': 0.1, '*_calf_joint': 2}\n")
    assert train_tiny(tmp_path / "run", f"robot={tmp_path}/sticky.yaml", "max_damping=0.2", "iterations=1") == 0
    assert "capped at 0.2" in capsys.readouterr().err
    model = load_robot(tmp_path / "run" / "robot" / "robot.yaml").model
    (data := mujoco.MjData(model)).qvel[6:] = 1
    mujoco.mj_forward(model, data)
    assert data.qfrc_passive[6:] == pytest.approx(np.tile([-0.1, -0.1, -0.2], 4))


def test_an_axis_without_joints_is_named_and_never_commanded(tmp_path, capsys):
    spec = load_robot("quadruped").spec.copy()
    for part in [*spec.actuators, *spec.keys, *(joint for joint in spec.joints if "hip" in joint.name)]:
        spec.delete(part)
    (file := tmp_path / "planar.xml").write_text(spec.to_xml())
    commands = preparing.prepare({"robot": str(file)})[0].task.commands
    assert (tuple(commands.sideways), tuple(commands.yaw)) == ((0, 0), (0, 0)) and commands.forward[1] > 0
    assert "no joints to move sideways or yaw" in capsys.readouterr().err


def test_height_and_terrain_pick_no_other_recipe():
    def weights(**settings):
        config = preparing.configure(settings)[0]
        ppo = vars(config.ppo) | {"noise": None}  # which is in the robot's own units
        return config.recipe, config.task.rewards, config.task.fall_penalty, config.amp.weight, ppo

    small = str(Path(__file__).parents[1] / "robots" / "cases" / "servo_biped.xml")
    formulas = {"gait_contact", "low_step", "landing", "progress", "closing_feet"}  # of the robot's build
    short, tall = weights(robot=small), weights(robot="humanoid")
    assert {name for name in tall[1] if short[1][name] != tall[1][name]} <= formulas
    assert (short[0], *short[2:]) == (tall[0], *tall[2:]) != (weights()[0], *weights()[2:])
    assert weights(task={"terrain": {"kinds": ["rough"]}}) == weights()
    assert weights(task={"rewards": {"track_yaw": 0.25}})[1] == weights()[1] | {"track_yaw": 0.25}


def test_feet_that_touch_cost_the_same_however_wide_they_are(tmp_path):
    spec = (robot := load_robot("humanoid")).spec.copy()
    for names in robot.foot_geoms:
        for name in names:
            spec.geom(name).fromto[[1, 4]] *= 0.09 / 0.025  # each sole's two bars move 6.5 cm outward
    (tmp_path / "wide.xml").write_text(spec.to_xml())
    weight = preparing.configure({"robot": str(tmp_path / "wide.xml")})[0].task.rewards["closing_feet"]
    assert weight * (0.167 - 0.13) == pytest.approx(-8 * 0.167, rel=0.02)  # the gap was 0.167 m


def test_a_stated_recipe_takes_the_place_of_the_chosen_one():
    default, cold = (preparing.configure(settings)[0] for settings in ({}, {"amp": {"warm_start": 0}}))
    assert (default.recipe, cold.recipe) == ("velocity", "velocity_no_warm_start")
    assert preparing.configure({"recipe": cold.recipe})[0] == cold
    assert (cold.iterations, cold.num_envs, cold.ppo.steps) == (default.iterations, default.num_envs, default.ppo.steps)
    with pytest.raises(InputError, match="did you mean 'velocity'"):
        preparing.configure({"recipe": "velocty"})


def test_a_formula_takes_the_robots_facts_and_runs_no_code():
    config, robot, _ = preparing.configure({"task": {"fall_penalty": "${formula:'mass / legs'}"}})
    assert config.task.fall_penalty == pytest.approx(mujoco.mj_getTotalmass(robot.model) / 4, abs=1e-3)
    with pytest.raises(InputError, match=r"'task.fall_penalty' cannot be interpolated"):
        preparing.configure({"task": {"fall_penalty": """${formula:'__import__("os").getpid()'}"""}})


def test_delays_are_drawn_around_the_robots_own(tmp_path):
    (file := tmp_path / "late.yaml").write_text("model: quadruped\ndelay: 0.05\nuncertainty: {delay: 0.03}\n")
    assert preparing.configure({"robot": str(file)})[0].task.randomization.delay == pytest.approx((0.02, 0.08))
