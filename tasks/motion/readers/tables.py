"""Tables of numbers as programs and spreadsheets save them: any separator, decimal commas, titles, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..options import MAX_FRAMES, MAX_VALUES
from .recording import check_frame_count

MIN_COLUMNS = 8  # the root's pose and one joint
_MAX_LINE = 100_000  # characters
_SEPARATORS = ",;\t| "
_SPELLINGS = str.maketrans({",": ".", "−": "-", "–": "-", "_": "?"})  # float() would read 1_0 as 10


@dataclass(frozen=True)
class Table:
    values: np.ndarray  # (T, columns)
    header: list[str] | None = None
    title: str = ""  # all other text above the numbers


def _number(cell: str) -> float | None:
    try:
        return float(cell.translate(_SPELLINGS).lstrip("'"))
    except ValueError:
        return None


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str]) -> str:
    """The one that makes most cells numbers. Decimal commas split at the comma leave halves such as '5;0'."""
    sample = lines[:: len(lines) // 50 + 1]
    return max(_SEPARATORS, key=lambda mark: sum(_number(c) is not None for line in sample for c in _cells(line, mark)))


def _rows(file: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    """Line number and cells of each row that is not empty."""
    if text.count("\n") > 3 * MAX_FRAMES:  # leaves room for an empty row after each
        check_frame_count(file, MAX_FRAMES + 1)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip(_SEPARATORS + '"\xa0\x1a')}
    if len(lines) > MAX_FRAMES + 1000:
        check_frame_count(file, len(lines))
    if max(map(len, lines.values()), default=0) > _MAX_LINE or sum(map(text.count, ",;\t|")) > 2 * MAX_VALUES:
        raise InputError(f"{file} is past the limit of {_MAX_LINE:,} characters a line or {MAX_VALUES:,} values.")
    separator = _separator(list(lines.values()))
    for number, line in lines.items():
        if cells := _cells(line, separator):
            yield number, cells


def _is_text(cells: list[str], values: list[float | None]) -> bool:
    """Whether a row is a title, a header or a comment. A row of numbers with a few bad cells is a damaged frame."""
    words = sum(value is None and bool(cell) for cell, value in zip(cells, values, strict=True))
    errors = sum(cell.upper() in ("NA", "N/A", "NULL", "NONE") or cell.startswith("#") for cell in cells)
    if errors > MIN_COLUMNS // 2:
        return False
    return cells[0].startswith("#") or 2 * words >= sum(map(bool, cells))


def _is_numbering(values: list[float | None]) -> bool:
    """The header that pandas writes for unnamed columns."""
    given = values[values[0] is None :]
    return len(given) >= MIN_COLUMNS and given in (list(range(len(given))), list(range(1, len(given) + 1)))


def read_table(file: Path, text: str, notes: list[str]) -> Table:
    """The numbers in `text`. Text may stand above and below them; between them only comments and the header again."""
    above: list[list[str]] = []
    rows: list[tuple[int, list[str] | None, np.ndarray]] = []  # line, its cells if one is bad, its values
    stray = None
    for line, cells in _rows(file, text):
        values = [_number(cell) for cell in cells]
        if not rows and _is_numbering(values):
            continue
        if None in values and _is_text(cells, values):
            if not rows:
                above.append(cells)
            elif cells not in above and not cells[0].startswith("#"):
                stray = stray or (line, cells)
            continue
        if stray:
            found = " ".join(stray[1])[:40]
            raise InputError(f"{file}, frame {len(rows)} (line {stray[0]}): '{found}' is not a row of numbers.")
        rows.append((line, cells if None in values else None, np.array(values, dtype=np.float64)))
    width = Counter(len(row) for *_, row in rows).most_common(1)[0][0] if rows else 0
    if width < MIN_COLUMNS:
        raise InputError(
            f"{file} is no clip that gaitscope knows: it is not NumPy, pickle or JSON, nor a table whose rows hold "
            "the root's position, its quaternion and the joint angles."
        )
    check_frame_count(file, len(rows))
    if stray:
        notes.append(f"The text from line {stray[0]} on, under the numbers, is left out.")
    margin = min(next((i for i, cell in enumerate(cells) if cell), 0) if cells else 0 for _, cells, _ in rows)
    for frame, (line, cells, row) in enumerate(rows):
        where = f"{file}, frame {frame} (line {line})"
        if len(row) != width:
            raise InputError(f"{where} has {len(row)} values, and other rows {width}; repair or delete the row.")
        if bad := [i for i, cell in enumerate(cells or []) if i >= margin and _number(cell) is None]:
            found = f"'{cells[bad[0]][:40]}' is not a number" if cells and cells[bad[0]] else "the cell is empty"
            raise InputError(f"{where}, column {bad[0] + 1}: {found}; repair or delete the row.")
    header = _header(file, above, width)
    title = "\n".join(" ".join(cells) for cells in above if cells is not header)
    return Table(np.stack([row[margin:] for *_, row in rows]), header and header[margin:], title)


def _header(file: Path, above: list[list[str]], width: int) -> list[str] | None:
    """The row that names the columns: of those that are wide enough, the one with most different cells."""
    for cells in above:
        if cells[0] == "#":
            del cells[0]
    if wide := [cells for cells in above if len(cells) == width]:
        return max(wide, key=lambda cells: len(set(cells)))
    if above and len(above[-1]) >= MIN_COLUMNS and sum(bool(re.search(r"\w_\w", c)) for c in above[-1]) >= MIN_COLUMNS:
        raise InputError(f"{file}: the header names {len(above[-1])} columns, but the rows have {width}.")
    return None
