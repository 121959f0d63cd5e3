"""From a study file and `key=value` words to a checked config for every arm."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.nested import Settings, as_settings, flatten, merge, nest
from ...core.schema import build
from ...core.words import parse_words
from ...core.yaml_reader import read_yaml
from ...diagnostics.report.comparison import MAX_ARMS
from ...motion import Clip
from ...robots import Robot
from ...tasks.environment import Env
from ..config import Config
from ..networks import build_actor, build_critic
from ..preparing import prepare
from ..references import make_setup
from ..settings import Stated, read_settings, shipped, stated_in, with_values
from ..stages.inheriting import with_parent
from ..store.folder import is_run, stored_config
from .inputs import PATH_KEYS, load_robot_as_of, robot_version

DEFAULT_STUDY = "from_random_weights"
MAX_SEEDS = 1000
_SECTIONS = ("seeds", "settings", "arms", "grid")
# Where, for how long and with what bookkeeping a run trains. Runs that differ only in these are seeds of one arm.
_INCIDENTAL = {
    *(
        "recipe",
        "seed",
        "run_dir",
        "iterations",
        "max_seconds",
        "threads",
        "device",
        "checkpoint_every",
        "keep_checkpoints",
    ),
    *("evaluate", "ppo.threads", "ppo.precision", "diagnostics.enabled", "diagnostics.every"),
    *("diagnostics.pictures_every", "logger"),
}


@dataclass(frozen=True)
class Study:
    name: str
    folder: Path
    seeds: list[int]
    arms: dict[str, Config]
    inputs: dict[str, tuple[Robot, list[Clip]]]  # by arm, as their files are now
    robot_version: int  # see `load_robot_as_of`


def recipe(config: Config) -> dict[str, Any]:
    """The settings that make an arm what it is, by dotted key."""
    pairs = flatten(as_settings(config))
    return {key: value for key, value in pairs if key not in _INCIDENTAL and (value or "task.rewards." not in key)}


def steps_per_iteration(config: Config) -> int:
    return config.num_envs * config.ppo.steps


def read_study(name: str | None, words: Sequence[str] = (), trust: bool = False) -> Study:
    """`name` is a path or a shipped study's name. Later layers win: `settings`, the arm's own, the words."""
    file = _find(name or DEFAULT_STUDY)
    content, overrides = read_yaml(file, "study"), dict[str, Any](parse_words(words))
    for section in content:
        if section not in _SECTIONS:
            raise unknown(f"section in study {file}:", section, _SECTIONS)
    seeds = _seeds(overrides.pop("seeds").read_as(Any, "seeds") if "seeds" in overrides else content.get("seeds", 3))
    folder = build(Config, {"run_dir": overrides.pop("run_dir", None)}).run_dir or Path("runs") / file.stem
    _layer(overrides, "the command line")
    folder, shared = Path(os.path.expanduser(folder)), _layer(content.get("settings"), f"'settings' of {file}")
    stated: dict[str, Stated] = {}
    for arm, own in _arms(_crossed(content, file), file).items():
        with blaming(arm):
            in_file = stated_in(shared, file.resolve(), trust) | stated_in(_layer(own, "an arm"), file.resolve(), trust)
            stated[arm] = with_parent(in_file | read_settings(None, overrides, trust))
    version, robots = robot_version(filter(is_run, folder.glob("*/seed_*"))), {}
    for arm, settings in stated.items():
        with blaming(arm):
            robots[arm] = load_robot_as_of(settings.get("robot"), version)
    kept, arms, inputs = _kept_values(folder, stated, robots), {}, {}
    for arm, settings in stated.items():
        with blaming(arm):
            arms[arm], robot, clips = prepare(settings, quiet=True, kept=kept.get(arm), robot=robots[arm])
            inputs[arm] = robot, clips
            _try_building(arms[arm], robot, clips)
    _check_comparable(arms)
    return Study(file.stem, folder, seeds, arms, inputs, version)


def _kept_values(folder: Path, stated: dict[str, Stated], robots: dict[str, Robot]) -> dict[str, Settings]:
    """For each arm, the keys that nobody sets and whose default has changed since the study began, as it has them.

    A new arm takes those of the first that has runs, so that it stays comparable.
    """
    kept = {}
    for arm, settings in stated.items():
        if runs := sorted(filter(is_run, (folder / arm).glob("seed_*"))):
            with blaming(arm):
                today = _lasting(prepare(settings, quiet=True, robot=robots[arm])[0])
            stored = _lasting(stored_config(runs[0]))
            stored |= {key: 0 for key in today.keys() - stored.keys() if key.startswith("task.rewards.")}
            kept[arm] = nest(
                (key, value) for key, value in stored.items() if key not in settings and value != today.get(key)
            )
    return {arm: kept.get(arm, next(iter(kept.values()))) for arm in stated} if kept else {}


def _lasting(config: Config) -> dict[str, Any]:
    """What a study keeps. The keys that name files, code or presets are left out: only the user may state those."""
    named = (*PATH_KEYS, "policy", "task.name")
    return {key: value for key, value in recipe(config).items() if key not in named} | {"iterations": config.iterations}


def _try_building(config: Config, robot: Robot, clips: list[Clip]) -> None:
    """Some mistakes, such as a misspelt reward, show only in the building, and should not wait for the arm's turn."""
    setup = make_setup(with_values(config, {"amp.generated": 1}), robot, clips)
    layout = Env.layout_of(setup)
    build_actor(config, layout, setup.modules)
    build_critic(config, layout, setup.modules)


