import math

import numpy as np
import pytest
import torch

from gaitscope.diagnostics import jitter_scalars, joint_jitter

DT = 0.02


def sines(*parts, dt=DT, seconds=2.0):
    """(T, 1, 1) sum of (amplitude, Hz) sines."""
    time = np.arange(round(seconds / dt))[:, None, None] * dt
    return sum(amplitude * np.sin(2 * np.pi * hz * time + 0.3) for amplitude, hz in parts)


@pytest.mark.parametrize("hann", [False, True])
def test_known_mixes(hann):
    assert joint_jitter(5 + sines((1, 2), (0.5, 15)), DT, hann=hann) == pytest.approx(0.25 / 1.25)
    assert joint_jitter(torch.tensor(sines((1, 20))), DT, hann=hann) == pytest.approx(1)
    assert joint_jitter(np.full((100, 2, 3), 0.1), DT, hann=hann) == 0


def test_edges_of_the_band():
    assert joint_jitter(sines((1, 10)), DT) == pytest.approx(0, abs=1e-12)
    alternating = (-1.0) ** np.arange(100)[:, None, None]  # Power 1, against a sine's 1/2.
    assert joint_jitter(sines((1, 2)) + alternating, DT) == pytest.approx(2 / 3)
    assert math.isnan(joint_jitter(sines((1, 2), dt=0.1), 0.1))


@pytest.mark.parametrize("axis", [1, 2])
def test_power_is_pooled_over_environments_and_joints(axis):
    assert joint_jitter(np.concatenate([sines((3, 2)), sines((1, 15))], axis), DT) == pytest.approx(0.1)


def test_taper_removes_leakage_and_window_is_fixed():
    short, long = (jitter_scalars(sines((1, 2.3), seconds=s), None, None, DT, ["a"]) for s in (2, 13))
    assert 1e-3 < short["jitter/joint"] < 0.013 and short["jitter/joint_hann"] < 1e-6
    assert long["jitter/window_seconds"] == 2 and 1e-3 < long["jitter/joint"] < 0.013


def test_scalars_by_hand():
    time = np.arange(100)[:, None, None] * DT
    positions = np.concatenate([sines((1, 2)), sines((0.2, 15))], axis=2)
    scalars = jitter_scalars(positions, (time / DT) ** 2 * [1, 0], time * [3, 4], DT, ["hip", "knee"])
    expected = {
        "jitter_joint/hip": 0,
        "jitter_joint/knee": 1,
        "jitter/power": 0.02,
        "jitter_action_second_difference/hip": 2,
        "jitter_torque_rate/knee": 4,
        "jitter/torque_rate": 12.5**0.5,
    }
    assert {tag: scalars[tag] for tag in expected} == pytest.approx(expected, abs=1e-6)
    assert jitter_scalars(time**3, None, None, DT, ["a"])["jitter/jerk"] == pytest.approx(6)


def test_physics_rate_shows_what_the_control_rate_hides():
    fast = sines((1, 2), (0.5, 50), dt=0.005)
    scalars = jitter_scalars(fast[::4], None, None, DT, ["a"], fast_joint_pos=fast, fast_dt=0.005)
    assert (scalars["jitter/joint"], scalars["jitter/fast"]) == pytest.approx((0, 0.2), abs=1e-9)


@pytest.mark.filterwarnings("error")
def test_windows_with_a_reset_are_left_out():
    positions = np.concatenate([sines((1, 2))] * 2, axis=1)
    positions[50:, 1] += 5
    assert jitter_scalars(positions, None, None, DT, ["a"], [True, False])["jitter/joint"] < 1e-12
    nothing = jitter_scalars(positions, positions, positions, DT, ["a"], [False, False])
    assert math.isnan(nothing["jitter/joint"]) and math.isnan(nothing["jitter/torque_rate"])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"\(T, N, joints\)"):
        joint_jitter(np.zeros((100, 12)), DT)
    with pytest.raises(ValueError, match="positive"):
        joint_jitter(sines((1, 2)), 0)
    with pytest.raises(ValueError, match="fast_dt"):
        jitter_scalars(sines((1, 2)), None, None, DT, ["a"], fast_joint_pos=sines((1, 2)))
