"""Mesa's OpenGL and Triton each bring an LLVM, and importing Triton after Mesa has loaded crashes the process.

rsl_rl imports Triton wherever it is installed, as it is with a CUDA build of torch.
"""

import importlib
import os
import sys
from contextlib import suppress

BACKENDS = ("egl", "osmesa")  # the values of MUJOCO_GL that may load Mesa


def import_triton_first() -> None:
    if not any(f"mujoco.{backend}" in sys.modules for backend in BACKENDS):
        with suppress(ImportError):
            importlib.import_module("triton")


def import_triton_before_mujoco() -> None:
    """If MUJOCO_GL names a Mesa backend, importing MuJoCo loads it."""
    if os.environ.get("MUJOCO_GL", "").strip().lower() in BACKENDS:
        import_triton_first()
