import math

import numpy as np
import pytest
import torch

from gaitscope.diagnostics import jitter_scalars, joint_jitter, segment_jitter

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


def test_segments_by_hand():
    command = np.repeat([0.0, 0.5, -0.5], [100, 250, 250])
    nyquist = (-1.0) ** np.arange(250)[:, None, None]  # Its |X|² is four times that of a sine of equal amplitude.
    first = [np.full((100, 1, 1), 0.1), sines((1, 2), (0.5, 15), seconds=5), sines((1, 2), seconds=5) + nyquist]
    second = [sines((1, 20)), sines((30, 2), (7, 10), seconds=5), sines((1, 2), seconds=5) + nyquist]
    positions = np.concatenate([np.concatenate(first), np.concatenate(second)], axis=1)
    # Shares are averaged, not power; and the robot that stands quite still has none.
    expected = {
        "standing": 1,
        "standing_std": 0,
        "forward": 0.1,
        "forward_std": 0.1,
        "backward": 0.8,
        "backward_std": 0,
    }
    expected = pytest.approx({f"jitter/segment_{name}": value for name, value in expected.items()}, abs=1e-9)
    assert segment_jitter(positions, command, DT) == expected
    resets = np.zeros((600, 2), bool)
    resets[200:250, 0], positions[200:250, 0] = True, 9.0  # A whole number of every period.
    assert segment_jitter(positions, np.stack([command] * 2, 1), DT, resets) == expected
    assert math.isnan(segment_jitter(positions[:350], command[:350], DT)["jitter/segment_backward"])
    with pytest.raises(ValueError, match=r"forward_command of shape \(600,\)"):
        segment_jitter(positions, np.zeros((600, 2, 3)), DT)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"\(T, N, joints\)"):
        joint_jitter(np.zeros((100, 12)), DT)
    with pytest.raises(ValueError, match="positive"):
        joint_jitter(sines((1, 2)), 0)
    with pytest.raises(ValueError, match="fast_dt"):
        jitter_scalars(sines((1, 2)), None, None, DT, ["a"], fast_joint_pos=sines((1, 2)))
