"""Starting a run, resuming one, and replaying a failed update."""

import glob
import os
import re
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from ..tasks.errors import InputError
from ..tasks.files import existing_file
from ..tasks.motion import Clip, load_clip
from ..tasks.robots import Robot, load_robot
from ..tasks.schema import build
from .checkpoints import read_checkpoint, read_newest
from .config import Config
from .learner import Learner
from .machine import Ranks, check_memory, find_device, settle_automatic
from .optim import NonFiniteLoss
from .run import Run, check_unused, locked
from .session import Session
from .settings import Settings, as_settings, check_together, flatten, import_modules, merge, resolve

# What a resumed run may change. The rest shapes the networks, the environments or the stored state.
_ON_RESUME = re.compile(
    r"iterations|max_seconds|threads|device|checkpoint_every|keep_checkpoints|evaluate|diagnostics\..*"
    r"|ppo\.(epochs|minibatches|target_kl|lam|clip|entropy|max_grad_norm|lipschitz|precision|threads)|task\.rewards\..*"
)


def train(settings: Settings | None = None, started: float | None = None) -> dict[str, Any]:
    """Train a new run from nested settings, such as `{"seed": 1, "amp": {"weight": 0.5}}`, and return its summary.

    `max_seconds` counts from `started`, a `time.monotonic` value; by default from now.
    """
    started, settings = started or time.monotonic(), merge(settings or {})
    stated = build(Config, settings)
    if stated.run_dir:
        check_unused(Path(os.path.expanduser(stated.run_dir)))
    find_device(stated.device)
    import_modules(stated.modules)
    robot = load_robot(stated.robot)
    config = resolve(settings, robot.kind)
    check_memory(config, len(robot.pose))
    settle_automatic(config)
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join(config.device)))
        _agree(config, ranks)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run = Run.stage(scratch, config, robot, _read_clips(config, robot, quiet=ranks.rank > 0))
        # Whatever can still be refused is refused here, before the run's folder exists.
        learner = stack.enter_context(closing(Learner(config, run.robot, run.clips(), ranks)))
        folder = Path(os.path.expanduser(config.run_dir)) if config.run_dir else _new_folder(robot, config)
        config.run_dir = str(folder := ranks.gather(folder)[0])
        if ranks.rank == 0:
            stack.enter_context(locked(folder))
            check_unused(folder)
            run.copy_into(folder)
        session = Session(Run(folder, config), learner, None, started)
        session.display.say(
            f"Training {robot.name} with {config.policy} ({learner.actor.parameter_count():,} parameters). "
            f"To watch: tensorboard --logdir {shlex.quote(str(folder))}"
        )
        return session.train()


def resume(
    folder: str | Path, settings: Settings | None = None, trust: bool = False, started: float | None = None
) -> dict[str, Any]:
    """Go on from a run's newest whole checkpoint, and return the summary. `iterations` is the total."""
    started, run = started or time.monotonic(), Run.open(folder)
    stored = as_settings(run.config)
    config = build(Config, merge(stored, settings or {}))
    before = dict(flatten(stored))
    for key, value in flatten(as_settings(config)):
        if value != before.get(key) and not _ON_RESUME.fullmatch(key):
            raise InputError(f"'{key}' cannot change in a run that has begun; leave it out, or start a new run.")
    check_together(config)
    settle_automatic(config)
    run.config = config
    run.trust_modules(trust)
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join(find_device(config.device))))
        if ranks.rank == 0:
            stack.enter_context(locked(run.folder))
        checkpoint = read_newest(run.checkpoint_folder)
        if (done := checkpoint["learner"]["iteration"] if checkpoint else 0) > config.iterations:
            raise InputError(f"'iterations' is the total, and {run.folder} has done {done} already; give a larger one.")
        check_memory(config, len(run.robot.pose))
        learner = stack.enter_context(closing(Learner(config, run.robot, run.clips(), ranks)))
        session = Session(run, learner, checkpoint, started)
        if ranks.rank == 0:
            run.write_config()
        session.display.say(f"Resuming {run.folder} from iteration {done} of {config.iterations}.")
        return session.train()


def replay(dump: str | Path, trust: bool = False) -> list[str]:
    """Repeat the update in a run's `nonfinite_*.pt`, and say in words what went wrong. Nothing is written."""
    file = existing_file(dump, "dump", 2**36)
    run, state = Run.open(file.parent), read_checkpoint(file)
    if "rollout" not in state:
        raise InputError(f"{file} is not the dump of a failed update; those are named nonfinite_*.pt.")
    run.trust_modules(trust)
    with closing(Learner(run.config, run.robot, run.clips())) as learner:
        with run.fitting():
            learner.load(state["learner"], state["own"])
            for name, live in learner.rollout().items():
                live.copy_(state["rollout"][name])
        lines = [
            f"{name}: {int((~torch.isfinite(values)).sum())} of {values.numel()} values are not finite"
            for name, values in state["rollout"].items()
            if not torch.isfinite(values).all()
        ] or ["All of the rollout is finite, so the update itself overflowed; try a lower ppo.learning_rate."]
        try:
            learner.update()
        except NonFiniteLoss as error:
            return [*lines, f"Reproduced: {error}."]
    return [*lines, "Not reproduced: the update stayed finite here."]


def _agree(config: Config, ranks: Ranks) -> None:
    """Machines may differ in what is automatic; all take the first rank's precision."""
    config.ppo.precision = ranks.gather(config.ppo.precision)[0]


def _read_clips(config: Config, robot: Robot, quiet: bool) -> list[Clip]:
    clips = []
    for entry in map(os.path.expanduser, config.amp.clips):
        if os.path.isdir(entry):
            files = [str(file) for file in sorted(Path(entry).glob("[!.]*")) if file.is_file() and file.suffix != ".md"]
        else:
            files = [] if os.path.exists(entry) else sorted(glob.glob(entry))
        for file in files or [entry]:
            clips.append(load_clip(file, robot, config.amp.read, notes := []))
            if notes and not quiet:
                print(f"{file}: {' '.join(notes)}", file=sys.stderr)
    return clips


def _new_folder(robot: Robot, config: Config) -> Path:
    stem = re.sub(r"[^\w.-]", "_", f"{robot.name}-{config.policy}-{time.strftime('%Y%m%d-%H%M%S')}")
    for count in range(1, 10_000):
        try:
            (folder := Path("runs") / (stem if count == 1 else f"{stem}-{count}")).mkdir(parents=True)
            return folder
        except FileExistsError:
            continue
    raise InputError("cannot make a new folder under runs/; set run_dir.")
