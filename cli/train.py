"""Train a policy. Settings are `key=value` words; docs/config.md lists them all."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.startup import import_quickly
from ..trainer import STARTED, in_job

if TYPE_CHECKING:
    from ..trainer.settings import Stated


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gaitscope train [CONFIG ...] [key=value ...]\n       gaitscope train --resume RUN [key=value ...]"
    parser.epilog = (
        "main keys: robot policy recipe seed iterations num_envs max_seconds threads device run_dir checkpoint_every "
        "amp.clips amp.weight task.clip init_from distill_from"
    )
    parser.add_argument("settings", nargs="*", help="YAML files or shipped configs' names, then key=value words")
    parser.add_argument("--print-config", action="store_true", help="print every setting as resolved; train nothing")
    parser.add_argument("--resume", metavar="RUN", help="go on with a run; `iterations` is the total")
    parser.add_argument("--replay", metavar="DUMP", help="repeat the update that stopped a run with a non-finite loss")
    parser.add_argument("--trust", action="store_true", help="run the Python modules that a config file or run names")


def run(args: argparse.Namespace) -> int:
    try:
        settings = _checked_settings(args)
    except InputError as error:
        if not in_job():
            raise
        from ..trainer.training import refuse_in_job

        refuse_in_job(error)
    if args.own_process:
        import_quickly("trainer.preparing" if args.print_config else "trainer.training")
    if args.print_config:
        print(_resolved_yaml(args, settings), end="")
        return 0

    from ..trainer.loop import TrainingFailed
    from ..trainer.training import replay, resume, train

    if args.replay:
        print("\n".join(replay(args.replay, args.trust)))
        return 0
    try:
        summary = resume(args.resume, settings, args.trust, STARTED) if args.resume else train(settings, STARTED)
    except TrainingFailed as error:
        print(f"gaitscope: {error}", file=sys.stderr)
        return 1
    return 128 + summary["signal"] if summary["signal"] else 0


def _checked_settings(args: argparse.Namespace) -> "Stated":
    """What is stated. Mistakes in single keys are refused here, before torch's import takes seconds."""
    from ..trainer.settings import read_settings, resolve_resumed, split_arguments
    from ..trainer.stages.inheriting import with_parent
    from ..trainer.store.folder import check_unused, stored_config

    files, words = split_arguments(args.settings)
    if "" in (args.resume, args.replay, *files):
        raise InputError("a path is empty; if it is a shell variable, set it.")
    if args.replay and (args.settings or args.resume or args.print_config):
        raise InputError("--replay takes the dump alone; leave the other arguments out.")
    if args.resume and files:
        raise InputError(f"--resume takes the run's own config; leave '{files[0]}' out, or write it as key=value.")
    stated = read_settings(files, words, args.trust)
    if args.resume:
        stored = stored_config(Path(os.path.expanduser(args.resume)))
        if not stored.modules:  # which may bring settings of their own
            resolve_resumed(stored, stated)
    elif not args.replay:
        folder = with_parent(stated).known("run_dir")
        if folder and not (in_job() or args.print_config):  # in a job, only the first rank's machine has the folder
            check_unused(Path(os.path.expanduser(folder)))
    return stated


def _resolved_yaml(args: argparse.Namespace, stated: "Stated") -> str:
    """A config file that gives the same run."""
    from ..tasks.environment import Env
    from ..trainer.preparing import configure
    from ..trainer.settings import resolve_resumed, to_yaml
    from ..trainer.store.folder import stored_config
    from ..trainer.task_setup import make_setup

    if args.resume:
        config = resolve_resumed(stored_config(Path(os.path.expanduser(args.resume))), stated)
    else:
        config, robot, clips = configure(stated)
        Env.layout_of(make_setup(config, robot, clips))  # a misspelt term shows only in the building
    return to_yaml(config).replace("${", "\\${")
