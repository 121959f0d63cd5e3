import copy
import io
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from gaitscope import diagnostics
from gaitscope.diagnostics import (
    Measurement,
    Probe,
    RankTracker,
    chatter_scalars,
    headline_scalars,
    jitter_scalars,
    phase_rank,
    pictures,
    tensorboard_layout,
)
from gaitscope.diagnostics.phases import GaitPhaseEstimator

FEET = ["FL", "FR", "RL", "RR"]


def rollout(envs=64):
    return torch.randn(24, envs, 8), torch.rand(24, envs, 4) < 0.5


def measured(policy, *rollouts, **settings):
    tracker = RankTracker(FEET, **settings)
    for arguments in rollouts:
        tracker.record(*arguments)
    return tracker.measure(policy if isinstance(policy, Probe) else Probe(policy))


def test_a_gait_without_swing_is_named_and_keeps_its_other_figures():
    policy, (obs, stepping) = nn.Sequential(nn.Linear(8, 8), nn.ELU(), nn.Linear(8, 4)), rollout()
    rolling = measured(policy, (obs, torch.rand(24, 64, 4) < 0.995))
    assert [message[:21] for message in rolling.messages] == ["The gait has no swing"]
    assert math.isnan(rolling.scalars["rank/gap"]) and rolling.scalars["rank/global"] > 1
    assert not any("no swing" in message for message in measured(policy, (obs, stepping)).messages)


def test_planted_ranks_counts_and_inputs(switch, feet_down):
    obs = torch.randn(24, 64, 8)
    swing = obs[..., -1] > 1
    groups = {"shared": [0, 1, 2], "swing only": [3], "unused": [4, 5, 6, 7]}
    found = measured(switch(4, 3), (obs, feet_down(torch.where(swing, 1, 3))), input_groups=groups)
    obs_ranks = [found.scalars[f"{kind}/swing"] for kind in ("rank", "rank_moving", "rank_per_state")]
    assert obs_ranks == pytest.approx([4, 4, 4])
    assert 3 < found.scalars["rank/stance"] < 4  # A mean of both kinds of state...
    assert found.scalars["rank_per_state/stance"] < found.scalars["rank/stance"]  # ...outranks their average.
    assert found.scalars["rank/count_swing"] == swing.sum()
    assert found.scalars["rank/count_stance"] == (~swing).sum()
    assert found.input_shares["swing"] == pytest.approx({"shared": 0.75, "swing only": 0.25, "unused": 0}, abs=0.05)


def test_phases_average_equally_many_states(feet_down):
    # State i has a Jacobian of its own direction, so the rank of a mean counts the states in it.
    obs = torch.eye(60)[None]
    found = measured(lambda x: x**2, (obs, feet_down([[0] * 17 + [4] * 43])), states=16, min_states=16, resamples=8)
    assert [found.scalars[f"rank/{p}"] for p in ("swing", "stance", "global")] == pytest.approx([16] * 3, abs=0.01)


def test_rare_states_pool_over_ten_iterations_and_no_more(switch, feet_down):
    tracker, probe = RankTracker(FEET), Probe(switch(4, 3))

    def record(swinging):
        obs, down = -torch.rand(24, 64, 8), torch.full((24, 64), 3)
        obs[0, :swinging], down[0, :swinging] = 1.0, 0
        tracker.record(obs, feet_down(down))
        obs.zero_()  # The trainer reuses its buffers.
        return tracker.measure(probe)

    history = [record(13) for _ in range(10)]
    assert all(math.isnan(found.scalars["rank/gap"]) for found in history[:9])
    assert history[8].messages == ["The swing phase is starved: it has 117 states and needs 128, so its rank is NaN."]
    assert history[9].scalars["rank/gap"] == pytest.approx(1)
    assert history[9].scalars["rank/gap_low"] > 0.99
    assert record(0).scalars["rank/count_swing"] == 117


