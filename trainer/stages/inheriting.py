"""The settings that a new run takes from its parent. Nothing here needs torch."""

import os
from pathlib import Path

from ...core.errors import InputError
from ...core.nested import Settings, as_settings, flatten, merge, nest
from ...core.schema import build
from ..config import Config
from ..settings import require_trust
from ..store.folder import stored_config

# These belong to a machine, to the reading of files that the parent has stored as read, or to a warm start.
_NEVER = (
    *("ppo.precision", "ppo.threads", "ppo.update", "task.physics.engine", "amp.read.", "task.read."),
    *("amp.warm_start", "task.warm_start"),
)
_ANY_TASK = ("policy", "network.", "task.history", "task.physics.control_rate")
_SAME_TASK = (*_ANY_TASK, "ppo.", "amp.", "task.")


def parent_of(settings: Settings) -> tuple[Path, str | None] | None:
    """The folder of the parent that the settings name, and its checkpoint's file if they name that."""
    stated = build(Config, {key: settings.get(key) for key in ("init_from", "distill_from")})
    if "" in (stated.init_from, stated.distill_from):
        raise InputError("the path of the parent run is empty; if it is a shell variable, set it.")
    if not (name := stated.init_from or stated.distill_from):
        return None
    path = Path(os.path.abspath(os.path.expanduser(name)))
    return (path.parents[1], str(path)) if path.suffix == ".pt" and os.path.isfile(path) else (path, None)


def with_parent(settings: Settings, trust: bool = False) -> Settings:
    """The settings with the parent's robot, task and modules, where they name none. The paths are of its own copies."""
    if not (found := parent_of(settings)):
        return settings
    folder, parent = found[0], stored_config(found[0])
    own = build(Config, {"modules": settings.get("modules") or []}).modules
    missing = [name for name in parent.modules if Path(name).name not in {Path(other).name for other in own}]
    require_trust(missing, trust, f"run {folder}")
    modules = [str(folder / "modules" / Path(name).name) if name.endswith(".py") else name for name in missing]
    inherited = {"robot": str(folder / "robot" / "robot.yaml"), "task": {"name": parent.task.name}}
    return merge(inherited, settings, {"modules": [*modules, *own]})


def inherited_defaults(settings: Settings) -> Settings:
    """What takes the place of the defaults. `settings` are those of `with_parent`, whose modules have been run."""
    if not (found := parent_of(settings)):
        return {}
    folder, parent, stated = found[0], stored_config(found[0]), build(Config, settings)
    same, own = stated.task.name == parent.task.name, dict(flatten(settings))
    values = {
        key: value
        for key, value in flatten(as_settings(parent))
        if key.startswith(_SAME_TASK if same else _ANY_TASK) and not key.startswith(_NEVER)
    }
    if own.get("policy", parent.policy) != parent.policy or own.get("network.kind") not in (None, parent.network.kind):
        values = {key: value for key, value in values.items() if not key.startswith(("policy", "network."))}
    clips = [str(file) for file in sorted((folder / "clips").glob("*.npz"))]
    if values.get("task.clip"):
        values["task.clip"] = clips[0] if clips else None
    if values.get("amp.clips"):
        values["amp.clips"] = clips
    if not same:  # the new task's observations, and those that the parent added to its own task's
        values.pop("network.mirror", None)
        usual = build(Config, {"task": {"name": parent.task.name}}).task
        for key in ("actor_obs", "critic_obs"):
            added = [name for name in getattr(parent.task, key) if name not in getattr(usual, key)]
            values[f"task.{key}"] = list(dict.fromkeys([*getattr(stated.task, key), *added]))
    return merge(nest(values.items()), {"amp": {"warm_start": 0}})
