"""Train a policy. Settings are `key=value` words; docs/config.md lists them all."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..trainer import STARTED, in_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gaitscope train [CONFIG] [key=value ...]\n       gaitscope train --resume RUN [key=value ...]"
    parser.epilog = (
        "main keys: robot policy seed iterations num_envs max_seconds threads device run_dir checkpoint_every "
        "amp.clips amp.weight task.clip init_from distill_from"
    )
    parser.add_argument("settings", nargs="*", help="a YAML file or a shipped config's name, then key=value words")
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


def _checked_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Refuses all that can be refused without torch, whose import takes seconds."""
    from ..core.schema import build
    from ..trainer.config import Config
    from ..trainer.settings import check_new_run, read_settings, resolve_resumed, split_arguments
    from ..trainer.stages.inheriting import parent_of, with_parent
    from ..trainer.store.folder import check_unused, stored_config

    file, words = split_arguments(args.settings)
    if "" in (args.resume, args.replay, file):
        raise InputError("a path is empty; if it is a shell variable, set it.")
    if args.replay and (args.settings or args.resume):
        raise InputError("--replay takes the dump alone; leave the other arguments out.")
    if args.resume and file:
        raise InputError(f"--resume takes the run's own config; leave '{file}' out, or write it as key=value.")
    settings = read_settings(file, words, args.trust)
    if args.resume:
        stored = stored_config(Path(os.path.expanduser(args.resume)))
        if not stored.modules:  # which may bring settings of their own
            resolve_resumed(stored, settings)
    elif not args.replay:
        settings = with_parent(settings, args.trust)
        if not build(Config, settings).modules and not parent_of(settings):
            check_new_run(settings)
        if settings.get("run_dir") and not in_job():  # in a job, only the first rank's machine has the folder
            check_unused(Path(os.path.expanduser(str(settings["run_dir"]))))
    return settings
