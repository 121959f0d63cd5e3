"""A study and a report know robots, clips, modules and parents by their content."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.motion import generate_clips, save_clip
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN
from gaitscope.trainer.run import Run
from gaitscope.trainer.study import pilots, study_file

STUDY = "{seeds: 1, arms: {a: {robot: dog.yaml, amp.clips: trot.npz, modules: mine.py}}}"
WORDS = ["iterations=1", "amp.generated=2", "diagnostics.enabled=false", "diagnostics.pictures_every=25"]
QUIET = ["iterations=1", "amp.weight=0", "diagnostics.enabled=false"]
PLAIN = "iterations: 1, num_envs: 8, evaluate: false, ppo.steps: 4, amp.weight: 0, diagnostics.enabled: false"


@pytest.fixture(scope="module", autouse=True)
def jobs_in_this_process(run_jobs_here, no_charts):
    with pytest.MonkeyPatch.context() as patch:
        run_jobs_here(patch)
        yield


def write_clip(file, speed):
    save_clip(generate_clips(load_robot("quadruped"), "trot", np.array([[speed, 0, 0]]), seconds=2)[0], file)


def train(train_tiny, folder, *words):
    files = [f"robot={folder}/dog.yaml", f"amp.clips={folder}/trot.npz", f"modules={folder}/mine.py"]
    assert train_tiny(folder / "study" / "a" / "seed_0", *files, *WORDS, *words) == 0


@pytest.fixture(scope="module")
def original(tmp_path_factory, tiny_words, jobs_in_this_process):
    folder = tmp_path_factory.mktemp("lab")
    shutil.copyfile(BUILT_IN["quadruped"], folder / "dog.xml")
    (folder / "dog.yaml").write_text("model: dog.xml\nkp: 40\n")
    (folder / "mine.py").write_text("GAIN = 1\n")
    (folder / "study.yaml").write_text(STUDY)
    write_clip(folder / "trot.npz", 0.6)
    assert main(["compare", f"{folder}/study.yaml", *tiny_words(f"run_dir={folder}/study", *WORDS), "--trust"]) == 0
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
    ("change", "key"),
    [
        (lambda: edit("dog.yaml", "40", "41"), "robot"),
        (lambda: edit("dog.xml", "<freejoint", '<geom size=".01" mass="0"/><freejoint'), "robot"),
        (lambda: write_clip("trot.npz", 0.7), "amp.clips"),
        (lambda: edit("mine.py", "1", "2"), "modules"),
    ],
    ids=["yaml", "model", "clip", "module"],
)
def test_an_edited_input_is_refused(compare, capsys, change, key):
    change()
    assert compare("seeds=2") == 2
    message = capsys.readouterr().err
    assert f"what '{key}' names has changed" in message
    assert not Path("study/a/seed_1").exists()


def test_a_study_without_checksums_still_notices_an_edited_gain(compare):
    Path("study/study.json").write_text('{"format_version": 1, "arms": ["a"]}')
    edit("dog.yaml", "40", "41")
    assert compare("seeds=2") == 2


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
    assert "warning: The runs of a differ in more than their seeds: in what 'robot'" in capsys.readouterr().err


@pytest.fixture
def plain(tmp_path, monkeypatch):
    """Runs a small study with these further sections, and returns the exit status."""
    monkeypatch.chdir(tmp_path)

    def compare(sections, *words):
        Path("s.yaml").write_text(f"{{seeds: 1, settings: {{{PLAIN}}}, {sections}}}")
        return main(["compare", "s.yaml", *words])

    return compare


def reported_arms():
    return list(json.loads(Path("runs/s/report.json").read_text())["arms"])


@pytest.mark.parametrize(("robot", "checksums"), [("quadruped", False), ("dog.yaml", True)])
def test_a_study_keeps_its_robot_when_the_name_comes_to_mean_another(plain, monkeypatch, robot, checksums):
    Path("dog.yaml").write_text("model: quadruped")
    assert plain("arms: {a: {}}", f"robot={robot}") == 0
    if not checksums:
        Path("runs/s/study.json").write_text('{"format_version": 1, "arms": ["a"]}')
        assert plain("arms: {a: {}}", "robot=humanoid", "seeds=2") == 2
    shutil.copyfile(BUILT_IN["quadruped"], "heavy.xml")
    edit("heavy.xml", "<freejoint", '<geom size=".01" mass="3"/><freejoint')
    monkeypatch.setitem(BUILT_IN, "quadruped", Path("heavy.xml").absolute())
    assert plain("arms: {a: {}, b: {ppo.epochs: 7}}", f"robot={robot}", "seeds=2") == 0
    runs = list(map(Run.open, sorted(Path("runs/s").glob("*/seed_?"))))
    masses = {run.robot.model.body_mass.sum() for run in runs}
    assert len(runs) == 4 and len(masses) == 1 and load_robot(robot).model.body_mass.sum() > masses.pop() + 2
    assert len({run.identity.robot for run in runs}) == 1
    assert plain("arms: {a: {}}", "robot=humanoid", "seeds=3") == 2


def test_a_study_goes_on_without_its_file_and_keeps_what_is_unstated(plain, monkeypatch):
    monkeypatch.setattr("gaitscope.trainer.machine._has_bfloat16", lambda: False)
    assert plain("arms: {a: {}}", "ppo.lam=0.5") == 0  # as if that had been the default
    monkeypatch.setattr("gaitscope.trainer.machine._has_bfloat16", lambda: True)
    assert plain("arms: {a: {}, b: {ppo.epochs: 7}}") == 0
    Path("s.yaml").unlink()
    assert main(["compare", "runs/s", "seeds=2", "ppo.lam=0.6"]) == 2
    assert main(["compare", "s", "seeds=2"]) == 0
    configs = [Run.open(run).config for run in sorted(Path("runs/s").glob("*/seed_?"))]
    assert [(c.seed, c.ppo.lam, c.ppo.precision) for c in configs] == [(seed, 0.5, "float32") for seed in (0, 1, 0, 1)]
    assert [config.ppo.epochs == 7 for config in configs] == [False, False, True, True]


def test_seeds_of_two_parents_never_form_one_arm(plain, train_tiny, capsys):
    assert train_tiny("parent", *QUIET) == 0
    assert plain("arms: {heir: {init_from: parent}}") == 0
    assert main(["train", "--resume", "parent", "iterations=2"]) == 0
    assert plain("arms: {heir: {init_from: parent}}", "seeds=2") == 2
    assert "what 'init_from' names has changed" in capsys.readouterr().err
    assert plain("arms: {heir: {init_from: parent/checkpoints/iteration_000001.pt}}", "seeds=2") == 0

    for seed in (0, 1):
        assert main(["train", "--resume", "parent", f"iterations={3 + seed}"]) == 0
        assert train_tiny(f"plain/{seed}", f"seed={seed}", *QUIET, "init_from=parent") == 0
    assert main(["report", "plain"]) == 0 and len(json.loads(Path("plain/report.json").read_text())["arms"]) == 2


def test_a_grids_names_tell_the_truth_and_no_finished_arm_is_trained_again(plain, capsys):
    axes = "task.rewards.action_rate: [-0.01], task.rewards.inertial_power: [-0.05], task.rewards.track_linear: [1.5]"
    start = "action_rate=-0.01 inertial_power=-0.05 track_linear=1.5"
    assert plain(f"grid: {{{axes}, ppo.epochs: [2], ppo.lam: [0.5]}}", "ppo.epochs=3") == 0
    name = f"{start} epochs=3 lam=0.5"
    assert reported_arms() == [name]
    Path("runs/s", name).rename(Path("runs/s", cut := f"{name[:54]}_1"))  # as earlier releases named it
    Path("runs/s/study.json").write_text(json.dumps({"format_version": 1, "arms": [cut]}))
    capsys.readouterr()
    assert plain(f"grid: {{{axes}, ppo.epochs: [3], ppo.lam: [0.4, 0.5]}}") == 0
    assert "1 of 2 jobs" in capsys.readouterr().out
    assert main(["report", "runs/s"]) == 0 and reported_arms() == [f"{start} epochs=3 lam=0.4", name]


def test_a_study_tests_the_runs_that_have_no_verdict_and_trains_none_again(plain, short_walk_test):
    assert plain("arms: {a: {}}") == 0
    assert main(["compare", "runs/s", "seconds=60"]) == 2
    (checkpoint,) = Path("runs/s/a/seed_0/checkpoints").glob("*1.pt")
    before = checkpoint.stat().st_mtime_ns
    assert main(["compare", "runs/s", "evaluate=true"]) == 0 and checkpoint.stat().st_mtime_ns == before
    assert json.loads(Path("runs/s/report.json").read_text())["runs"][0]["verdict"] == "failed"


def test_a_shipped_study_that_has_begun_keeps_its_settings_through_an_upgrade(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study_file, "shipped", lambda _: {"ours": tmp_path / "ours.yaml"})
    Path("ours.yaml").write_text(f"{{seeds: 1, settings: {{{PLAIN}}}, arms: {{a: {{network.hidden: [8]}}}}}}")
    assert main(["compare", "ours"]) == 0
    edit("ours.yaml", "[8]", "[16]")
    assert main(["compare", "ours", "seeds=2"]) == 0 and "keeps its runs' network.hidden=[8]" in capsys.readouterr().err
    assert Run.open("runs/ours/a/seed_1").config.network.hidden == [8]
    assert main(["compare", "ours", "network.hidden=[16]"]) == 2


def test_equal_time_gives_each_arm_the_iterations_that_its_pace_allows(tmp_path, monkeypatch, capsys):
    def clock(folder):  # a slow first iteration, and then 1 s for each epoch
        epochs = Run.open(folder).config.ppo.epochs
        return {iteration: 7 + epochs * iteration for iteration in read_seconds(folder) if iteration}

    def lengths():
        return [Run.open(run).summary()["iteration"] for run in sorted(Path("runs/s").glob("*/*/"))]

    read_seconds = pilots.read_seconds
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pilots, "_WARM_UP", 1)
    monkeypatch.setattr(pilots, "_TIMED", 1)
    monkeypatch.setattr(pilots, "read_seconds", clock)
    settings, arms = PLAIN.removeprefix("iterations: 1, "), "{a: {ppo.epochs: 1}, b: {ppo.epochs: 2}}"
    Path("s.yaml").write_text(
        f"{{seeds: 1, seconds: 9, measures: train/reward, settings: {{{settings}}}, arms: {arms}}}"
    )
    assert main(["compare", "s.yaml"]) == 0 and lengths() == [2, 1]
    assert "the iterations that fit 9 s" in capsys.readouterr().out
    assert main(["compare", "runs/s", "seconds=11"]) == 0 and lengths() == [4, 2]
    assert "Timing" not in capsys.readouterr().out
    assert main(["compare", "s.yaml"]) == 2 and "raise 'seconds'" in capsys.readouterr().err
    assert main(["compare", "s.yaml", "seconds=6"]) == 2 and "takes 8 s to its first" in capsys.readouterr().err
    assert main(["report", "runs/s"]) == 0
    assert json.loads(Path("runs/s/report.json").read_text())["measures"] == ["train/reward"]
