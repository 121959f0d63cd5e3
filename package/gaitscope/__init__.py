"""Train legged robots to walk on a CPU, and see whether the policy is healthy. See docs/extending.md.

Importing this is instant: torch and MuJoCo load when a name is first used.
"""

import os

import lazy_loader

from .core.log import show_messages

show_messages()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if os.environ.get("MUJOCO_GL"):
    from .core import mesa

    mesa.import_triton_before_mujoco()
