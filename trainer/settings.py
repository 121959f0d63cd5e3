"""From a config file and `key=value` words to a checked `Config`.

Later layers win: the defaults, those of the robot's kind, the policy preset, the file, the command line.
"""

import dataclasses
import glob
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..core.errors import InputError, shown, unknown
from ..core.files import existing_file
from ..core.schema import all_keys, build
from ..core.yaml_reader import MAX_DEPTH, dump_yaml, parse_yaml, read_yaml
from .config import Config
from .conflicts import check_together, why_idle

CONFIGS = Path(__file__).parents[1] / "configs"
Settings = dict[str, Any]  # nested plain values
_TEXT_KEYS = ("robot", "run_dir", "amp.read.source")  # taken as typed: a path may hold `#`, `: ` or only digits
_PATH_LISTS = ("amp.clips", "modules")  # the same, unless in brackets
# What a resumed run may change. The rest shapes the networks, the environments or the stored state.
ON_RESUME = re.compile(
    r"iterations|max_seconds|threads|device|checkpoint_every|keep_checkpoints|evaluate|diagnostics\..*"
    r"|ppo\.(epochs|minibatches|target_kl|lam|clip|entropy|max_grad_norm|lipschitz|precision|threads)|task\.rewards\..*"
)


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
        if len(groups) >= MAX_DEPTH:
            raise InputError(f"the key {shown(key)} nests deeper than the limit of {MAX_DEPTH} levels.")
        node = settings
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise InputError(f"{shown(key)} is set, and so is {shown(group)} as a whole; keep one.")
        if name in node:
            raise InputError(f"{shown(key)} is given twice; keep one.")
        node[name] = value
    return settings


def parse_overrides(words: Sequence[str]) -> Settings:
    pairs = []
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"{shown(word)} is not a setting; write key=value without spaces, such as seed=1.")
        literal = (key in _TEXT_KEYS or (key in _PATH_LISTS and not text.startswith("["))) and text not in ("", "null")
        pairs.append((key, text if literal else parse_yaml(text, f"the value of {shown(key)}")))
    return nest(flatten(nest(pairs)))


def split_arguments(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """A leading file name, if there is one, and the `key=value` words."""
    if words and ("=" not in words[0] or (words[0].endswith((".yaml", ".yml")) and os.path.isfile(words[0]))):
        return words[0], list(words[1:])
    return None, list(words)


def read_settings(file: str | None, words: Sequence[str] = (), trust: bool = False) -> Settings:
    """What the user stated, checked. `file` is a path, or the name of a config in `configs/tasks`."""
    stated = {}
    if file is not None:
        path = (names := shipped("tasks")).get(file, Path(os.path.expanduser(file)))
        if names and re.fullmatch(r"[\w-]+", file) and not os.path.exists(path):
            raise unknown("config", file, names)
        stated = nest(flatten(read_yaml(path, "config file")))
        require_trust(build(Config, stated).modules, trust, f"config file {path}")
        anchor_paths(stated, path.parent)
    build(Config, overrides := parse_overrides(words))
    if file in shipped("tasks"):  # what the words switch off in one of our files is no mistake of the user's
        config = build(Config, merge(stated, overrides))
        stated = nest((key, value) for key, value in flatten(stated) if not why_idle(config, key))
    return merge(stated, overrides)


def anchor_paths(stated: Settings, folder: Path) -> None:
    """A relative path in a config file that exists beside that file means that one. `stated` has been checked."""

    def anchored(value: Any, clips: bool) -> Any:
        if isinstance(value, list):
            return [anchored(item, clips) for item in value]
        if not isinstance(value, str) or not (clips or "." in value):  # a robot or module without a suffix is a name
            return value
        if os.path.exists(folder / value):
            return str(folder / value)
        pattern = os.path.join(glob.escape(str(folder)), value)
        return pattern if clips and glob.glob(pattern) else value

    amp = stated.get("amp") or {}
    for group, key in ((stated, "robot"), (stated, "modules"), (amp, "clips"), (amp.get("read") or {}, "source")):
        if key in group:
            group[key] = anchored(group[key], key == "clips")


def merge(*layers: Settings) -> Settings:
    """Later layers win. Text stays as it is: `${...}` is not expanded, so a file cannot read the environment."""
    try:
        merged = OmegaConf.merge(*(_plain(layer, lambda text: text.encode(errors="surrogatepass")) for layer in layers))
    except (OmegaConfBaseException, TypeError) as error:
        key = getattr(error, "full_key", None) or "a key"
        raise InputError(f"'{key}' has a value of the wrong kind: {str(error).splitlines()[0]}.") from None
    # OmegaConf gives a meaning to some text (`${...}`, `???`), and none to bytes.
    return _plain(OmegaConf.to_container(merged), lambda data: data.decode(errors="surrogatepass"))


def _plain(value: Any, recode: Callable[[Any], Any] = str) -> Any:
    """A copy with text for keys, lists for tuples, and `recode` applied to the text values."""
    if isinstance(value, dict):
        return {str(name): _plain(item, recode) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, recode) for item in value]
    return recode(value) if isinstance(value, str | bytes) else value


