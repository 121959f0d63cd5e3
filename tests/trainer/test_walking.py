import json
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitscope.cli.main import main
from gaitscope.robots import load_robot
from gaitscope.tasks.misses import missed
from gaitscope.tasks.rollout import Trajectory
from gaitscope.tasks.setup import Setup
from gaitscope.tasks.velocity import TaskConfig, Velocity, road_test
from gaitscope.tasks.velocity.config import CommandConfig
from gaitscope.tasks.velocity.walk_test import foot_phases, jitter_commands, judge, walk_commands, walk_ranges
from gaitscope.trainer.store.events import read_scalars

ROBOT = load_robot("quadruped")


def setup_of(robot=ROBOT, **commands):
    return Setup(robot, TaskConfig(commands=CommandConfig(**commands)), task=Velocity)


def perfect_trot(period=20, lift=0.05, **commands):
    """Ten seconds of 64 robots that track exactly."""
    command = np.tile(walk_commands(setup_of(**commands), 64, 0), (500, 1, 1))
    down = (np.arange(500)[:, None] + np.array([0, 1, 1, 0]) * period // 2) % period < 0.6 * period
    contact, nothing = np.tile(down[:, None], (1, 64, 1)), np.zeros((500, 64, 0))
    fallen = np.zeros((500, 64), bool)
    return Trajectory(
        0.02, command, nothing, nothing, nothing, command.copy(), nothing, contact, lift * ~contact, fallen
    )


def test_a_planted_trot_gives_its_planted_figures():
    run = perfect_trot()
    run.velocity[:50] += 5  # the first second does not count
    run.velocity[50:] += [0.03, 0.04, 0.1]
    run.fallen[-1, :3] = True
    result = judge(run, ROBOT)
    assert result["walks"] and result["fall_rate"] == 3 / 64
    assert [result["velocity_rmse"], result["yaw_rate_rmse"]] == pytest.approx([0.05, 0.1])
    assert result["duty_factor"] == pytest.approx([0.6] * 4, abs=0.01)
    assert result["swing_seconds"] == pytest.approx([0.16] * 4)
    assert foot_phases(run.contact) == [0, 0.5, 0.5, 0]


def test_standing_still_scores_about_two_thirds():
    run = perfect_trot()
    run.velocity[:] = 0
    assert judge(run, ROBOT)["velocity_rmse"] == pytest.approx(0.65, abs=0.05)


def test_each_condition_fails_by_itself():
    unturning, fallen, limping, swaying = (perfect_trot() for _ in range(4))
    unturning.velocity[..., 2] *= 0.4
    fallen.fallen[-1, :4] = True
    limping.contact[..., 2] = (np.arange(500) % 100 < 90)[:, None]
    swaying.velocity[..., 1] += 0.4 * np.sin(2 * np.pi * np.arange(500) / 25)[:, None]
    cases = {"yaw error": unturning, "fell": fallen, "RL is down": limping, "velocity RMSE": swaying}
    cases |= {"swings for": perfect_trot(period=10), "clears": perfect_trot(lift=0.015)}
    for cause, run in cases.items():
        result = judge(run, ROBOT)
        assert not result["walks"] and cause in result["failures"][0]
        assert cause == "RL is down" or all(cause in failure for failure in result["failures"])


def test_a_small_robot_has_smaller_lengths_speeds_and_times():
    small = replace(ROBOT, height=0.0625)  # a quarter of 0.25 m, so speeds and times are halved
    assert walk_commands(setup_of(small), 64, 0) == pytest.approx(walk_commands(setup_of(), 64, 0) * [0.5, 0.5, 1])
    run = perfect_trot(period=8, lift=0.006)  # swings of 0.06 s
    run.velocity[:25] += 5
    result = judge(run, small)
    assert result["walks"] and result["scale"] == 0.25 and not judge(run, ROBOT)["walks"]
    assert "under 0.5" in judge(perfect_trot(lift=0.004), small)["failures"][0]
    run.velocity[..., 0] += 0.13
    assert judge(run, small)["failures"] == ["velocity RMSE is 0.130 m/s, above 0.125"]


def test_an_axis_without_joints_is_commanded_zero_and_left_out():
    stiff = replace(ROBOT)
    vars(stiff)["free_axes"] = (True, False, True)
    assert walk_commands(setup_of(stiff), 64, 0) == pytest.approx(walk_commands(setup_of(), 64, 0) * [1, 0, 1])
    run = perfect_trot()
    run.command[..., 1], run.velocity[..., 1] = 0, 0.4
    result = judge(run, stiff)
    assert result["walks"] and result["left_out_axes"] == ["sideways"] and result["velocity_rmse"] == 0
    assert list(result["error_over_standing"]) == ["forward", "yaw"]


@pytest.mark.parametrize(
    ("trained", "tested", "paced"),
    [
        ((-3, 3), [-1, 1], [0.5, -0.5]),
        ((0.3, 0.9), [0.3, 0.9], [0.5, 0.3]),
        ((0, 2), [0, 1], [0.5, 0.5]),
        ((2, 3), [2, 3], [2, 2]),
        ((-0.4, -0.1), [-0.4, -0.1], [-0.1, -0.4]),
    ],
)
def test_the_tests_keep_to_the_ranges_of_training(trained, tested, paced):
    setup = setup_of(forward=trained, sideways=(0, 0), yaw=(0, 0))
    assert walk_ranges(setup).T.tolist() == [tested, [0, 0], [0, 0]]
    commands = walk_commands(setup, 1000, 0)
    assert [commands[:, 0].min(), commands[:, 0].max()] == pytest.approx(tested, abs=0.02) and not commands[:, 1:].any()
    assert jitter_commands(setup).tolist() == [[speed, 0, 0] for speed in paced]


@pytest.mark.parametrize("forward", [(0.3, 0.9), (0.05, 0.2), (0, 0)])
def test_standing_still_is_no_walking_under_any_range(forward):
    run = perfect_trot(forward=forward, sideways=(0, 0), yaw=(0, 0))
    assert judge(run, ROBOT)["walks"] == any(forward)
    run.velocity[:] = 0
    assert not judge(run, ROBOT)["walks"]


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((1.5, 2, 1, " cm"), "1.5 cm, under 2"),
        ((1.996, 2, 1, " cm"), "1.996 cm, under 2"),
        ((50.2, 50, 0, "%"), "50.2%, above 50%"),
        ((0.25004, 0.25, 3, " m/s"), "0.25004 m/s, above 0.25"),
        ((1.7, 1.7038, 2, " m/s"), "1.70 m/s, under 1.704"),
    ],
)
def test_a_narrow_miss_is_not_rounded_to_its_limit(figures, text):
    assert missed(*figures) == text


