import ctypes.util
import json
from pathlib import Path

import pytest

from gaitscope.cli.main import COMMANDS, main
from gaitscope.trainer import memory
from gaitscope.trainer.store.events import read_scalars

WITHOUT_HEAVY_IMPORTS = """
import json, sys
from gaitscope.cli.main import main
for words, expected in json.loads(sys.argv[1]):
    try:
        status = main(words)
    except SystemExit as stop:
        status = stop.code
    assert status == expected, words
    assert not {"torch", "mujoco", "numpy"} & sys.modules.keys(), words
"""


def test_help_and_cheap_refusals_import_nothing_heavy(run_python, tmp_path):
    (tmp_path / "notes.txt").touch()
    helps = [["--help"], ["--version"], *([name, "--help"] for name in COMMANDS)]
    mistakes = [["sed=1"], ["no.yaml"], ["policy=x"], ["amp.batch=0"], ["run_dir=."], ["--resume", "x"]]
    cases = [(words, 0) for words in helps] + [(["train", *words], 2) for words in mistakes]
    result = run_python("-c", WITHOUT_HEAVY_IMPORTS, json.dumps(cases), cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "did you mean 'train'"),
        (["train", "--seed", "1"], "key=value"),
        (["train", "num_env=4"], "did you mean 'num_envs'"),
        (["train", "missing.yaml"], "missing.yaml does not exist"),
        (["train", "--resume", ""], "empty"),
        (["train", "--resume", "."], "not a gaitscope run"),
        (["train", "robot=quadraped"], "did you mean 'quadruped'"),
        (["train", "robot=" + "x" * 300 + ".xml"], "does not exist"),
        (["train", "amp.clips=missing.npz"], "missing.npz does not exist"),
        (["train", "amp.clips=."], "finds no clip"),
        (["train", "network.options.hidden=7"], "has no effect"),
        (["train", "task.physics={control_rate: 500, substeps: 100}", "task.randomization.delay=[0,0.1]"], "1000"),
        (["train", "modules=missing.py"], "missing.py does not exist"),
        (["train", "task.rewards.uprihgt=1", "num_envs=4"], "did you mean 'task.rewards.upright'"),
        (["train", "network.blocks=7", "num_envs=4"], "'network.blocks' has no effect"),
        (["train", "device=cuda:99"], "needs a GPU"),
        (["train", "num_envs=200_000"], "lower num_envs"),
        (["train", "network.hidden=[8192,8192,8192,8192,8192]"], "lower the network's size"),
        (["train", "amp.generated=10000", "task.physics.control_rate=500", "task.stride.period=10"], "amp.generated"),
        (["train", "wibble=1"], "unknown key 'wibble'. Valid: those in docs/config.md."),
        (["train", "a\x1b[2J\nb.yaml"], r"a\x1b[2J\nb.yaml does not exist"),
        (["eval"], "RUN"),
    ],
    ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "",
)
@pytest.mark.usefixtures("walking_run")  # which has compiled the engine, and said so
def test_a_mistake_gets_status_2_and_one_line_and_leaves_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(memory, "_machine_limit", lambda: 8 * 2**30)
    assert main(words) == 2
    output = capsys.readouterr()
    assert message in output.err and output.err.count("\n") == 1 and not output.out
    assert not list(tmp_path.iterdir())


def test_the_whole_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my config.yaml").write_text("num_envs: 32\niterations: 9\namp: {warm_start: 1}\n")
    assert main(["train", "my config.yaml", "--trust", "iterations=3", "threads=1"]) == 0
    (folder,) = Path("runs").iterdir()
    assert f"The run is in {folder}" in capsys.readouterr().out
    curves, summary = read_scalars(folder), json.loads((folder / "summary.json").read_text())
    assert list(curves["train/reward"]) == list(curves["amp/style_reward"]) == [1, 2, 3]
    assert all(3 in curves[tag] for tag in ("rank/swing", "rank/stance", "rank/gap", "rank/global", "jitter/joint"))
    assert (summary["status"], summary["iteration"]) == ("finished", 3)

    assert main(["eval", str(folder), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    for key in ("walks", "velocity_rmse", "yaw_rate_rmse", "fall_rate", "jitter", "duty_factor"):
        assert result[key] == summary["evaluation"][key]


def test_a_home_folder_is_expanded(tmp_path, monkeypatch, train_tiny):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert train_tiny("~/läufe/run 1", "iterations=1") == 0
    assert main(["train", "--resume", "~/läufe/run 1", "iterations=2"]) == 0
    assert list(read_scalars(tmp_path / "läufe" / "run 1")["train/reward"]) == [1, 2]


def test_software_opengl_does_not_crash_a_torch_that_has_triton(run_python, monkeypatch):
    pytest.importorskip("triton", reason="triton is not installed")
    if not ctypes.util.find_library("OSMesa"):
        pytest.skip("OSMesa is not installed")
    monkeypatch.setenv("MUJOCO_GL", "osmesa")
    assert run_python("-c", "import gaitscope.robots, triton").returncode == 0


def test_a_rate_too_low_for_jitter_gets_the_reason(tmp_path, train_tiny, capsys):
    words = ("task.physics.control_rate=20", "amp.weight=0", "diagnostics.every=1", "evaluate=true")
    assert train_tiny(tmp_path / "a\x1b[2Jb", *words) == 0
    output = capsys.readouterr().out
    assert output.count("needs task.physics.control_rate above 20") == 2  # in training, and in the test
    assert "jitter nan" not in output and "\x1b" not in output and r"a\x1b[2Jb" in output
