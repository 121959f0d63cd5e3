"""What can go wrong in a long run costs no more than the time since its last checkpoint."""

import errno
import json
import os
import random
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.core.files import replacing
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.loop import TrainingLoop
from gaitscope.trainer.run import Run
from gaitscope.trainer.settings import to_yaml, with_values
from gaitscope.trainer.store.checkpoints import read_checkpoint, survivors, write_checkpoint
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.store.folder import locked


@pytest.fixture(scope="module")
def original(tmp_path_factory, train_tiny):
    folder = tmp_path_factory.mktemp("original")
    assert train_tiny(folder) == 0
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def refusal(capsys, folder, *words):
    """The message of a command that must be refused and leave the folder as it is."""
    before = contents(folder)
    capsys.readouterr()
    assert main([str(word) for word in words]) == 2
    assert contents(folder) == before
    return capsys.readouterr().err


def test_nothing_is_overwritten(run, capsys):
    assert "--resume" in refusal(capsys, run, "train", f"run_dir={run}")
    assert "not empty" in refusal(capsys, run, "train", f"run_dir={run / 'robot'}")
    assert "is a file" in refusal(capsys, run, "train", f"run_dir={run / 'run.json' / 'a'}")
    assert "'num_envs' cannot change" in refusal(capsys, run, "train", "--resume", run, "num_envs=4")
    assert "is the total" in refusal(capsys, run, "train", "--resume", run, "iterations=1")
    assert "task.rewards.upright" in refusal(capsys, run, "train", "--resume", run, "task.rewards.uprite=1")


def test_a_run_whose_checkpoints_are_lost_keeps_its_log(run, capsys):
    for file in (run / "checkpoints").iterdir():
        file.write_bytes(b"")
    assert "no checkpoint" in refusal(capsys, run, "train", "--resume", run, "iterations=3")
    shutil.rmtree(run / "checkpoints")
    assert "lost its checkpoints" in refusal(capsys, run, "train", "--resume", run, "iterations=3")


@pytest.mark.parametrize("reader", [(Path, "read_bytes"), (os, "listdir"), (torch, "load")], ids=lambda r: r[1])
def test_a_passing_read_error_changes_nothing(reader, run, monkeypatch):
    """Each read in turn fails once, until resuming gets as far as training."""
    read, before, stops = getattr(*reader), contents(run), 0

    def training(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingLoop, "train", training)
    for failing in range(100):
        calls = iter(range(10**6))

        def flaky(source, *arguments, failing=failing, calls=calls, **options):
            if (reader[0] is torch or str(source).startswith(str(run))) and next(calls) == failing:
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
            return read(source, *arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(*reader, flaky)
            status = main(["train", "--resume", str(run)])
        assert contents(run) == before
        if status == 130:
            break
        stops += 1
    assert stops and next(calls) <= failing  # no error was passed over


def test_a_checkpoint_that_is_misread_once_is_not_called_damaged(run, monkeypatch, capsys):
    read, cuts, before = Path.read_bytes, [100], contents(run)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda f: read(f)[: cuts.pop() if cuts and f.suffix == ".pt" else None])
        assert main(["train", "--resume", str(run), "iterations=3"]) == 1
    assert "try again" in capsys.readouterr().err and contents(run) == before


