"""Reference motions: clips and their files, the gait generator, and the library that training draws from.

Names load on first use, so that a config can embed `ReadOptions` without importing MuJoCo and torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .clip import Clip
    from .feet import clip_contacts
    from .gaits import Gait, find_gait, generate_clips
    from .library import MotionLibrary
    from .loading import load_clip, load_extras
    from .options import ReadOptions
    from .retarget import retarget_clip
    from .rhythm import fit_gait
    from .storage import save_clip
    from .strides import StrideTiming, stride_timing

__all__ = [
    "Clip",
    "Gait",
    "MotionLibrary",
    "ReadOptions",
    "StrideTiming",
    "clip_contacts",
    "find_gait",
    "fit_gait",
    "generate_clips",
    "load_clip",
    "load_extras",
    "retarget_clip",
    "save_clip",
    "stride_timing",
]
_MODULES = {
    "clip": ["Clip"],
    "feet": ["clip_contacts"],
    "gaits": ["Gait", "find_gait", "generate_clips"],
    "library": ["MotionLibrary"],
    "loading": ["load_clip", "load_extras"],
    "options": ["ReadOptions"],
    "retarget": ["retarget_clip"],
    "rhythm": ["fit_gait"],
    "storage": ["save_clip"],
    "strides": ["StrideTiming", "stride_timing"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
