"""Starting a run, resuming one, and replaying a failed update."""

import logging
import os
import shlex
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NoReturn

import torch

from ..core.errors import InputError
from ..core.files import existing_file
from ..core.nested import Settings, as_settings, flatten, merge
from ..tasks.environment import Env
from ..tasks.rehearsal import rehearse
from .algorithms.optim import NonFiniteLoss
from .config import Config
from .learner import Learner
from .loop import TrainingLoop
from .machine import find_device, fit_to_machine, settle_automatic, torch_threads
from .memory import check_memory
from .preparing import prepare
from .ranks import Ranks
from .run import Run
from .settings import Stated, keys_marked, read_settings, resolve_resumed, with_values
from .stages.parents import read_parent
from .store.checkpoints import read_checkpoint
from .store.folder import check_unused, locked, new_folder
from .store.wandb_log import check_logger

log = logging.getLogger(__name__)


def train(settings: Stated | Settings | None = None, started: float | None = None) -> dict[str, Any]:
    """Train a new run from nested settings, such as `{"seed": 1, "amp": {"weight": 0.5}}`, and return its summary.

    `max_seconds` counts from `started`, a `time.monotonic` value; by default from now.
    """
    return train_run(settings, started)[1]


def train_run(settings: Stated | Settings | None = None, started: float | None = None) -> tuple[Path, dict[str, Any]]:
    """As `train`, and it returns the run's folder too."""
    stated = read_settings(settings)

    def stage(scratch: Path, rank: int) -> Run:
        config, robot, clips = prepare(stated, quiet=rank > 0)
        return Run.stage(scratch, _settled(config), robot, clips, read_parent(config))

    return _train_new(stage, stated.known("run_dir"), started)


def train_like(source: Run, changes: Settings, started: float | None = None) -> dict[str, Any]:
    """Train a new run on the robot, clips, modules and parent that `source` has stored, and return its summary.

    Its config is that of `source`, whose modules have been trusted, with these `changes`. `source` may be a staged run.
    """
    config = with_values(source.config, {"run_dir": None} | dict(flatten(merge(changes))))

    def stage(scratch: Path, _: int) -> Run:
        check_memory(config, source.robot, source.clips(), source.task)
        check_logger(config)
        return source.restage(scratch, _settled(config))

    return _train_new(stage, config.run_dir, started)[1]


def _settled(config: Config) -> Config:
    find_device(config.device)
    return settle_automatic(config)


def _train_new(
    stage: Callable[[Path, int], Run], run_dir: str | None, started: float | None
) -> tuple[Path, dict[str, Any]]:
    """`stage` puts the run's inputs into a scratch folder, on the rank with this number."""
    started = started or time.monotonic()
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join()))
        # It lasts as long as training: MuJoCo reads the staged robot's meshes whenever it builds a scene.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="gaitscope-"))
        # Whatever can be refused is refused here, before the run's folder exists.
        with ranks.together():
            if ranks.rank == 0 and run_dir:
                check_unused(Path(os.path.expanduser(run_dir)))
            run = stage(Path(scratch), ranks.rank)
            learner = _open_learner(run, ranks, stack, fresh=True)
        config, name = run.config, run.robot.name
        _check_agreement(config, ranks)
        with ranks.together():
            if ranks.rank == 0:
                folder = Path(os.path.expanduser(config.run_dir or new_folder(f"{name}-{config.network.kind}")))
                config = with_values(config, {"run_dir": str(folder)})
                check_unused(folder)  # before the lock's file is put into it
                stack.enter_context(locked(folder))
                check_unused(folder)
                run = run.copy_into(folder, config, learner.layout)
        folder = Path(os.path.expanduser(ranks.share(config.run_dir)))
        loop = TrainingLoop(run if ranks.rank == 0 else Run(folder, config), learner, None, started)
        parent = config.init_from or config.distill_from
        origin = f", from {parent}" if parent else f", by the recipe {config.recipe}" if config.recipe else ""
        loop.display.say(
            f"Training {name} with {config.network.kind} ({learner.actor.parameter_count():,} parameters)"
            f"{origin}. "
            f"To watch: tensorboard --logdir {shlex.quote(str(folder))}"
        )
        summary = loop.train()
        return loop.run.folder, summary


def _open_learner(run: Run, ranks: Ranks, stack: ExitStack, fresh: bool = False) -> Learner:
    """The run's learner. A `fresh` one has no checkpoint to load, and so needs the run's parent."""
    # But for the updates, torch keeps to one thread: its idle threads spin, on the cores that physics needs.
    stack.enter_context(torch_threads(1))
    config = run.config
    rehearse(setup := run.setup(training=True), with_test=fresh)
    env = stack.enter_context(Env.for_training(setup, config.num_envs, [config.seed, ranks.rank]))
    learner = Learner(config, env, ranks, run.parent() if fresh else None)
    if fresh and learner.actor.state_size:  # a user's test may not be ready for one
        rehearse(setup, state_size=learner.actor.state_size)
    return learner


