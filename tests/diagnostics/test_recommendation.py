"""Which arm the report says to deploy."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gaitscope.diagnostics import RunRecord, write_report
from gaitscope.diagnostics.report.recommendation import recommend


def arm(name, **figures):
    rows = [dict(zip(figures, values, strict=True)) for values in zip(*figures.values(), strict=True)]
    return [RunRecord(f"{name}/{seed}", name, seed, final=row, iteration=70) for seed, row in enumerate(rows)]


def test_being_roadworthy_outranks_every_margin(tmp_path):
    safe = arm("safe", roadworthy=[1] * 5, push_margin=[1.8, 1.9, 2.1, 1.8, 1.9])
    runs = arm("strong", roadworthy=[0] * 5, push_margin=[3, 3.1, 3, 3.2, 3]) + safe
    write_report(runs, tmp_path / "report.html")
    found = json.loads((tmp_path / "report.json").read_text())["recommendation"]
    assert (found["arm"], found["run"], found["checkpoint"]) == ("safe", "safe/2", 70)
    assert found["text"].startswith("Deploy safe") and found["text"][:30] in (tmp_path / "report.html").read_text()


def test_margins_decide_among_roadworthy_arms_even_if_all_seeds_agree():
    runs = arm("a", roadworthy=[1] * 5, transfer_margin=[2] * 5) + arm("b", roadworthy=[1] * 5, transfer_margin=[3] * 5)
    assert recommend(runs).arm == "b" and recommend(runs[:2] + runs[-2:]).arm is None


def test_nothing_is_deployed_unless_it_is_roadworthy():
    found = recommend(arm("a", roadworthy=[0] * 3, push_margin=[1, None, 1.2]))
    assert (found.arm, found.run) == (None, None) and "deploy none" in found.text and "Deploy" not in found.text


def test_equal_arms_are_seldom_told_apart():
    rng, told = np.random.default_rng(0), 0
    for _ in range(100):
        noise = rng.normal(2, 0.2, (2, 2, 5))
        runs = [arm(str(i), roadworthy=[1] * 5, push_margin=a, transfer_margin=b) for i, (a, b) in enumerate(noise)]
        told += recommend(runs[0] + runs[1]).arm is not None
    assert told <= 8


def test_the_seeds_that_it_asks_for_have_the_promised_power():
    values = np.array([-1.0, 0, 1])  # their standard deviation is 1
    runs = arm("a", roadworthy=[1] * 3, push_margin=5 + values) + arm("b", roadworthy=[1] * 3, push_margin=6 + values)
    seeds = recommend(runs).seeds_needed
    critical = stats.t.isf(0.05 / 2 / 2, freedom := 2 * seeds - 2)  # two criteria, two sides
    assert stats.nct.sf(critical, freedom, np.sqrt(seeds / 2)) == pytest.approx(0.8, abs=0.03)


def test_an_arm_that_was_not_tested_is_neither_beaten_nor_passed_over():
    tested = arm("a", roadworthy=[1] * 5, push_margin=[2.8, 2.7, 2.9, 2.8, 2.6])
    found = recommend(tested + [RunRecord(f"b/{seed}", "b", seed) for seed in range(5)])
    assert (found.arm, found.candidates, found.run) == (None, ("a", "b"), "a/2")
    assert "no run of b has been tested" in found.text and "Deploy" not in found.text and "beats" not in found.text


def test_seeds_that_do_not_walk_count_neither_as_zero_nor_in_their_arms_favour():
    steady = arm("steady", roadworthy=[1] * 5, push_margin=[2.0, 2.01, 2.02, 2.0, 2.01])
    assert (
        recommend(steady + arm("lucky", roadworthy=[1, 1, 1, 0, 0], push_margin=[3, 3.01, 3, None, None])).arm is None
    )
    found = recommend(steady + arm("poor", roadworthy=[1, 1, 1, 0, 0], push_margin=[1, 1.01, 1.02, None, None]))
    assert found.arm == "steady" and "2.008 against 1.010" in found.text


def test_a_tasks_own_failures_count():
    runs = [replace(run, failures=["it draws too much current"]) for run in arm("a", success_rate=[1, 0.99, 1])]
    found = recommend(runs)
    assert found.run is None and "too much current" in found.text and "Deploy" not in found.text
    found = recommend(runs + [replace(run, failures=[]) for run in arm("b", success_rate=[0.91, 0.9, 0.91])])
    assert found.run == "b/0" and found.arm != "a"
