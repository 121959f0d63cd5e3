"""What loading a robot tells the user."""

from collections.abc import Iterable, Sequence

import numpy as np


class Caution(str):
    """A note that training prints too: the robot differs from its file, or something about it is in doubt."""


def listing(names: Sequence[str]) -> str:
    """Names for a sentence: the first few, and how many more."""
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def listing_where(names: Iterable[str], chosen: np.ndarray) -> str:
    """The `listing` of the names at which `chosen` is true; empty if there are none."""
    return listing([name for name, wanted in zip(names, chosen, strict=True) if wanted])
