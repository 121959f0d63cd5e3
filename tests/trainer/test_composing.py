"""Configs that build on each other, refer to each other's keys, or come from Python."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

import gaitscope
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.core.yaml_reader import parse_yaml
from gaitscope.motion import generate_clips, save_clip
from gaitscope.trainer.preparing import configure
from gaitscope.trainer.settings import read_settings, resolve, to_yaml
from gaitscope.trainer.settings.recipes import formulas_of

ROOT = Path(__file__).parents[2]
TINY = {"iterations": 1, "num_envs": 8, "threads": 1, "evaluate": False, "diagnostics": {"enabled": False}}
TINY |= {"amp": {"warm_start": 0, "generated": 4}}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
        return name

    return write


def config_of(configs, *words, trust=False):
    with formulas_of({"height": 0.3, "pace": 1, "fall_speed": 1.7}):
        return resolve(read_settings(configs, words, trust))


def test_a_file_builds_on_others_and_each_keeps_its_own_folder(write, tmp_path):
    write("lab/dog.xml", "")
    write("lab/base.yaml", "robot: dog.xml\nseed: 1\nppo: {epochs: 3, steps: 5}\ntask.rewards: {upright: -7}")
    file = write("own/mine.yaml", "extends: [rough, ../lab/base.yaml]\nppo.epochs: 4\ntask.rewards.torque: 0")
    config = config_of([file, write("last.yaml", "seed: 2\niterations: 9")], "iterations=8")
    assert Path(config.robot).resolve() == tmp_path / "lab/dog.xml" and config.task.terrain.stair_height == 0.21
    assert (config.seed, config.iterations, config.ppo.epochs, config.ppo.steps) == (2, 8, 4, 5)
    assert [config.task.rewards[name] for name in ("upright", "torque", "gait_height")] == [-7, 0, -5]


def test_a_base_that_two_files_share_does_not_undo_the_first(write):
    write("base.yaml", "seed: 1\niterations: 1")
    files = [write("a.yaml", "extends: base.yaml\nseed: 2"), write("b.yaml", "extends: base.yaml\niterations: 3")]
    assert (config_of(files).seed, config_of(files).iterations) == (2, 3)
    assert config_of([*files, "base.yaml"]).seed == 1  # one that the user names last does win


def test_a_circle_and_code_behind_an_extends_are_refused(write):
    write("a.yaml", "extends: b.yaml")
    with pytest.raises(InputError, match="extends itself"):
        config_of(write("b.yaml", "extends: a.yaml"))
    write("code.yaml", "modules: ${network.options.x}\nnetwork.options.x: mine.py")
    with pytest.raises(InputError, match="--trust"):
        config_of(write("c.yaml", "extends: code.yaml"))


def test_interpolations_see_the_last_layer_and_the_environment(write, monkeypatch):
    monkeypatch.setenv("JOB", "0042")
    text = "run_dir: runs/${policy}-${seed}-${oc.env:JOB}\namp.hidden: ${network.hidden}\nppo.epochs: ${oc.env:JOB}"
    config = config_of(write("a.yaml", text), "seed=3", "policy=simba", "network.hidden=[5,6]")
    assert (config.run_dir, config.amp.hidden, config.ppo.epochs) == ("runs/simba-3-0042", [5, 6], 42)
    assert config_of(None, r"run_dir=\${seed}").run_dir == "${seed}"


def test_interpolations_that_double_are_refused_at_once(write):
    lines = [f"  a{i}: ${{network.options.a{i - 1}}}${{network.options.a{i - 1}}}" for i in range(1, 40)]
    with pytest.raises(InputError, match="limit of 32 interpolations"):
        configure(read_settings(write("a.yaml", "\n".join(["network.options:", "  a0: x", *lines]))))


def test_python_gives_mappings_and_omegaconf_nodes():
    own = OmegaConf.create({"seed": 1, "run_dir": "r${seed}", "ppo": {"epochs": 3}})
    assert resolve(read_settings(own, {"seed": np.int64(5)})).run_dir == "r5"
    application = OmegaConf.create({"seed": 7, "train": {"run_dir": "r${seed}", "extends": "rough"}})
    config = config_of([application.train, {"network": {"hidden": (3, 4)}}])
    assert (config.run_dir, config.seed, config.network.hidden, config.amp.lift) == ("r7", 0, [3, 4], 2.4)
    with pytest.raises(InputError, match="not complete"):
        config_of(OmegaConf.create({"train": {"robot": "???"}}).train)


def test_a_base_may_lie_where_the_environment_says_and_leave_a_value_to_be_given(write, monkeypatch, tmp_path):
    monkeypatch.setenv("LAB", str(tmp_path / "lab"))
    write("lab/base.yaml", "seed: ???\nrun_dir: ???")
    file = write("mine.yaml", "extends: ${oc.env:LAB}/base.yaml\nseed: 3")
    assert config_of([file, OmegaConf.create({"robot": "???"})], "run_dir=r", "robot=humanoid").seed == 3
    with pytest.raises(InputError, match="add run_dir=VALUE"):
        config_of(file)


@pytest.mark.parametrize(
    ("word", "message"), [("task.rewards.uprigth=-1", "rewards.upright'?"), ("network.hidden=64,64", "[1, 2]")]
)
def test_print_config_refuses_what_training_would(capsys, word, message):
    assert main(["train", "--print-config", "amp.weight=0", word]) == 2 and message in capsys.readouterr().err


def test_a_runs_config_is_final_but_for_what_is_stated_on_top(tmp_path):
    run = gaitscope.train(TINY, run_dir=str(tmp_path / r"\${seed}"), network={"hidden": [9]})
    assert run.folder.name == "${seed}" and gaitscope.load_run(run.folder).config.run_dir == str(run.folder)
    for source in (run.config, run.folder / "config.yaml"):
        config = configure(read_settings(source, ["policy=simba", "amp.weight=0"]))[0]
        assert (config.network.kind, config.policy, config.run_dir) == ("simba", "simba", None)
        assert config.task == run.config.task


def test_policy_names_the_network_that_is_trained():
    assert config_of(None, "network.kind=simba").policy == "simba"
    assert config_of([{"policy": "simba"}, {"network": {"kind": "mlp"}}]).policy == "mlp"
    assert config_of(None, "policy=null").network.kind == "mlp"
    with pytest.raises(InputError, match="keep one"):  # a printed config, in which only one of the two was edited
        config_of({"policy": "simba", "network": {"kind": "mlp"}})


def test_print_config_trains_nothing_and_reads_back_as_the_same_run(write, tmp_path, capsys):
    assert main(["train", "rough", "--print-config", "run_dir=g${ppo.gamma}-${recipe}"]) == 0
    text = capsys.readouterr().out
    assert parse_yaml(text, "output")["run_dir"] == "g0.98-velocity" and not list(tmp_path.iterdir())
    assert to_yaml(configure(read_settings(write("printed.yaml", text)))[0]) == text


def test_the_page_of_settings_shows_what_a_default_run_stores(tmp_path):
    page = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    assert runpy.run_path(str(ROOT / "docs/make_config_page.py"))["page"]() == page, "run `make docs`"
    config = gaitscope.train(run_dir=tmp_path / "run", max_seconds=0, diagnostics={"enabled": False}).config
    for key, value in {"ppo.gamma": config.ppo.gamma, "task.fall_penalty": config.task.fall_penalty}.items():
        assert f"| `{key}` | `{value}` |" in page


def test_a_hydra_application_starts_a_run(run_python, tmp_path):
    pytest.importorskip("hydra")
    words = ["iterations=1", "+num_envs=8", "+evaluate=false", "+amp.warm_start=0", "+diagnostics.enabled=false"]
    result = run_python(ROOT / "examples/hydra_app.py", *words, "seed=4", "policy=simba", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert gaitscope.load_run(tmp_path / "runs/hydra/simba-4").config.network.kind == "simba"


def test_a_robots_measured_delay_replaces_the_parents_range(write):
    gaitscope.train(TINY, run_dir="parent")
    fitted = write("fitted.yaml", "model: quadruped\ndelay: 0.06")
    low, high = configure({"init_from": "parent", "robot": fitted})[0].task.randomization.delay
    assert low > 0.03 and (low + high) / 2 == pytest.approx(0.06)


@pytest.mark.parametrize("name", ["getup", "paper"])
def test_the_printed_config_of_another_task_reads_back(write, capsys, name):
    assert main(["train", name, "robot=quadruped", "--print-config"]) == 0
    text = capsys.readouterr().out
    assert to_yaml(configure(read_settings(write("printed.yaml", text)))[0]) == text


def test_the_clock_follows_the_new_clips_and_not_those_of_the_parent(write):
    robot = gaitscope.load_robot("quadruped")
    clip = generate_clips(robot, "trot", np.array([[0.5, 0, 0]]))[0]
    save_clip(clip, Path("brisk.npz"))
    save_clip(replace(clip, fps=clip.fps / 1.25), Path("slow.npz"))
    parent = gaitscope.train(TINY, amp={"clips": "brisk.npz"}, run_dir="parent").config
    config = configure({"init_from": "parent", "amp": {"clips": "slow.npz"}})[0]
    assert config.task.stride.period == pytest.approx(1.25 * parent.task.stride.period, rel=0.02)


def test_training_says_where_a_robots_values_come_from_and_what_is_in_doubt(write, capsys):
    file = write("dog.yaml", "model: quadruped\nnote: Measured in May.\nvelocity_limit: 1")
    configure({"robot": file, "amp": {"weight": 0}})
    assert "Measured in May.\nwarning: The velocity limit" in capsys.readouterr().err
