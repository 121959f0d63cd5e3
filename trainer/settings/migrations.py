"""Stored settings of every version of the run format, as today's `Config`."""

import os
from pathlib import Path

from ...core.errors import InputError
from ...core.keys import all_keys
from ...core.nested import Settings, flatten, merge, nest
from ...core.options import freeze
from ...core.schema import build
from ...tasks.registry import TASKS, unloaded_settings
from ..config import PRESETS, Config
from .modules import module_name, stored_modules

# The keys that version 1 lacks, with the values under which its runs trained, where today's default is another.
_VERSION_1 = {
    "whole_checkpoints": None,
    "ppo.update": "autograd",
    "task.physics.engine": "mujoco",
    "task.physics.foot_friction": "sliding",
    "task.commands.ends": 0,
    **{f"task.randomization.{key}": [1, 1] for key in ("damping", "joint_friction", "armature", "strength", "torsion")},
    **{f"task.randomization.{key}": 0 for key in ("encoder_offset", "imu_tilt", "gyro_bias", "push_ramp")},
}


def upgraded(stored: Settings) -> Settings:
    """The values of a stored config as today's version would have stored them."""
    found = dict(flatten(stored))
    if (last := list(all_keys(Config))[-1]) not in found:
        raise InputError(f"the stored config lacks its last key, '{last}', so it was cut short; restore it.")
    if "task.name" not in found:
        stored = merge(nest(_VERSION_1.items()), stored, {"task": {"name": "velocity"}})
    if "ppo.optimizer" not in found:
        stored = merge({"ppo": {"optimizer": "adam", "anneal": 0}}, stored)
    kind = found.get("network.kind")  # until version 2, `policy` could name another network than this
    return stored | {"policy": kind if kind in PRESETS else None}


def for_a_new_run(stored: Settings) -> Settings:
    """Settings that repeat a stored run. One from before recipes gets none of the keys and rewards of today's."""
    return {"recipe": "basic"} | upgraded(stored) | {"run_dir": None}


def restore(stored: Settings, run: Path | None = None) -> Config:
    """The config that the run in this folder has stored. The run's modules need not have been run."""
    stored = upgraded(stored)
    name, modules = str(stored["task"]["name"]), build(Config, {"modules": stored.get("modules", [])}).modules
    copies = (
        [entry for entry in stored_modules(run, modules) if not entry.endswith(".py") or os.path.isfile(entry)]
        if run
        else []
    )
    own = TASKS.own(name, [*map(module_name, copies)]) if modules else TASKS.get(name)
    settings = own.Settings if own else unloaded_settings(name, map(str, stored["task"]))
    return freeze(build(Config, stored, sections={"task": settings}))