@pytest.mark.parametrize("policy", ["mlp", "simba"])
def test_the_whole_command_trains_a_policy_that_walks_and_logs_its_health(policy, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(road_test, "road_test", lambda *_: road_test.not_tested("it has tests of its own"))
    run = tmp_path / "run"
    assert (
        main(["train", f"policy={policy}", "iterations=6", "diagnostics.every=4", "evaluate=false", f"run_dir={run}"])
        == 0
    )
    capsys.readouterr()
    assert main(["eval", str(run), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["walks"], result["failures"]
    assert 0 < result["smoothness"]["jitter/segment_forward"] < 0.1
    assert np.cos(2 * np.pi * np.array(result["foot_phase"])) == pytest.approx([1, -1, -1, 1], abs=0.1)

    events = EventAccumulator(str(run)).Reload()
    for tag in ("train/reward", "amp/style_reward", "reward/track_linear", "reward/landing"):
        assert [point.step for point in events.Scalars(tag)] == [1, 2, 3, 4, 5, 6]
    for tag in ("rank/swing", "rank/stance", "rank/global", "rank/gap", "jitter/joint"):
        assert [point.step for point in events.Scalars(tag) if np.isfinite(point.value)] == [0, 4, 6]
    assert events.Scalars("amp/style_share")[-1].value >= 0.25
    assert len(events.Tags()["images"]) == 6


def test_ppo_improves_the_walk_that_the_warm_start_gave(tmp_path):
    """The control is the same run with a rate of 0, in which PPO changes no weight."""
    rewards = {}
    for name, words in (("learning", []), ("control", ["ppo.learning_rate=0", "ppo.target_kl=null"])):
        quick = ["iterations=60", "num_envs=256", "threads=1", "evaluate=false", "diagnostics.enabled=false"]
        assert main(["train", *quick, *words, f"run_dir={tmp_path / name}"]) == 0
        curves = read_scalars(tmp_path / name)
        rewards[name] = [np.mean(list(curves[tag].values())[-5:]) for tag in ("train/task_reward", "reward/track_yaw")]
    assert np.greater(rewards["learning"], 1.05 * np.array(rewards["control"])).all()
