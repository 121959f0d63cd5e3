"""A study's plan: a checked config for every job, and the run whose inputs it starts from.

An arm that has runs goes on as its first run is, whatever has become the default since. A new arm is prepared as
`train` prepares a run.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.nested import as_settings, flatten, nest
from ...robots import load_robot
from ...tasks.environment import Env
from ..config import Config
from ..networks import build_actor, build_critic
from ..preparing import prepare
from ..run import Run
from ..settings import Stated, resolve_resumed, with_values
from ..stages.parents import read_parent
from ..store.identity import settings_without_paths
from ..task_setup import make_setup
from .cohorts import Cohort, cohorts_of_file, cohorts_of_folder
from .folder import Manifest, check_usable
from .inputs import Inputs, check_inputs, is_untouched, named_files
from .jobs import Job
from .keys import BOOKKEEPING, CHANGEABLE
from .pilots import iterations_within
from .study_file import Request, naming_arm, read_request

log = logging.getLogger(__name__)

_CHOSEN = ("policy", "network.kind", "task.name")  # they choose other defaults, so they are never kept unstated
_SCHEDULE = ("iterations", "checkpoint_every", "diagnostics.every", "diagnostics.pictures_every")


@dataclass(frozen=True)
class Study:
    request: Request
    manifest: Manifest  # as it is to be written
    cohorts: list[tuple[Cohort, Config, Inputs | None]]  # one without runs has its inputs

    @property
    def folder(self) -> Path:
        return self.request.folder

    @property
    def arms(self) -> dict[str, Config]:
        return {cohort.arm: config for cohort, config, _ in self.cohorts}

    @property
    def staging(self) -> Path:
        """Where the inputs of new arms lie while the study runs."""
        return self.folder / ".inputs"

    def stage(self) -> None:
        for index, (_, _, inputs) in enumerate(self.cohorts):
            if inputs:
                inputs.stage(self.staging / str(index))

    def jobs(self, precision: str) -> list[Job]:
        """Seed by seed, so that a study that is cut short has as many seeds of every arm.

        `precision` stands in for `auto`, unless the study has runs already: then it is theirs.
        """
        stored = [config.ppo.precision for cohort, config, _ in self.cohorts if cohort.runs]
        precision, jobs = next((own for own in stored if own != "auto"), precision), []
        for index, (cohort, config, _) in enumerate(self.cohorts):
            source = cohort.runs[0].folder if cohort.runs else self.staging / str(index)
            precisions = {run.folder: run.config.ppo.precision for run in cohort.runs}
            for seed in cohort.seeds:
                own = precisions.get(folder := cohort.folder / f"seed_{seed}", config.ppo.precision)
                values = {"seed": seed, "ppo.precision": precision if own == "auto" else own}
                jobs.append(Job(cohort.arm, with_values(config, values), folder, source))
        order = {seed: place for place, seed in enumerate(dict.fromkeys(job.config.seed for job in jobs))}
        return sorted(jobs, key=lambda job: order[job.config.seed])


def steps_per_iteration(config: Config) -> int:
    return config.num_envs * config.ppo.steps


def read_study(name: str | None, words: Sequence[str] = (), trust: bool = False, ablate: str | None = None) -> Study:
    """`plan_study` of the arguments of `read_request`."""
    return plan_study(read_request(name, words, trust, ablate))


def plan_study(request: Request) -> Study:
    """Plan a study, and refuse whatever can be refused. Nothing is written."""
    check_usable(request.folder)
    manifest = Manifest.read(request.folder)
    cohorts = (cohorts_of_file if request.arms else cohorts_of_folder)(request, manifest)
    design, arms = request.design, [cohort.arm for cohort in cohorts]
    if design.baseline not in (None, *arms) and (request.arms or design.baseline != manifest.design.baseline):
        raise unknown("arm as 'baseline':", design.baseline, arms)
    cohorts = [_as_begun(cohort, request.words) if request.is_shipped else cohort for cohort in cohorts]
    cohorts = [_paced(cohort, design.seconds, manifest) for cohort in cohorts]
    files, begun, wanted, planned = dict(manifest.files), [cohort for cohort in cohorts if cohort.runs], {}, {}
    outdated: set[str] = set()
    for cohort in sorted(cohorts, key=lambda cohort: not cohort.runs):
        with naming_arm(cohort.arm):
            if not request.arms:
                config, inputs = _as_stored(cohort), None
            elif cohort.runs:
                config, inputs = _as_stated(cohort, files.get(cohort.key), outdated), None
            else:
                config = (inputs := _new_inputs(cohort, begun)).config
            wanted[cohort.key], planned[cohort.key] = config, (config if inputs else _continued(cohort, config), inputs)
            files |= {cohort.key: named_files(config)} if request.arms else {}
    _check_comparable({cohort.arm: wanted[cohort.key] for cohort in cohorts}, equal_steps=not design.seconds)
    for part in sorted(outdated):
        log.info(f"The study keeps its runs' stored {part}. To train on today's {part}, choose another run_dir.")
    folders = {cohort.folder.name: cohort.arm for cohort in cohorts}
    names = {folder: arm for folder, arm in (manifest.names | folders).items() if folder != arm}
    manifest = Manifest(list(dict.fromkeys([*folders, *manifest.arms])), names, files, design, manifest.paces)
    return Study(request, manifest, [(cohort, *planned[cohort.key]) for cohort in cohorts])


def _as_begun(cohort: Cohort, words: Stated) -> Cohort:
    """An arm of a shipped study keeps its runs' settings, since an upgrade may have changed the file."""
    stated, stored = cohort.stated, _lasting(cohort.runs[0].config) if cohort.runs else {}
    kept = {key: stored[key] for key in stated.sources if key in stored and key not in words}
    if "iterations" in kept and kept["iterations"] < (stated.known("iterations") or 0):
        del kept["iterations"]  # a study may always go further
    changed = [f"{key}={value}" for key, value in kept.items() if value != stated.raw(key)]
    if changed:
        log.info(f"Arm '{cohort.arm}' keeps its runs' {', '.join(changed)}. For today's, choose another run_dir.")
    return replace(cohort, stated=stated | Stated.final(nest(kept.items())))


