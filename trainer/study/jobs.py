"""A study's folder, and the jobs in it. The runs themselves say how far the study has come."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ...core.files import check_version
from ..config import Config
from ..settings import with_values
from ..store.checkpoints import list_checkpoints
from ..store.folder import is_run, locked, read_json
from ..store.run import Run, to_json, write_text
from .inputs import INPUTS, PATH_KEYS, difference
from .plan import Study, recipe

FORMAT_VERSION = 1
_MARKER = "study.json"


@dataclass(frozen=True)
class Job:
    """One seed of one arm."""

    arm: str
    config: Config
    folder: Path
    robot_version: int

    @property
    def name(self) -> str:
        return f"{self.arm}/{self.folder.name}"

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    def iteration(self) -> int:
        """Of the newest checkpoint."""
        return max(list_checkpoints(self.folder / "checkpoints"), default=0)

    def finished(self) -> bool:
        return is_finished(Run(self.folder, self.config))


def is_finished(run: Run) -> bool:
    """Whether it has done all that its config asks for."""
    try:
        summary = run.summary()
    except InputError:  # resuming writes a new one
        return False
    ended = summary.get("status") == "finished" and summary.get("iteration") == run.config.iterations
    return ended and bool(summary.get("evaluation") or not run.config.evaluate)


def list_jobs(study: Study) -> list[Job]:
    """Seed by seed, so that a study that is cut short has as many seeds of every arm."""
    return [
        Job(arm, with_values(config, {"seed": seed}), study.folder / arm / f"seed_{seed}", study.robot_version)
        for seed in study.seeds
        for arm, config in study.arms.items()
    ]


def is_study(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


def arm_runs(folder: Path) -> list[Path]:
    """The runs in an arm's folder, by seed."""
    return sorted(filter(is_run, folder.glob("seed_*")), key=lambda run: (len(run.name), run.name))


def stored_arms(folder: Path) -> list[str]:
    """Every arm that was ever started in a study's folder, in the order of the study's file."""
    marker = read_json(folder / _MARKER)
    check_version(marker.get("format_version"), FORMAT_VERSION, f"study {folder}")
    arms = marker.get("arms")
    if not isinstance(arms, list) or not all(isinstance(arm, str) for arm in arms):
        raise InputError(f"{folder / _MARKER} is damaged; restore it from a backup.")
    return arms


@contextmanager
def claimed(study: Study) -> Iterator[None]:
    """Hold the study's folder, which is new or holds only runs that fit the study."""
    folder = study.folder
    if folder.is_dir() and not is_study(folder) and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"run_dir {folder} is not empty and holds no study; choose a new or empty folder.")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"run_dir {folder} is a file, or lies under one; choose a folder.")
    earlier = stored_arms(folder) if is_study(folder) else []
    with locked(folder):
        for arm, config in study.arms.items():
            if not (runs := arm_runs(folder / arm)):
                continue
            with tempfile.TemporaryDirectory(prefix="gaitscope-") as scratch:
                wanted = Run.stage(Path(scratch), config, *study.inputs[arm])
                for run in map(Run.open, runs):
                    _check_inputs(run, wanted)
                    _check_fits(run, config)
        arms = list(dict.fromkeys([*study.arms, *earlier]))
        write_text(folder / _MARKER, to_json({"format_version": FORMAT_VERSION, "arms": arms}))
        yield


def _check_inputs(run: Run, wanted: Run) -> None:
    for key, (copy, _) in INPUTS.items():
        if what := difference(run, wanted, key):
            raise InputError(
                f"what '{key}' names has changed since {run.folder} was trained, in {what}; "
                f"set it back (the run's copy is in {run.folder / copy}), or choose another run_dir."
            )


def _check_fits(run: Run, config: Config) -> None:
    stored, wanted = recipe(run.config), recipe(config)
    if config.ppo.precision != "auto":
        stored["ppo.precision"], wanted["ppo.precision"] = run.config.ppo.precision, config.ppo.precision
    for key in stored | wanted:
        if key not in PATH_KEYS and stored.get(key) != wanted.get(key):
            raise InputError(
                f"{run.folder} was trained with {key}={stored.get(key)}, and the study now has {wanted.get(key)}; "
                "set it back, or choose another run_dir."
            )
    if (done := max(run.checkpoints(), default=0)) > config.iterations:
        raise InputError(
            f"'iterations' is the total, and {run.folder} has done {done} already; "
            "give at least that, or choose another run_dir."
        )
