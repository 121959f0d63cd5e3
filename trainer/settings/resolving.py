"""From what the user states to a whole, checked and frozen `Config`.

Later layers win: the defaults, those of `configs/defaults` that apply, the policy preset, what the user states.
"""

import re
from dataclasses import MISSING
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.nested import Settings, as_settings, flatten, merge, nest
from ...core.options import freeze
from ...core.schema import Key, all_keys, build
from ...core.yaml_reader import dump_yaml, read_yaml
from ...tasks.registry import check_task
from ...tasks.tracking.config import TrackingConfig
from ...tasks.velocity.config import TaskConfig
from ..config import Config

CONFIGS = Path(__file__).parents[2] / "configs"
_MAX_DELAY = 1000  # physics steps: the pool's limit


def shipped(folder: str) -> dict[str, Path]:
    """The YAML files of a folder of `configs/`, by name."""
    return {file.stem: file for file in sorted((CONFIGS / folder).glob("*.yaml"))}


def resolve(settings: Settings, biped: bool = False, kept: Settings | None = None) -> Config:
    """The config of a new run. `kept` takes the place of defaults: what a stored study had before they changed."""
    policies, stated = shipped("policies"), build(Config, settings)
    check_task(stated.task.name)
    if stated.policy not in policies:
        raise unknown("value of 'policy':", stated.policy, policies)
    amp = build(Config, merge(kept or {}, settings)).amp
    cold = not (amp.warm_start and amp.weight)
    applies = {"no_warm_start": cold, "biped": biped, "biped_no_warm_start": biped and cold}
    if not isinstance(stated.task, TaskConfig):
        applies = {"other_tasks": True, stated.task.name: stated.task.name in ("tracking", "getup")}
    elif stated.task.name == "paper":
        applies = {"paper": True}
    files = [*(CONFIGS / "defaults" / f"{name}.yaml" for name in applies if applies[name]), policies[stated.policy]]
    defaults = as_settings(build(Config, {"task": {"name": stated.task.name}}))
    base = merge(defaults, *(read_yaml(file, "preset") for file in files), kept or {})
    base["ppo"]["minibatches"] = min(base["ppo"]["minibatches"], stated.num_envs * stated.ppo.steps)
    return _override(base, settings)


def check_new_run(settings: Settings) -> None:
    """Refuse what is wrong for every robot. Counting its legs would take seconds of imports."""
    try:
        resolve(settings)
    except InputError as error:
        try:
            resolve(settings, biped=True)
        except InputError:
            raise error from None


def resolve_resumed(stored: Config, settings: Settings) -> Config:
    """The config with which a run goes on."""
    return _override(as_settings(stored), settings, resumed=True)


def restore(stored: Settings) -> Config:
    """The config that a run has stored. A key that it lacks gets the value under which release 1 ran."""
    keys, found = all_keys(build(Config, stored)), dict(flatten(stored))
    if (last := list(keys)[-1]) not in found:
        raise InputError(f"it lacks its last key, '{last}', so it was cut short; restore it from a backup.")
    missing = [key for key in keys if not any(f"{name}.".startswith(f"{key}.") for name in found)]
    earlier = {key: value for key in missing if (value := keys[key].metadata.get("was", MISSING)) is not MISSING}
    return freeze(build(Config, merge(nest(earlier.items()), stored)))


def with_values(config: Config, values: dict[str, Any]) -> Config:
    """A frozen copy with other values at these dotted keys, which are checked like a user's."""
    return freeze(build(Config, merge(config, nest(values.items()))))


def to_yaml(config: Config) -> str:
    return dump_yaml(as_settings(config))


def why_idle(config: Config, key: str) -> str | None:
    """Why `config` does not read the dotted `key`; None if it does."""
    declared, entry = _declaration(all_keys(config), key)
    conditions = (idle for idle in declared.idle if not idle.entries or entry in idle.entries) if declared else ()
    return next((idle.reason for idle in conditions if idle.holds(config)), None)


def _declaration(keys: dict[str, Key], key: str) -> tuple[Key | None, str]:
    """The setting that a dotted key is or lies in, and the name of its entry there if that is a mapping."""
    name = next((name for name in keys if f"{key}.".startswith(f"{name}.")), "")
    return keys.get(name), key[len(name) + 1 :]


def _override(base: Settings, settings: Settings, resumed: bool = False) -> Config:
    before = dict(flatten(base))
    groups = {key.rsplit(".", depth)[0] for key in before for depth in range(1, key.count(".") + 1)}
    # A group with nothing under it reads as null, and changes nothing.
    stated = nest(pair for pair in flatten(merge(settings)) if pair[1] is not None or pair[0] not in groups)
    config = build(Config, merge(base, stated))
    keys = all_keys(config)
    _check_together(config)
    for key, value in flatten(as_settings(config)):
        declared, entry = _declaration(keys, key)
        if value == before.get(key) or declared is None:
            continue
        if resumed and not declared.metadata.get("resumable"):
            raise InputError(f"'{key}' cannot change in a run that has begun; leave it out, or start a new run.")
        was = as_settings(declared.metadata.get("was"))
        was = was.get(entry) if isinstance(was, dict) else was
        # Turning off what is off misleads nobody.
        if value and value != was and (reason := why_idle(config, key)):
            raise InputError(f"'{key}' has no effect {reason}; leave it out.")
    return freeze(config)


def _check_together(config: Config) -> None:
    """Refuse settings that are each valid, but contradict one another."""
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]{1,3})?", config.device):
        raise unknown("value of 'device':", config.device, ["cpu", "cuda", "mps"])
    if config.ppo.minibatches > (samples := config.num_envs * config.ppo.steps):
        raise InputError(f"'ppo.minibatches' is more than the {samples} samples of num_envs x ppo.steps; lower it.")
    task = config.task
    if task.randomization.delay[1] * task.physics.control_rate * (task.physics.substeps or 1) > _MAX_DELAY:
        raise InputError(f"'task.randomization.delay' is over {_MAX_DELAY} physics steps; lower it, or the substeps.")
    if isinstance(task, TrackingConfig) and not task.clip:
        raise InputError("the tracking task needs a clip; add task.clip=FILE.")
    if config.init_from and config.distill_from:
        raise InputError("a run has one parent; leave out 'init_from' or 'distill_from'.")
    if not config.amp.gaits:
        raise InputError("'amp.gaits' is empty; name a gait, or set amp.weight=0 to train without clips.")
    if isinstance(task, TaskConfig) and task.commands.from_clips and not (config.amp.clips or config.amp.weight):
        raise InputError("'task.commands.from_clips' needs clips; set amp.clips.")
