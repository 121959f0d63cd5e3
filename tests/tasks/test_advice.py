"""A failed test's advice names only settings that exist, and that act in the run's own config."""

import re

import pytest

from gaitscope.core.keys import all_keys, split_key
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.tasks.velocity.advice import road_advice, walk_advice
from gaitscope.trainer.preparing import configure
from gaitscope.trainer.task_setup import make_setup

FAULTS = ("steady", "changes", "standing", "walking push", "standing push", "touching", "crossing", "past limits")
FAULTS += ("touchdown", "motors", "shaking", "ground")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"task.randomization.push_falls": 0.12}, "raise task.randomization.push_falls (now 0.12)"),
        ({"task.randomization.push_falls": 0, "task.randomization.push_speed": 1}, "push_speed (now 1)"),
        ({"task.randomization.enabled": False}, "set task.randomization.enabled=true"),
        ({"amp.weight": 1}, "lower amp.weight"),
        ({"amp.weight": 0, "task.clock": False}, "turn on task.rewards.air_time"),
        ({"task.commands.standing": 0, "task.commands.forward": [0.3, 1]}, "since it never stood"),
        ({"task.commands.from_clips": True, "amp.clips": None}, "leave the fastest clips out"),
    ],
)
def test_advice_fits_the_runs_settings(settings, expected, trot_clip):
    config, robot, _ = configure(settings | {"amp.clips": [str(trot_clip)]} if "amp.clips" in settings else settings)
    setup, keys = make_setup(config, robot), all_keys(config)
    advice = [road_advice(setup, fault, plant) for fault in FAULTS for plant in (None, "loose", "laden")]
    advice += [line for fault in ("commands", "falls", "tracking", "feet") for line in walk_advice(setup, {fault})]
    assert all(advice) and expected in " ".join(advice)
    groups = {"task.commands", "task.terrain"}
    for key in set(re.findall(r"\b(?:task|amp)(?:\.\w+)+", " ".join(advice))) - groups:
        setting, entry = split_key(keys, key)
        assert not entry or entry in REWARDS
        unread = [
            each.reason for each in keys[setting].no_effect if entry in (each.entries or [entry]) and each.holds(config)
        ]
        assert not unread, key
