"""A small chart that renders to pixels or to SVG.

Matplotlib would do, but its import and five figures take about a second, which is most of what a short training run
may spend on diagnostics in all.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_INK, _GRID, _FONT_SIZE, _LETTER_WIDTH = "#333333", "#e4e4e4", 12, 6.8
_SVG_ANCHORS = {"l": "start", "m": "middle", "r": "end"}

Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class _Shape:
    kind: str  # line, area, dot or text
    points: list[tuple[float, float]]
    color: str
    size: float = 1.0
    opacity: float = 1.0
    text: str = ""
    anchor: str = "l"


def span(values: Iterable[float], *also: float) -> tuple[float, float]:
    """Limits of an axis that show the finite values, and `also`, with a small margin."""
    finite = [value for value in (*values, *also) if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1.0
    return low - margin, high + margin


def round_ticks(low: float, high: float) -> Ticks:
    """About five round values between the limits, with their labels."""
    rough = (high - low) / 6
    decade = 10 ** math.floor(math.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough)
    unit, suffix = (1e6, "M") if step >= 1e5 else (1e3, "k") if step >= 1e3 else (1, "")
    values = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, f"{value / unit:g}{suffix}" if value else "0") for value in values]


class Chart:
    """One pair of axes. Marks are given in data coordinates, and points that are not finite leave a hole."""

    def __init__(
        self,
        title: str,
        x_label: str,
        x_limits: tuple[float, float],
        y_limits: tuple[float, float],
        x_ticks: Ticks | None = None,
        y_ticks: Ticks | None = None,
        size: tuple[int, int] = (520, 320),
    ) -> None:
        self.title, self.size = title, size
        self._x_limits, self._y_limits = x_limits, y_limits
        self._shapes: list[_Shape] = []
        y_ticks = round_ticks(*y_limits) if y_ticks is None else y_ticks
        self._left = 16 + _LETTER_WIDTH * max([4, *(len(label) for _, label in y_ticks)])
        self._right, self._top, self._bottom = size[0] - 18, 46, size[1] - 42
        self._legend_x = self._left
        for value, label in y_ticks:
            self.line(x_limits, (value, value), _GRID, 1)
            self._text(self._left - 6, self._place([0], [value])[0][1], label, "r")
        for value, label in round_ticks(*x_limits) if x_ticks is None else x_ticks:
            self.line((value, value), y_limits, _GRID, 1)
            self._text(self._place([value], [0])[0][0], self._bottom + 12, label, "m")
        self._text(10, 14, title, "l", _FONT_SIZE + 2)
        self._text((self._left + self._right) / 2, size[1] - 12, x_label, "m")

    def line(self, x: ArrayLike, y: ArrayLike, color: str, width: float = 2, opacity: float = 1) -> None:
        """Join the points."""
        for run in _finite_runs(y):
            points = self._place(np.asarray(x)[run], np.asarray(y)[run])
            self._shapes.append(_Shape("line" if len(points) > 1 else "dot", points, color, width, opacity))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, opacity: float = 1) -> None:
        """Fill between two curves, cut off at the axis' limits."""
        x, edges = np.asarray(x), np.array([low, high]).clip(min(self._y_limits), max(self._y_limits))
        for run in _finite_runs(edges.sum(0)):
            outline = self._place(x[run], edges[0, run]) + self._place(x[run], edges[1, run])[::-1]
            self._shapes.append(_Shape("area", outline, color, opacity=opacity))

    def dot(self, x: float, y: float, color: str, hint: str = "") -> None:
        """Mark one point. In SVG, `hint` shows under the pointer."""
        if math.isfinite(x + y):
            self._shapes.append(_Shape("dot", self._place([x], [y]), color, 4, text=hint))

    def legend(self, label: str, color: str) -> None:
        """Add an entry to the row above the axes."""
        self._shapes.append(_Shape("dot", [(self._legend_x + 4, 34)], color, 4))
        self._text(self._legend_x + 13, 34, label, "l")
        self._legend_x += 28 + _LETTER_WIDTH * len(label)

    def pixels(self) -> np.ndarray:
        """(H, W, 3) uint8."""
        from PIL import Image, ImageColor, ImageDraw, ImageFont

        zoom = 2  # Pillow does not smooth lines, so draw large and shrink.
        image = Image.new("RGB", (self.size[0] * zoom, self.size[1] * zoom), "white")
        draw = ImageDraw.Draw(image, "RGBA")
        fonts = {size: ImageFont.load_default(size * zoom) for size in (_FONT_SIZE, _FONT_SIZE + 2)}
        for shape in self._shapes:
            points = [(x * zoom, y * zoom) for x, y in shape.points]
            color = (*ImageColor.getrgb(shape.color)[:3], round(255 * shape.opacity))
            if shape.kind == "line":
                draw.line(points, color, round(shape.size * zoom), joint="curve")
            elif shape.kind == "area":
                draw.polygon(points, color)
            elif shape.kind == "dot":
                draw.circle(points[0], shape.size * zoom, color)
            else:
                draw.text(points[0], shape.text, color, fonts[int(shape.size)], anchor=shape.anchor + "m")
        return np.array(image.reduce(zoom))

    def svg(self) -> str:
        """An element to put inline in a page."""
        parts = [f'<svg viewBox="0 0 {self.size[0]} {self.size[1]}" role="img" aria-label="{escape(self.title)}">']
        for shape in self._shapes:
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
            (x, y), text, fill = shape.points[0], escape(shape.text), f'fill="{shape.color}" opacity="{shape.opacity}"'
            if shape.kind == "line":
                stroke = f'stroke="{shape.color}" stroke-width="{shape.size}" opacity="{shape.opacity}"'
                parts.append(f'<polyline points="{points}" fill="none" stroke-linejoin="round" {stroke}/>')
            elif shape.kind == "area":
                parts.append(f'<polygon points="{points}" {fill}/>')
            elif shape.kind == "dot":
                parts.append(
                    f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{shape.size}" {fill}><title>{text}</title></circle>'
                )
            else:
                font = f'font-size="{shape.size}" text-anchor="{_SVG_ANCHORS[shape.anchor]}"'
                parts.append(f'<text x="{x:.1f}" y="{y + 4:.1f}" {font} {fill}>{text}</text>')
        return "".join(parts) + "</svg>"

    def _place(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        (x0, x1), (y0, y1) = self._x_limits, self._y_limits
        across = self._left + (np.asarray(x, float) - x0) / (x1 - x0) * (self._right - self._left)
        down = self._bottom - (np.asarray(y, float) - y0) / (y1 - y0) * (self._bottom - self._top)
        return list(zip(across.tolist(), down.tolist(), strict=True))

    def _text(self, x: float, y: float, text: str, anchor: str, size: int = _FONT_SIZE) -> None:
        self._shapes.append(_Shape("text", [(x, y)], _INK, size, text=text, anchor=anchor))


def true_runs(flags: np.ndarray) -> list[slice]:
    """The stretches in which (T,) flags are set."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _finite_runs(values: ArrayLike) -> list[slice]:
    return true_runs(np.isfinite(np.asarray(values, float)))
