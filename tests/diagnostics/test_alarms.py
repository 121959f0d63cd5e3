import io
import math

import numpy as np
import pytest
import torch

from gaitscope.diagnostics import AlarmThresholds, HealthAlarms

HEALTHY = {
    "rank/global": 8.0,
    "rank_moving/gap": 1.5,
    "rank_moving/gap_low": 1.2,
    "rank/max": 12.0,
    "rank_moving/least_lift_share": 0.45,
    "features/actor_rank": 50.0,
    "features/actor_dormant": 0.02,
    "features/critic_dormant": 0.1,
    "jitter/joint": 0.02,
    "jitter/power": 0.001,
    "jitter/motion_rms": 0.2,
    "sensitivity/all_sensors": 0.5,
    "trial/falls": 0.0,
    "train/reward": 1.0,
    "train/kl": 0.05,
    "train/kl_target": 0.05,
    "train/learning_rate": 1e-3,
    "amp/style_reward": 0.5,
    "amp/accuracy": 0.85,
}
FAULTS = [
    ("rank_collapse", {"rank/global": 3.5}),
    ("rank_collapse", {"features/actor_rank": 10.0}),
    ("rank_inflation", {"features/actor_rank": 83.0, "rank_moving/gap": 0.0, "rank_moving/gap_low": -0.3}),
    ("dormant_units", {"features/critic_dormant": 0.7}),
    ("rising_jitter", {"jitter/joint": 0.1, "jitter/power": 0.006}),
    ("chatter", {"chatter/overall": 0.9}),
    ("starved_phase", {"rank_moving/least_lift_share": 0.005}),
    ("discriminator_won", {"amp/style_reward": 0.02, "amp/accuracy": 1.0}),
]
URGENT = [
    ("kl_blowup", {"train/kl": 1.0}),
    ("rate_at_floor", {"train/learning_rate": 1.5e-5}),
    ("rising_falls", {"trial/falls": 0.5}),
]


def run(change, during, iterations=range(300), alarms=None):
    """The reward and AMP's tags come at every iteration and the others at every tenth, with 3% noise."""
    alarms = alarms or HealthAlarms()
    for iteration in iterations:
        rng, values = np.random.default_rng(iteration), HEALTHY | (change if iteration in during else {})
        tags = [tag for tag in values if tag.startswith(("amp/", "train/")) or iteration % 10 == 0]
        alarms.update(iteration, {tag: values[tag] * rng.normal(1, 0.03) for tag in tags})
    return alarms


@pytest.mark.parametrize(("name", "change"), FAULTS)
def test_each_fault_raises_its_alarm_once(name, change):
    (alarm,) = run(change, range(100, 300)).fired
    assert alarm.name == name and 100 < alarm.iteration <= 145 and " Try " in alarm.message
    assert ("unproven" in alarm.message) == (name == "rank_inflation")


@pytest.mark.parametrize(("plain", "tapered", "fired"), [(0.2, 0.001, []), (0.02, 0.06, ["rising_jitter"])])
def test_tapered_jitter_is_read_where_there_is_one(plain, tapered, fired):
    alarms = run({}, [], range(80))  # As a run that began without it.
    run({"jitter/joint_hann": 0.001}, range(300), range(80, 150), alarms)
    run(
        {"jitter/joint": plain, "jitter/joint_hann": tapered, "jitter/power": 0.01}, range(300), range(150, 300), alarms
    )
    assert [alarm.name for alarm in alarms.fired] == fired
    assert all("from 0.1% to" in alarm.message for alarm in alarms.fired)


@pytest.mark.parametrize(("name", "change"), FAULTS)
def test_early_training_and_single_outliers_are_quiet(name, change):
    assert run(change, [*range(40), 150]).fired == []


@pytest.mark.parametrize(
    "change",
    [
        {"features/actor_rank": 83.0},
        {"rank_moving/gap": 0.0},
        {"features/actor_rank": 83.0, "rank/gap": 0.0},
        {"jitter/joint": 0.1, "jitter/power": 0.006, "chatter/overall": 0.02},
        {"train/kl": 1.0, "train/kl_target": 0.5},
        {"train/learning_rate": 1e-5, "train/step_scale": 0.1},
        {"train/learning_rate": 1e-5, "train/kl_target": math.nan},
        {"train/falls_per_minute": 30.0},
        {"shake/margin": 0.06, "shake/frequency": 5.0},
        {"shake/margin": 0.0},
        {"sensitivity/all_sensors": 0.03},
        {"jitter/joint": 0.1},
        {"jitter/joint": 0.5, "jitter/power": 0.006, "jitter/motion_rms": 0.01},
        {"amp/accuracy": 1.0},
    ],
)
def test_half_a_symptom_is_quiet(change):
    assert run(change, range(100, 300)).fired == []


def test_a_style_reward_that_climbs_from_zero_is_quiet():
    alarms = HealthAlarms()
    assert not any(alarms.update(i, {"amp/style_reward": 0.001 * i, "amp/accuracy": 1.0}) for i in range(200))


def test_a_slow_learner_is_left_alone_until_its_reward_levels_off():
    alarms, standing = HealthAlarms(AlarmThresholds(sensor_share=0.6)), HEALTHY | FAULTS[-1][1]
    for iteration in range(300):
        alarms.update(iteration, standing | {"train/reward": min(iteration, 200) / 200})
    assert {alarm.name for alarm in alarms.fired} == {"unused_sensors", "discriminator_won"}
    assert alarms.fired[0].iteration > 200


