"""Crossing a course, the road test's `ground`, and the hardest ground that a policy crosses."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.deploy.playback import Playback
from gaitscope.tasks.course import make_course
from gaitscope.tasks.settings import TerrainConfig
from gaitscope.tasks.velocity import Velocity, ground, road_test
from gaitscope.tasks.velocity.config import CommandConfig

FLAT_TRIALS = ("steady", "changes", "standing", "push", "gentle", "calm", "latency", "transfer")


def changed(run, **settings):
    return replace(setup := run.setup(), settings=replace(setup.settings, **settings))


def test_a_walker_crosses_a_low_flight_backwards_too_and_no_wall(walking_run, monkeypatch):
    policy, setup = walking_run.policy(), walking_run.setup()
    backwards = changed(walking_run, commands=CommandConfig(forward=(-0.5, 0)))
    assert ground.travel(setup) == pytest.approx([0.6, 0]) and ground.travel(backwards) == pytest.approx([-0.5, 0])
    low = ground.cross(policy, backwards, make_course("stairs", 0.005, "down"), tries=2)
    assert (low["crossed"], low["fell"]) == (2, 0) and low["seconds"] == pytest.approx(3.4 / 0.5, rel=0.15)
    monkeypatch.setattr(ground, "_PATIENCE", 1.3)
    assert ground.cross(policy, setup, make_course("stairs", 0.3, "up"), tries=2)["crossed"] == 0


def test_ground_is_two_thirds_of_each_kind_and_the_limits_are_found_up_and_down_apart(walking_run, monkeypatch):
    def climbs_9_cm_and_descends_21(policy, setup, course, seed, spare=None):
        first, last = course.heights[0, [0, -1]]
        crossed = 9 if -8 * 0.215 < last - first < 8 * 0.095 else 8
        return {"tries": 10, "crossed": crossed, "fell": 1, "time_limit": 14}

    monkeypatch.setattr(ground, "cross", climbs_9_cm_and_descends_21)
    setup = changed(walking_run, terrain=TerrainConfig(kinds=["stairs", "stairs", "slopes"], stair_height=0.18))
    result = road_test.road_test(None, setup, skip=FLAT_TRIALS)
    tried = [(row["kind"], row["direction"], round(row["size"], 6)) for row in result["road"]["ground"]]
    assert tried == [("stairs", "up", 0.12), ("stairs", "down", 0.12), ("slopes", "up", 12), ("slopes", "down", 12)]
    (miss,) = result["road"]["failures"]
    assert miss["message"] == "only 8 of 10 robots got up steps of 12 cm; 1 fell; 1 did not arrive within 14 s"
    assert result["highest_step"] == {"up": 0.09, "down": 0.21}
    assert result["steepest_slope"] == {"up": 18, "down": 36}  # over 2.32 m
    shuffles = {"walks": False, "fall_rate": 0, "swing_height": [0.03], "scale": 1, "on_wheels": False}
    assert road_test.after_walk_test(shuffles, walking_run.policy(), setup)["highest_step"] == result["highest_step"]


def test_eval_takes_the_kind_the_size_and_the_direction(walking_run, monkeypatch, capsys):
    monkeypatch.setattr(Velocity, "test", lambda *_: {"failures": []})
    monkeypatch.setattr(Velocity, "describe", lambda _: "")
    monkeypatch.setattr(type(walking_run), "record", lambda *_: None)
    words = ["eval", str(walking_run.folder), "--json", "--robots", "2", "--terrain"]
    assert main([*words, "slopes=3", "--direction", "down"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["terrain"]["crossings"]
    assert (row["kind"], row["size"], row["direction"], row["crossed"]) == ("slopes", 3, "down", 2)
    refused = {"stairs=15": "number of m", "stair": "stairs", "map": "map=FILE", "rough --direction up": "belongs to"}
    for wrong, cause in refused.items():
        assert main([*words, *wrong.split()]) == 2 and cause in capsys.readouterr().err


def test_play_starts_in_a_pit_or_before_a_course(walking_run):
    setup, height = changed(walking_run, terrain=TerrainConfig(kinds=["stairs"], levels=1)), walking_run.robot.height
    assert Playback(None, setup, kind="stairs", direction="up").qpos[2] == pytest.approx(height - 0.7, abs=1e-3)
    playback = Playback(walking_run.policy(), walking_run.setup(), course=make_course("stairs", 0.15, "down"))
    film = np.array(list(playback.record(0.8, 10, None)))
    assert film[:, 2] == pytest.approx(height + 1.2, abs=0.04) and film[0, 0] + 0.2 < film[-1, 0] < -1.015
