"""The gait clock that clips keep to, if there is one."""

import math
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..robots import Robot
from .clip import Clip
from .feet import clip_contacts, sole_heights
from .gaits import Gait
from .options import STRIDE_RANGES
from .readers.recording import hint
from .strides import stride_timing

_SPREAD = 1.25  # the largest ratio of two clips' stride periods that one clock serves
_AGREEMENT = 0.8  # share of each clip's contacts that the clock must predict; a bound read as a trot gets 0.5


def fit_gait(robot: Robot, clips: list[Clip]) -> tuple[Gait, list[Clip]] | None:
    """One left-right alternating gait for all clips, and the clips with their phase in it. None if there is none.

    A clip in which no foot lifts fits any gait. A gait outside `STRIDE_RANGES` is refused.
    """
    contacts = {clip: clip_contacts(clip, robot) for clip in clips}
    periods = {clip: _period(clip, down) for clip, down in contacts.items() if not down.all()}
    if not periods or any(map(math.isnan, periods.values())) or max(periods.values()) > _SPREAD * min(periods.values()):
        return None
    duty = float(np.mean([contacts[clip].mean() for clip in periods]))
    beats = {clip: _stride_phasors(contacts[clip], period * clip.fps) for clip, period in periods.items()}
    lags = np.angle(np.concatenate([beat[:, :1] * beat.conj() for beat in beats.values()]).sum(axis=0)) / (2 * np.pi)
    gait = Gait(
        tuple(round(float(lag + side) % 1, 3) % 1 for lag in lags for side in (0, 0.5)),
        duty,
        tempo=1 / (float(np.mean(list(periods.values()))) * robot.stride_frequency),
        lift=float(np.mean([_step_height(clip, robot) for clip in periods])) / robot.step_height,
    )
    phases = {clip: np.unwrap(np.angle(beat[:, 0])) / (2 * np.pi) + duty / 2 for clip, beat in beats.items()}
    if any(((gait.swing(phase) == 0) == contacts[clip]).mean() < _AGREEMENT for clip, phase in phases.items()):
        return None
    _check_ranges(gait, robot, next(iter(periods)).name)
    return gait, [replace(clip, phase=phases.get(clip)) for clip in clips]


def _check_ranges(gait: Gait, robot: Robot, name: str) -> None:
    found = {
        "period": 1 / (gait.tempo * robot.stride_frequency),
        "duty": gait.duty,
        "height": gait.lift * robot.step_height,
    }
    for key, (low, high) in STRIDE_RANGES.items():
        if not low <= found[key] <= high:
            fix = f"If its rate is wrong, give {hint('fps=RATE')}; otherwise train" if key == "period" else "Train"
            raise InputError(
                f"clip '{name}' has a stride {key} of {found[key]:.3g}, and 'task.stride.{key}' must be {low:g} to "
                f"{high:g}. {fix} without a gait clock, with task.clock=false."
            )


def _period(clip: Clip, down: np.ndarray) -> float:
    if clip.phase is not None and clip.phase[-1] > clip.phase[0]:
        return clip.duration / float(clip.phase[-1] - clip.phase[0])
    return stride_timing(down, clip.fps).period


def _stride_phasors(down: np.ndarray, period: float) -> np.ndarray:
    """(T, pairs of legs) the fundamental of left minus right, over the nearest whole stride of `period` frames.

    Its angle is 0 when the left foot is halfway through its time on the ground.
    """
    carrier = np.exp(2j * np.pi * np.arange(len(down)) / period)[:, None]
    total = np.cumsum(np.r_[np.zeros((1, down.shape[1] // 2)), (1.0 * down[:, ::2] - down[:, 1::2]) / carrier], axis=0)
    width = min(round(period), len(down))
    first = np.clip(np.arange(len(down)) - width // 2, 0, len(down) - width)
    return (total[first + width] - total[first]) * carrier


def _step_height(clip: Clip, robot: Robot) -> float:
    """The height of a usual swing, m."""
    low, high = np.quantile(sole_heights(robot, clip.qpos), [0.15, 0.95], axis=0)
    return float((high - low).mean())
