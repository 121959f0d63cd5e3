"""From layers of settings to a whole, checked and frozen `Config`, and changed copies of one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

from ...core.errors import InputError, unknown
from ...core.keys import all_keys, split_key
from ...core.nested import Settings, as_settings, flatten
from ...core.options import freeze
from ...core.schema import Draft
from ...core.yaml_reader import dump_yaml
from ..config import Config
from .reading import read_settings
from .stated import Stated

_MAX_DELAY = 1000  # physics steps: the pool's limit


def resolve(
    settings: Stated | Settings, recipe: Stated | None = None, check: bool = True, task: type | None = None
) -> Config:
    """The config of a new run: the keys' defaults, then `recipe`, then what is stated.

    Without `check`, as for a recipe that is only being tried, settings need not go together. `task` is the class
    of that section, if known.
    """
    stated = read_settings(settings)
    layers = (recipe or Stated()) | stated
    config = layers.config(task)
    if "ppo.minibatches" not in stated:
        config.ppo.minibatches = min(config.ppo.minibatches, config.num_envs * config.ppo.steps)
    config.recipe = config.recipe or (recipe and recipe.raw("recipe"))
    if check:
        defaults = Stated(tuple(layer for layer in layers.layers if not layer.own))
        _check(config, stated, cache(lambda: defaults.config(type(config.task))))
    return freeze(config)


def resolve_resumed(stored: Config, settings: Stated | Settings) -> Config:
    """The config with which a run goes on."""
    stated = read_settings(settings)
    config = (Stated.final(as_settings(stored)) | stated).config(type(stored.task))
    # A reward that the task has gained since is no part of this run.
    rewards = {
        n: w for n, w in config.task.rewards.items() if n in stored.task.rewards or f"task.rewards.{n}" in stated
    }
    config.task.rewards, keys = stored.task.rewards | rewards, all_keys(config)
    for key in _changed(config, stored):
        if not keys[split_key(keys, key)[0]].resumable:
            raise InputError(f"'{key}' cannot change in a run that has begun; leave it out, or start a new run.")
    _check(config, stated, lambda: stored)
    return freeze(config)


def with_values(config: Config, values: Settings) -> Config:
    """A frozen copy with other values at these dotted keys, which are checked like a user's."""
    draft = Draft(Config, sections={"task": type(config.task)})
    named = {split_key(draft.keys, key)[0] for key, _ in flatten(values)}
    draft.merge({key: attrgetter(key)(config) for key in named if key}, interpolate=False, replace=True)
    draft.merge(values, interpolate=False)
    for key in named:
        config = _replaced(config, key, draft.get(key))
    return freeze(config)


def keys_marked(config: Config, *marks: str) -> list[str]:
    """The dotted keys whose declaration has any of these marks, such as "path" or "per_machine"."""
    return [key for key, declared in all_keys(config).items() if any(getattr(declared, mark) for mark in marks)]


def to_yaml(config: Config) -> str:
    return dump_yaml(as_settings(config))


def _replaced(group: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    return replace(group, **{name: _replaced(getattr(group, name), rest, value) if rest else value})


def _changed(config: Config, before: Config) -> Iterator[str]:
    earlier = dict(flatten(as_settings(before)))
    return (key for key, value in flatten(as_settings(config)) if value != earlier.get(key))


def _check(config: Config, stated: Stated, defaults: Callable[[], Config]) -> None:
    """Refuse settings that contradict one another, and a change of `defaults()` that nothing would read."""
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]{1,3})?", config.device):
        raise unknown("value of 'device':", config.device, ["cpu", "cuda", "mps"])
    if config.ppo.minibatches > (samples := config.num_envs * config.ppo.steps):
        raise InputError(f"'ppo.minibatches' is more than the {samples} samples of num_envs x ppo.steps; lower it.")
    task = config.task
    if task.randomization.delay[1] * task.physics.control_rate * (task.physics.substeps or 1) > _MAX_DELAY:
        raise InputError(f"'task.randomization.delay' is over {_MAX_DELAY} physics steps; lower it, or the substeps.")
    if config.init_from and config.distill_from:
        raise InputError("a run has one parent; leave out 'init_from' or 'distill_from'.")
    keys = all_keys(config)
    for key, value in flatten(as_settings(config)):
        if not (value and key in stated.sources and stated.sources[key].own):  # turning off what is off misleads nobody
            continue
        setting, entry = split_key(keys, key)
        # A condition may read keys that exist only where those before it do not hold.
        conditions = (each for each in keys[setting].no_effect if not each.entries or entry in each.entries)
        unread = next((each for each in conditions if each.holds(config)), None)
        if unread and key in _changed(config, defaults()):
            raise InputError(f"'{key}' has no effect {unread.reason}; leave it out.")
