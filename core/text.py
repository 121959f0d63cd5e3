"""Figures and names for a terminal."""

import math
import re
from collections.abc import Mapping, Sequence

# Control codes, line separators, marks that turn the direction of text, and the stand-ins for undecodable bytes.
_OBEYED = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """`text` with escape codes, line breaks and the like spelt out, but for the characters in `keep`."""
    return _OBEYED.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def number(value: float | None, form: str) -> str:
    return format(value, form) if value is not None and math.isfinite(value) else "-"


def gap_text(scalars: Mapping[str, float], family: str) -> str:
    """The gap of a family of tags such as `rank/`, with its interval if it has one."""
    gap, low, high = (number(scalars.get(f"{family}gap{end}"), "+.2f") for end in ("", "_low", "_high"))
    return gap if low == "-" else f"{gap} ({low} to {high})"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows as aligned columns of plain text. No cell is wrapped or cut, however narrow the terminal."""
    from rich.console import Console  # only here, so that `import gaitscope` stays instant
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=100_000)
    lines = console.render_lines(grid, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
