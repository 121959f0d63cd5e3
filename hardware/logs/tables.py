"""A log as a CSV file with named columns."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, first_line, shown
from ...core.files import read_text
from .log import MAX_SAMPLES, SECONDS, Channel, LogOptions, check_samples, in_seconds
from .names import column_signal, in_degrees, is_time, split_unit

_EDITED_BYTES = 2**24  # a larger table comes from a logger and is streamed as UTF-8; a smaller may be in any encoding
_HEADER_LINES = 200
_TIME_UNITS = {"sec": "s", "seconds": "s", "msec": "ms", "µs": "us", "μs": "us"} | {unit: unit for unit in SECONDS}


def read_table(file: Path, options: LogOptions, notes: list[str]) -> dict[str, Channel]:
    """An empty cell is a missing sample, so signals of different rates can share a table."""
    labels, frame, first_row = _parse(file)
    signals: dict[str, dict[str | int, int]] = {}
    words, units = zip(*map(split_unit, labels), strict=True)
    clock = next((index for index, each in enumerate(words) if is_time(each)), None)
    for index, each in enumerate(words):
        if found := column_signal(each):
            if found[1] in (columns := signals.setdefault(found[0], {})):
                raise InputError(
                    f"the columns {shown(labels[columns[found[1]]])} and {shown(labels[index])} clash; keep one."
                )
            columns[found[1]] = index
    used = {clock, *(index for columns in signals.values() for index in columns.values())}
    if unused := [label for index, label in enumerate(labels) if label and index not in used]:
        notes.append(f"These columns are not used: {', '.join(unused[:8])}{' and more' * (len(unused) > 8)}.")

    def numbers(index: int, dtype: type) -> np.ndarray:
        return _numbers(frame[index], labels[index], first_row, index == clock).astype(dtype, copy=False)

    stamps = None if clock is None or options.rate else numbers(clock, np.float64)
    time = in_seconds(stamps, len(frame), None if clock is None else _TIME_UNITS.get(units[clock]), options)
    channels = {}
    for signal, columns in signals.items():
        numbered = all(isinstance(part, int) for part in columns)
        parts = sorted(columns, key=int) if numbered else list(columns)
        if numbered and int(parts[-1]) - int(parts[0]) >= len(parts):
            raise InputError(
                f"a column is missing between {labels[columns[parts[0]]]} and {labels[columns[parts[-1]]]}."
            )
        if len(degrees := {in_degrees(units[index]) for index in columns.values()}) > 1:
            raise InputError(f"its columns of '{signal}' differ in their units; give all the same.")
        values = np.stack([numbers(columns[part], np.float32) for part in parts], axis=1)
        channels[signal] = Channel(time, values, None if numbered else list(map(str, parts)), degrees.pop())
    return channels


def _parse(file: Path) -> tuple[list[str], Any, int]:
    """The columns' labels, the rows as a data frame, and the line number of the first row."""
    import pandas

    small = file.stat().st_size <= _EDITED_BYTES
    with io.StringIO(read_text(file)) if small else open(file, encoding="utf-8-sig", errors="replace") as text:
        head = list(islice(iter(lambda: text.readline(2**20), ""), _HEADER_LINES))
        labels, separator, skip = _header(head)
        body = head[skip:]
        decimal = "," if separator != "," and any(re.search(r"\d,\d", line) for line in body) else "."
        text.seek(0)
        try:
            frame = pandas.read_csv(
                text,
                sep=r"\s+" if separator == " " else separator,
                decimal=decimal,
                header=None,
                names=range(len(labels) + 1),  # one more, for a separator that ends each line
                skiprows=skip,
                nrows=MAX_SAMPLES + 1,
                comment="#",
                skipinitialspace=True,
                skip_blank_lines=False,
            )
        except ValueError as error:
            raise InputError(f"its rows do not fit its {len(labels)} columns ({first_line(error)}).") from None
    check_samples(len(frame))
    if np.any(frame[len(labels)].notna()) or not isinstance(frame.index, pandas.RangeIndex):
        raise InputError(
            f"a row has more cells than the header's {len(labels)}; name every column, and use decimal points."
        )
    missing = frame.tail(100).isna().sum(axis=1).to_numpy()
    if len(missing) > 1 and missing[-1] > missing[:-1].max():  # a logger that is killed stops within a number
        frame = frame.iloc[:-1]
    return labels, frame, skip + 1


def _header(head: list[str]) -> tuple[list[str], str, int]:
    """The labels, their separator, and how many lines come before the rows. A row of units joins the labels."""
    for count, line in enumerate(head, 1):
        separator = max(",;\t|", key=line.count) if re.search("[,;\t|]", line) else " "

        def cells(line: str, separator: str = separator) -> list[str]:
            row = next(csv.reader([line.strip(" \r\n").lstrip("#% ")], delimiter=separator, skipinitialspace=True), [])
            return [cell.strip() for cell in row]

        labels = cells(line)
        found = [column_signal(split_unit(label)[0]) for label in labels]
        timed = any(is_time(split_unit(label)[0]) for label in labels)
        if sum(each is not None and each[0] == "pos" for each in found) + timed < 2:
            continue
        below = cells(head[count]) if count < len(head) else []
        if len(below) == len(labels) and any(below) and not re.search(r"\d", re.sub(r"\^?2\b", "", " ".join(below))):
            units = [cell.strip("()[]") for cell in below]
            return [f"{a} ({b})" if b else a for a, b in zip(labels, units, strict=True)], separator, count + 1
        return labels, separator, count
    raise InputError("it has no header with the columns `time`, JOINT_pos and JOINT_target, such as FL_hip_pos.")


def _numbers(column: Any, label: str, first_row: int, is_clock: bool) -> np.ndarray:
    """One column, with NaN in its empty cells. Time stamps may be dates."""
    import pandas

    if column.dtype.kind in "biuf":
        return column.to_numpy()
    text = column.astype("string").str.strip().str.lower().replace({"true": "1", "false": "0", "": None})
    values: Any = pandas.to_numeric(text.str.replace(",", "."), errors="coerce")
    if is_clock and values.isna().all():
        dates = pandas.to_datetime(column, errors="coerce", format="ISO8601", utc=True)
        values = (dates - dates.min()).dt.total_seconds()
    if (bad := np.flatnonzero(values.isna() & text.notna())).size:
        raise InputError(
            f"line {first_row + bad[0]} has {shown(column.iloc[bad[0]])} under {shown(label)}; write a number, or "
            "leave the cell empty."
        )
    return values.to_numpy(np.float64, na_value=np.nan)
