"""Starting a run, resuming one, and replaying a failed update."""

import glob
import os
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NoReturn

import torch

from ..core.errors import InputError
from ..core.files import PICTURES, VIDEOS, existing_file
from ..core.schema import build
from ..motion import Clip, load_clip
from ..robots import Robot, load_robot
from .algorithms.optim import NonFiniteLoss
from .assembly import settle_clock
from .config import Config
from .learner import Learner
from .machine import Ranks, check_memory, find_device, fit_to_machine, settle_automatic
from .session import Session
from .settings import Settings, as_settings, flatten, import_modules, merge, resolve, resolve_resumed
from .store.checkpoints import read_checkpoint, read_newest
from .store.folder import check_unused, locked, new_folder
from .store.run import Run

_PER_MACHINE = (
    *("run_dir", "robot", "amp.clips", "amp.read.source", "modules"),
    *("max_seconds", "device", "threads", "ppo.threads", "ppo.precision"),
)


def train(settings: Settings | None = None, started: float | None = None) -> dict[str, Any]:
    """Train a new run from nested settings, such as `{"seed": 1, "amp": {"weight": 0.5}}`, and return its summary.

    `max_seconds` counts from `started`, a `time.monotonic` value; by default from now.
    """
    started, settings = started or time.monotonic(), merge(settings or {})
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join()))
        # It lasts as long as training: MuJoCo reads the staged robot's meshes whenever it builds a scene.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="gaitscope-"))
        # Whatever can be refused is refused here, before the run's folder exists.
        with ranks.together():
            run = _stage(settings, Path(scratch), leads=ranks.rank == 0)
            learner = stack.enter_context(closing(Learner(run.config, run.robot, run.clips(), ranks)))
        config, name = run.config, run.robot.name
        _check_agreement(config, ranks)
        with ranks.together():
            if ranks.rank == 0:
                folder = Path(os.path.expanduser(config.run_dir or new_folder(f"{name}-{config.network.kind}")))
                config.run_dir = str(folder)
                check_unused(folder)  # before the lock's file is put into it
                stack.enter_context(locked(folder))
                check_unused(folder)
                run.copy_into(folder)
        session = Session(Run(Path(ranks.share(config.run_dir)), config), learner, None, started)
        session.display.say(
            f"Training {name} with {config.network.kind} ({learner.actor.parameter_count():,} parameters). "
            f"To watch: tensorboard --logdir {shlex.quote(str(session.run.folder))}"
        )
        return session.train()


def _stage(settings: Settings, scratch: Path, leads: bool) -> Run:
    stated = build(Config, settings)
    if stated.run_dir and leads:
        check_unused(Path(os.path.expanduser(stated.run_dir)))
    import_modules(stated.modules)
    robot = load_robot(stated.robot)
    config = resolve(settings, robot.kind)
    find_device(config.device)
    check_memory(config, len(robot.pose))
    settle_automatic(config)
    clips, note = settle_clock(config, robot, read_clips(config, robot, quiet=not leads))
    if note and leads:
        print(note, file=sys.stderr)
    return Run.stage(scratch, config, robot, clips)


def resume(
    folder: str | Path, settings: Settings | None = None, trust: bool = False, started: float | None = None
) -> dict[str, Any]:
    """Go on from a run's newest whole checkpoint, and return the summary. `iterations` is the total."""
    started, settings, checkpoint = started or time.monotonic(), merge(settings or {}), None
    with ExitStack() as stack:
        ranks = stack.enter_context(closing(Ranks.join()))
        with ranks.together():
            run = Run.open(folder)
            config = run.config = resolve_resumed(run.config, settings)
            notes = fit_to_machine(config, run.machine(), dict(flatten(settings)))
            settle_automatic(config)
            run.trust_modules(trust)
            if ranks.rank == 0:
                stack.enter_context(locked(run.folder))
                checkpoint = _newest_checkpoint(run)
            check_memory(config, len(run.robot.pose))
            learner = stack.enter_context(closing(Learner(config, run.robot, run.clips(), ranks)))
        _check_agreement(config, ranks)
        checkpoint = ranks.share(checkpoint)  # another machine's copy of the folder may be old
        with ranks.together():
            session = Session(run, learner, checkpoint, started)
        del checkpoint
        if ranks.rank == 0:
            run.write_config()
        session.display.say(f"Resuming {run.folder} from iteration {learner.iteration} of {config.iterations}.")
        for note in notes:
            session.display.say(note)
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
        ] or ["All of the rollout is finite, so the update overflowed; lower the learning rate or the rewards."]
        try:
            learner.update()
        except NonFiniteLoss as error:
            return [*lines, f"Reproduced: {error}."]
    return [*lines, "Not reproduced: the update stayed finite here."]


def refuse_in_job(error: InputError) -> NoReturn:
    """Raise an error that was found before `train` or `resume`, and tell the other ranks, which would wait for this."""
    with closing(Ranks.join()) as ranks, ranks.together():
        raise error


def _check_agreement(config: Config, ranks: Ranks) -> None:
    """Ranks with other settings would drift apart, or wait for each other for ever."""
    own = {key: value for key, value in flatten(as_settings(config)) if key not in _PER_MACHINE}
    first, *others = ranks.gather(own)
    for rank, other in enumerate(others, 1):
        if keys := [key for key in first | other if first.get(key) != other.get(key)]:
            raise InputError(f"'{keys[0]}' differs between ranks 0 and {rank}; start all with the same settings.")


def _newest_checkpoint(run: Run) -> dict[str, Any] | None:
    checkpoint = read_newest(run.checkpoint_folder)
    # Starting afresh would erase the log of a run whose checkpoints were merely not copied.
    if checkpoint is None and (run.folder / "summary.json").exists():
        raise InputError(f"run {run.folder} has lost its checkpoints; restore them, or start a new run.")
    if checkpoint and (done := checkpoint["learner"]["iteration"]) > run.config.iterations:
        raise InputError(f"'iterations' is the total, and {run.folder} has done {done} already; give a larger one.")
    return checkpoint


def read_clips(config: Config, robot: Robot, quiet: bool) -> list[Clip]:
    """Those of `amp.clips`, fitted to the robot. Unless `quiet`, what loading assumed or changed is printed."""
    clips = []
    for file in (file for entry in config.amp.clips for file in _clip_files(os.path.expanduser(entry))):
        clips.append(load_clip(file, robot, config.amp.read, notes := []))
        if notes and not quiet:
            print(f"{file}: {' '.join(notes)}", file=sys.stderr)
    return clips


def _clip_files(entry: str) -> list[str]:
    """A file, or those of a folder or a pattern without notes and previews, which `motion convert` puts beside them."""
    if os.path.isfile(entry):
        return [entry]
    found = sorted(glob.glob(os.path.join(glob.escape(entry), "*") if os.path.isdir(entry) else entry))
    files = [file for file in found if os.path.isfile(file) and not file.lower().endswith((".md", *PICTURES, *VIDEOS))]
    if not files and (found or os.path.isdir(entry)):
        raise InputError(f"'amp.clips' finds no clip in {entry}; folders inside it are not searched, so name those.")
    return files or [entry]
