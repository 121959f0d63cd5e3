"""What the text above a table's numbers says: each column's name and unit, and the rate."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import InputError, shown
from .recording import hint

LENGTHS = {"": 1.0, "cm": 0.01, "mm": 0.001} | dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0)
DEGREES = ("deg", "degree", "degrees", "°")
TIMES = {"": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9} | dict.fromkeys(("s", "sec", "seconds"), 1.0)

_UNIT = re.compile(r"\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]$|[_ ]((?<=[xyz][_ ])m|cm|mm|ms|us|ns|rad|deg)$")
_DERIVED_UNIT = re.compile(r".*(/s|s\^?-[12]).*|n|n\W?m|rpm")
_DERIVED_NAME = re.compile(r"(.*[\W_])?(vel|velocity|acc|acceleration|torque|tau|effort|force|contacts?)([\W_].*)?")
_DERIVED_LETTERS = re.compile(r"(root|base)?[vw][xyz]")

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_NAMED_RATE = re.compile(
    rf"\b(?:fps|(?:frame|sample|sampling|capture)[ _]?(?:rate|frequency))(?: ?[(\[]hz[)\]])?\W{{1,4}}{_NUMBER}"
    rf"|\b{_NUMBER} ?(?:fps|frames per second)\b",
    re.IGNORECASE,
)
_HERTZ = re.compile(rf"\b{_NUMBER} ?hz\b", re.IGNORECASE)
_OTHER_FREQUENCY = re.compile(r"filter|pass\b|cut.?off|butterworth|smooth|bandwidth|stride|step|gait|control", re.I)
_IN_NAME = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(?=[_ -]?(?:hz|fps))|fps[_ =-]?(\d+(?:\.\d+)?)", re.I)
_FILTER = re.compile(r"filt|(low|band|high).?pass|cut.?off|butter|smooth", re.I)
_SLOWEST = 10  # Hz; a bare frequency under it is a gait's or a filter's


@dataclass(frozen=True)
class Label:
    text: str  # as the file has it
    name: str  # without the unit
    unit: str  # in lower case; empty if none is given

    @property
    def key(self) -> str:
        return re.sub(r"[\W_]", "", self.name.lower())

    @property
    def is_derived(self) -> bool:
        """Whether the column holds a velocity, a force or a contact, and so no part of a pose."""
        by_name = _DERIVED_NAME.fullmatch(self.name.lower()) or _DERIVED_LETTERS.fullmatch(self.key)
        return bool(_DERIVED_UNIT.fullmatch(self.unit) or (by_name and "joint" not in self.key[-5:]))


def read_labels(header: list[str], units: list[str] | None) -> list[Label]:
    """The name and unit of each column. `units` is a row of units, for columns whose own label has none."""
    labels = []
    for text, below in zip(header, units or [""] * len(header), strict=True):
        name = text.lstrip("# ")
        found = _UNIT.search(name)
        unit = (found[1] or found[2] or "") if found else below.strip("()[] ")
        labels.append(Label(text, name[: found.start()] if found else name, unit.lower()))
    return labels


def stated_rate(file: Path, title: str, notes: list[str]) -> float | None:
    """The frame rate in a title: one that is called so, else a frequency that is not said to be something else's."""

    def rate(found: re.Match) -> float:
        return float(next(filter(None, found.groups())).replace(",", "."))

    found = list(_NAMED_RATE.finditer(title))
    if not found:
        lines = (line for line in re.split(r"[\n;]", title) if not _OTHER_FREQUENCY.search(line))
        found = [each for line in lines for each in _HERTZ.finditer(line) if rate(each) >= _SLOWEST]
    if not found:
        return None
    if other := next((each for each in found if rate(each) != rate(found[0])), None):
        raise InputError(
            f"{file}: the text above the numbers has both {shown(found[0][0])} and {shown(other[0])}; give the rate "
            f"with {hint('fps=RATE')}."
        )
    notes.append(f"The text above the numbers gives the rate: {shown(found[0][0])}.")
    return rate(found[0])


def named_rate(file: Path, usual: float | None, notes: list[str]) -> float | None:
    """The frame rate in a file's name or else its folder's, such as walk_60hz.csv; `usual` if they have none."""
    for name in (file.name, file.absolute().parent.name):
        rates = {rate for found in _IN_NAME.findall(name) if (rate := float("".join(found))) >= _SLOWEST}
        if rates == {usual}:
            return usual
        if len(rates) > 1 or (rates and _FILTER.search(name)):
            raise InputError(f"{file} holds no rate, and its name leaves it in doubt; give it with {hint('fps=RATE')}.")
        if rates:
            notes.append(f"The file holds no rate, so {min(rates):g} Hz is taken from the name {shown(name)}.")
            return min(rates)
    return usual


def timed_rate(file: Path, time: np.ndarray) -> float:
    """The rate of a column of seconds, which must advance evenly."""
    steps = np.diff(time)
    usual = float(np.median(steps))
    if len(uneven := np.flatnonzero(~(np.abs(steps - usual) < 0.45 * usual))):
        raise InputError(
            f"{file}, frame {uneven[0] + 1}: the time column does not advance evenly. Repair it, or ignore it with "
            f"{hint('fps=RATE')}."
        )
    return float(len(steps) / (time[-1] - time[0]))
