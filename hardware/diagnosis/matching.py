"""What each column of a logged vector really holds, found by regression on everything that it could hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from .steps import Finding, earlier, listing

_LATE_STEPS = 5
_FEWEST_ROWS = 20
_CLOSE = 0.05  # of a column's spread; readings and observations may be taken a moment apart
_SCALE, _OFFSET = 0.1, 0.05  # the least errors that are named: a share, and in the signal's own unit


@dataclass(frozen=True)
class Part:
    """A part of a logged vector, and what it should hold."""

    name: str
    entries: list[str]
    columns: np.ndarray  # (frames, k), newest frame first
    expected: np.ndarray  # (n, k) in the newest frame; NaN in an entry that the log does not give
    scale: float = 1.0  # from the signal's own unit to the vector's
    of_joints: bool = False


@dataclass(frozen=True)
class _Match:
    """A column is `gain` × an entry of a part, `lag` steps before, + `offset`."""

    part: int
    entry: int
    lag: int
    gain: float = 1.0
    offset: float = 0.0


def compare(vector: np.ndarray, parts: list[Part], dt: float, exact: bool = False) -> list[Finding]:
    """How the (n, D) `vector` differs from its `parts`. Its steps are `dt` seconds apart.

    If it is `exact`, no sensor's noise lies between the two, and whatever is not explained in full is a mismatch.
    """
    depth = max(len(part.columns) for part in parts)
    known = [(p, e) for p, part in enumerate(parts) for e in np.flatnonzero(np.isfinite(part.expected).any(0)).tolist()]
    lags = sorted(range(-max(depth - 1, 1), depth + _LATE_STEPS), key=abs)
    table = np.stack([parts[p].expected[:, e] for p, e in known], axis=1)
    sources, labels = np.hstack([earlier(table, lag) for lag in lags]), [(*key, lag) for lag in lags for key in known]
    if (rows := np.isfinite(sources).all(1) & np.isfinite(vector).all(1)).sum() < _FEWEST_ROWS:
        raise TooFewSteps
    vector, sources, index = vector[rows], sources[rows], {label: at for at, label in enumerate(labels)}
    centred = sources - sources.mean(0)
    variances = np.mean(centred**2, axis=0)

    def match(column: np.ndarray, own: tuple[int, int, int]) -> _Match | None:
        expected, spread = sources[:, index[own]], column.std()
        if (error := _rms(column - expected)) <= _CLOSE * spread + 1e-4:
            return _Match(*own)
        if spread < 1e-6:  # such as a command that never changes
            steady = expected.std() < 1e-6 and min(abs(column[0]), abs(expected[0])) > 1e-6
            return _Match(*own, gain=column[0] / expected[0]) if steady else None
        gains = (column - column.mean()) @ centred / len(column) / variances.clip(min=1e-12)
        rest = np.sqrt((spread**2 - gains**2 * variances).clip(min=0))
        # A gait repeats itself in other legs and steps, so another source must fit clearly better.
        doubt = [(p != own[0]) + (e != own[1]) + (lag != own[2]) for p, e, lag in labels]
        best = int(((rest + 0.003 * spread) * 1.5 ** np.array(doubt)).argmin())
        if rest[best] > (_CLOSE if exact else 0.3) * min(spread, error):
            return None
        return _Match(*labels[best], gains[best], column.mean() - gains[best] * sources[:, best].mean())

    found = {
        (p, e, frame): match(vector[:, column], (p, e, frame))
        for p, e in known
        for frame, column in enumerate(parts[p].columns[:, e].tolist())
    }
    if strays := [(key, each) for key, each in found.items() if each and each.part != key[0]]:
        return [_layout(parts, strays)]
    findings = []
    for p, part in enumerate(parts):
        own = {key[1:]: each for key, each in found.items() if key[0] == p}
        findings += _explained(part, {key: each for key, each in own.items() if each}, dt)
        if odd := [key for key, each in own.items() if each is None]:
            logged = vector[:, [part.columns[frame, e] for e, frame in odd]]
            expected = sources[:, [index[p, e, frame] for e, frame in odd]]
            if exact or _rms(logged - expected) > 0.5 * max(
                _rms(expected), 0.1 * _rms(sources[:, [index[p, e, 0] for e, _ in own]])
            ):
                names = listing(list(dict.fromkeys(part.entries[e] for e, _ in odd)))
                where = "" if any(frame == 0 for _, frame in odd) else " in its history"
                kind = "history order" if where else "mismatch"
                findings.append(Finding(kind, f"{part.name} is not what it should be{where}, for {names}."))
    return findings


class TooFewSteps(Exception):
    """The log has too few steps in a row to compare them."""


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _layout(parts: list[Part], strays: list[tuple[tuple[int, int, int], _Match]]) -> Finding:
    (p, e, frame), found = min(strays, key=lambda stray: parts[stray[0][0]].columns[stray[0][2], stray[0][1]])
    held, across_frames = parts[found.part], any(key[2] != each.lag for key, each in strays)
    return Finding(
        "history order" if across_frames else "term order",
        f"column {parts[p].columns[frame, e]} should hold {parts[p].name} ({parts[p].entries[e]}) of step {-frame}, "
        f"and holds {held.name} ({held.entries[found.entry]}) of step {-found.lag}. Each frame holds all its terms, "
        "and the newest frame comes first: see `offsets` in the export's metadata.",
    )


def _explained(part: Part, matches: dict[tuple[int, int], _Match], dt: float) -> Iterator[Finding]:
    """The faults that the matches of one part show. Their keys are an entry and a frame."""
    frames = sorted({frame for _, frame in matches})
    lags = [median_low([each.lag for key, each in matches.items() if key[1] == frame]) for frame in frames]
    if len(shifts := {lag - frame for lag, frame in zip(lags, frames, strict=True)}) > 1:
        steps = ", ".join(str(min(lags) - lag) for lag in lags)
        yield Finding(
            "history order",
            f"the frames of {part.name} are of the steps {steps}; they must be 0, -1, and so on.",
        )
    elif shifts and (late := shifts.pop()):
        amount = f"{abs(late)} step{'s' * (abs(late) > 1)} ({1e3 * abs(late) * dt:.0f} ms)"
        yield Finding(
            "delay", f"{part.name} is {amount} {'late' if late > 0 else 'early'}, or is logged in another step's row."
        )
    newest = {e: each for (e, _), each in sorted(matches.items(), reverse=True)}
    named = {part.entries[e]: newest[e] for e in sorted(newest)}
    if moved := [
        f"{name} gets {part.entries[each.entry]}" for name, each in named.items() if part.entries[each.entry] != name
    ]:
        yield Finding("joint order" if part.of_joints else "axis order", f"in {part.name}, {listing(moved)}.")
        return  # the default pose and the scales move along
    if flipped := [name for name, each in named.items() if each.gain < 0]:
        yield Finding("sign", f"{part.name} has the wrong sign for {listing(flipped)}.")
    if scaled := {name: abs(each.gain) for name, each in named.items() if abs(abs(each.gain) - 1) > _SCALE}:
        which = "" if len(scaled) > 0.75 * len(named) else f", for {listing(list(scaled))}"
        yield Finding("scale", f"{part.name} is {np.median(list(scaled.values())):.3g} times what it should be{which}.")
    offsets = {name: each.offset / part.scale for name, each in named.items() if name not in (*flipped, *scaled)}
    if shifted := [f"{name} by {offset:+.2f}" for name, offset in offsets.items() if abs(offset) > _OFFSET]:
        hint = "; check the default pose" * part.of_joints
        yield Finding("offset", f"{part.name} is shifted, for {listing(shifted)}{hint}.")
