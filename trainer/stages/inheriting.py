"""The settings that a new run takes from its parent. Nothing here needs torch."""

import os
from pathlib import Path

from ...core.errors import InputError
from ...core.keys import all_keys, split_key
from ...core.nested import as_settings, flatten, nest
from ...tasks.registry import settings_class
from ..config import Config
from ..settings import Stated, foreign, module_name, require_trust, stored_modules
from ..settings.recipes import read_recipe, shipped_recipes
from ..store.folder import HEIGHT_MAP, is_run, stored_config

_ANY_TASK = ("network.", "task.history", "task.physics.control_rate")
_SAME_TASK = (*_ANY_TASK, "ppo.", "amp.", "task.")


def parent_of(settings: Stated | Config) -> tuple[Path, str | None] | None:
    """The folder of the parent that the settings name, and its checkpoint's file if they name that."""
    get = settings.get if isinstance(settings, Stated) else vars(settings).get
    if "" in (names := (get("init_from"), get("distill_from"))):
        raise InputError("the path of the parent run is empty; if it is a shell variable, set it.")
    if not any(names):
        return None
    path = Path(os.path.abspath(os.path.expanduser(str(names[0] or names[1]))))
    if not os.path.isfile(path):
        return path, None
    if not (folder := next(filter(is_run, path.parents), None)):
        raise InputError(f"{path} lies in no run, and a checkpoint needs its run's robot; copy it into that folder.")
    return folder, str(path)


def _final(values: dict) -> Stated:
    return Stated.final(nest(values.items()))


def with_parent(stated: Stated) -> Stated:
    """The settings with the parent's robot, task and modules, where they name none. The paths are of its own copies."""
    if not (found := parent_of(stated)):
        return stated
    folder, parent, own = found[0], stored_config(found[0]), stated.get("modules")
    missing = [name for name in parent.modules if Path(name).name not in {Path(other).name for other in own}]
    require_trust(foreign(copies := stored_modules(folder, missing)), stated.trust, f"run {folder}")
    inherited = _final({"robot": str(folder / "robot" / "robot.yaml"), "task.name": parent.task.name})
    return inherited | stated | _final({"modules": [*copies, *own]})


def inherited_settings(stated: Stated) -> Stated:
    """The parent's settings that take the place of the recipe's. The modules of `with_parent` must have been run."""
    if not (found := parent_of(stated)):
        return Stated()
    folder, parent, name = found[0], stored_config(found[0]), stated.get("task.name")
    modules = [*map(module_name, stated.get("modules"))]
    same, keys, values = name == parent.task.name, all_keys(Config(task=settings_class(name, modules)())), {}
    for key, value in flatten(as_settings(parent)):
        declared = keys.get(split_key(keys, key)[0])
        if (
            declared
            and declared.inherited
            and not declared.per_machine
            and key.startswith(_SAME_TASK if same else _ANY_TASK)
        ):
            values[key] = value
    if ("policy" in stated or "network.kind" in stated) and stated.get("network.kind") != parent.network.kind:
        values = {key: value for key, value in values.items() if not key.startswith("network.")}
        if "gru" in (parent.network.kind, stated.get("network.kind")):  # its memory takes the place of a history
            values.pop("task.history", None)
    if parent.amp.clips and "amp.clips" in stated:  # its stride was fitted to its own clips
        values = {key: value for key, value in values.items() if not key.startswith("task.stride.")}
    clips = [str(file) for file in sorted((folder / "clips").glob("*.npz"))]
    for key in [key for key, value in values.items() if value and key in keys and keys[key].path]:
        values[key] = clips if isinstance(values[key], list) else next(iter(clips), None)
    if same and parent.task.terrain.height_map:
        values["task.terrain.height_map"] = str(folder / HEIGHT_MAP)
    if "task.terrain.height_map" in stated:  # another map has its own sizes
        values = {key: value for key, value in values.items() if not key.startswith("task.terrain.map_")}
    if not same:  # the new task's observations, and those that the parent added to its own task's
        values.pop("network.mirror", None)
        usual = settings_class(parent.task.name, modules)()
        recipe = read_recipe(parent.recipe if parent.recipe in shipped_recipes() else "basic")
        for key in ("actor_obs", "critic_obs"):
            own = recipe.raw(f"task.{key}") or getattr(usual, key)
            added = [term for term in getattr(parent.task, key) if term not in own]
            values[f"task.{key}"] = list(dict.fromkeys([*keys[f"task.{key}"].default, *added]))
    return _final(values | {"amp.warm_start": 0})
