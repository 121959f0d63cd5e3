"""Training a run, and using one."""

import json
import os
import signal
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import existing_file
from ..policies import ExportError, OnnxPolicy, Policy, TorchPolicy
from ..tasks.environment import Env
from ..tasks.vec_env import RslRlEnv
from ..trainer.run import Run as StoredRun
from ..trainer.settings import Configs, read_settings, with_values
from ..trainer.store.folder import to_json
from ..trainer.training import train_run

Checkpoint = str | int | None  # an iteration, "best" or a file; None is the newest


class Run(StoredRun):
    """A run's `folder` and its frozen `config`. `summary()` tells how training went."""

    def policy(self, checkpoint: Checkpoint = None) -> TorchPolicy:
        """The deterministic policy. A recurrent one keeps its state until `reset`. Loading it builds no simulator."""
        return TorchPolicy(self.actor(self.checkpoint(checkpoint))).remembering()

    def evaluate(self, checkpoint: Checkpoint = None, seed: int = 0) -> dict[str, Any]:
        """The task's own test, as `gaitscope eval --json` prints it."""
        return json.loads(to_json(self.test(self.checkpoint(checkpoint), seed)))

    def make_env(self, num_envs: int | None = None, seed: int | None = None) -> RslRlEnv:
        """The environment that the run trained in; by default with its own size and seed."""
        given = {key: value for key, value in {"num_envs": num_envs, "seed": seed}.items() if value is not None}
        config = with_values(self.config, given)
        return RslRlEnv(Env.for_training(self.setup(training=True), config.num_envs, [config.seed, 0]))


def train(config: Configs = None, *, trust: bool = False, **settings: Any) -> Run:
    """Train a new run, as `gaitscope train CONFIG key=value ...` does. Groups of settings are dicts.

    `config` is a YAML file, a shipped config's name, a dict, an OmegaConf `DictConfig`, a run's `config`, or a list of
    them. `trust` lets a file or a parent run name Python modules.
    """
    folder, summary = train_run(read_settings(config, settings, trust))
    if summary["signal"]:  # the run has saved; now the signal does what the caller expects of it
        signal.raise_signal(summary["signal"])
    return Run.open(folder)


def load_run(folder: str | os.PathLike, trust: bool = False) -> Run:
    """A stored run. One that names Python modules needs `trust`, since they are run."""
    run = Run.open(Path(folder))
    run.trust_modules(trust)
    return run


def load_policy(path: str | os.PathLike, trust: bool = False) -> Policy:
    """The policy of a run's newest checkpoint, or of an exported .onnx file."""
    if os.path.isdir(os.path.expanduser(path)):
        return load_run(path, trust).policy()
    try:
        return OnnxPolicy(existing_file(Path(path), "policy", 2**30)).remembering()
    except ExportError as error:
        raise InputError(str(error)) from None
