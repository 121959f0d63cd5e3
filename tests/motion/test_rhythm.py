"""A gait clock fitted to clips must recover the gait that they were generated from."""

from dataclasses import replace

import numpy as np
import pytest

from gaitscope.motion import Gait, MotionLibrary, fit_gait, generate_clips
from gaitscope.robots import load_robot
from gaitscope.trainer.settings import resolve, with_values
from gaitscope.trainer.task_setup import make_setup, task_of

FORWARD = np.array([[0.5, 0, 0]])


def captured(robot, gait, seconds=3.0, skip=7):
    """As from a capture: it starts anywhere in the stride, and tells nothing of its clock."""
    (clip,) = generate_clips(robot, gait, FORWARD, seconds=seconds)
    return replace(clip, qpos=clip.qpos[skip:], phase=None, command=None), clip.phase[skip:]


def apart(a, b):
    return np.abs((np.asarray(a) - b + 0.5) % 1 - 0.5).max()


@pytest.mark.parametrize(
    ("name", "touchdown"),
    [
        ("quadruped", (0, 0.5, 0.5, 0)),
        ("quadruped", (0, 0.5, 0, 0.5)),
        ("quadruped", (0, 0.5, 0.75, 0.25)),
        ("humanoid", (0, 0.5)),
    ],
)
def test_the_fit_recovers_a_planted_gait(name, touchdown):
    robot = load_robot(name)
    clip, phase = captured(robot, Gait(touchdown, 0.6, tempo=0.8))
    gait, (timed,) = fit_gait(robot, [clip])
    assert apart(gait.touchdown, touchdown) < 0.03
    assert gait.tempo == pytest.approx(0.8, rel=0.03)
    assert 0.6 <= gait.duty <= 0.72  # the slow ends of a swing count as down
    assert gait.lift == pytest.approx(1, abs=0.2)
    assert apart(timed.phase - gait.duty / 2, phase - 0.3) < 0.03  # the middles of the contacts coincide


def test_a_standing_clip_fits_any_gait():
    robot = load_robot("quadruped")
    gait, clips = fit_gait(robot, generate_clips(robot, "pace", np.array([[0.5, 0, 0], [0, 0, 0]])))
    assert apart(gait.touchdown, (0, 0.5, 0, 0.5)) < 0.03
    assert clips[1].phase is None


@pytest.mark.parametrize(
    "gaits",
    [
        [Gait((0, 0, 0.5, 0.5), 0.5)],  # a bound
        [Gait((0, 0.5, 0.5, 0), 0.55), Gait((0, 0.5, 0, 0.5), 0.55)],  # a trot and a pace
        [Gait((0, 0.5, 0.5, 0), 0.55), Gait((0, 0.5, 0.5, 0), 0.55, tempo=0.6)],
    ],
)
def test_clips_that_no_one_clock_describes_get_none(gaits):
    robot = load_robot("quadruped")
    assert fit_gait(robot, [captured(robot, gait)[0] for gait in gaits]) is None


def test_generated_clips_fill_in_the_commands_and_stay_out_of_the_style():
    robot = load_robot("quadruped")
    config = resolve({"amp": {"clips": ["run.npz"], "generated": 8, "mirror": False}})
    clip, _ = captured(robot, Gait((0, 0.5, 0.5, 0), 0.3, tempo=0.8))  # with flight between the steps
    values, clips = task_of(config).fit_to_clips(config, robot, [clip])
    config = with_values(config, values)
    assert config.task.stride.period == pytest.approx(1 / (0.8 * robot.stride_frequency), rel=0.03)
    library = make_setup(config, robot, clips).library
    assert np.isfinite(library.qpos).all() and library.command[:, 0].min() < -0.5
    np.testing.assert_allclose(library.pairs(), MotionLibrary(robot, [clip], 50).pairs(), atol=1e-6)
