"""The alarms of a real run, and their advice."""

import copy
import re

import pytest
import torch

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.diagnostics import Probe, RankTracker
from gaitscope.tasks.terrain import KINDS
from gaitscope.trainer.advice import advice_for
from gaitscope.trainer.health import FallWatch, closing_remarks
from gaitscope.trainer.settings import resolve
from gaitscope.trainer.store.events import read_scalars


def test_a_run_that_blows_up_is_told_at_once_and_again_at_its_end(tmp_path, train_tiny, capsys):
    words = "amp.weight=0", "ppo.learning_rate=1", "ppo.target_kl=null", "ppo.anneal=0", "iterations=3"
    assert train_tiny(tmp_path, *words) == 0
    during, closing = capsys.readouterr().out.split("Still wrong at the end of training:")
    assert "alarm at iteration 1: The KL divergence has blown up" in during
    assert f"blown up to {read_scalars(tmp_path)['train/kl'][3]:.3g}" in closing
    assert "ppo.learning_rate=0.001 (now 1) and ppo.target_kl=0.02 (now null)" in closing
    assert "kl_blowup" in [alarm["name"] for alarm in Run.open(tmp_path).summary()["standing_alarms"]]


def test_advice_names_the_runs_own_faults_in_words_that_train_takes(walking_run):
    config = walking_run.config
    usual = advice_for(config)
    assert "delay" not in usual["would_shake"] and "epochs" not in usual["kl_blowup"]
    careless = copy.deepcopy(config)
    object.__setattr__(careless.task.randomization, "delay", (0.0, 0.0))
    object.__setattr__(careless.ppo, "epochs", 16)
    advice = advice_for(careless)
    assert "task.randomization.delay=[0,0.045] (now [0,0])" in advice["would_shake"]
    assert "ppo.epochs=2 (now 16)" in advice["kl_blowup"]
    words = dict(re.findall(r"([\w.]+)=(\S+) \(now", " ".join([*usual.values(), *advice.values()])))
    words["task.terrain.kinds"] = "[rough]"
    assert main(["train", *map("=".join, words.items()), "--print-config"]) == 0


@pytest.mark.parametrize(("later", "trials"), [(2.5, []), (12.0, [24])])
def test_more_falls_in_training_call_for_one_trial_soon(later, trials):
    watch = FallWatch()
    called = [i for i in range(1, 60) if watch.calls_for_trial(later if i >= 23 else 1.0, 4.0, measuring=i % 20 == 0)]
    assert called == trials


def test_a_stalled_terrain_is_advised_to_halve_every_kind_of_ground():
    terrain = {"kinds": list(KINDS), "box_height": 0.3, "height_map": "hills.png", "map_height": 0.8}
    advice = advice_for(resolve({"task": {"terrain": terrain}}))["stalled_curriculum/terrain"]
    assert advice.count("(now") == len(KINDS)
    assert "box_height=0.15 (now 0.3)" in advice and "map_height=0.4 (now 0.8)" in advice


def test_a_run_on_wheels_is_told_why_it_has_no_gap():
    tracker = RankTracker(["left", "right"])
    tracker.record(torch.randn(24, 16, 6), torch.ones(24, 16, 2, dtype=torch.bool))
    rolling = tracker.measure(Probe(torch.nn.Linear(6, 4)))
    assert [remark[:21] for remark in closing_remarks(rolling, has_wheels=True)] == ["The gait has no swing"]
    assert not closing_remarks(rolling, has_wheels=False)  # legs that take no steps have an alarm
