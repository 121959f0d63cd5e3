import numpy as np
import pytest

from gaitscope.diagnostics import joint_chatter


def gait(hertz, dt=0.02, seconds=8):
    """(T, 1, 2) a hip that swings, and a knee that bends in the swing alone and so has kinks."""
    angle = 2 * np.pi * hertz * np.arange(0, seconds, dt)
    return np.stack([0.3 * np.sin(angle), 0.5 * np.cos(angle).clip(min=0)], axis=1)[:, None]


def tremor(hertz, size, dt=0.02, seconds=8):
    return size * np.cos(2 * np.pi * hertz * np.arange(0, seconds, dt))[:, None, None] * [0, 1]


@pytest.mark.parametrize("hertz", [1.1, 1.4, 1.9, 2.3, 2.8])
def test_a_stride_that_is_quicker_by_half_moves_it_by_less_than_two(hertz):
    slow, quick = (joint_chatter(gait(each), 0.02) for each in (hertz, 1.5 * hertz))
    assert [slow.stride_hz, quick.stride_hz] == pytest.approx([hertz, 1.5 * hertz], rel=0.01)
    assert 0.5 < quick.overall / slow.overall < 2


@pytest.mark.parametrize("hertz", [6, 7.5, 9, 15, 25])  # the second and the last two are harmonics of the stride
def test_thrashing_raises_it_fivefold_also_below_10_hz(hertz):
    smooth, rough = (joint_chatter(gait(2.5) + tremor(hertz, size), 0.02) for size in (0, 0.2))
    assert rough.overall > 5 * smooth.overall and rough.strongest_hz[1] == pytest.approx(hertz, abs=0.3)
    assert rough.by_joint[0] == pytest.approx(smooth.by_joint[0], rel=0.2)


@pytest.mark.parametrize("dt", [0.001, 1 / 120, 0.02, 1 / 30])
def test_without_a_stride_it_is_the_second_difference_at_50_hz_whatever_the_rate(dt):
    found = joint_chatter(tremor(6, 0.1, dt), dt)
    assert found.by_joint == pytest.approx([0, 0.1 * (2 - 2 * np.cos(2 * np.pi * 6 / 50)) / 2**0.5], rel=0.02)
    assert np.isnan(found.stride_hz) and np.isnan(found.strongest_hz[0])


def test_dropped_steps_add_nothing():
    targets = gait(2.3) + np.random.default_rng(0).normal(0, 0.003, (400, 1, 2))
    whole = joint_chatter(targets, 0.02).overall
    targets[7::19] = np.nan
    assert joint_chatter(targets, 0.02).overall == pytest.approx(whole, rel=0.1)
