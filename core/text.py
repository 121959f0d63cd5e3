"""Figures for a terminal."""

import math
from collections.abc import Mapping, Sequence


def number(value: float | None, form: str) -> str:
    return format(value, form) if value is not None and math.isfinite(value) else "-"


def gap_text(scalars: Mapping[str, float], family: str) -> str:
    """The gap of a family of tags such as `rank/`, with its interval if it has one."""
    gap, low, high = (number(scalars.get(f"{family}gap{end}"), "+.2f") for end in ("", "_low", "_high"))
    return gap if low == "-" else f"{gap} ({low} to {high})"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
