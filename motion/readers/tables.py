"""Tables of numbers as programs and spreadsheets save them: any separator, decimal commas, titles, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ..options import MAX_FRAMES, MAX_VALUES
from .recording import check_frame_count

MIN_COLUMNS = 8  # the root's pose and one joint
_MAX_LINE = 100_000  # characters
_SEPARATORS = ",;\t| "
_FAILED = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}|(?i:n/?a|null|none)")  # where a program had no number
_WITH_UNIT = re.compile(r"(.*\d)\s*(m?s|[cm]?m|rad|deg|°)")
_SPELLINGS = str.maketrans(
    {",": ".", "−": "-", "–": "-", "－": "-", "．": ".", "_": "?"}
)  # float() would read 1_0 as 10


@dataclass(frozen=True)
class Table:
    values: np.ndarray  # (T, columns)
    header: list[str] | None = None
    title: str = ""  # all other text above the numbers
    units: list[str] | None = None  # of each column, from its cells or a row under the header; '' for none


@dataclass(frozen=True)
class _Row:
    line: int
    values: np.ndarray
    others: dict[int, str]  # the cells that are not numbers, by column

    @property
    def width(self) -> int:
        """Columns up to the last number."""
        return next((end for end in range(len(self.values), 0, -1) if end - 1 not in self.others), 0)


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


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not _FAILED.fullmatch(cells[0])


def _is_text(cells: list[str], values: list[float | None]) -> bool:
    """Whether a row is a title, a header or a comment. A row of numbers with a few bad cells is a damaged frame."""
    pairs = zip(cells, values, strict=True)
    words = sum(value is None and bool(cell) and not _FAILED.fullmatch(cell) for cell, value in pairs)
    return _is_comment(cells) or 2 * words >= sum(map(bool, cells))


def _is_numbering(values: list[float | None]) -> bool:
    """The header that pandas writes for unnamed columns."""
    given = values[values[0] is None :]
    return len(given) >= MIN_COLUMNS and given in (list(range(len(given))), list(range(1, len(given) + 1)))


def _split(file: Path, text: str, notes: list[str]) -> tuple[list[list[str]], list[_Row]]:
    """The rows of text above the numbers, and the rows of numbers."""
    above, rows, stray = [], [], None
    for line, cells in _rows(file, text):
        values = [_number(cell) for cell in cells]
        if not rows and _is_numbering(values):
            continue
        if None in values and _is_text(cells, values):
            if not rows:
                above.append(cells[cells[0] == "#" :])
            elif cells not in above and not _is_comment(cells):
                stray = stray or (line, " ".join(cells)[:40])
            continue
        if stray:
            raise InputError(f"{file}, frame {len(rows)} (line {stray[0]}): '{stray[1]}' is not a row of numbers.")
        others = {column: cells[column] for column, value in enumerate(values) if value is None}
        rows.append(_Row(line, np.array(values, dtype=np.float64), others))
    if stray:
        notes.append(f"The text from line {stray[0]} on, under the numbers, is left out.")
    return above, rows


def _take_units(rows: list[_Row], column: int) -> str:
    """The unit that follows the number in every cell of a column, which then becomes one of numbers; else ''."""
    found = [_WITH_UNIT.fullmatch(row.others.get(column, "")) for row in rows]
    cells = [(value, match[2]) for match in found if match and (value := _number(match[1])) is not None]
    if len(cells) < len(rows) or len({unit for _, unit in cells}) > 1:
        return ""
    for row, (value, _) in zip(rows, cells, strict=True):
        row.values[column] = value
        del row.others[column]
    return cells[0][1]


def read_table(file: Path, text: str, notes: list[str]) -> Table:
    """The numbers in `text`. Text may stand above and below them, or fill whole columns."""
    above, rows = _split(file, text, notes)
    in_cells = {column: _take_units(rows, column) for column in list(rows[0].others)} if rows else {}
    width = Counter(row.width for row in rows).most_common(1)[0][0] if rows else 0
    if width < MIN_COLUMNS:
        raise InputError(
            f"{file} holds no frames that gaitscope can read: it is not NumPy, pickle or JSON, nor a table whose rows "
            "hold the root's position, its quaternion and the joint angles."
        )
    check_frame_count(file, len(rows))
    skipped = set(range(width)).intersection(*(row.others for row in rows))
    for frame, row in enumerate(rows):
        where = f"{file}, frame {frame} (line {row.line})"
        if bad := [column for column in row.others if column < width and column not in skipped]:
            cell = row.others[bad[0]][:40]
            found = f"'{cell}' is not a number" if cell else "the cell is empty"
            raise InputError(f"{where}, column {bad[0] + 1}: {found}; repair or delete the row.")
        if row.width != width:
            raise InputError(f"{where} has {row.width} values, and other rows {width}; repair or delete the row.")
    # Of the rows that are wide enough, the header has most different cells: a row of units has few.
    header = max((cells for cells in above if len(cells) >= width), key=lambda cells: len(set(cells)), default=None)
    if header is None and above and sum("_" in cell for cell in above[-1]) >= MIN_COLUMNS:
        raise InputError(f"{file}: the header names {len(above[-1])} columns, but the rows have {width}.")
    if left_out := sorted(skipped.union(range(width, max(len(header or []), *(len(row.values) for row in rows))))):
        notes.append(f"These columns hold no numbers, and are left out: {', '.join(str(i + 1) for i in left_out)}.")
    kept = [column for column in range(width) if column not in skipped]
    title = "\n".join(" ".join(cells) for cells in above if cells is not header)
    under = above[-1] if len(above) > 1 and above[-2] is header and len(above[-1]) >= MIN_COLUMNS else []
    units = [in_cells.get(i) or (under[i] if i < len(under) else "") for i in kept]
    return Table(np.stack([row.values[kept] for row in rows]), header and [header[i] for i in kept], title, units)
