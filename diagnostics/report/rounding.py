"""Numbers as text, with no more digits than they deserve."""

import math


def number(value: float) -> str:
    """Three significant digits, for a figure whose uncertainty is unknown."""
    return "–" if not math.isfinite(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def to_uncertainty(value: float, uncertainty: float) -> str:
    """`value` to the decimal place of the uncertainty's first digit, or of its second if the first is 1 or 2."""
    if not (math.isfinite(value) and 1e-9 * abs(value) < uncertainty < math.inf):
        return number(value)
    place = -math.floor(math.log10(uncertainty / 3))
    return f"{round(value, place) + 0.0:,.{max(place, 0)}f}"  # Adding 0 turns −0 into 0.
