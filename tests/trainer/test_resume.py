"""A run that was stopped ends as one that was left alone."""

import json
import shlex
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitscope.cli.main import main
from gaitscope.motion import generate_clips, save_clip
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN
from gaitscope.trainer import machine
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.health import HealthCheck
from gaitscope.trainer.learner import Learner
from gaitscope.trainer.run import Run

# Episodes end, commands change and robots are pushed within these four iterations.
EVENTFUL = ["iterations=4", "amp.warm_start=1", "diagnostics.every=3", "task.episode_seconds=0.3"]
EVENTFUL += ["task.commands.hold=[0.1,0.2]", "task.randomization.push_every=[0.1,0.2]"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, train_tiny, run_outcome):
    folder = tmp_path_factory.mktemp("alone")
    assert train_tiny(folder, *EVENTFUL) == 0
    return run_outcome(folder)


def after_iteration(monkeypatch, iteration, action):
    update = PPO.update

    def hooked(learner):
        scalars = update(learner)
        if learner.iteration == iteration:
            action()
        return scalars

    monkeypatch.setattr(PPO, "update", hooked)


def test_four_iterations_equal_two_and_two(alone, tmp_path, train_tiny, run_outcome, differences):
    assert train_tiny(tmp_path, *EVENTFUL, "iterations=2") == 0
    assert [step for step, _ in run_outcome(tmp_path)["log"]["rank/global"]] == [0, 2]
    assert main(["train", "--resume", str(tmp_path), "iterations=4"]) == 0
    assert not differences(alone, run_outcome(tmp_path))
    assert [step for step, _ in alone["log"]["rank/global"]] == [0, 3, 4]
    board = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in board.Scalars("train/reward")] == [1, 2, 3, 4]

    assert main(["train", "--resume", str(tmp_path)]) == 0  # nothing is left to do, and nothing is lost
    assert not differences(alone, run_outcome(tmp_path))


@pytest.mark.parametrize(
    "words",
    [
        ["task.terrain.kinds=[rough,stairs]", "task.terrain.levels=2", "diagnostics.pictures_every=1"],
        ["policy=simba", "amp.weight=0", "amp.warm_start=0", "task.clock=false", "task.action=impedance"],
    ],
    ids=["terrain", "simba"],
)
def test_other_recipes_resume_exactly(words, tmp_path, train_tiny, run_outcome, differences, monkeypatch):
    warm_start = Learner.warm_start

    def with_levels(learner):  # so short a run would earn none, and a lost level would not show
        warm_start(learner)
        if learner.env.curriculum:
            learner.env.curriculum.level[::2] = 1

    monkeypatch.setattr(Learner, "warm_start", with_levels)
    words = [*EVENTFUL, "diagnostics.every=10", *words]
    assert train_tiny(tmp_path / "a", *words) == 0
    assert train_tiny(tmp_path / "b", *words, "iterations=2") == 0
    assert main(["train", "--resume", str(tmp_path / "b"), "iterations=4"]) == 0
    assert not differences(run_outcome(tmp_path / "a"), run_outcome(tmp_path / "b"))


@pytest.mark.parametrize(("word", "same"), [("threads=3", True), ("diagnostics.enabled=no", True), ("seed=1", False)])
def test_seed_and_config_alone_decide_the_weights(word, same, alone, tmp_path, train_tiny, differences):
    assert train_tiny(tmp_path, *[kept for kept in EVENTFUL if not kept.startswith("diagnostics")], word) == 0
    assert (not differences(alone["learner"], Run.open(tmp_path).checkpoint()["learner"])) == same