def test_sample_is_uniform_over_the_pooled_iterations(feet_down):
    # The first iteration holds four fifths of the swing states, and the Jacobian is the iteration's number.
    rollouts = [
        (torch.full((1, 2000, 1), i), feet_down(4 * (torch.arange(2000)[None] >= n)))
        for i, n in ((0.0, 1600), (1.0, 400))
    ]
    found = measured(lambda x: x**2 / 2, *rollouts, states=256)
    assert found.singular_values["swing"][0] == pytest.approx(0.2, abs=0.07)
    assert found.singular_values["stance"][0] == pytest.approx(0.8, abs=0.07)


def test_a_gap_made_by_standing_robots_vanishes_among_moving_ones(switch, feet_down):
    obs, moving = torch.rand(24, 128, 8), (torch.arange(128) < 32).expand(24, 128)
    obs[~moving] *= -1
    found = measured(switch(5, 2), (obs, feet_down(torch.where(moving & (obs[..., 0] > 0.5), 1, 4)), moving))
    scalars = found.scalars
    assert scalars["rank/stance_standing_share"] == pytest.approx(6 / 7, abs=0.01)
    assert found.messages[0].startswith(f"Stance is mostly standing still: {scalars['rank/stance_standing_share']:.0%}")
    assert scalars["rank/gap_low"] > 0.5
    assert scalars["rank_moving/gap_low"] <= 0 <= scalars["rank_moving/gap_high"]
    assert scalars["rank_moving/share"] == 0.25


def test_a_task_without_commands_hears_nothing_of_moving_robots(switch, feet_down):
    obs, moving = torch.rand(24, 128, 8), torch.zeros(24, 128, dtype=torch.bool)
    found = measured(switch(5, 2), (obs, feet_down(torch.where(obs[..., 0] > 0.5, 1, 4)), moving))
    assert found.scalars["rank/gap"] == pytest.approx(0, abs=0.1) and not any("moving" in m for m in found.messages)


def test_clean_trot_cancels_per_foot_but_not_per_leg():
    obs = torch.randn(24, 64, 9)
    first = obs[..., -1] > 0
    contacts = torch.stack([first, ~first, ~first, first], dim=-1)

    def policy(x):  # Each leg uses two inputs in the air and one on the ground.
        up = torch.stack([x[:, -1] <= 0, x[:, -1] > 0, x[:, -1] > 0, x[:, -1] <= 0], dim=-1)
        return x[:, :8] * torch.stack([torch.ones_like(up), up], dim=-1).flatten(1)

    scalars = measured(policy, (obs, contacts), leg_actions=[[0, 1], [2, 3], [4, 5], [6, 7]]).scalars
    assert math.isnan(scalars["rank/gap"]) and scalars["rank/double"] > 7
    for foot in FEET:
        assert (scalars[f"rank_foot/{foot}_gap"], scalars[f"rank_leg/{foot}_gap"]) == pytest.approx((0, 1), abs=1e-6)


def test_per_std_rank_is_the_same_with_and_without_a_normaliser(mlp):
    network, scale = mlp(8, 16, 6), torch.logspace(-2, 1, 8)
    obs, contacts = rollout()
    with_one = measured(Probe(network, lambda x: x / scale), (obs * scale, contacts)).scalars
    without = measured(lambda x: network(x / scale), (obs * scale, contacts)).scalars
    assert with_one["rank/swing"] > without["rank/swing"] + 1
    assert with_one["rank_per_std/swing"] == pytest.approx(without["rank_per_std/swing"], rel=1e-4)


def two_phases(feet_down, spread=1.0):
    """Inputs of ±spread, whose last one is positive in swing."""
    obs = torch.randn(24, 64, 8).sign() * spread
    return obs, feet_down(torch.where(obs[..., -1] > 0, 1, 3))