def _find(name: str) -> Path:
    studies, path = shipped("studies"), Path(os.path.expanduser(name))
    if name in studies:
        return studies[name]
    if re.fullmatch(r"[\w-]+", name) and not path.exists():
        raise unknown("study", name, studies)
    return path


@contextmanager
def blaming(arm: str) -> Iterator[None]:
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


def _crossed(content: Settings, file: Path) -> Any:
    """The study's `arms`, each at every point of its `grid`; or the points alone."""
    arms, grid = content.get("arms"), content.get("grid")
    if grid is None:
        return arms
    axes = dict(flatten(grid)) if isinstance(grid, dict) else {}
    if not axes or not all(isinstance(values, list) and values for values in axes.values()):
        raise InputError(f"'grid' of {file} must give a list of values for each key, such as {{ppo.epochs: [2, 5]}}.")
    arms = {"": None} if arms is None else _arms(arms, file)
    if (count := len(arms) * math.prod(map(len, axes.values()))) > MAX_ARMS:
        raise InputError(f"study {file} has {count} arms, over the limit of {MAX_ARMS}; split it.")
    crossed = {}
    for (arm, own), values in itertools.product(arms.items(), itertools.product(*axes.values())):
        point, own = nest(zip(axes, values, strict=True)), _layer(own, f"arm '{arm}'")
        if both := dict(flatten(own)).keys() & dict(flatten(point)).keys():
            raise InputError(f"'{min(both)}' is set by arm '{arm}' and by the grid of {file}; keep one.")
        name = " ".join([arm, *map(_label, axes, values)]).strip()
        # A name is a folder's, so one that is too long or taken ends in the arm's number.
        name = name if len(name) <= 60 and name not in crossed else f"{name[:54]}_{len(crossed) + 1}"
        crossed[name] = merge(own, point)
    return crossed


def _label(key: str, value: Any) -> str:
    text = re.sub(r"[^\w.+-]+", "_", str(value)).strip("_.") or "none"
    return text if key == "policy" else f"{key.rpartition('.')[2]}={text}"


def _arms(arms: Any, file: Path) -> dict[str, Any]:
    if not isinstance(arms, dict) or not arms:
        raise InputError(f"study {file} needs `arms`: names with their settings, such as `simba: {{policy: simba}}`.")
    if len(arms) > MAX_ARMS:
        raise InputError(f"study {file} has {len(arms)} arms, over the limit of {MAX_ARMS}; split it.")
    named: dict[str, Any] = {}
    for key, settings in arms.items():
        if key is None or isinstance(key, bool):
            raise InputError(f"YAML reads an arm's name in {file} as {key}; put names such as on and off in quotes.")
        if not re.fullmatch(r"\w[\w .+=-]{0,59}(?<![ .])", arm := str(key)) or re.match(r"(report|study)\.", arm):
            raise InputError(f"arm '{arm[:60]}' cannot name a folder; use up to 60 letters, digits, _ and -.")
        if arm.casefold() in map(str.casefold, named):
            raise InputError(f"arm '{arm}' differs from another only in case, which not all disks tell; rename it.")
        named[arm] = settings
    return named


def _check_comparable(arms: dict[str, Config]) -> None:
    budgets = {arm: config.iterations * steps_per_iteration(config) for arm, config in arms.items()}
    if len(set(budgets.values())) > 1:
        listed = ", ".join(f"{arm} {steps:,}" for arm, steps in budgets.items())
        raise InputError(
            f"the arms' budgets differ ({listed} environment steps); "
            "make iterations x num_envs x ppo.steps the same in all."
        )
    configs = list(arms.values())
    for arm, config in arms.items():
        if (first := list(arms)[configs.index(config)]) != arm:
            raise InputError(
                f"arms '{first}' and '{arm}' have the same settings, and would repeat each other; "
                "change one, and see that no key=value word overrides the difference."
            )
