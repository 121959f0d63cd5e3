"""The last seconds of a playback: commanded against achieved velocity, and when each foot is down."""

import html

import numpy as np
import viser

from ...diagnostics.chart import COLORS
from ..metadata import AXES
from ..playback import Playback

_SECONDS, _MEAN_SECONDS = 4.0, 1.0
_LEAST_SPAN = 0.5  # m/s or rad/s to either side, so that the noise of standing is not magnified
_CELL = "padding:0 .3em;text-align:right"


class Charts:
    """The page's table and charts. `record` adds a step as the last row of each array, and `draw` shows them."""

    def __init__(self, gui: viser.GuiApi, playback: Playback) -> None:
        self.playback, steps = playback, max(2, round(_SECONDS / playback.env.dt))
        self.times = np.arange(1 - steps, 1) * playback.env.dt
        self.achieved, self.commanded = np.zeros((2, steps, 3))
        self.down, self.due_down = np.zeros((2, steps, len(playback.robot.legs)), bool)
        styles = [{"width": 1.5}, {"width": 1, "dash": (4, 4)}][: 1 + playback.steered]
        series = [{"label": "s"}, *(style | {"stroke": color} for style in styles for color in COLORS[:3])]
        span = max(_LEAST_SPAN, 1.1 * float(np.abs(playback.limits).max()))
        soft_range = {side: {"soft": end, "mode": 1, "pad": 0} for side, end in (("min", -span), ("max", span))}
        label = {"labelSize": 16, "labelFont": "12px sans-serif"}
        self.table = gui.add_html("")
        self.plot = gui.add_uplot(
            self._lines(),
            tuple(series),  # pyright: ignore[reportArgumentType]
            scales={"x": {"time": False}, "y": {"range": soft_range}},  # pyright: ignore[reportArgumentType]
            legend={"show": False},
            cursor={"show": False},
            axes=({"size": 32, "label": "time, s", **label}, {"size": 42, "label": "m/s, rad/s", **label}),  # pyright: ignore[reportArgumentType]
            height=160,
            padding=(8, 12, 0, 0),
        )
        self.feet = gui.add_html("")

    def record(self) -> None:
        state = self.playback.env.state
        rows = [
            (self.achieved, np.r_[state.kinematics.linear[0, :2], state.qvel[0, 5]]),
            (self.commanded, self.playback.trained_command()),
            (self.down, state.contact[0]),
            (self.due_down, state.swing[0] == 0 if state.gait else False),
        ]
        self.times = self.times + self.playback.env.dt
        for history, newest in rows:
            history[:-1], history[-1] = history[1:], newest

    def clear(self) -> None:
        self.times = self.times - self.times[-1]
        for history in (self.achieved, self.commanded, self.down, self.due_down):
            history[:] = 0

    def draw(self) -> None:
        self.plot.data, self.table.content, self.feet.content = self._lines(), self._table(), self._feet()

    def _lines(self) -> tuple[np.ndarray, ...]:
        lines = [self.achieved, self.commanded][: 1 + self.playback.steered]
        return self.times, *np.hstack(lines).T.copy()

    def _table(self) -> str:
        columns = {"commanded (dashed)": self.playback.trained_command()} if self.playback.steered else {}
        columns[f"mean of {_MEAN_SECONDS:g} s"] = self.achieved[self.times > self.times[-1] - _MEAN_SECONDS].mean(
            axis=0
        )
        rows = [["", *columns]] + [
            [
                f'<b style="color:{COLORS[index]}">{axis.title()}</b>,&nbsp;{unit}',
                *(f"{c[index]:+z.2f}" for c in columns.values()),
            ]
            for index, (axis, unit) in enumerate(AXES.items())
        ]
        return _html_table(["".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) for row in rows])

    def _feet(self) -> str:
        legend = "Feet down" + (", over the clock's stance in grey" if self.playback.env.state.gait else "")
        rows = [
            f'<td style="{_CELL}">{html.escape(name)}</td><td style="width:100%">'
            f'<svg viewBox="0 0 {len(self.times)} 14" preserveAspectRatio="none" width="100%" height="14">'
            f"{_bars(due, 14, '#d5d5d5')}{_bars(down, 7, COLORS[0])}</svg></td>"
            for name, down, due in zip(self.playback.robot.foot_names, self.down.T, self.due_down.T, strict=True)
        ]
        return _html_table([f"<td></td><td>{legend}</td>", *rows])


def _html_table(rows: list[str]) -> str:
    return f'<table style="width:96%;font-size:.8em">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'


def _bars(on: np.ndarray, thickness: int, color: str) -> str:
    """An SVG path with a bar for each stretch of true values."""
    stretches = np.flatnonzero(np.diff(np.r_[0, on, 0])).reshape(-1, 2)
    bars = "".join(f"M{start} 7H{end}" for start, end in stretches)
    return f'<path d="{bars}" stroke="{color}" stroke-width="{thickness}"/>'
