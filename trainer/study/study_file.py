"""A study's file and `key=value` words, as its seeds and the settings that each arm states."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.nested import Settings, flatten, nest
from ...core.schema import build
from ...core.words import parse_words
from ...core.yaml_reader import read_yaml
from ...diagnostics.report.comparison import MAX_ARMS
from ..config import Config
from ..settings import Stated, read_settings, shipped, stated_in
from .design import DESIGN_KEYS, Design
from .folder import Manifest, is_study

DEFAULT_STUDY = "from_random_weights"
MAX_SEEDS = 1000
_SECTIONS = ("seeds", "settings", "arms", "grid", *DESIGN_KEYS)
_SIMBA_PARTS = {"normalizer": "network.normalize", "layer_norm": "network.layer_norm", "residual": "network.residual"}
_LONGEST_NAME = 200  # bytes of a grid's arm, whose name is a folder's


@dataclass(frozen=True)
class Request:
    """What the user asks for."""

    name: str
    folder: Path
    seeds: list[int] | None  # None: those that the folder has
    words: Stated
    arms: dict[str, Stated] | None  # with `settings` and the words; None: those that the folder has
    points: dict[str, tuple[str, Settings]]  # see `_grid`
    design: Design
    is_shipped: bool = False


def read_request(name: str | None, words: Sequence[str], trust: bool, ablate: str | None = None) -> Request:
    """`name` is a file, a shipped study or a study's folder. Later layers win: `settings`, the arm's own, the words.

    With `ablate`, the study becomes that arm, and that arm without each of SimBa's parts.
    """
    name, given, studies = name or DEFAULT_STUDY, parse_words(words, "seeds=3"), shipped("studies")
    seeds = _seeds(given.pop("seeds").read_as(Any, "seeds")) if "seeds" in given else None
    design = {key: given.pop(key).read_as(Any, key) for key in DESIGN_KEYS if key in given}
    run_dir = build(Config, {"run_dir": given.pop("run_dir", None)}).run_dir
    overrides = read_settings(None, _layer(given, "the command line"), trust)
    file = studies.get(name, Path(os.path.expanduser(name)))
    title = file.stem if ablate is None else f"{file.stem}_{ablate}_ablation"
    folder = Path(os.path.expanduser(run_dir or (file if is_study(file) else Path("runs") / title)))
    if is_study(file) and file.resolve() != folder.resolve():
        raise InputError(f"{file} is a study's folder, and goes on where it is; leave out run_dir.")
    is_name = re.fullmatch(r"[\w-]+", name) and not file.exists()
    if is_study(file) or (is_name and is_study(folder)):
        if ablate is not None:
            raise InputError(f"--ablate starts a new study from an arm's settings; name the file of {folder}.")
        stored = _design(asdict(Manifest.read(folder).design) | design, given)
        return Request(folder.resolve().name, folder, seeds, overrides, None, {}, stored)
    if is_name:
        raise unknown("study", name, studies)
    content = read_yaml(file, "study")
    for section in content:
        if section not in _SECTIONS:
            raise unknown(f"section in study {file}:", section, _SECTIONS)
    shared = _layer(content.get("settings"), f"'settings' of {file}")
    arms = {} if content.get("arms") is None and content.get("grid") is not None else _arms(content.get("arms"), file)
    points = _grid(content.get("grid"), arms, overrides, file)
    stated = {}
    for arm, (base, point) in (points or {arm: (arm, {}) for arm in arms}).items():
        with naming_arm(arm):
            layers = (shared, arms.get(base, {}), _layer(point, "the grid"))
            stated[arm] = reduce(or_, (stated_in(layer, file.resolve(), trust) for layer in layers)) | overrides
    settled = _design(content | design, given, shared, *arms.values(), *(point for _, point in points.values()))
    seeds = seeds or _seeds(content.get("seeds", 3))
    request = Request(title, folder, seeds, overrides, stated, points, settled, name in studies)
    if ablate is not None:
        return replace(request, arms=_ablation(stated, ablate), points={}, design=replace(settled, baseline=ablate))
    return request


def _design(values: Settings, *layers: Settings) -> Design:
    """`layers` are those that the study itself states. A config that one extends may well have its own `iterations`."""
    design = Design.checked(values)
    if design.seconds and any("iterations" in layer for layer in layers):
        raise InputError("'seconds' sets each arm's iterations; leave 'iterations' out, or give seconds=null.")
    return design


def _ablation(arms: dict[str, Stated], arm: str) -> dict[str, Stated]:
    if arm not in arms:
        raise unknown("arm to ablate:", arm, arms)
    if (kind := (whole := arms[arm]).get("network.kind")) != "simba":
        raise InputError(f"--ablate takes SimBa's parts away, and arm '{arm}' is of kind {kind}; name a SimBa's arm.")
    parts = {part: key for part, key in _SIMBA_PARTS.items() if whole.get(key)}
    return {arm: whole} | {f"no_{part}": whole | Stated.final(nest([(key, False)])) for part, key in parts.items()}


@contextmanager
def naming_arm(arm: str) -> Iterator[None]:
    """Put the arm's name before the message of a mistake."""
    try:
        yield
    except InputError as error:
        raise InputError(f"arm '{arm}': {error}") from None


