import json
import shutil

import numpy as np
import pytest
from PIL import Image

from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.deploy import render
from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(capfd):
    def run(*words):
        assert main(["robot", "check", *words, "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return run


def test_it_shows_stands_and_draws(check):
    try:
        render.find_backend()
    except InputError as error:
        pytest.skip(str(error))
    found = check("quadruped")
    assert (found["base"], found["gaits"], found["stand"]["stands"]) == ("trunk", ["trot", "pace", "walk"], True)
    assert found["joints"][0]["mirror"] == ["FR_hip_joint", -1] and found["joints"][2]["torque_limit"] == 45.43
    red, _, blue = np.asarray(Image.open(found["picture"]), int).reshape(-1, 3).T
    assert (red > blue + 80).sum() > 200  # the orange head


def test_without_gl_it_says_why_there_is_no_picture(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    assert main(["robot", "check", "humanoid"]) == 0
    text = capsys.readouterr().out
    assert "No picture: MUJOCO_GL=disable" in text and "Its legs carry it" in text and "Balance was not tested" in text
    assert [file.name for file in tmp_path.iterdir()] == ["humanoid.yaml"]


def test_it_shows_motors_and_sensors(check, capfd, tmp_path):
    motors = "velocity_limit: 30\ndamping: 2\nimu_tilt: [0.01, 0]\ntorque_curve: {FL_calf_joint: [[-2, 0.5], [-1, 1]]}"
    (tmp_path / "dog.yaml").write_text(f"model: quadruped\n{motors}\n")
    found = check("dog.yaml", "--no-picture")
    assert [found["joints"][2][key] for key in ("velocity_limit", "stall_torque", "damping")] == [30, 2 * 45.43, 2]
    assert found["imu_tilt"] == [0.01, 0] and found["free_axes"] == ["forward", "sideways", "yaw"]
    assert main(["robot", "check", "dog.yaml", "--no-picture"]) == 0
    text = capfd.readouterr().out
    assert "-2:50% -1:100%  FL_calf_joint" in text and "outweighs kd" in text


def test_escape_codes_and_line_breaks_in_names_are_shown_as_text(capfd, tmp_path):
    xml = BUILT_IN["quadruped"].read_text().replace("FL_", "FL&#27;[2J&#10;").replace('damping="0.1"', 'damping="2"')
    (tmp_path / "dog.xml").write_text(xml)
    (tmp_path / "dog.yaml").write_text('model: dog.xml\nname: "a\\e[31m\\rb"\n')
    assert main(["robot", "check", "dog.yaml", "--no-picture", "--output", "out.yaml"]) == 0
    assert load_robot("out.yaml").joint_names[0] == "FL\x1b[2J\nhip_joint"
    (tmp_path / "dog.yaml").write_text("model: dog.xml\nkp: {FL_hip_joint: 1}\n")
    assert main(["robot", "check", "dog.yaml"]) == 2
    out, error = capfd.readouterr()
    assert out.startswith(r"a\x1b[31m\rb: a quadruped") and r"FL\x1b[2J\nhip_joint" in out and r"FL\x1b[2J\n" in error
    assert (out + error).replace("\n", "").isprintable() and error.count("\n") == 1


def test_an_edited_yaml_acts_and_is_kept(check, tmp_path):
    file = tmp_path / check("quadruped", "--no-picture")["yaml"]
    original = file.read_text()
    assert check("quadruped", "--no-picture")["yaml_written"]
    file.write_text(edited := original.replace("45.43", "0.5") + "# weak knees\n")
    assert not check("quadruped", "--no-picture")["yaml_written"]
    stand = check(file.name, "--no-picture")["stand"]
    assert not stand["stands"] and "sank" in stand["failures"][0] and stand["torque_share"] == 1
    assert file.read_text() == edited
    check("quadruped", "--no-picture", "--force")
    assert file.read_text() == original


@pytest.mark.parametrize(("model", "output"), [("my models/1e3.xml", "out/a.yaml"), ("dog", "dog.yaml")])
def test_the_yaml_finds_its_model_from_its_own_folder(model, output, check, tmp_path, monkeypatch):
    (tmp_path / "project" / model).parent.mkdir(parents=True)
    shutil.copy(BUILT_IN["quadruped"], tmp_path / "project" / model)
    check(f"project/{model}", "--output", f"project/{output}", "--no-picture")
    check(f"project/{output}", "--output", "project/copy/b.yaml", "--no-picture")
    (tmp_path / "project").rename(tmp_path / "moved")
    for file in (output, "copy/b.yaml"):
        assert load_robot(f"moved/{file}").mass == pytest.approx(15.205)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["chek", "quadruped"], "did you mean 'check'"),
        (["check", "quadrupet"], "did you mean 'quadruped'"),
        (["check", "lost.urdf"], "does not exist"),
        (["check", "quadruped", "--output", "dog.xml"], "must end in .yaml"),
        (["check", "quadruped", "--picture", "."], "is a folder"),
    ],
)
def test_mistakes(words, message, capsys, tmp_path):
    assert main(["robot", *words]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