def resume(
    folder: str | Path, settings: Stated | Settings | None = None, trust: bool = False, started: float | None = None
) -> dict[str, Any]:
    """Go on from a run's newest whole checkpoint, and return the summary. `iterations` is the total."""
    started, settings, checkpoint = started or time.monotonic(), read_settings(settings), None
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join()))
        with ranks.together():
            run = Run.open(folder)
            run.trust_modules(trust)
            config, notes = fit_to_machine(resolve_resumed(run.config, settings), run.machine(), settings)
            planned = run.config.iterations
            config = run.config = settle_automatic(config)
            if ranks.rank == 0:
                stack.enter_context(locked(run.folder))
                checkpoint = _newest_checkpoint(run)
            check_memory(config, run.robot, run.clips(), run.task)
            check_logger(config)
            learner = _open_learner(run, ranks, stack, fresh=not run.checkpoints())
        _check_agreement(config, ranks)
        checkpoint = ranks.share(checkpoint)  # another machine's copy of the folder may be old
        with ranks.together():
            loop = TrainingLoop(run, learner, checkpoint, started)
        del checkpoint
        if ranks.rank == 0:
            run.write_description(learner.layout)
        loop.display.say(f"Resuming {run.folder} from iteration {learner.iteration} of {config.iterations}.")
        for note in notes:
            loop.display.say(note)
        if ranks.rank == 0 and config.ppo.anneal and planned != config.iterations > learner.iteration:
            log.info(
                f"The step now shrinks toward iteration {config.iterations}, from {learner.ppo.step_scale:.0%} of full "
                "size. Until then, the checkpoints are noisier than a finished one."
            )
        return loop.train()


def replay(dump: str | Path, trust: bool = False) -> list[str]:
    """Repeat the update in a run's `nonfinite_*.pt`, and say in words what went wrong. Nothing is written."""
    file = existing_file(dump, "dump", 2**36)
    run, state = Run.open(file.parent), read_checkpoint(file)
    if "rollout" not in state:
        raise InputError(f"{file} is not the dump of a failed update; those are named nonfinite_*.pt.")
    run.trust_modules(trust)
    with ExitStack() as stack:
        learner = _open_learner(run, Ranks(), stack)
        with run.fitting():
            learner.load(state["learner"], state["own"])
            for name, live in learner.ppo.update_inputs().items():
                live.copy_(state["rollout"][name])
        lines = [
            f"{name}: {int((~torch.isfinite(values)).sum())} of {values.numel()} values are not finite"
            for name, values in state["rollout"].items()
            if not torch.isfinite(values).all()
        ] or ["All of the rollout is finite, so the update overflowed; lower the learning rate or the rewards."]
        try:
            learner.ppo.update()
        except NonFiniteLoss as error:
            return [*lines, f"Reproduced: {error}."]
    return [*lines, "Not reproduced: the update stayed finite here."]


def refuse_in_job(error: InputError) -> NoReturn:
    """Raise an error that was found before `train` or `resume`, and tell the other ranks, which would wait for this."""
    with closing(Ranks.join()) as ranks, ranks.together():
        raise error


def _check_agreement(config: Config, ranks: Ranks) -> None:
    """Refuse ranks whose settings differ: they would drift apart, or wait for each other for ever."""
    local = keys_marked(config, "path", "per_machine")
    own = {key: value for key, value in flatten(as_settings(config)) if key not in local}
    own["device"] = config.device.partition(":")[0]  # a CPU's collectives and a GPU's never meet
    first, *others = ranks.gather(own)
    for rank, other in enumerate(others, 1):
        if keys := [key for key in first | other if first.get(key) != other.get(key)]:
            raise InputError(f"'{keys[0]}' differs between ranks 0 and {rank}; start all with the same settings.")


def _newest_checkpoint(run: Run) -> dict[str, Any] | None:
    checkpoint = run.checkpoint() if run.checkpoints() else None
    # Starting afresh would erase the log of a run whose checkpoints were merely not copied.
    if checkpoint is None and (run.folder / "summary.json").exists():
        raise InputError(f"run {run.folder} has lost its checkpoints; restore them, or start a new run.")
    if checkpoint and (done := checkpoint["learner"]["iteration"]) > run.config.iterations:
        raise InputError(f"'iterations' is the total, and {run.folder} has done {done} already; give a larger one.")
    return checkpoint
