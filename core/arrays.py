"""Joining the column-major arrays of a batch into the rows that networks read."""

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
