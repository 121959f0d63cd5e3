"""The alarms of a real run, and their advice."""

import copy
import re

import pytest

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.trainer.advice import advice_for
from gaitscope.trainer.health import FallWatch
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
    assert "task.randomization.delay=[0,0.035] (now [0,0])" in advice["would_shake"]
    assert "ppo.epochs=2 (now 16)" in advice["kl_blowup"]
    words = dict(re.findall(r"([\w.]+)=(\S+) \(now", " ".join([*usual.values(), *advice.values()])))
    words["task.terrain.kinds"] = "[rough]"
    assert main(["train", *map("=".join, words.items()), "--print-config"]) == 0


@pytest.mark.parametrize(("later", "trials"), [(2.5, []), (12.0, [24])])
def test_more_falls_in_training_call_for_one_trial_soon(later, trials):
    watch = FallWatch()
    called = [i for i in range(1, 60) if watch.calls_for_trial(later if i >= 23 else 1.0, 4.0, measuring=i % 20 == 0)]
    assert called == trials
