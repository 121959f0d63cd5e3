"""Which arm the report says to deploy."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gaitscope.diagnostics import RunRecord, compare_runs, write_report


def recommend(runs, **design):
    return compare_runs(runs, **design).recommendation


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
    critical = stats.t.isf(0.05 / 2, freedom := 2 * seeds - 2)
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


def costing(runs, multiply_adds):
    return [replace(run, final={**run.final, "inference/multiply_adds": multiply_adds}) for run in runs]


def test_a_tie_goes_to_the_cheaper_arm_and_says_what_the_seeds_exclude():
    pushes = {"dear": [2.0, 2.3, 2.1, 2.4], "cheap": [2.2, 1.9, 2.0, 2.1]}
    dear, cheap = (arm(name, roadworthy=[1] * 4, push_margin=own) for name, own in pushes.items())
    found = compare_runs(costing(dear, 90_000) + costing(cheap, 70_000))
    advice, bound = found.recommendation, stats.ttest_ind(*pushes.values(), equal_var=False).confidence_interval().high
    assert (advice.arm, advice.choice, advice.run) == (None, "cheap", "cheap/0")
    assert advice.text.startswith("Deploy cheap, by a tie-break") and "cheap 70,000, against dear 90,000" in advice.text
    assert found.excluded == {"push_margin": pytest.approx(bound)} and 0.43 < bound < 0.44
    assert "exclude a difference of over 0.44 m/s (21%) in push margin" in found.verdict[1]


def test_tie_breaks_come_in_their_order_and_none_outranks_a_clear_difference():
    def chosen(a, b, a_cost=100, b_cost=50):
        found = recommend(costing(a, a_cost) + costing(b, b_cost))
        return found.choice, found.tie_break

    def timed(runs, seconds):
        return [replace(run, curves={"train/seconds": ([0, 9], [0, seconds])}) for run in runs]

    a, b = (
        arm(name, roadworthy=[1] * 3, push_margin=np.add([2, 2.2, 2.4], more)) for name, more in (("a", 0), ("b", 0.1))
    )
    assert chosen(a, arm("b", roadworthy=[1, 1, 0], push_margin=[2, 2.2, 2.4])) == ("a", "passed")
    assert chosen(arm("a", roadworthy=[1] * 3, push_margin=[4, 4.2, 4.4]), b) == ("a", None)
    assert chosen(timed(a, 10), timed(b, 20)) == ("b", "inference/multiply_adds")
    assert chosen(timed(a, 10), timed(b, 20), b_cost=98) == ("a", "train/seconds")
    assert chosen(timed(a, 10), timed(b, 11), b_cost=98) == ("b", "push_margin")
    sized = [replace(run, parameters={"actor": ord(run.arm) ** 9}) for run in a + b]
    assert (recommend(sized).choice, recommend(sized).tie_break) == ("a", "parameters")


def test_a_tie_of_failing_arms_names_one_to_go_on_with_and_deploys_nothing():
    a, b = (arm(name, roadworthy=[0] * 3, push_margin=[1, 1.1, 1.2]) for name in "ab")
    found = recommend(costing(a, 9) + costing(b, 5))
    assert (found.choice, found.run) == ("b", None) and "deploy none yet, and go on with b" in found.headline


def test_named_measures_decide_in_their_order_and_are_corrected_among_themselves():
    noise = np.array([0, 0.1, 0.2])
    runs = arm("a", roadworthy=[1] * 3, push_margin=3 + noise, chatter=2 + noise, velocity_rmse=noise)
    runs += arm("b", roadworthy=[1] * 3, push_margin=2 + noise, chatter=1.7 + noise, velocity_rmse=noise)
    assert recommend(runs).arm == "a" and recommend(runs, measures=["chatter", "push_margin"]).arm == "b"
    (alone,) = compare_runs(runs, ["chatter"]).contrasts
    (among_three,) = (contrast for contrast in compare_runs(runs).contrasts if contrast.figure == "chatter")
    assert among_three.p_adjusted == pytest.approx(2 * alone.p_adjusted)  # the second smallest of three
    assert "No run has the measure shake_margin" in compare_runs(runs, ["shake_margin"]).caveats[0]
    with pytest.raises(ValueError, match="did you mean 'chatter'"):
        compare_runs(runs, ["chater"])


def test_a_baseline_limits_the_contrasts_but_any_arm_can_win():
    levels = {"whole": 2, "poor": 1, "best": 3}
    runs = [r for n, x in levels.items() for r in arm(n, roadworthy=[1] * 3, push_margin=[x, x + 0.1, x + 0.2])]
    found = compare_runs(runs, baseline="whole")
    assert [(c.baseline, c.arm) for c in found.contrasts] == [("whole", "poor"), ("whole", "best")]
    assert found.recommendation.arm == "best"


def test_an_arm_gains_nothing_by_standing_still():
    calm = arm("calm", walks=[0] * 3, roadworthy=[0] * 3, shake_margin=[0.2, 0.2, 0.19], chatter=[1e-6, 2e-6, 0])
    walking = arm("walking", walks=[1] * 3, roadworthy=[0] * 3, shake_margin=[0.06] * 3, chatter=[0.01, 0.011, 0.01])
    assert recommend(costing(calm, 5) + costing(walking, 9)).choice == "walking"
