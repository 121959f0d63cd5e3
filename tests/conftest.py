import os
import subprocess
import sys

import pytest

import gaitscope

# A run of a fraction of a second. Later words win.
TINY = {
    "iterations": 2,
    "num_envs": 8,
    "threads": 1,
    "evaluate": "false",
    "ppo.steps": 8,
    "ppo.epochs": 2,
    "ppo.minibatches": 2,
    "ppo.anneal": 0,  # so that a run of 2 iterations is the first half of one of 4
    "amp.warm_start": 0,
    "diagnostics.pictures_every": 0,
}


@pytest.fixture(scope="session")
def tiny_words():
    """The `key=value` words of a tiny run, with the given ones on top."""

    def words(*given):
        settings = TINY | dict(str(word).split("=", 1) for word in given)
        if "amp.clips" not in settings and settings.get("amp.weight") != "0":
            settings.setdefault("amp.generated", 4)
        return [f"{key}={value}" for key, value in settings.items()]

    return words


@pytest.fixture(scope="session")
def train_tiny(tiny_words):
    """`gaitscope train` of a tiny run into a folder, in this process. Returns the exit status."""
    from gaitscope.cli.main import main

    return lambda folder, *given: main(["train", *tiny_words(f"run_dir={folder}", *given)])


@pytest.fixture(scope="session")
def standing_env():
    """Nominal robots that stand at the origin, on the MuJoCo pool; by default under the physics of training."""
    from gaitscope.motion import find_gait
    from gaitscope.tasks.environment import Env
    from gaitscope.tasks.setup import Setup
    from gaitscope.tasks.velocity import TaskConfig, Velocity

    def make(robot, count=1, config=None, physics=None, ground=None, library=None, **options):
        config, gait = config or TaskConfig(), find_gait(robot, "walk" if robot.is_biped else "trot")
        return Env(
            Setup(robot, config, gait, library, threads=1, task=Velocity),
            count,
            physics or config.physics,
            ground,
            **options,
        )

    return make


@pytest.fixture(scope="session")
def differences():
    """The paths at which two nests of tensors and plain values differ in any bit."""
    import torch

    def compare(a, b, path=""):
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
            return [found for key in a for found in compare(a[key], b[key], f"{path}/{key}")]
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            return compare(dict(enumerate(a)), dict(enumerate(b)), path)
        if isinstance(a, torch.Tensor):
            return [] if a.shape == b.shape and a.numpy().tobytes() == b.numpy().tobytes() else [path]
        return [] if repr(a) == repr(b) else [path]

    return compare


@pytest.fixture(scope="session")
def run_outcome():
    """All of a run that must not depend on interruptions. TensorBoard's own reader gives the log, doubles included."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    from gaitscope.trainer.run import Run

    def outcome(folder):
        run, log = Run.open(folder), {}
        for file in sorted(run.folder.glob("*tfevents*")):
            for event in LegacyEventFileLoader(str(file)).Load():
                for value in event.summary.value:
                    if not value.tag.startswith("time/"):
                        log.setdefault(value.tag, []).append((event.step, value.simple_value))
        checkpoint, summary = run.checkpoint(), run.summary()
        state = {key: checkpoint[key] for key in ("learner", "ranks", "watch")}
        return state | {
            "log": log,
            "summary": {key: summary[key] for key in summary.keys() - {"seconds", "time", "pace"}},
        }

    return outcome


@pytest.fixture(scope="session")
def run_python():
    """Run Python with these arguments in a new process, and return the finished process."""

    def run(*arguments, **options):
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def train_warm():
    """Train one iteration after the warm start, by which a quadruped already walks. Returns the `Run`."""
    from gaitscope import Run
    from gaitscope.cli.main import main

    def train(folder, *words):
        quick = ["iterations=1", "num_envs=256", "evaluate=false", "diagnostics.enabled=false", "threads=1"]
        assert main(["train", *quick, f"run_dir={folder}", *words]) == 0
        return Run.open(folder)

    return train


@pytest.fixture(scope="session")
def walking_run(train_warm, tmp_path_factory):
    """The built-in quadruped after its warm start. It is shared: add files to it, but change none."""
    return train_warm(tmp_path_factory.mktemp("walker") / "run")


@pytest.fixture(scope="session")
def trot_clip(tmp_path_factory):
    """The file of 1.5 s of the built-in quadruped's trot, forward and turning."""
    import numpy as np

    from gaitscope.motion import generate_clips, save_clip

    (clip,) = generate_clips(gaitscope.load_robot("quadruped"), "trot", np.array([[0.4, 0, 0.5]]), seconds=1.5)
    save_clip(clip, file := tmp_path_factory.mktemp("clip") / "trot.npz")
    return file