def resolve(settings: Settings, kind: str) -> Config:
    """The full config for a robot of this kind."""
    policies, policy = shipped("policies"), build(Config, settings).policy
    if policy not in policies:
        raise unknown("value of 'policy':", policy, policies)
    presets = [read_yaml(file, "preset") for file in (CONFIGS / "defaults" / f"{kind}.yaml", policies[policy])]
    return _override(merge(as_settings(Config()), *presets), settings)


def check_new_run(settings: Settings) -> None:
    """Refuse what is wrong for every kind of robot. Learning the kind would take seconds of imports."""
    errors = []
    for kind in sorted(shipped("defaults"), reverse=True):
        try:
            resolve(settings, kind)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def resolve_resumed(stored: Config, settings: Settings) -> Config:
    """The config with which a run goes on."""
    build(Config, settings)
    return _override(as_settings(stored), settings, ON_RESUME)


def _override(base: Settings, settings: Settings, allowed: re.Pattern | None = None) -> Config:
    keys, before = all_keys(Config), dict(flatten(base))
    # A group with nothing under it reads as null, and changes nothing.
    stated = nest((key, value) for key, value in flatten(settings) if value is not None or key in keys)
    config = build(Config, merge(base, stated))
    changed = {key: value for key, value in flatten(as_settings(config)) if value != before.get(key)}
    if allowed and (fixed := [key for key in changed if not allowed.fullmatch(key)]):
        raise InputError(f"'{fixed[0]}' cannot change in a run that has begun; leave it out, or start a new run.")
    check_together(config, [key for key, value in changed.items() if value])  # turning off what is off misleads nobody
    return config


def as_settings(config: Any) -> Settings:
    return _plain(dataclasses.asdict(config))


def to_yaml(config: Config) -> str:
    return dump_yaml(as_settings(config))


def require_trust(modules: Sequence[str], trust: bool, source: str) -> None:
    if modules and not trust:
        raise InputError(f"{source} names Python code to run ({', '.join(modules)}); add --trust if you trust it.")


def module_file(name: str) -> Path | None:
    """The file of an entry of `modules`, or None if it names an importable module."""
    return existing_file(name, "module", 2**24) if name.endswith(".py") else None


def import_modules(modules: Sequence[str]) -> None:
    """Run the user's modules, which register their terms and networks."""
    files = [Path(name).name for name in modules if name.endswith(".py")]
    if len(set(files)) < len(files):
        raise InputError("two files in 'modules' have the same name, and a run stores them side by side; rename one.")
    for name in modules:
        if (file := module_file(name)) is None:
            try:
                importlib.import_module(name)
            except (ModuleNotFoundError, TypeError, ValueError) as error:
                raise InputError(
                    f"cannot import {shown(name)} of 'modules' ({error}); give the path of its .py file."
                ) from None
            continue
        spec = importlib.util.spec_from_file_location(f"gaitscope_user_{file.stem}", file)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
