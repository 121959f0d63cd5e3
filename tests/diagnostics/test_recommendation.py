"""Which arm the report says to deploy."""

import json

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
    assert (found.arm, found.run) == (None, None) and found.text.startswith("Deploy none")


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