@pytest.mark.parametrize(
    ("before", "jitter", "fires"), [(0.01, 0.07, False), (0.01, 0.2, True), (0.002, 0.03, True), (0.001, 0.015, False)]
)
def test_only_loud_or_surging_jitter_is_told_while_the_reward_climbs(before, jitter, fires):
    alarms = HealthAlarms()
    for iteration in range(200):
        shaking = {"jitter/joint": jitter, "jitter/power": 0.01} if iteration > 100 else {"jitter/joint": before}
        alarms.update(iteration, HEALTHY | shaking | {"train/reward": iteration})
    assert [alarm.name for alarm in alarms.fired] == ["rising_jitter"] * fires


def test_collapse_before_the_warm_up_ends_is_caught():
    assert [alarm.name for alarm in run({"rank/global": 1.5}, range(300)).fired] == ["rank_collapse"]


def test_a_wide_layer_may_shed_rank_while_it_has_more_than_the_actions():
    assert run({"features/actor_rank": 15.0}, range(100, 300)).fired == []


@pytest.mark.parametrize(
    ("margins", "fired"), [([60, 30, 60, 30, 60], []), ([60, 30, 30, 60, 60], [240]), ([60, 60, 60, 60, 30], [400])]
)
def test_one_low_shake_margin_counts_only_at_the_end(margins, fired):
    alarms = HealthAlarms()
    for count, margin in enumerate(margins, 1):
        scalars = {"shake/margin": margin / 1000, "shake/frequency": 7.0, "shake_joint/hip": 1.0}
        alarms.update(80 * count, scalars, last=count == len(margins))
    assert [alarm.iteration for alarm in alarms.fired] == fired


def test_an_alarm_that_cleared_fires_again():
    fired = run({"features/actor_dormant": 0.8}, [*range(50, 100), *range(200, 300)]).fired
    assert [alarm.iteration for alarm in fired] == [70, 220]


@pytest.mark.parametrize("start", [2, 101])
@pytest.mark.parametrize(("name", "change"), URGENT)
def test_an_urgent_fault_is_named_within_ten_iterations(name, change, start):
    (alarm,) = run(change, range(start, 300)).fired
    assert alarm.name == name and start <= alarm.iteration < start + 10


def test_one_huge_update_is_enough_and_one_large_is_not():
    assert [alarm.iteration for alarm in run({"train/kl": 397.0}, [2]).fired] == [2]
    assert run({"train/kl": 1.0}, [2]).fired == []


def test_falls_are_not_held_to_a_policy_that_only_stood():
    assert run({"trial/falls": 0.5}, range(300), alarms=run({"jitter/motion_rms": 0.001}, [0], [0])).fired == []


@pytest.mark.parametrize(
    ("name", "share", "reward", "stalls"),
    [
        ("commands", lambda i: min(0.5 + i / 500, 0.7), lambda i: 1, True),
        ("commands", lambda i: min(0.5 + i / 200, 1), lambda i: 1, False),
        ("commands", lambda i: 0.6 + i / 8000, lambda i: 1, False),
        ("pushes", lambda i: min(0.5 + i / 500, 0.7), lambda i: 1, False),
        ("pushes", lambda i: max(0.2 - i / 1000, 0.1), lambda i: 1, True),
        ("pushes", lambda i: 0.1, lambda i: 1 + i / 300, False),
        ("commands", lambda i: 0.55 + max(i - 120, 0) / 1000, lambda i: 1, False),
    ],
)
def test_a_curriculum_stalls_when_it_stands_still_short_of_its_goal(name, share, reward, stalls):
    alarms = HealthAlarms(advice={"stalled_curriculum/commands": "Slow down."})
    for i in range(350):
        alarms.update(i, {f"curriculum/{name}": share(i), "train/reward": reward(i)})
    assert [alarm.name for alarm in alarms.fired] == ["stalled_curriculum"] * stalls
    for alarm in alarms.fired:
        assert alarm.iteration <= 250 and name in alarm.message
        assert alarm.message.endswith("Slow down.") == (name == "commands")


@pytest.mark.parametrize(
    ("family", "fault"), [("chatter", {"chatter/overall": 0.4}), ("shake", {"shake/margin": 0.02})]
)
def test_shaking_is_told_with_its_joints_and_frequency(family, fault):
    joints = {f"{family}_joint/{name}": size for name, size in {"hip": 0.1, "thigh": 0.6, "knee": 0.9}.items()}
    alarms = HealthAlarms()
    for iteration in (40, 60):
        alarms.update(iteration, fault | joints | {f"{family}/frequency": 8.4})
    (alarm,) = alarms.fired
    assert " knee, thigh at 8.4 Hz" in alarm.message


def test_only_what_is_still_true_stands_and_with_its_latest_figures():
    alarms = run({"train/kl": 397.0, "trial/falls": 0.5}, range(20, 30), range(30))
    alarms.update(30, {"train/kl": 0.05, "trial/falls": 0.75})
    assert [alarm.name for alarm in alarms.fired] == ["kl_blowup", "rising_falls"]
    (alarm,) = alarms.standing()
    assert alarm.name == "rising_falls" and "75%" in alarm.message


@pytest.mark.parametrize(("name", "change"), FAULTS + URGENT)
def test_resume_is_exact(name, change):
    file, resumed, during = io.BytesIO(), HealthAlarms(), range(100, 300)
    torch.save(run(change, during, range(115)).state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert resumed.standing() == run(change, during, range(115)).standing()
    assert run(change, during, range(115, 300), resumed).fired == run(change, during).fired
