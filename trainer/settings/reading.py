"""Reading what the user states: config files with what they extend, Python's mappings, and `key=value` words."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ...core.errors import InputError, first_line, shown, unknown
from ...core.nested import Settings, as_settings, flatten, nest
from ...core.words import Word, parse_words
from ...core.yaml_reader import read_yaml
from ..config import Config
from .migrations import for_a_new_run
from .modules import require_trust, stored_modules
from .stated import Layer, Stated

CONFIGS = Path(__file__).parents[2] / "configs"
MAX_FILES = 100

Source = str | os.PathLike | Mapping[str, Any] | DictConfig | Config
Configs = Source | Sequence[Source] | None


def shipped(folder: str) -> dict[str, Path]:
    """The YAML files of a folder of `configs/`, by name."""
    return {file.stem: file for file in sorted((CONFIGS / folder).glob("*.yaml"))}


def split_arguments(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The leading names of config files, and the `key=value` words after them."""
    count = 0
    for word in words:
        if "=" in word and not (word.endswith((".yaml", ".yml")) and os.path.isfile(word)):
            break
        count += 1
    return list(words[:count]), list(words[count:])


def read_settings(
    configs: Stated | Configs = None, words: Sequence[str] | Settings = (), trust: bool = False
) -> Stated:
    """The layers of `configs`, and on top of them those of `words`, which may also be a mapping.

    A config is a file, a shipped config's name, a mapping, a `DictConfig`, or a run's `Config`. What
    has been read already is returned as it is.
    """
    if isinstance(configs, Stated):
        return configs
    sources = [] if configs is None else list(configs) if isinstance(configs, list | tuple) else [configs]
    reader = _Reader(trust)
    layers = [layer for source in sources for layer in reader.layers(source)]
    layers += reader.layers(words if isinstance(words, dict) else parse_words(words))
    return Stated(tuple(layers), trust)


def stated_in(values: Settings, file: Path, trust: bool = False) -> Stated:
    """The layers of settings that are a part of `file`, such as a study's arm."""
    return Stated(tuple(_Reader(trust).extended(Layer(values, file.parent), file)), trust)


class _Reader:
    """Skips a file under `extends` that has been read already, so that two files may build on a third."""

    def __init__(self, trust: bool) -> None:
        self._trust, self._read, self._open = trust, set[Path](), list[Path]()

    def layers(self, source: Any) -> Iterator[Layer]:
        if isinstance(source, Config):
            yield Layer(as_settings(source) | {"run_dir": None}, interpolated=False, own=False)
        elif isinstance(source, DictConfig):
            yield from self.extended(_of_omegaconf(source))
        elif isinstance(source, Mapping):
            yield from self.extended(Layer(as_settings(source)))
        elif isinstance(source, str | os.PathLike):
            yield from self._file(os.fspath(source), None, again=True)
        else:
            raise InputError(f"a config is a file, a shipped name, a dict or a DictConfig, not {shown(source)}.")

    def extended(self, layer: Layer, file: Path | None = None) -> Iterator[Layer]:
        """What the layer extends, and then the layer itself."""
        values = nest(flatten(nest((key, _unpacked(key, value)) for key, value in flatten(layer.values))))
        if file and values.get("modules"):
            require_trust(values["modules"], self._trust, f"config file {file}")
        bases = values.pop("extends", None) or []
        bases = bases.read_as(list[str], "extends") if isinstance(bases, Word) else bases
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, str):
                raise InputError(f"'extends' must name a config or a file, or a list of them, not {shown(base)}.")
            yield from self._file(_interpolated(base), layer.folder)
        yield replace(layer, values=values)

    def _file(self, name: str, folder: Path | None, again: bool = False) -> Iterator[Layer]:
        ours, file = shipped("tasks"), Path(os.path.expanduser(name))
        if name in ours:
            file = ours[name]
        elif folder and os.path.exists(folder / file):
            file = folder / file
        elif not name or (re.fullmatch(r"[\w-]+", name) and not os.path.exists(file)):
            raise unknown("config", name, ours)
        values, real = read_yaml(file, "config file"), file.resolve()
        if real in self._open:
            raise InputError(f"config file {file} extends itself; remove one `extends` of the circle.")
        if real in self._read and not again:
            return
        if len(self._read) >= MAX_FILES:
            raise InputError(f"the settings come from more than the limit of {MAX_FILES} files.")
        self._read.add(real)
        layer = Layer(values, file.parent, own=name not in ours)
        if file.name == "config.yaml" and (file.parent / "run.json").is_file():  # a run's, whose values are final
            own = {"modules": stored_modules(file.parent, values.get("modules") or [])}
            layer = Layer(for_a_new_run(values) | own, interpolated=False, own=False)
        self._open.append(real)
        yield from self.extended(layer, file)
        self._open.pop()


def _interpolated(name: str) -> str:
    """A name under `extends`, which may use the environment but no setting."""
    try:
        return str(OmegaConf.create({"extends": name}).extends)
    except OmegaConfBaseException as error:
        raise InputError(f"'extends' cannot be interpolated ({first_line(error)}); use ${{oc.env:NAME}}.") from None


def _unpacked(key: str, value: Any) -> Any:
    """A word such as `task.physics={substeps: 4}` as its mapping, so that the keys inside it count as stated."""
    return value.read_as(Any, key) if isinstance(value, Word) and re.fullmatch(r"\{.*\}", value) else value


def _of_omegaconf(config: DictConfig) -> Layer:
    """A part of an application's config may refer to the rest of that, so it is resolved there."""
    part = config._get_parent() is not None
    try:
        values: Any = OmegaConf.to_container(config, resolve=part, throw_on_missing=part, enum_to_str=True)
    except OmegaConfBaseException as error:
        raise InputError(f"the DictConfig is not complete ({first_line(error)}); give that key a value.") from None
    return Layer(as_settings(values), interpolated=not part)
