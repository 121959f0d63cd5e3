"""A matplotlib figure in the project's style. Matplotlib is imported on first use, and pyplot never."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A name with dollar signs in it is still a name.
    "font.size": 8.5,
    "axes.titley": 1.0,  # Or every tick is measured, to place a title that is not there.
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "axes.edgecolor": "#999999",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.bottom": False,
    "ytick.left": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gaitscope",  # With empty metadata, equal data give equal files.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_DPI, _WIDTH, _HEIGHT = 100, 520, 320
_LETTER, _ROW, _LONGEST_LABEL = 7.2, 24, 30  # Pixels, pixels, characters.


@contextmanager
def chart_style() -> Iterator[None]:
    """Build charts inside this, or decorate with it. The caller's own matplotlib settings come back afterwards."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Chart:
    """One pair of `axes`. With `rows`, the y axis is those labels, at 0, 1, ... from the top.

    The margins are fixed, since a layout engine would draw everything twice.
    """

    def __init__(self, title: str, x_label: str, rows: Sequence[str] = ()) -> None:
        from matplotlib.figure import Figure

        labels = [short_label(row) for row in rows]
        height = max(_HEIGHT, 90 + _ROW * len(labels))
        left = 16 + _LETTER * max([6, *map(len, labels)])
        self.title = title
        self.figure = Figure((_WIDTH / _DPI, height / _DPI), _DPI)
        self.figure.text(10 / _WIDTH, 1 - 20 / height, title, size=9.5)
        self.axes = self.figure.add_axes((left / _WIDTH, 44 / height, 1 - (left + 18) / _WIDTH, 1 - 92 / height))
        self.axes.set_xlabel(x_label)
        for axis in (self.axes.xaxis, self.axes.yaxis):  # A label without a place has every tick measured to find one.
            axis.set_label_coords(0.5, 22 / height, self.figure.transFigure)
        self.axes.locator_params(nbins=6)
        if labels:
            self.axes.set_yticks(range(len(labels)), labels)
            self.axes.set_ylim(len(labels) - 0.5, -0.5)

    def legend(self, columns: int = 4) -> None:
        """Of the labelled marks, above the axes. It is on the right, since the y axis's multiplier is on the left."""
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        self.axes.legend(ncols=columns, frameon=False, handlelength=1.2, columnspacing=1.2, **place)

    @chart_style()
    def pixels(self) -> np.ndarray:
        """(H, W, 3) uint8."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def short_label(name: str, length: int = _LONGEST_LABEL) -> str:
    """On one line, and without its middle if it is too long."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
