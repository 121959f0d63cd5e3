"""The engine's C++ library, which is the same for every robot."""

import ctypes
from pathlib import Path

from ...native import Target, declarations, load_library

_FOLDER = Path(__file__).parent / "csrc"
C = declarations(_FOLDER / "interface.h")


def load_engine(target: Target) -> ctypes.CDLL:
    return load_library(_FOLDER / "step.cc", target, ["-fno-strict-aliasing"], title="the physics engine")
