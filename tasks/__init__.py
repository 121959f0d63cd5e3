"""Robots, terrain, commands, observations, rewards and motion clips. The `VecEnv` is `gaitscope.tasks.env.VelocityEnv`.

This module imports none of them, so that the command line can check its input before torch loads.
"""

import os

from . import mesa

if os.environ.get("MUJOCO_GL", "").strip().lower() in mesa.BACKENDS:  # importing MuJoCo will load it
    mesa.import_triton_first()