def _layer(values: Any, where: str) -> Settings:
    if not isinstance(values, dict | None):
        raise InputError(f"{where} must hold settings, such as {{policy: simba}}, not {values!r}.")
    settings = nest(flatten(values or {}))
    if "seed" in settings:
        raise InputError(f"{where} cannot set 'seed'; a study takes `seeds`, a count or a list such as [0,1,2].")
    if "run_dir" in settings:
        raise InputError(f"{where} cannot set 'run_dir'; give the study's folder on the command line.")
    return settings


def _seeds(value: Any) -> list[int]:
    if type(value) is int and 1 <= value <= MAX_SEEDS:
        return list(range(value))
    seeds = value if isinstance(value, list) else []
    if not 1 <= len(seeds) <= MAX_SEEDS or not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
        raise InputError(
            f"'seeds' must be a count from 1 to {MAX_SEEDS}, or a list such as [0,1,2], not {str(value)[:60]}."
        )
    if len(set(seeds)) < len(seeds):
        raise InputError("'seeds' names a seed twice, which would count it twice; keep one.")
    return seeds


def _grid(grid: Any, arms: dict[str, Settings], words: Stated, file: Path) -> dict[str, tuple[str, Settings]]:
    """By name, each of `arms` at every point of the grid; or the points alone, with "" for the arm."""
    if grid is None:
        return {}
    axes = dict(flatten(grid)) if isinstance(grid, dict) else {}
    if not axes or not all(isinstance(values, list) and values for values in axes.values()):
        raise InputError(f"'grid' of {file} must give a list of values for each key, such as {{ppo.epochs: [2, 5]}}.")
    for key in axes.keys() & words.sources.keys():
        if len(axes[key]) > 1:
            raise InputError(f"the grid of {file} varies '{key}', and a word would give its arms the same settings.")
        axes[key] = [words.raw(key)]
    for arm, own in arms.items():
        if both := dict(flatten(own)).keys() & axes.keys():
            raise InputError(f"'{min(both)}' is set by arm '{arm}' and by the grid of {file}; keep one.")
    if (count := max(len(arms), 1) * math.prod(map(len, axes.values()))) > MAX_ARMS:
        raise InputError(f"study {file} has {count} arms, over the limit of {MAX_ARMS}; split it.")
    crossed = {}
    for arm, values in itertools.product(arms or [""], itertools.product(*axes.values())):
        point = dict(zip(axes, values, strict=True))
        labels = {key: _label(key, value, list(axes)) for key, value in point.items()}
        varied = [label for key, label in labels.items() if len(axes[key]) > 1]
        names = (" ".join([arm, *chosen]).strip() for chosen in (labels.values(), varied))
        if not (name := next((name for name in names if len(name.encode()) <= _LONGEST_NAME), None)):
            raise InputError(f"the grid of {file} gives names that are too long for a folder; list them under `arms`.")
        taken = name.casefold() in map(str.casefold, crossed)
        crossed[f"{name} ({len(crossed) + 1})" if taken else name] = arm, nest(point.items())
    return crossed


def _label(key: str, value: Any, keys: list[str]) -> str:
    """Such as `epochs=2`: the key's last part, unless another key ends in it too."""
    text = re.sub(r"[^\w.+-]+", "_", str(value)).strip("_.") or "none"
    last = key.rpartition(".")[2]
    ambiguous = sum(other.rpartition(".")[2] == last for other in keys) > 1
    return text if key == "policy" else re.sub(r"[^\w.]", "_", key if ambiguous else last) + f"={text}"


def _arms(arms: Any, file: Path) -> dict[str, Settings]:
    if not isinstance(arms, dict) or not arms:
        raise InputError(f"study {file} needs `arms`: names with their settings, such as `simba: {{policy: simba}}`.")
    if len(arms) > MAX_ARMS:
        raise InputError(f"study {file} has {len(arms)} arms, over the limit of {MAX_ARMS}; split it.")
    named: dict[str, Settings] = {}
    for key, settings in arms.items():
        if key is None or isinstance(key, bool):
            raise InputError(f"YAML reads an arm's name in {file} as {key}; put names such as on and off in quotes.")
        if not re.fullmatch(r"\w[\w .+=-]{0,59}(?<![ .])", arm := str(key)) or re.match(r"(report|study)\.", arm):
            raise InputError(f"arm '{arm[:60]}' cannot name a folder; use up to 60 letters, digits, _ and -.")
        if arm.casefold() in map(str.casefold, named):
            raise InputError(f"arm '{arm}' differs from another only in case, which not all disks tell; rename it.")
        named[arm] = _layer(settings, f"arm '{arm}'")
    return named
