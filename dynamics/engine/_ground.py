"""The plane or the height field, as the kernel reads it."""

import math
from typing import Any

import mujoco
import numpy as np

from ...native import address, table
from ._library import C
from ._support import Unsupported

MOST_CELLS = 4  # as kMostCells
_COVERED = 0.9  # of a sphere's radius: on slopes of up to 64 degrees, it touches within that distance of its centre


class Ground:
    """`members` are the kernel's `Model`'s, and point into arrays that this object keeps."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, geom: int | None) -> None:
        self.members: dict[str, Any] = {"normal": (0, 0, 1), "tangent": (0, 1, 0)}
        self.cell: float | None = None  # the shorter side of a height field's cells, m
        if geom is None:
            return
        pos, rot = data.geom_xpos[geom], data.geom_xmat[geom].reshape(3, 3)
        if model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE):
            normal = rot[:, 2]
            axis = 1 if abs(normal[1]) < 0.5 else 2  # as mju_makeFrame chooses
            tangent = np.eye(3)[axis] - normal[axis] * normal
            self.members = {"normal": normal, "tangent": tangent / np.linalg.norm(tangent), "offset": normal @ pos}
            return
        if not np.allclose(rot, np.eye(3)):
            raise Unsupported("a rotated height field")
        field = model.hfield(model.geom_dataid[geom])
        if min(field.data.shape) < 2:
            raise Unsupported("a height field of one row or column")
        cell = 2 * field.size[:2] / (np.array(field.data.shape[::-1]) - 1)
        self.cell = float(cell.min())
        self._heights = np.pad(field.data * np.float32(field.size[2]) + np.float32(pos[2]), MOST_CELLS, "edge")
        self.members |= {
            "terrain": _grid(self._heights),
            "rows": len(self._heights),
            "origin": pos[:2] - field.size[:2] - MOST_CELLS * cell,
            "cell": cell,
            "cells_per_metre": 1 / cell,
        }

    def patch_cells(self, radius: float) -> int:
        """The side of the patch in which a sphere looks for the ground."""
        return int(np.clip(math.ceil(2 * _COVERED * radius / self.cell) + 1, 2, MOST_CELLS)) if self.cell else 0

    def ceiling_level(self, spread: float, cells: int) -> int:
        """The finest ceiling that covers patches of `cells` around points up to `spread` from its centre."""
        return math.ceil(math.log2(math.ceil(spread / self.cell) + (cells + 1) // 2)) if self.cell else 0

    def add_ceilings(self, top_level: int) -> None:
        """Level l has a sample for each square of 2^l heights: the highest of that square and the eight around it."""
        if not self.cell:
            return
        self._ceilings, squares = [], self._heights
        for _ in range(max(top_level, 1) + 1):
            wide = np.pad(squares, 1, "edge")
            rows = np.maximum(np.maximum(wide[:-2], wide[1:-1]), wide[2:])
            self._ceilings.append(np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]))
            rows = np.maximum(wide[1:-1:2], wide[2::2])
            squares = np.maximum(rows[:, 1:-1:2], rows[:, 2::2])
        self._grids = table(C.Grid, [dict(zip(("heights", "columns"), _grid(c), strict=True)) for c in self._ceilings])
        self.members["ceilings"] = address(self._grids)


def _grid(heights: np.ndarray) -> tuple[int, int]:
    return address(heights), heights.shape[1]
