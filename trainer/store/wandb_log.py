"""A copy of a run's log on Weights & Biases. The event files stay the record, so no failure here stops training."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

from ...core.errors import InputError, first_line
from ...core.nested import nest
from ..config import Config
from .folder import read_json, to_json, write_text
from .stored_run import StoredRun

log = logging.getLogger(__name__)

_PATIENCE = 30.0  # s: for logging in, for starting, and for the last upload
# By itself the client also sends the host's name, paths, the command line, the packages, the console and git's state.
_ONLY_THE_LOG = {"host": "", "console": "off", "save_code": False, "x_save_requirements": False} | dict.fromkeys(
    ("disable_code", "disable_git", "x_disable_meta", "x_disable_stats", "x_disable_machine_info"), True
)


def check_logger(config: Config) -> None:
    if config.logger == "wandb":
        _import_wandb()


def _import_wandb() -> ModuleType:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ImportError:
        wandb = None
    if wandb is None or not hasattr(wandb, "init"):  # a folder of W&B's logs can pass for the package
        raise InputError("logger=wandb needs the `wandb` extra: pip install wandb, or set logger=tensorboard.")
    return wandb


class WandbLog:
    """The run on W&B. Where it goes is up to W&B's own environment variables, such as WANDB_PROJECT."""

    def __init__(self, run: StoredRun) -> None:
        self._wandb, self._failed = _import_wandb(), False
        self._remote: Any = None
        self._first_step, self._steps_file = 0, run.folder / "wandb" / "next_step"
        with suppress(FileNotFoundError, ValueError):  # offline, no service can say what it has
            self._first_step = int(self._steps_file.read_text())
        facts = read_json(file := run.folder / "run.json")
        if "wandb" not in facts:  # before the service is asked, so that the id is the same whatever happens next
            facts["wandb"] = {"id": secrets.token_hex(8), "project": os.environ.get("WANDB_PROJECT") or "gaitscope"}
            write_text(file, to_json(facts))
        waits = dict.fromkeys(("login_timeout", "init_timeout", "finish_timeout"), _PATIENCE)
        with self._surviving():
            self._remote = self._wandb.init(
                id=facts["wandb"]["id"],
                project=facts["wandb"]["project"],
                name=os.environ.get("WANDB_NAME") or "/".join(run.folder.resolve().parts[-2:]),
                dir=run.folder,
                config=nest((run.identity.settings | {"robot": run.robot.name}).items()),
                resume="allow",
                allow_val_change=True,
                reinit="create_new",  # a program that calls `train` may have a run of its own
                settings=_ONLY_THE_LOG | waits,
            )
            self._first_step = self._remote.step or self._first_step
            self._steps_file.parent.mkdir(exist_ok=True)

    def add(self, step: int, scalars: dict[str, float], images: dict[str, np.ndarray]) -> None:
        """As `EventLog.add`. W&B forgets no step, so those that a resumed run repeats are not sent again."""
        with self._surviving():
            if not self._failed and step >= self._first_step:
                pictures = {tag: self._wandb.Image(pixels) for tag, pixels in images.items()}
                self._remote.log(scalars | pictures, step=step)
                self._steps_file.write_text(str(step + 1))

    def __enter__(self) -> "WandbLog":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._surviving():
            if self._remote is not None:
                self._remote.finish(exit_code=int(failure is not None))

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the network's, the service's, or the client's own
            if not self._failed:
                log.warning(f"Weights & Biases failed ({first_line(error)}); TensorBoard alone gets the rest.")
            self._failed = True
