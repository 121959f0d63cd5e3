import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.core.keys import all_keys
from gaitscope.motion.options import STRIDE_RANGES
from gaitscope.tasks.velocity.config import StrideConfig


@pytest.fixture
def glide(tmp_path, monkeypatch):
    """The built-in quadruped's standing pose, gliding at 0.5 m/s for 1 s at 20 Hz, in the current folder."""
    monkeypatch.chdir(tmp_path)
    time = np.arange(21)[:, None] / 20
    content = {
        "fps": 20,
        "root_pos": time * [0.3, 0.4, 0] + [0, 0, 0.35],
        "root_rot": np.tile([0, 0, 0, 1.0], (21, 1)),
        "dof_pos": np.tile([0, 0.8, -1.6], (21, 4)),
    }
    (tmp_path / "my glide.pkl").write_bytes(pickle.dumps(content))
    return "my glide.pkl"


def info(capsys, *words):
    capsys.readouterr()
    assert main(["motion", "info", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_info_reports_the_files_own_figures(glide, capsys):
    found = info(capsys, glide, "robot=quadruped")
    expected = {"format": "gmr", "frames": 21, "fps": 20, "duration": 1, "mean_speed": 0.5, "mean_root_height": 0.35}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["robot_mean_root_height"] == pytest.approx(2 * 0.213 * np.cos(0.8) + 0.022, abs=1e-4)
    assert found["stride_period"] is None
    assert info(capsys, "fps=40", glide)["mean_speed"] == pytest.approx(1)
    assert main(["motion", "info", glide]) == 0
    assert "xyzw" in capsys.readouterr().out


def test_convert_resamples_and_never_replaces_its_input(glide, capsys):
    assert main(["motion", "convert", glide, "rate=50", "out/a.npz", "--no-preview"]) == 0
    found = info(capsys, "out/a.npz")
    assert [found[key] for key in ("format", "frames", "mean_speed")] == ["gaitscope", 51, pytest.approx(0.5)]
    assert main(["motion", "convert", "out/a.npz", "--output", "out/a.npz"]) == 2
    assert [main(["motion", "convert", glide, "--no-preview"]) for _ in range(2)] == [0, 2]


def test_generate_writes_the_gait_and_a_preview(glide, capsys):
    assert main(["motion", "generate", "a.npz", "robot=humanoid", "forward=0.3", "seconds=3"]) == 0
    found = info(capsys, "a.npz", "robot=humanoid")
    assert found["frames"] == 151 and found["duty_factor"] == pytest.approx(0.6, abs=0.06)
    assert np.load("a.npz")["qpos"][-1, 0] == pytest.approx(0.9)
    assert np.array(Image.open("a.png")).std() > 10


def test_a_preview_without_a_renderer_holds_the_chart(glide, capsys, monkeypatch):
    def refuse(*_, **__):
        raise InputError("no OpenGL here.")

    monkeypatch.setattr("gaitscope.deploy.preview.render_frames", refuse)
    assert "no OpenGL here" in info(capsys, glide, "--preview", "a.png")["notes"][-1]
    assert Image.open("a.png").width > 500


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["inof"], "'info'"),
        (["info", "absent.csv"], "does not exist"),
        (["info", "my glide.pkl", "fsp=30"], "'fps'"),
        (["info", "my glide.pkl", "fps=0"], "'fps' must be"),
        (["info", "my glide.pkl", "legs=[FL,FL]"], "'legs' must"),
        (["info", "my glide.pkl", "robot=humanoid"], "12 unnamed joints"),
        (["info", "my glide.pkl", "humanoid"], "key=value"),
        (["convert", "my glide.pkl", "a.csv"], ".npz"),
        (["generate", "gait=trott"], "'trot'"),
    ],
)
def test_a_mistake_gets_status_2_and_one_message(glide, capsys, words, message):
    assert main(["motion", *words]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and message in printed.err and printed.err.count("\n") == 1


def test_options_and_help_load_neither_torch_nor_mujoco():
    code = (
        "import sys, atexit; from gaitscope.cli.main import main;"
        "atexit.register(lambda: print({'torch', 'mujoco'} & set(sys.modules)));"
        "main(['motion', 'convert', '--help'])"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "joint_order" in printed and printed.endswith("set()\n")


def test_a_clip_is_chosen_by_a_name_taken_as_typed(glide, capsys):
    with open(glide, "rb") as stream:
        content = pickle.load(stream)
    with open("all.pkl", "wb") as stream:
        pickle.dump({"1.10": content, "1.1": content | {"fps": 40}}, stream)
    assert main(["motion", "info", "all.pkl"]) == 2
    assert "'1.10', '1.1'" in capsys.readouterr().err
    assert [info(capsys, "all.pkl", f"clip={name}")["fps"] for name in ("1.10", "1.1")] == [20, 40]


def test_training_refuses_a_stride_that_it_could_not_store(tmp_path, train_tiny, capsys):
    frames = Path(__file__).parents[1] / "motion" / "clips" / "frames.csv"
    for words in ([], ["amp.read.fps=1"]):
        assert train_tiny(tmp_path / "run", f"amp.clips={frames}", *words) == 2
        assert "amp.read.fps=RATE" in capsys.readouterr().err
        assert not (tmp_path / "run" / "config.yaml").exists()


def test_the_fitted_strides_limits_are_the_settings_own():
    keys = all_keys(StrideConfig)
    assert {key: (keys[key].low, keys[key].high) for key in STRIDE_RANGES} == STRIDE_RANGES