def test_the_record_is_the_same_when_training_runs_ahead_of_it(
    alone, tmp_path, train_tiny, run_outcome, differences, monkeypatch
):
    """The measurement of iteration 3 is held up until the update of iteration 4 is done."""
    measure, ahead, calls = HealthCheck.measure, threading.Event(), []

    def late(health, snapshot, draw):
        calls.append(threading.current_thread() is not threading.main_thread() and (len(calls) != 1 or ahead.wait(60)))
        return measure(health, snapshot, draw)

    monkeypatch.setattr(HealthCheck, "measure", late)
    after_iteration(monkeypatch, 4, ahead.set)
    assert train_tiny(tmp_path, *EVENTFUL, "threads=2", "checkpoint_every=3") == 0
    assert calls == [True] * 3 and not differences(alone, run_outcome(tmp_path))
    (tmp_path / "checkpoints" / "iteration_000004.pt").unlink()
    assert main(["train", "--resume", str(tmp_path), "threads=1"]) == 0  # from the checkpoint that was written late
    assert not differences(alone, run_outcome(tmp_path))


@pytest.mark.parametrize("name", [name for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)])
def test_a_signal_saves_and_prints_the_command_that_resumes(
    name, alone, tmp_path, train_tiny, run_outcome, differences, monkeypatch, capsys
):
    folder, number = tmp_path / "it's my rün $HOME", getattr(signal, name)
    handler = signal.signal(number, signal.default_int_handler)  # the tests may run under nohup
    try:
        after_iteration(monkeypatch, 1, lambda: signal.raise_signal(number))
        assert train_tiny(folder, *EVENTFUL, f"threads={1 + (name == 'SIGTERM')}") == 128 + number
    finally:
        assert signal.signal(number, handler) == signal.default_int_handler
    assert list(Run.open(folder).checkpoints()) == [0, 1] and Run.open(folder).summary()["status"] == "interrupted"
    program, *arguments = shlex.split(capsys.readouterr().out.split("To go on: ")[1])
    assert program == "gaitscope" and main(arguments) == 0
    assert not differences(alone, run_outcome(folder))