def _paced(cohort: Cohort, seconds: float | None, manifest: Manifest) -> Cohort:
    """The cohort with the iterations that fit `seconds`, once its arm's pace is known."""
    pace = manifest.paces.get(cohort.folder.name)
    if seconds and cohort.runs and not pace:
        raise InputError(f"arm '{cohort.arm}' began under equal steps; leave 'seconds' out, or choose another run_dir.")
    if not seconds or not pace:
        return cohort
    if (iterations := iterations_within(seconds, pace)) < 1:
        raise InputError(f"arm '{cohort.arm}' takes {sum(pace):.3g} s to its first iteration; raise 'seconds'.")
    if (done := max((iteration for run in cohort.runs for iteration in run.checkpoints()), default=0)) > iterations:
        raise InputError(
            f"arm '{cohort.arm}' has done {done} iterations, and only {iterations} fit {seconds:g} s; "
            "raise 'seconds', or choose another run_dir."
        )
    return replace(cohort, stated=cohort.stated | Stated.final({"iterations": iterations}))


def _lasting(config: Config) -> dict[str, Any]:
    """The settings that a study keeps where nobody states them."""
    own = settings_without_paths(config)
    return {key: own[key] for key in own if key in _SCHEDULE or key not in (*BOOKKEEPING, *_CHOSEN)}


def _as_stored(cohort: Cohort) -> Config:
    """The config of an arm whose study has no file: that of its first run, on this machine, and with the words."""
    for run in cohort.runs:
        run.trust_modules(cohort.stated.trust)
    config = cohort.runs[0].config
    here = {"threads": 0, "ppo.threads": 0, "max_seconds": None, "device": config.device.partition(":")[0]}
    return resolve_resumed(with_values(config, here), cohort.stated)


