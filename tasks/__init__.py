"""Robots, terrain, commands, observations, rewards and motion clips. The `VecEnv` is `gaitscope.tasks.env.VelocityEnv`.

This module imports none of them, so that the command line can check its input before torch loads.
"""
