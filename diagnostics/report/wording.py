"""Numbers and lists as text. A number gets no more digits than it deserves."""

import math
from collections.abc import Sequence

from ..stats import Estimate


def number(value: float) -> str:
    """Three significant digits, for a figure whose uncertainty is unknown."""
    return "–" if not math.isfinite(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def interval_text(value: Estimate) -> str:
    """Such as `3.6 ± 0.4`, or the mean alone where there is one seed, or all agree."""
    half = value.high - value.mean
    return to_uncertainty(value.mean, half) + (f" ± {to_uncertainty(half, half)}" if half > 0 else "")


def rounded_up(bound: float) -> str:
    """A positive bound to two significant digits, which claim no more than it does."""
    step = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return number(math.ceil(bound / step - 1e-9) * step)


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def to_uncertainty(value: float, uncertainty: float) -> str:
    """`value` to the decimal place of the uncertainty's first digit, or of its second if the first is 1 or 2."""
    if not (math.isfinite(value) and 1e-9 * abs(value) < uncertainty < math.inf):
        return number(value)
    place = -math.floor(math.log10(uncertainty / 3))
    return f"{round(value, place) + 0.0:,.{max(place, 0)}f}"  # Adding 0 turns −0 into 0.
