"""Tables that turn a flat vector of parameters into the library's weights, and its gradient back into a flat one.

An entry, of type BLEND, stands for a x[i] + b x[j]. Arrays of entries are transposed, folded and padded in place of
the weights themselves, once, so that packing after each step of the optimiser is a single loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ....native import address
from ....policies import Reflection
from .library import C

BLEND = np.dtype(C.Blend)
LINE = 16  # floats in a cache line


@dataclass(frozen=True)
class Layout:
    """Floats in a vector, and columns in a panel of a dense and of a sparse product (0 if the library has none)."""

    lanes: int
    panel: int
    strip: int
    bfloat16: bool


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def entries(parameters: Sequence[Tensor]) -> dict[Tensor, np.ndarray]:
    """For parameters that lie in one vector in this order, each one's entries, in its shape."""
    sizes = [parameter.numel() for parameter in parameters]
    table = np.zeros(sum(sizes), BLEND)
    table["i"], table["j"], table["a"] = np.arange(len(table)), np.arange(len(table)), 1
    return {p: part.reshape(p.shape) for p, part in zip(parameters, np.split(table, np.cumsum(sizes)), strict=False)}


def scaled(table: np.ndarray, scale: float) -> np.ndarray:
    out = table.copy()
    out["a"] *= scale
    out["b"] *= scale
    return out


def folds(reflection: Reflection) -> list[np.ndarray]:
    """The coordinates x[i] + sign x[j] of a vector's even part, and those of its odd part. Pairs come first."""
    moves = list(enumerate(zip(reflection.source.tolist(), reflection.sign.tolist(), strict=True)))
    return [
        np.array(
            [(i, j, parity * sign) for i, (j, sign) in moves if i < j]
            + [(i, i, 1) for i, (j, sign) in moves if i == j and sign == parity],
            C.Fold,
        )
        for parity in (1, -1)
    ]


def folded(rows: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Rows of parameters, projected on some folds: a fold's squared length is 2, or 4 if it names one place twice."""
    out = rows[part["i"]]
    out["j"] = rows[part["j"]]["i"]
    out["a"].T[:] = np.where(part["i"] == part["j"], 0.25, 0.5)
    out["b"].T[:] = out["a"].T * part["sign"]
    return out


def padded(table: np.ndarray, *shape: int) -> np.ndarray:
    out = np.zeros(shape, BLEND)
    out[tuple(map(slice, table.shape))] = table
    return out


def panels(matrix: np.ndarray, rows: int, width: int) -> np.ndarray:
    """(panels, rows, width), padded with zeros."""
    count = -(-matrix.shape[1] // width)
    return padded(matrix, rows, count * width).reshape(rows, count, width).transpose(1, 0, 2)


class Table:
    """A growing list of entries, in parts that start on cache lines."""

    def __init__(self) -> None:
        self.entries = np.zeros(0, BLEND)

    def add(self, part: np.ndarray) -> int:
        place = len(self.entries)
        self.entries = np.concatenate([self.entries, padded(part.ravel(), round_up(part.size, LINE))])
        return place

    def transposed(self, count: int) -> np.ndarray:
        """The gradients of `count` parameters from those of the entries. Each is in two at most: even and odd."""
        own, table = self.entries, np.zeros(count, BLEND)
        parameters, factors = np.concatenate([own["i"], own["j"]]), np.concatenate([own["a"], own["b"]])
        terms = np.flatnonzero(factors)
        first = terms[np.unique(parameters[terms], return_index=True)[1]]
        for slot, factor, chosen in (("i", "a", first), ("j", "b", np.setdiff1d(terms, first, assume_unique=True))):
            table[slot][parameters[chosen]], table[factor][parameters[chosen]] = chosen % len(own), factors[chosen]
        return table


class LineTable:
    """Entries as csrc/blend.h applies them, a cache line at a time. Two arrays are the halves of bfloat16 pairs.

    Most lines read evenly spaced values, and the others share a few patterns: all entries would not fit the cache.
    Lines go in the order of what they read, so that a transposition reads each line of its source once.
    """

    def __init__(self, *halves: np.ndarray) -> None:
        size = len(halves[0])
        rows = np.stack([padded(half, round_up(size, LINE)).reshape(-1, LINE) for half in halves], 1).reshape(-1, LINE)
        strides, lines = np.diff(rows["i"]), np.zeros(len(rows), np.dtype(C.Line))
        lines["place"] = LINE * (np.arange(len(rows)) // len(halves))
        lines["i"], lines["a"], lines["stride"] = rows["i"][:, 0], rows["a"][:, 0], strides[:, 0]
        regular = (strides == strides[:, :1]).all(1) & ((rows["a"] == rows["a"][:, :1]) & (rows["b"] == 0)).all(1)
        others = rows[irregular := ~regular | (strides[:, 0] < 0)]
        for index, factor in ("ia", "jb"):
            others[index] = np.where(others[factor] != 0, others[index] - lines["i"][irregular, None], 0)
        self._patterns, numbers = np.unique(others.view(f"V{LINE * BLEND.itemsize}").ravel(), return_inverse=True)
        lines["stride"][irregular] = ~numbers
        lines = lines.reshape(-1, len(halves))
        self._lines = lines[np.argsort(lines["i"][:, 0], kind="stable")]
        self.struct = C.Table(address(self._lines), address(self._patterns), size, len(halves) - 1)