def test_a_gap_in_the_clock_is_none_in_the_sensors(switch, feet_down):
    groups = {"joints": [0, 1], "gyro": [2], "clock": [3, 4]}  # The other columns are sensors without a name.
    arguments = two_phases(feet_down)
    found = measured(switch(5, 3), arguments, input_groups=groups).scalars
    assert (found["rank/gap"], found["rank_sensors/swing"], found["rank_sensors/gap"]) == pytest.approx((2, 3, 0))
    assert found["rank_sensors/gap_low"] <= 0 <= found["rank_sensors/gap_high"] < 0.01
    found = measured(switch(5, 3), arguments, input_groups=groups, non_sensors=["joints"]).scalars
    assert (found["rank_sensors/swing"], found["rank_sensors/stance"]) == pytest.approx((3, 1))
    assert "rank_sensors/gap" not in measured(switch(5, 3), arguments, input_groups={"joints": [0]}).scalars
    with pytest.raises(ValueError, match=r"'clok', but the input groups are \['joints'"):
        RankTracker(FEET, input_groups=groups, non_sensors=["clok"])


def test_sensitivity_is_shared_by_weight_and_spread(feet_down):
    arguments = two_phases(feet_down, torch.tensor([1.0, 2, 1, 1, 1, 1, 1, 1]))
    groups = {"command": [0], "gyro": [1], "last_action": [2]}
    found = measured(lambda x: x[:, :4] * torch.tensor([3, 1, 1, 2]), arguments, input_groups=groups).scalars
    shares = [found[f"sensitivity/{name}"] for name in (*groups, "all_sensors")]
    assert shares == pytest.approx(np.array([9, 4, 1, 4 + 4]) / 18, abs=0.005)


def test_each_convention_of_a_normalised_policy_by_hand(feet_down):
    def rank(*values):
        return math.exp(stats.entropy(values))

    def network(x):  # Its Jacobian is diag(x0, x1) in swing, and diag(x0, x1 / 4) in stance.
        return x[:, :2] ** 2 / 2 * torch.where(x[:, -1:] > 0, 1.0, torch.tensor([1, 0.25]))

    obs, contacts = two_phases(feet_down)
    obs[..., 0], obs[..., 1] = 16.0, 2.0
    scale = torch.tensor([16.0, 2, 1, 1, 1, 1, 1, 1])
    found = measured(Probe(network, lambda x: x / scale), (obs, contacts)).scalars
    assert found["rank/gap"] == pytest.approx(2 - rank(1, 0.25))
    assert found["rank_raw/gap"] == pytest.approx(rank(1 / 16, 1 / 2) - rank(1 / 16, 1 / 8), abs=1e-4)
    assert found["rank_no_normalizer/gap"] == pytest.approx(rank(16, 2) - rank(16, 0.5))
    bare = measured(network, (obs, contacts)).scalars
    assert bare["rank/gap"] == bare["rank_raw/gap"] == pytest.approx(found["rank_no_normalizer/gap"])


@pytest.mark.parametrize(("spread", "told"), [(1.0, False), (4.0, True)])
def test_a_sign_that_depends_on_the_units_is_told(feet_down, spread, told):
    def policy(x):
        return x[:, :2] * torch.where(x[:, -1:] > 0, 1.0, torch.tensor([1, 0.25]))

    found = measured(policy, two_phases(feet_down, torch.tensor([1, spread, 1, 1, 1, 1, 1, 1])))
    message = "The gap's sign depends on the inputs' units: +0.35 by raw input, -0.35 per standard deviation."
    assert [text[: len(message)] for text in found.messages] == [message] * told


