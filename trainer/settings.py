"""From a config file and `key=value` words to a checked `Config`.

Later layers win: the defaults, those of the robot's kind, the policy preset, the file, the command line.
"""

import dataclasses
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..tasks.errors import InputError, unknown
from ..tasks.files import existing_file
from ..tasks.schema import all_keys, build
from ..tasks.yaml_reader import parse_yaml, read_yaml
from .config import Config

CONFIGS = Path(__file__).parents[1] / "configs"
Settings = dict[str, Any]  # nested plain values
_TEXT_KEYS = ("robot", "run_dir")  # taken as typed: a path may hold `#`, `: ` or nothing but digits


def shipped(folder: str) -> dict[str, Path]:
    """The YAML files of a folder of `configs/`, by name."""
    return {file.stem: file for file in sorted((CONFIGS / folder).glob("*.yaml"))}


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def nest(pairs: Iterable[tuple[str, Any]]) -> Settings:
    """Dotted keys as nested mappings."""
    settings: Settings = {}
    for key, value in pairs:
        *groups, name = key.split(".")
        node = settings
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise InputError(f"'{key}' is set, and so is '{group}' as a whole; keep one.")
        if name in node:
            raise InputError(f"'{key}' is given twice; keep one.")
        node[name] = value
    return settings


def parse_overrides(words: Sequence[str]) -> Settings:
    pairs = []
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"'{word}' is not a setting; write key=value, such as seed=1.")
        literal = (key in _TEXT_KEYS or (key == "amp.clips" and not text.startswith("["))) and text not in ("", "null")
        pairs.append((key, text if literal else parse_yaml(text, f"the value of '{key}'")))
    return nest(flatten(nest(pairs)))


def split_arguments(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """A leading file name, if there is one, and the `key=value` words."""
    if words and ("=" not in words[0] or (words[0].endswith((".yaml", ".yml")) and Path(words[0]).is_file())):
        return words[0], list(words[1:])
    return None, list(words)


def read_settings(file: str | None, words: Sequence[str] = (), trust: bool = False) -> Settings:
    """What the user stated, checked. `file` is a path, or the name of a config in `configs/tasks`."""
    stated = {}
    if file is not None:
        path = shipped("tasks").get(file, Path(file).expanduser())
        stated = nest(flatten(read_yaml(path, "config file")))
        require_trust(build(Config, merge(stated)).modules, trust, f"config file {path}")
        _anchor_paths(stated, path.parent)
    settings = merge(stated, parse_overrides(words))
    build(Config, settings)
    return settings


def _anchor_paths(stated: Settings, folder: Path) -> None:
    """A relative path in a config file that exists beside that file means that one."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return str(folder / value) if isinstance(value, str) and "." in value and (folder / value).exists() else value

    for group, key in ((stated, "robot"), (stated, "modules"), (stated.get("amp") or {}, "clips")):
        if key in group:
            group[key] = anchored(group[key])


def merge(*layers: Settings) -> Settings:
    """Later layers win. Text stays as it is: `${...}` is not expanded, so a file cannot read the environment."""
    try:
        merged: Any = OmegaConf.to_container(OmegaConf.merge(*map(_escaped, layers)), resolve=False)
    except (OmegaConfBaseException, TypeError) as error:
        key = getattr(error, "full_key", None) or "a key"
        raise InputError(f"'{key}' has a value of the wrong kind: {str(error).splitlines()[0]}.") from None
    return _escaped(merged, undo=True)


def _escaped(value: Any, undo: bool = False) -> Any:
    if isinstance(value, dict):
        return {str(name): _escaped(item, undo) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item, undo) for item in value]
    return value.replace(*("$\0{", "${")[:: 1 if undo else -1]) if isinstance(value, str) else value


def resolve(settings: Settings, kind: str) -> Config:
    """The full config for a robot of this kind."""
    policies, policy = shipped("policies"), build(Config, settings).policy
    if policy not in policies:
        raise unknown("value of 'policy':", policy, policies)
    presets = [read_yaml(file, "preset") for file in (CONFIGS / "defaults" / f"{kind}.yaml", policies[policy])]
    stated = nest((key, value) for key, value in flatten(settings) if value is not None or key in all_keys(Config))
    config = build(Config, merge(as_settings(Config()), *presets, stated))
    check_together(config)
    return config


def check_together(config: Config) -> None:
    """Refuse settings that are each valid, but not with one another."""
    if not re.fullmatch(r"cpu|mps|cuda(:\d{1,3})?", config.device):
        raise unknown("value of 'device':", config.device, ["cpu", "cuda", "mps"])
    if config.ppo.minibatches > (samples := config.num_envs * config.ppo.steps):
        raise InputError(f"'ppo.minibatches' is more than the {samples} samples of num_envs x ppo.steps; lower it.")
    if not config.amp.gaits:
        raise InputError("'amp.gaits' is empty; name a gait, or set amp.weight=0 to train without clips.")
    if config.task.commands.from_clips and not (config.amp.clips or config.amp.weight):
        raise InputError("'task.commands.from_clips' needs clips; set amp.clips.")
    if config.task.clock and config.amp.clips and config.amp.weight:
        raise InputError("'task.clock' cannot keep time with the files in amp.clips; leave it out.")


def as_settings(config: Any) -> Settings:
    return _escaped(_escaped(dataclasses.asdict(config)), undo=True)


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(as_settings(config), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def require_trust(modules: Sequence[str], trust: bool, source: str) -> None:
    if modules and not trust:
        raise InputError(f"{source} names Python code to run ({', '.join(modules)}); add --trust if you trust it.")


def module_file(name: str) -> Path | None:
    """The file of an entry of `modules`, or None if it names an importable module."""
    return existing_file(name, "module", 2**24) if name.endswith(".py") else None


def import_modules(modules: Sequence[str]) -> None:
    """Run the user's modules, which register their terms and networks."""
    for name in modules:
        if (file := module_file(name)) is None:
            try:
                importlib.import_module(name)
            except (ModuleNotFoundError, TypeError, ValueError) as error:
                raise InputError(
                    f"cannot import '{name}' from `modules` ({error}); give the path of its .py file."
                ) from None
            continue
        spec = importlib.util.spec_from_file_location(f"gaitscope_user_{file.stem}", file)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