def test_a_second_ctrl_c_stops_at_once(alone, tmp_path, train_tiny, run_outcome, differences, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        after_iteration(patch, 3, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
        assert train_tiny(tmp_path, *EVENTFUL) == 130
    assert "--resume" in capsys.readouterr().out and list(Run.open(tmp_path).checkpoints()) == [0]
    assert main(["train", "--resume", str(tmp_path)]) == 0
    assert not differences(alone, run_outcome(tmp_path))


def test_max_seconds_ends_with_a_checkpoint(alone, tmp_path, train_tiny, run_outcome, differences):
    assert train_tiny(tmp_path, *EVENTFUL, "max_seconds=0") == 0
    assert Run.open(tmp_path).summary()["status"] == "time limit"
    assert main(["train", "--resume", str(tmp_path), "max_seconds=null"]) == 0
    assert not differences(alone, run_outcome(tmp_path))


def test_a_step_that_has_not_shrunk_is_told(tmp_path, train_tiny, capsys):
    assert train_tiny(tmp_path, "ppo.anneal=0.5", "max_seconds=0", "amp.weight=0", "diagnostics.enabled=false") == 0
    assert "step still at 100%" in capsys.readouterr().err
    assert main(["train", "--resume", str(tmp_path), "max_seconds=null", "iterations=3", "threads=2"]) == 0
    said, pace = capsys.readouterr().err, Run.open(tmp_path).summary()["pace"]
    assert "shrinks toward iteration 3" in said and "step still" not in said
    assert pace["iterations"] == 3 and 0 <= pace["kernel_seconds"] < pace["working_seconds"]


def test_a_damaged_newest_checkpoint_falls_back(alone, tmp_path, train_tiny, run_outcome, differences, capsys):
    assert train_tiny(tmp_path, *EVENTFUL, "checkpoint_every=2") == 0
    newest = Run.open(tmp_path).checkpoints()[4]
    data = bytearray(newest.read_bytes())
    data[len(data) // 2] ^= 1
    newest.write_bytes(data)
    assert main(["train", "--resume", str(tmp_path)]) == 0
    output = capsys.readouterr()
    assert f"warning: checkpoint {newest} is damaged" in output.err and "from iteration 2" in output.out
    assert not differences(alone, run_outcome(tmp_path))
    assert newest.with_suffix(".damaged").read_bytes() == data


def test_older_checkpoints_keep_the_networks_alone_and_still_resume(tmp_path, train_tiny, capsys):
    for name, whole in (("slim", 2), ("whole", "null")):
        assert train_tiny(tmp_path / name, "iterations=4", "checkpoint_every=1", f"whole_checkpoints={whole}") == 0
    slim, whole = Run.open(tmp_path / "slim"), Run.open(tmp_path / "whole")
    for iteration, file in slim.checkpoints().items():
        assert (file.stat().st_size < 0.5 * whole.checkpoints()[iteration].stat().st_size) == (iteration < 3)
        ours, theirs = (run.checkpoint(iteration)["learner"]["actor_state_dict"] for run in (slim, whole))
        assert all(ours[name].equal(theirs[name]) for name in theirs)
    for iteration in (3, 4):
        slim.checkpoints()[iteration].unlink()
    assert main(["train", "--resume", str(slim.folder)]) == 0
    assert "holds only the networks" in capsys.readouterr().err and slim.summary()["iteration"] == 4


def test_killed_runs_resume(run_python):
    result = run_python(Path(__file__).parents[2] / "benchmarks" / "kill_resume.py", "--kills=3")
    assert result.returncode == 0 and "3 of 3" in result.stdout, result.stdout + result.stderr


def test_a_moved_run_needs_none_of_its_inputs(tmp_path, train_tiny, run_outcome, differences, capsys):
    (inputs := tmp_path / "inputs").mkdir()
    corners = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    (inputs / "hat.obj").write_text(corners)
    head, body = BUILT_IN["quadruped"].read_text().split("<worldbody>")
    body = body.replace("<geom", '<geom type="mesh" mesh="hat" mass="0"/><geom', 1)
    (inputs / "dog.xml").write_text(f'{head}<asset><mesh name="hat" file="hat.obj"/></asset><worldbody>{body}')
    (inputs / "terms.py").write_text(
        "from gaitscope.tasks.terms.rewards import reward\n\n@reward\ndef tall(s):\n    return s.height\n"
    )
    commands = np.array([[0.5, 0, 0]])
    save_clip(generate_clips(load_robot("quadruped"), "trot", commands, 50)[0], inputs / "trot.npz")
    words = [f"robot={inputs}/dog.xml", f"amp.clips={inputs}/trot.npz", f"modules={inputs}/terms.py"]
    words += ["task.rewards.tall=0.1"]
    assert train_tiny(tmp_path / "alone", *words) == 0
    assert train_tiny(tmp_path / "here", *words, "iterations=1") == 0
    shutil.rmtree(inputs)
    moved = str(shutil.move(tmp_path / "here", tmp_path / "there"))

    assert main(["train", "--resume", moved, "iterations=2"]) == 2
    assert "--trust" in capsys.readouterr().err
    assert main(["train", "--resume", moved, "iterations=2", "--trust"]) == 0
    assert not differences(run_outcome(tmp_path / "alone"), run_outcome(moved))
    assert not (tmp_path / "here").exists()
    capsys.readouterr()
    assert main(["eval", moved, "--trust", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["iteration"] == 2
    assert main(["export", moved, "--trust"]) == 0


def test_a_lesser_machine_does_not_crawl(tmp_path, train_tiny, monkeypatch, capsys):
    monkeypatch.setattr(machine, "_has_bfloat16", lambda: True)
    monkeypatch.setattr(machine, "available_cores", lambda: 16)
    assert train_tiny(tmp_path, "iterations=1", "ppo.threads=2") == 0
    assert Run.open(tmp_path).config.ppo.precision == "bfloat16"
    monkeypatch.setattr(machine, "_has_bfloat16", lambda: False)
    monkeypatch.setattr(machine, "available_cores", lambda: 2)
    assert main(["train", "--resume", str(tmp_path), "iterations=2"]) == 0
    ppo = Run.open(tmp_path).config.ppo
    assert (ppo.precision, ppo.threads) == ("float32", 1) and "no bfloat16" in capsys.readouterr().out