@pytest.mark.parametrize("feet", [6, 8])
@pytest.mark.parametrize("overlap", [0, 2])
def test_two_sets_of_legs_that_take_turns_have_a_gap(switch, feet, overlap):
    step = (torch.arange(48)[:, None] + torch.arange(64)) % 16
    sets = torch.stack([step < 8 + overlap, (step - 8) % 16 < 8 + overlap], -1)
    contacts, handover = sets.repeat(1, 1, feet // 2), step % 8 < max(overlap, 1)
    obs = torch.randn(48, 64, 8)
    obs[..., -1] = torch.where(handover, -1, 1)
    first, resumed = (RankTracker([f"foot{index}" for index in range(feet)]) for _ in range(2))
    first.record(obs[:24], contacts[:24])
    resumed.load_state_dict(first.state_dict())
    resumed.record(obs[24:], contacts[24:])
    found = resumed.measure(Probe(switch(5, 3))).scalars
    assert found["rank/count_stance"] == handover[0 if overlap else 1 :].sum()  # The first step has none before it.
    assert found["rank/count_half"] == (contacts.sum(-1) == feet // 2).sum()
    assert found["rank/gap"] == pytest.approx(2, abs=0.01)
    landed = (step % 8 == 0).flatten()
    assert phase_rank(switch(5, 3), obs.flatten(0, 1), contacts.flatten(0, 1), landed=landed).gap == pytest.approx(2)


def test_rank_follows_the_cycle_derived_from_touchdowns(switch):
    phase = (torch.arange(24 * 8)[:, None] + torch.arange(64)) % 16 / 16
    obs, contacts = torch.randn(24 * 8, 64, 8), (phase < 0.5)[..., None].expand(-1, -1, 4)
    obs[..., -1] = phase - 0.7
    found = measured(switch(5, 2), *zip(obs.split(24), contacts.split(24), strict=True))
    assert found.cycle_ranks == pytest.approx([2] * 6 + [5] * 2)


def test_phase_estimator_ignores_bounces_and_gives_up_on_a_standing_foot():
    contact = np.array([0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 1, 1], bool)[:, None]
    clock = GaitPhaseEstimator()
    phase = np.concatenate([clock.advance(part) for part in np.split(contact, [1, 7])])[:, 0]
    np.testing.assert_array_equal(phase, [math.nan] * 6 + [0, 0.25, 0.5, 0.75] + [math.nan] * 2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_exported_policies_have_the_same_ranks(mlp):
    network, arguments = mlp(8, 16, 4), rollout()
    expected, found = measured(network, arguments).scalars, measured(torch.jit.script(network), arguments).scalars
    assert found["rank/gap"] == pytest.approx(expected["rank/gap"], abs=1e-4)
    assert "features/actor_rank" not in found


def test_norms_of_actor_and_critic():
    actor, critic = nn.Linear(8, 2, bias=False), nn.Linear(3, 1, bias=False)
    nn.init.constant_(actor.weight, 0.5), nn.init.constant_(critic.weight, 2.0)
    tracker = RankTracker(FEET)
    tracker.record(*rollout())
    scalars = tracker.measure(Probe(actor), Probe(critic), torch.randn(24, 64, 3)).scalars
    for norm in ("jacobian", "weight", "head"):
        assert scalars[f"features/actor_{norm}_norm"] == pytest.approx(2)
        assert scalars[f"features/critic_{norm}_norm"] == pytest.approx(12**0.5)
    assert scalars["features/critic_rank"] == pytest.approx(3, abs=0.02)
    assert scalars["features/actor_rank_share"] == scalars["features/actor_rank"] / 8


def test_measuring_only_watches():
    network = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.ELU().eval(), nn.Linear(16, 3))
    network(torch.randn(5, 8)).sum().backward()
    arguments = rollout()

    def snapshot():
        gradients, modes = [p.grad for p in network.parameters()], [m.training for m in network.modules()]
        return copy.deepcopy(
            (network.state_dict(), gradients, modes, torch.get_rng_state(), np.random.get_state()[1:3])
        )

    before = snapshot()
    measured(network, arguments)
    torch.testing.assert_close(snapshot(), before, rtol=0, atol=0)
    assert not network[-1]._forward_pre_hooks


def test_resume_is_exact_and_measuring_changes_no_later_figure(mlp):
    probe, rollouts = Probe(mlp(8, 16, 4)), [rollout() for _ in range(18)]
    whole, resumed, file = RankTracker(FEET), RankTracker(FEET), io.BytesIO()
    for arguments in rollouts[:12]:
        whole.record(*arguments)
    torch.save(whole.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    whole.measure(probe)
    for arguments in rollouts[12:]:
        whole.record(*arguments), resumed.record(*arguments)
        np.testing.assert_equal(vars(resumed.measure(probe)), vars(whole.measure(probe)))
    older = whole.state_dict()
    del older["contacts"]
    for batch in older["batches"]:
        del batch["landed"]
    resumed.load_state_dict(older)
    np.testing.assert_equal(vars(resumed.measure(probe)), vars(whole.measure(probe)))
    with pytest.raises(ValueError, match="version 2"):
        resumed.load_state_dict({"version": 2})


def test_stored_states_do_not_grow_with_the_environments():
    tracker = RankTracker(FEET)
    for _ in range(12):
        tracker.record(*rollout(envs=2048))
    assert sum(len(batch["obs"]) for batch in tracker.state_dict()["batches"]) < 2500


def test_broken_numbers_give_messages_and_no_crash(mlp):
    network, (obs, contacts) = mlp(8, 16, 4), rollout()
    obs[:, 0, 3] = math.inf
    found = measured(network, (obs, contacts))
    assert math.isfinite(found.scalars["rank/gap_low"]) and "24 states were left out" in found.messages[0]
    assert "1536 states were left out" in measured(network, (obs * math.nan, contacts)).messages[0]
    network[0].weight.data[0, 0] = math.nan
    found = measured(network, rollout())
    assert math.isnan(found.scalars["rank/gap"]) and math.isnan(found.scalars["features/actor_rank"])
    assert found.messages == ["The policy's Jacobian is not finite: check its weights."]
    assert pictures(found) == {}


def test_bad_input_is_named(mlp):
    with pytest.raises(RuntimeError, match="record first"):
        measured(mlp(8, 2))
    with pytest.raises(ValueError, match=r"contacts \(T, N, 4\)"):
        RankTracker(FEET).record(torch.randn(3, 5, 8), torch.ones(3, 5, 2))
    with pytest.raises(ValueError, match="leg_actions for 'RR' must lie in 0 to 2"):
        measured(mlp(8, 3), rollout(), leg_actions=[[0], [1], [2], [3]])


def test_every_chart_of_the_layout_finds_its_tags(mlp):
    tracker, probe, signal = (
        RankTracker(FEET, [[0], [1], [2], [3]], {"clock": [0]}),
        Probe(mlp(8, 16, 4)),
        torch.randn(50, 2, 1),
    )
    tracker.record(*rollout())
    tags = tracker.measure(probe, probe).scalars | jitter_scalars(signal, signal, signal, 0.02, ["knee"])
    assert headline_scalars(tags)["0_overview/jitter"] == tags["jitter/joint_hann"]
    tags |= chatter_scalars(signal, 0.02, ["knee"])
    for charts in tensorboard_layout().values():
        for _, patterns in charts.values():
            for pattern in patterns:
                assert re.search("amp/|train/|curriculum/", pattern) or any(re.match(pattern, tag) for tag in tags), (
                    pattern
                )
    tags |= {"train/reward": 1.0, "train/tracking_error": 0.6, "trial/tracking_error": 0.05}
    first = headline_scalars(tags)
    assert max(first) < min(tags) and not {"0_overview/jitter", "0_overview/gap"} & first.keys()
    assert (first["0_overview/tracking_error"], first["0_overview/chatter"]) == (0.05, tags["chatter/overall"])
    assert headline_scalars({"train/reward": 2.0, "loss/value": 1.0}) == {"0_overview/reward": 2.0}


def test_pictures_show_their_data(mlp):
    found = measured(mlp(8, 16, 4), rollout())
    contacts = torch.zeros(100, 4, dtype=torch.bool)
    contacts[:50, 0] = True
    images = pictures(found, contacts, torch.randn(100, 3, 4), 0.02)
    assert len(images) == 5 and all(image.dtype == np.uint8 and image.shape[2] == 3 for image in images.values())
    rows, columns = (images["pictures/footfall"] == (0, 114, 178)).all(-1).nonzero()
    assert rows.max() < 110 and 200 < columns.max() < 300  # The first foot's row, the first half of the time.
    assert "pictures/joint_spectrum" in pictures(found, joint_pos=torch.zeros(100, 3, 4), dt=0.02)


def test_pictures_take_any_names_and_leave_the_callers_matplotlib_alone():
    import matplotlib

    found = Measurement(foot_names=[rf"$\broken{{{foot}$ 足" for foot in range(12)])
    with matplotlib.rc_context({"text.usetex": True}):
        image = pictures(found, torch.ones(50, 12, dtype=torch.bool))["pictures/footfall"]
        assert matplotlib.rcParams["text.usetex"] and matplotlib.rcParams["text.parse_math"]
    assert np.count_nonzero(np.diff((image[:, 400] == (0, 114, 178)).all(-1))) == 2 * 12  # A bar for each foot.


def test_importing_loads_neither_matplotlib_nor_scipy():
    for file in Path(diagnostics.__file__).parent.glob("*.py"):
        assert not re.search("^(import|from) (matplotlib|scipy)", file.read_text(encoding="utf-8"), re.M), file


def test_the_legs_gap_leaves_out_standing_robots():
    """A moving robot's leg has rank 2 with its foot up and 1 with it down. A standing one's has more than 1."""

    def policy(obs):
        down, standing, first, second = (
            obs[:, :4].round().detach(),
            obs[:, 4:5].round().detach(),
            obs[:, 5:6],
            obs[:, 6:],
        )
        legs = torch.stack([first.expand(-1, 4), (1 - down) * second], 2).flatten(1)
        return torch.where(standing > 0, torch.cat([first, 5 * second], 1).repeat(1, 4), legs)

    generator = torch.Generator().manual_seed(0)
    standing = (torch.arange(64) % 2 == 0).expand(24, 64)
    down = (torch.rand(24, 64, 4, generator=generator) < 0.5) | standing[..., None]
    obs = torch.cat([down, standing[..., None], torch.randn(24, 64, 2, generator=generator)], 2).float()
    tracker = RankTracker(FEET, [[0, 1], [2, 3], [4, 5], [6, 7]])
    tracker.record(obs, down, ~standing)
    found = tracker.measure(Probe(policy)).scalars
    assert found["rank_moving/legs_gap"] == pytest.approx(1) and found[f"rank_leg/{FEET[0]}_gap"] < 0.5
    assert found["rank_moving/least_lift_share"] == pytest.approx(float((~down[:, 1::2]).float().mean((0, 1)).min()))


@pytest.mark.parametrize("last", [torch.nn.ELU(inplace=True), torch.nn.LayerNorm(16)])
def test_the_preactivation_norm_is_of_what_enters_the_last_nonlinearity(last):
    network, tracker = torch.nn.Sequential(torch.nn.Linear(8, 16), last, torch.nn.Linear(16, 4)), RankTracker(FEET)
    obs = torch.randn(4, 8, 8)
    tracker.record(obs, torch.ones(4, 8, 4, dtype=torch.bool))
    expected = float(network[0](obs).detach().norm(dim=2).mean())
    assert tracker.measure(Probe(network)).scalars["features/actor_preactivation_norm"] == pytest.approx(expected)


@pytest.mark.parametrize("last", [torch.nn.ELU(), torch.nn.LayerNorm(16)])
def test_saturated_units_are_dormant_and_those_that_a_layer_norm_turns_down_are_not(last):
    network, tracker = torch.nn.Sequential(torch.nn.Linear(8, 16), last, torch.nn.Linear(16, 1)), RankTracker(FEET)
    saturates = isinstance(last, torch.nn.ELU)
    (network[0].bias if saturates else last.weight).data[:12] = -100 * saturates
    tracker.record(torch.randn(16, 8, 8), torch.ones(16, 8, 4, dtype=torch.bool))
    assert tracker.measure(Probe(network)).scalars["features/actor_dormant"] == 0.75 * saturates