def test_another_programs_event_file_is_neither_read_nor_deleted(run):
    with SummaryWriter(str(run)) as writer:
        writer.add_scalar("train/reward", 99.0, 7)
    (foreign,) = set(run.glob("*tfevents*")) - set(run.glob("*tfevents.0000.*"))
    data = foreign.read_bytes()
    assert main(["train", "--resume", str(run), "iterations=3"]) == 0
    assert foreign.read_bytes() == data and list(read_scalars(run)["train/reward"]) == [1, 2, 3]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_admits_one_process(code, run, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with locked(run), pytest.raises(InputError, match="another process is training"), locked(run):
        pass
    with locked(run):
        assert Run.open(run).checkpoints()


def test_a_config_that_was_edited_to_another_network_is_refused(run, capsys):
    (run / "config.yaml").write_text(to_yaml(with_values(Run.open(run).config, {"network.hidden": [7]})))
    assert "does not fit" in refusal(capsys, run, "train", "--resume", run, "iterations=3")
    assert "does not fit" in refusal(capsys, run, "eval", run)


def test_newer_formats_are_refused_by_name(run, capsys):
    newest = Run.open(run).checkpoints()[2]
    torch.save(torch.load(newest, weights_only=True) | {"format_version": 99}, newest)
    assert f"checkpoint {newest} has format version 99" in refusal(capsys, run, "train", "--resume", run)
    facts = json.loads((run / "run.json").read_text())
    assert facts["seed"] == 0 and facts["versions"]["torch"] == torch.__version__
    (run / "run.json").write_text(json.dumps(facts | {"format_version": 98}))
    assert f"run {run} has format version 98" in refusal(capsys, run, "eval", run)


def test_a_checkpoint_runs_no_code(run, tmp_path, capsys):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format_version": 1, "learner": Payload()}, file := tmp_path / "foreign.pt")
    assert "more than tensors" in refusal(capsys, run, "eval", run, "--checkpoint", file)
    assert not (tmp_path / "ran").exists()


def test_any_damage_to_a_checkpoint_is_seen_or_harmless(tmp_path, differences):
    write_checkpoint(file := tmp_path / "a.pt", {"learner": {"w": torch.arange(50.0), "b": torch.ones(3), "n": 3}})
    data, whole, rng, seen = file.read_bytes(), read_checkpoint(file), random.Random(0), 0
    for at in range(0, len(data), 2):
        changed = data[:at] + bytes([data[at] ^ rng.randrange(1, 256)]) + data[at + 1 :]
        file.write_bytes(changed if at % 50 else data[:at])
        try:
            assert not differences(whole, read_checkpoint(file)), at
        except InputError:
            seen += 1
    assert seen > 200


def test_a_live_run_is_locked(run, monkeypatch, capsys):
    update, messages = PPO.update, []

    def meanwhile(learner):
        messages.append(refusal(capsys, run, "train", "--resume", run, "iterations=9"))
        return update(learner)

    monkeypatch.setattr(PPO, "update", meanwhile)
    assert main(["train", "--resume", str(run), "iterations=3"]) == 0
    assert "another process is training" in messages[0]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("room", [100, 100_000], ids=["log", "checkpoint"])
def test_a_full_disk_leaves_the_last_checkpoint_whole(room, threads, run, monkeypatch, capsys):
    resource = pytest.importorskip("resource")
    limits, update, before = resource.getrlimit(resource.RLIMIT_FSIZE), PPO.update, contents(run / "checkpoints")

    def filling(learner):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        return update(learner)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(PPO, "update", filling)
            status = main(["train", "--resume", str(run), "iterations=3", f"threads={threads}"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    message = capsys.readouterr().err
    assert status == 1 and os.strerror(errno.EFBIG) in message and "iteration_000002.pt is whole" in message
    assert contents(run / "checkpoints") == before
    assert main(["train", "--resume", str(run)]) == 0
    assert list(read_scalars(run)["train/reward"]) == [1, 2, 3]


def test_a_closed_pipe_does_not_stop_training(run, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    pipe = open(writing, "w")  # noqa: SIM115
    monkeypatch.setattr(sys, "stdout", pipe)
    assert main(["train", "--resume", str(run), "iterations=3"]) == 0
    assert Run.open(run).summary()["iteration"] == 3
    with pytest.raises(OSError):
        pipe.close()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"), replacing(pipe):
        pass
    assert pipe.is_fifo()


def test_pruning_keeps_the_first_the_newest_and_an_even_spread(tmp_path, train_tiny):
    kept = []
    for iteration in range(1000):
        kept = survivors([*kept, iteration], 10)
    assert len(kept) == 10 and {0, 998, 999} <= set(kept) and np.diff(kept).max() < 300

    assert train_tiny(tmp_path, "iterations=7", "checkpoint_every=1", "keep_checkpoints=3") == 0
    assert list(Run.open(tmp_path).checkpoints()) == [0, 6, 7]


def test_a_non_finite_loss_stops_the_run_with_a_dump_that_replays(run, monkeypatch, capsys):
    monkeypatch.setitem(
        REWARDS, "upright", lambda state: np.full(len(state.qpos), np.nan if state.task.env.age > 0.33 else 0)
    )
    before = contents(run / "checkpoints")
    assert main(["train", "--resume", str(run), "iterations=5"]) == 1
    message = capsys.readouterr().err
    assert "not finite in iteration 3" in message and contents(run / "checkpoints") == before
    assert Run.open(run).summary()["status"] == "failed"
    monkeypatch.undo()
    assert main(shlex.split(message.split("`")[1])[1:]) == 0
    report = capsys.readouterr().out
    assert "rewards: 64 of 64 values are not finite" in report and "Reproduced" in report
    assert main(["train", "--resume", str(run), "iterations=3"]) == 0


@pytest.mark.parametrize("rollout", ["native", "stepwise"])
def test_a_diverged_robot_reaches_no_normaliser_or_gradient(rollout, tmp_path, train_tiny, monkeypatch, differences):
    """However a robot blows up, it is counted, and the same is learnt: so nothing of the blow-up was."""
    collect, learnt = PPO.collect, []
    for index, (column, speed) in enumerate([(0, np.nan), (1, 1e30), (2, 1e4)]):

        def blowing_up(ppo, *chores, column=column, speed=speed):
            if ppo.iteration == 0:
                ppo.env.engine.push(np.array([5]), np.array([np.where(np.arange(3) == column, speed, 0)]))
            return collect(ppo, *chores)

        monkeypatch.setattr(PPO, "collect", blowing_up)
        folder = tmp_path / str(index)
        assert train_tiny(folder, f"ppo.rollout={rollout}") == 0
        assert read_scalars(folder)["train/diverged"] == {1: 1, 2: 0}, speed
        learnt.append(Run.open(folder).checkpoint()["learner"])
        assert not differences(learnt[0], learnt[-1]), speed
    assert all(values.isfinite().all() for values in learnt[0]["critic_state_dict"].values())