def _as_stated(cohort: Cohort, checksums: dict[str, str] | None, outdated: set[str]) -> Config:
    """The config that the study's file gives an arm that has runs, once its inputs are known to be theirs.

    `outdated` gains the inputs that would be read differently today.
    """
    first, stated = cohort.runs[0], cohort.stated
    _check_same(first, {"task.name": stated.get("task.name")})
    try:
        robot = load_robot(stated.get("robot"), stated.trust)
    except InputError:  # gaitscope may have come to refuse a file that the user has not touched
        if not is_untouched(first, "robot", stated.get("robot"), checksums):
            raise
        robot = first.robot
    config, robot, clips = prepare(stated, quiet=True, kept=nest(_lasting(first.config).items()), robot=robot)
    _continued(cohort, config)  # first, since a changed setting may be why an input differs
    outdated.update(check_inputs(first, Inputs(config, robot, clips, read_parent(config)), checksums))
    first.trust_modules(True)  # they are the ones that have just run
    return config


def _continued(cohort: Cohort, wanted: Config) -> Config:
    """The first run's config, with what may change taken from `wanted`. All else that is stated must be the same."""
    values, stated = settings_without_paths(wanted), [*_CHOSEN, *cohort.stated.sources]
    free = {"seed", *CHANGEABLE} - ({"ppo.precision"} if wanted.ppo.precision != "auto" else set())
    for run in cohort.runs:
        _check_same(run, {key: values[key] for key in stated if key in values and key not in free})
        if (done := max(run.checkpoints(), default=0)) > wanted.iterations:
            raise InputError(
                f"'iterations' is the total, and {run.folder} has done {done} already; "
                "give at least that, or choose another run_dir."
            )
    return with_values(cohort.runs[0].config, {key: values[key] for key in CHANGEABLE - {"ppo.precision"}})


def _check_same(run: Run, wanted: dict[str, Any]) -> None:
    stored = dict(flatten(as_settings(run.config)))
    for key, value in wanted.items():
        if stored.get(key, 0) != value:  # a reward that a run does not list has no weight
            raise InputError(
                f"{run.folder} was trained with {key}={stored.get(key, 0)}, and the study now has {value}; "
                "set it back, or choose another run_dir."
            )


def _new_inputs(cohort: Cohort, begun: list[Cohort]) -> Inputs:
    """A new arm of a study that has begun gets its robot, and the defaults that have changed since, from a run."""
    stated, kept = cohort.stated, {}
    alike = [other for other in begun if other.stated.get("robot") == stated.get("robot")]
    runs = [other.runs[0] for other in alike if other.runs[0].config.max_damping in (None, stated.get("max_damping"))]
    same_task = [other for other in (*alike, *begun) if other.stated.get("task.name") == stated.get("task.name")]
    for model in sorted(same_task, key=lambda other: other.arm != cohort.arm)[:1]:
        run = model.runs[0]
        today, then = _lasting(prepare(model.stated, quiet=True, robot=run.robot)[0]), _lasting(run.config)
        then |= {key: 0 for key in today.keys() - then.keys() if key.startswith("task.rewards.")}
        kept = nest((key, value) for key, value in then.items() if key not in model.stated and value != today.get(key))
    config, robot, clips = prepare(stated, quiet=True, kept=kept, robot=runs[0].robot if runs else None)
    # Some mistakes, such as a misspelt reward, show only in the building, and should not wait for the arm's turn.
    setup = make_setup(with_values(config, {"amp.generated": 1}), robot, clips)
    layout = Env.layout_of(setup)
    build_actor(config, layout, setup.modules)
    build_critic(config, layout, setup.modules)
    copy = runs[0].folder / "robot" if runs and runs[0].config.max_damping == config.max_damping else None
    return Inputs(config, robot, clips, read_parent(config), copy)


def _check_comparable(arms: dict[str, Config], equal_steps: bool) -> None:
    budgets = {arm: config.iterations * steps_per_iteration(config) for arm, config in arms.items()}
    if equal_steps and len(set(budgets.values())) > 1:
        listed = ", ".join(f"{arm} {steps:,}" for arm, steps in budgets.items())
        raise InputError(
            f"the arms' budgets differ ({listed} environment steps); "
            "make iterations x num_envs x ppo.steps the same in all, or give equal time by seconds=N."
        )
    configs = list(arms.values())
    for arm, config in arms.items():
        if (first := list(arms)[configs.index(config)]) != arm:
            raise InputError(
                f"arms '{first}' and '{arm}' have the same settings, and would repeat each other; "
                "change one, and see that no key=value word overrides the difference."
            )
