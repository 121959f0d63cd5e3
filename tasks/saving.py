"""The arrays that a checkpoint holds of an environment's parts."""

from collections.abc import Iterable

import numpy as np


def copy_arrays(owner: object, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    """Copies of the named attributes. Tasks and terms declare none, and give every array among theirs."""
    if names is None:
        names = [name for name, value in vars(owner).items() if isinstance(value, np.ndarray)]
    return {name: getattr(owner, name).copy("K") for name in names}


def restore_arrays(owner: object, arrays: dict[str, np.ndarray]) -> None:
    """The reverse. An array keeps the memory order of the one that it replaces, which decides how its sums round."""
    for name, value in arrays.items():
        setattr(owner, name, value.copy("F" if np.isfortran(np.asarray(getattr(owner, name, value))) else "C"))
