"""The shake margin: the shortest delay of a policy's actions at which it and its robot start to shake."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .chart import COLORS, Chart, chart_style
from .delay_loop import LOWEST_HZ, DelayLoop

LONGEST_DELAY = 0.2
"""In s. A loop that is stable up to it has this margin."""
_NAMED = 4
_DRAWN_DELAYS = 24


@dataclass(frozen=True)
class Shake:
    """A shake margin, and the oscillation that begins there."""

    margin: float
    """In s; NaN if there is none, and `note` then says why."""
    frequency: float = math.nan
    """In Hz; NaN if nothing shakes."""
    amplitudes: dict[str, float] = field(default_factory=dict)
    """By joint, as shares of the largest, which comes first."""
    gains: dict[str, float] = field(default_factory=dict)
    """By input, how much faster the oscillation would grow with 10% more gain on it, in 1/s. The largest is first."""
    note: str = ""
    """Why the margin does not come from `loop`, if it does not."""
    loop: DelayLoop | None = field(default=None, repr=False, compare=False)

    @property
    def joints(self) -> list[str]:
        """Up to four that shake at least half as much as the worst, which comes first."""
        return [name for name, share in self.amplitudes.items() if share >= 0.5][:_NAMED]

    @property
    def inputs(self) -> list[str]:
        """Up to four whose gain drives the oscillation at least a third as much as the first's."""
        most = max(self.gains.values(), default=0)
        return [name for name, gain in self.gains.items() if gain > max(most / 3, 0)][:_NAMED]

    def figures(self) -> dict[str, Any]:
        """Plain values for JSON, which `describe_shake` puts into words."""
        numbers = {"shake_margin": self.margin, "shake_frequency": self.frequency}
        names = {"shake_joints": self.joints, "shake_inputs": self.inputs, "shake_note": self.note or None}
        return {key: None if math.isnan(value) else value for key, value in numbers.items()} | names


def shake_margin(
    loop: DelayLoop, joints: Mapping[str, int] | None = None, inputs: Mapping[str, ArrayLike] | None = None
) -> Shake:
    """The shortest delay, up to 200 ms, at which an oscillation of the loop above 0.5 Hz grows.

    Args:
        loop: The robot and its policy, linearised at a point of rest.
        joints: By name, the entry of x that is a joint's speed.
        inputs: By name, the part of `loop.controller` that is proportional to the policy's gain on an input. For a
            controller J C and an input's columns i, that is `J[:, i] @ C[i]`.
    """
    delay = loop.first_growth(round(LONGEST_DELAY / loop.dt))
    if delay is None:
        return Shake(LONGEST_DELAY, loop=loop)
    mode = loop.worst_mode(delay)
    shape, slopes = loop.shape_and_slopes(delay, mode)
    gains = {name: 0.1 * float(np.vdot(slopes, np.asarray(part))) for name, part in (inputs or {}).items()}
    amplitudes = as_shares({name: shape[index] for name, index in (joints or {}).items()})
    return Shake(round(delay * loop.dt, 9), mode.imag / (2 * np.pi), amplitudes, _largest_first(gains), loop=loop)


def as_shares(amplitudes: Mapping[str, float]) -> dict[str, float]:
    """Amplitudes as `Shake` holds them."""
    most = max(amplitudes.values(), default=0) or 1
    return _largest_first({name: float(value / most) for name, value in amplitudes.items()})


def _largest_first(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -item[1]))


def describe_shake(figures: Mapping[str, Any]) -> str:
    """`Shake.figures` in words, such as `26 ms, at 8.4 Hz in FL_calf, driven by the gain on joint_vel`."""
    margin, frequency, note = figures["shake_margin"], figures["shake_frequency"], figures["shake_note"]
    text = "none" if margin is None else f"{1000 * margin:.0f} ms{' or more' * (margin >= LONGEST_DELAY)}"
    if frequency is not None:
        text += f", at {frequency:.1f} Hz"
    if figures["shake_joints"]:
        text += f" in {', '.join(figures['shake_joints'])}"
    if figures["shake_inputs"]:
        text += f", driven by the gain on {', '.join(figures['shake_inputs'])}"
    return f"{text} ({note})" if note else text


@chart_style()
def eigenvalue_chart(shake: Shake) -> Chart:
    """How the loop's eigenvalues move as the delay grows, up to a little past the margin."""
    if (loop := shake.loop) is None:
        raise ValueError(f"this margin has no eigenvalues to draw: {shake.note}.")
    onset = round(shake.margin / loop.dt)
    last = onset if math.isnan(shake.frequency) else max(1.25 * onset, loop.substeps)
    delays = np.unique(np.linspace(0, last, _DRAWN_DELAYS).round().astype(int)).tolist()
    modes = np.concatenate([loop.modes(delay) for delay in delays])
    milliseconds = np.repeat(delays, [len(loop.modes(delay)) for delay in delays]) * 1000 * loop.dt
    chart = Chart("The loop's eigenvalues as the delay grows: growth (1/s)", "frequency (Hz)")
    axes, nyquist, top = chart.axes, 0.5 / loop.period, max(4.0, 1.2 * np.real(modes).max(initial=0))
    axes.axhspan(0, top, LOWEST_HZ / nyquist, color=COLORS[1], alpha=0.1, lw=0, label="shakes")
    dots = axes.scatter(np.imag(modes) / math.tau, np.real(modes), 9, milliseconds, cmap="viridis_r", linewidths=0)
    if not math.isnan(shake.frequency):
        label = f"onset: {1000 * shake.margin:.0f} ms, {shake.frequency:.1f} Hz"
        axes.plot(shake.frequency, loop.worst_mode(onset).real, "o", color=COLORS[1], mfc="none", ms=9, label=label)
    axes.set(xlim=(0, nyquist), ylim=(-4 * top, top))
    chart.figure.colorbar(dots, ax=axes, label="delay (ms)", fraction=0.08, pad=0.03)
    chart.legend()
    return chart
