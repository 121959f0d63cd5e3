"""A study and a report know robots, clips and modules by their content."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.motion import generate_clips, save_clip
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN
from gaitscope.trainer.study.inputs import load_robot_as_of

STUDY = "{seeds: 1, arms: {a: {robot: dog.yaml, amp.clips: trot.npz, modules: mine.py}}}"
WORDS = ["iterations=1", "amp.generated=2", "diagnostics.enabled=false", "diagnostics.pictures_every=10"]


def write_clip(file, speed):
    save_clip(generate_clips(load_robot("quadruped"), "trot", np.array([[speed, 0, 0]]), seconds=2)[0], file)


def train(train_tiny, folder, *words):
    files = [f"robot={folder}/dog.yaml", f"amp.clips={folder}/trot.npz", f"modules={folder}/mine.py"]
    assert train_tiny(folder / "study" / "a" / "seed_0", *files, *WORDS, *words) == 0


@pytest.fixture(scope="module")
def original(tmp_path_factory, train_tiny):
    folder = tmp_path_factory.mktemp("lab")
    shutil.copyfile(BUILT_IN["quadruped"], folder / "dog.xml")
    (folder / "dog.yaml").write_text("model: dog.xml\nkp: 40\n")
    (folder / "mine.py").write_text("GAIN = 1\n")
    (folder / "study.yaml").write_text(STUDY)
    write_clip(folder / "trot.npz", 0.6)
    train(train_tiny, folder)
    (folder / "study" / "study.json").write_text('{"format_version": 1, "arms": ["a"]}')
    return folder


@pytest.fixture
def moved(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "moved"))
    return Path.cwd()


@pytest.fixture
def compare(tiny_words, moved):
    return lambda *words: main(["compare", "study.yaml", "--trust", *tiny_words("run_dir=study", *WORDS, *words)])


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))


def test_a_moved_study_goes_on_whatever_its_comments(compare, capsys):
    edit("dog.yaml", "kp: 40", "# stiffer than before\nname: rex\nkp: 40.0")
    assert compare() == 0 and "All 1 jobs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "key", "what"),
    [
        (lambda: edit("dog.yaml", "40", "41"), "robot", "'kp'"),
        (lambda: edit("dog.xml", "<freejoint", '<geom size=".01" mass="0"/><freejoint'), "robot", "'"),
        (lambda: write_clip("trot.npz", 0.7), "amp.clips", "clip 1"),
        (lambda: edit("mine.py", "1", "2"), "modules", "mine.py"),
    ],
    ids=["yaml", "model", "clip", "module"],
)
def test_an_edited_input_is_refused(compare, capsys, change, key, what):
    change()
    assert compare("seeds=2") == 2
    message = capsys.readouterr().err
    assert f"what '{key}' names has changed" in message and f"was trained, in {what}" in message
    assert not Path("study/a/seed_1").exists()


def test_a_report_pools_runs_by_content(moved, train_tiny, capsys):
    (moved / "study" / "a" / "seed_0").rename(moved / "first")
    train(train_tiny, moved, "seed=1")
    second = (moved / "study" / "a" / "seed_0").rename(moved / "second")
    edit("dog.yaml", "40", "41")
    train(train_tiny, moved, "seed=2")
    assert main(["report", "second", "first", "study/a/seed_0"]) == 0
    arms = {run["seed"]: run["arm"] for run in json.loads(Path("report.json").read_text())["runs"]}
    assert arms[0] == arms[1] != arms[2]

    second.rename(moved / "study" / "a" / "seed_1")
    assert main(["report", "study"]) == 0
    assert "warning: The runs of a are not seeds of one arm: what 'robot'" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["dog.xml", "dog.yaml"])
def test_an_older_studys_robot_is_read_by_the_rules_of_its_time(moved, name):
    Path("then.yaml").write_text("format_version: 1\nmodel: dog.xml\n" + "kp: 40" * name.endswith("yaml"))
    found, stated = load_robot_as_of(name, 1), load_robot("then.yaml")
    assert found.name == "dog" and found.notes == stated.notes != load_robot(name).notes
    np.testing.assert_array_equal([found.kp, found.kd], [stated.kp, stated.kd])
