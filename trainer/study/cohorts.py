"""A study's arms, matched with the runs that its folder holds."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.nested import Settings, as_settings, flatten
from ...core.words import Word
from ..run import Run
from ..settings import Layer, Stated
from ..stages.inheriting import with_parent
from ..store.folder import stored_config
from .folder import Manifest, arm_runs
from .inputs import file_names
from .keys import BOOKKEEPING, INPUT_OF
from .study_file import Request, naming_arm

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cohort:
    """The seeds of an arm that share their settings: all of them, unless a setting refers to `${seed}`."""

    arm: str
    folder: Path  # the arm's
    key: str  # in the manifest's `files`: ARM, or ARM/seed_N
    seeds: list[int]
    stated: Stated
    runs: list[Run]  # those that are stored, also of seeds that are not asked for


def cohorts_of_file(request: Request, manifest: Manifest) -> list[Cohort]:
    assert request.arms and request.seeds
    cohorts, folders = [], _arm_folders(request, manifest)
    for arm, stated in request.arms.items():
        own, runs = folders[arm], arm_runs(folder := request.folder / folders[arm])
        groups = {own: (request.seeds, list(runs.values()))}
        if any(layer.interpolated and re.search(r"\$\{[\s.]*seed\s*\}", str(layer.values)) for layer in stated.layers):
            groups = {f"{own}/seed_{seed}": ([seed], [runs[seed]] if seed in runs else []) for seed in request.seeds}
        for key, (seeds, stored) in groups.items():
            with naming_arm(arm):
                seeded = with_parent(stated | Stated((Layer({"seed": seeds[0], "run_dir": None}),)))
                cohorts.append(Cohort(arm, folder, key, seeds, seeded, [*map(Run.open, stored)]))
    return cohorts


def cohorts_of_folder(request: Request, manifest: Manifest) -> list[Cohort]:
    """Those of a study that goes on without its file."""
    stored = {own: [*map(Run.open, arm_runs(request.folder / own).values())] for own in manifest.arms}
    seeds = sorted({run.config.seed for runs in stored.values() for run in runs})
    if not seeds or any("/" in key for key in manifest.files):
        why = "its settings depend on the seed" if seeds else "it has no run yet"
        raise InputError(f"study {request.folder} cannot go on without its file, since {why}; name the file.")
    for own in (own for own in stored if not stored[own]):
        log.warning(f"Arm '{own}' is left out: it has no run, so only the study's file has its settings.")
    return [
        Cohort(manifest.names.get(own, own), request.folder / own, own, request.seeds or seeds, request.words, runs)
        for own, runs in stored.items()
        if runs
    ]


def _arm_folders(request: Request, manifest: Manifest) -> dict[str, str]:
    """An arm's folder has its name. A grid's arm that was trained under another name is known by its settings."""
    assert request.arms
    spare = {own: arm_runs(request.folder / own) for own in manifest.arms if request.points and own not in request.arms}
    stored = {own: as_settings(stored_config(runs[min(runs)])) for own, runs in spare.items() if runs}
    matches = {
        arm: [own for own in stored if own.startswith(base[:50]) and _holds(stored[own], request.arms[arm], point)]
        for arm, (base, point) in request.points.items()
        if not arm_runs(request.folder / arm)
    }
    taken = [own for found in matches.values() for own in found]
    known = {arm: found[0] for arm, found in matches.items() if len(found) == 1 and taken.count(found[0]) == 1}
    return {arm: known.get(arm, arm) for arm in request.arms}


def _holds(config: Settings, stated: Stated, point: Settings) -> bool:
    """Whether a stored config has the values of a grid's point, and all else that makes the arm what it is."""
    stored, axes = dict(flatten(config)), dict(flatten(point))

    def agrees(key: str, value: Any) -> bool:
        value = value.read_as(list[str] if key in INPUT_OF else Any, key) if isinstance(value, Word) else value
        if "${" in str(value):
            return key not in axes
        return file_names(value) == file_names(stored.get(key)) if key in INPUT_OF else value == stored.get(key)

    return all(agrees(key, stated.raw(key)) for key in stated.sources if key in axes or key not in BOOKKEEPING)
