"""Checkpoints of older versions.

Version 1 sorts the environments' arrays otherwise. Versions 1 and 2 do not know their run: they have no `run` and no
`identity`, and keep lacking them when they are rewritten. A parent's copy of version 2 has no units and no terrain.
Versions 1 and 2 have one stream of random numbers for both starts and steps. Their diagnostics watch no falls, and
their last measurement has no alarms.
"""

from pathlib import Path
from typing import Any

import numpy as np

from ..events import read_scalars


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint, a parent's copy or a failed update's dump, in today's format."""
    for rank in [state["own"]] if "own" in state else state.get("ranks", []):
        if state["format_version"] < 2:
            rank["env"] = _env_from_version_1(rank["env"])
        if state["format_version"] < 3:
            rank["env"]["step_rng"] = _second_stream(rank["env"]["rng"])
    if state.get("watch"):
        state["watch"].setdefault("falls", {})
    if state.get("closing"):
        state["closing"] = {"alarms": [], "standing": []} | state["closing"]
    of_parent = {"units": {}, "from_pose": True, "command": None, "terrain": {}}
    return of_parent | state if "columns" in state else state


def _second_stream(stored: dict[str, Any]) -> Any:
    """The state of a generator far ahead of this one."""
    generator = np.random.PCG64()
    generator.state = stored  # pyright: ignore[reportAttributeAccessIssue]
    return generator.jumped().state


def _env_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    robots, timers = old["fleet"]["own"], {name.lstrip("_"): value for name, value in old["own"].items()}
    task = {"command": robots["command"], "start_phase": robots["start_phase"]}
    return {
        "engine": {"pool": old["fleet"]["pool"]},
        "task": task | {"command_end": timers.pop("command_end")},
        "env": timers | {"obs": robots["obs"], "gain_factor": robots["gain_factor"]},
        "state": old["fleet"]["seen"] | {"steps": robots["steps"]},
        "sensors": {},
        "terms": {},
        "rng": old["rng"],
        "level": old["level"],
    }


def belongs_to(checkpoint: dict[str, Any], file: Path, folder: Path) -> bool:
    """Whether a checkpoint that does not know its run is of the run in `folder`.

    One that lies elsewhere than in `checkpoints/` must have the reward that the run logged at its iteration. Where
    there is none to compare, it must name one of the run's event files, or lie in the run's folder.
    """
    file, folder = file.absolute(), folder.absolute()
    if file.parent.resolve() == (folder / "checkpoints").resolve():
        return True
    logged = read_scalars(folder, notes=[]).get("train/reward", {}).get(checkpoint["learner"]["iteration"])
    if logged is not None and (reward := checkpoint.get("latest", {}).get("train/reward")) is not None:
        return bool(np.float32(reward) == np.float32(logged))
    return any((folder / name).exists() for name in checkpoint.get("events", ())) or file.parent.samefile(folder)
