"""Reference motions: clips and their files, the gait generator, and the library that training draws from.

Names load on first use, so that a config can embed `ReadOptions` without importing MuJoCo and torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .clip import Clip
    from .gaits import Gait, find_gait, generate_clips
    from .library import MotionLibrary
    from .loading import load_clip, load_extras
    from .options import ReadOptions
    from .storage import save_clip

__all__ = [
    "Clip",
    "Gait",
    "MotionLibrary",
    "ReadOptions",
    "find_gait",
    "generate_clips",
    "load_clip",
    "load_extras",
    "save_clip",
]
_MODULES = {
    "clip": ["Clip"],
    "gaits": ["Gait", "find_gait", "generate_clips"],
    "library": ["MotionLibrary"],
    "loading": ["load_clip", "load_extras"],
    "options": ["ReadOptions"],
    "storage": ["save_clip"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
