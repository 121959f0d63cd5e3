"""Operations on the column-major arrays of a batch."""

from collections.abc import Sequence

import numpy as np

_PADDING = 16  # columns that lie a power of two apart share cache sets, and then transposing takes eight times as long


def as_rows(parts: Sequence[np.ndarray], scale: np.ndarray | None = None) -> np.ndarray:
    """(N, k_i) arrays side by side in a new row-major float32 array, each column times its `scale`."""
    count, width = len(parts[0]), sum(part.shape[1] for part in parts)
    columns = np.empty_like(parts[0], np.float32, order="C", shape=(width, count + _PADDING))[:, :count].T
    np.concatenate(parts, axis=1, out=columns, casting="same_kind")
    if scale is not None:
        columns *= scale
    return columns.copy("C")


def look_up(table: np.ndarray, indices: np.ndarray, axis: int = 0) -> np.ndarray:
    """`table.take(indices, axis)`, for a constant table and an index for each robot, in a form that can be traced."""
    return pick(table, axis) if (pick := getattr(indices, "pick_from", None)) else table.take(indices, axis)
