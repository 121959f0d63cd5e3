"""The arms of a report, from the folders that a user names."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.nested import as_settings, flatten
from ..run import Run
from ..store.folder import is_run
from .folder import Manifest, arm_runs, is_study
from .jobs import is_trained
from .keys import BOOKKEEPING, INPUT_OF

_NAMED_KEYS, _NAME_LENGTH = 3, 40
Arms = dict[str, dict[str, Run]]  # by arm, then by the run's name


def gather(paths: Sequence[Path]) -> tuple[Arms, list[str]]:
    """The arms in studies, runs and folders of runs; and the names of a study's runs that are not finished."""
    folders = _distinct(paths)
    studies = [folder for folder in folders if is_study(folder)]
    arms: Arms = {}
    unfinished, seen = [], set()
    for study, label in zip(studies, _short_names(studies), strict=True):
        prefix = f"{label}/" if len(studies) > 1 else ""
        for own in (manifest := Manifest.read(study)).arms:
            arm = manifest.names.get(own, own)
            for folder in arm_runs(study / own).values():
                run, name = Run.open(folder), f"{prefix}{own}/{folder.name}"
                seen.add(folder.resolve())
                if is_trained(run):
                    arms.setdefault(prefix + arm, {})[name] = run
                else:
                    unfinished.append(name)
    plain = _distinct([run for folder in folders if folder not in studies for run in _runs_in(folder)])
    plain = [folder for folder in plain if folder.resolve() not in seen]
    for arm, runs in _by_config(dict(zip(_short_names(plain), map(Run.open, plain), strict=True))).items():
        arms[f"{arm} (other runs)" if arm in arms else arm] = runs
    if not arms:
        raise InputError(
            f"study {studies[0]} has no finished run; wait for one, or name its arms' folders to see them so far."
        )
    return arms, unfinished


def _distinct(folders: Sequence[Path]) -> list[Path]:
    return list({os.path.realpath(folder): folder for folder in folders}.values())


def _runs_in(folder: Path) -> list[Path]:
    """The runs directly inside a folder. Otherwise the folder itself, and `Run.open` says what is wrong with it."""
    return [folder] if is_run(folder) else sorted(filter(is_run, folder.glob("*"))) or [folder]


def _short_names(folders: Sequence[Path]) -> list[str]:
    """The fewest last parts of the paths that tell all apart."""
    parts = [folder.resolve().parts for folder in folders]
    depth = 1
    while len({own[-depth:] for own in parts}) < len(parts):
        depth += 1
    return ["/".join(own[-depth:]) for own in parts]


def settings_by_content(runs: Mapping[str, Run]) -> dict[str, dict[str, Any]]:
    """Each run's settings by dotted key, in which the keys that name files are equal just if the files held the same.

    Runs with one content get the path of the first of them. A second content under that path gets its run's name too.
    """
    paths, found = {}, {}
    for name, run in runs.items():
        identity, found[name] = run.identity, {}
        for key, value in flatten(as_settings(run.config)):
            if key in INPUT_OF and value:
                known = paths.setdefault(key, {})
                label = f"{value} as in {name}" if value in known.values() else value
                found[name][key] = known.setdefault(getattr(identity, INPUT_OF[key]), label)
            elif key != "seed" and (key in INPUT_OF or key in identity.settings):
                found[name][key] = value
    rewards = {key: 0.0 for own in found.values() for key in own if key.startswith("task.rewards.")}
    return {name: own | {key: 0.0 for key in rewards if not own.get(key)} for name, own in found.items()}


def _by_config(runs: dict[str, Run]) -> Arms:
    everything = settings_by_content(runs)
    essential = {
        name: {key: value for key, value in own.items() if key == "iterations" or key not in BOOKKEEPING}
        for name, own in everything.items()
    }
    groups = _grouped(runs, essential)
    if any(len({run.config.seed for run in group.values()}) < len(group) for _, group in groups):
        groups = _grouped(runs, everything)  # one seed twice: then threads or precision may be the very question
    if len(groups) == 1:
        return {groups[0][0]["network.kind"]: runs}
    described = [settings for settings, _ in groups]
    keys = _telling_keys(described)
    names = [" ".join(_setting(key, settings.get(key)) for key in keys) for settings in described]
    if any(len(name) > _NAME_LENGTH for name in names):
        names = [next(iter(group)) + (f" and {len(group) - 1} more" if len(group) > 1 else "") for _, group in groups]
    return {name: group for name, (_, group) in zip(names, groups, strict=True)}


def _grouped(runs: dict[str, Run], described: dict[str, dict[str, Any]]) -> list[tuple[dict[str, Any], dict[str, Run]]]:
    groups: dict[str, tuple[dict[str, Any], dict[str, Run]]] = {}
    for name, run in runs.items():
        settings = described[name]
        groups.setdefault(json.dumps(settings, sort_keys=True), (settings, {}))[1][name] = run
    return list(groups.values())


def _telling_keys(described: list[dict[str, Any]]) -> list[str]:
    """The first few keys that differ, and any more that it takes to tell all arms apart."""

    def kinds(keys: list[str]) -> int:
        return len({repr([settings.get(key) for key in keys]) for settings in described})

    keys: list[str] = []
    for key in dict.fromkeys(key for settings in described for key in settings):
        follows_policy = key == "network.kind" and "policy" in keys
        if kinds([*keys, key]) > kinds(keys) or (kinds([key]) > 1 and len(keys) < _NAMED_KEYS and not follows_policy):
            keys.append(key)
    return keys


def _setting(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return text if key == "policy" and value else f"{key}={text}"
