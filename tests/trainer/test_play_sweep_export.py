"""What is done with a finished run. One warm-started quadruped, which already walks, serves all of it."""

import ast
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.deploy import render, viewer
from gaitscope.deploy.metadata import describe_policy
from gaitscope.deploy.playback import Playback
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.environment import Env
from gaitscope.tasks.rollout import follow

pytest.importorskip("onnxruntime")
EXAMPLES = Path(__file__).parents[2] / "examples"
DEPLOY = runpy.run_path(str(EXAMPLES / "deploy_onnx.py"))
MENAGERIE = Path(os.environ.get("MENAGERIE_ROOT", "MENAGERIE_ROOT"))
URDFS = Path(sysconfig.get_path("purelib")) / "cmeel.prefix/share/example-robot-data/robots"
QUICK = ["iterations=1", "evaluate=false", "diagnostics.enabled=false", "threads=1"]


def train(folder, *words):
    assert main(["train", *QUICK, f"run_dir={folder}", *words]) == 0
    return Run.open(folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("walker") / "run")


@pytest.fixture(scope="module")
def exported(run):
    assert main(["export", str(run.folder)]) == 0
    return str(run.folder / "policy.onnx")


def with_task(config, **changes):
    return replace(config, task=replace(config.task, **changes))


def assert_follows(result):
    assert not result["fell"]
    np.testing.assert_allclose(result["velocity"], result["command"], atol=0.2)


def test_the_metadata_rebuilds_the_observations_and_torques(run, exported):
    commands = np.repeat([[[0.5, -0.2, 0.4]], [[0.02, 0, 0.02]], [[-0.4, 0, 0]]], 8, axis=0)
    env, policy, controller, seen = Env.for_testing(run.setup(), 1), run.policy(), DEPLOY["Controller"](exported), []

    def compare(obs):
        state, step = env.state, len(seen)
        vectors = {"gyro": state.qvel[0, 3:6], "gravity": state.gravity[0]}
        controller.act(commands[step, 0], vectors, state.qpos[0, 7:], state.qvel[0, 6:])
        np.testing.assert_allclose(controller.obs, obs[0], atol=1e-4)
        seen.append(controller.action)
        return policy(obs)

    actions = follow(compare, env, commands).action[:, 0]
    np.testing.assert_allclose(seen, actions, atol=1e-4)
    robot, q = run.robot, run.robot.pose + 0.1
    by_hand = robot.kp * (0.25 * controller.action - 0.1) - robot.kd * 2
    np.testing.assert_allclose(controller.torque(q, np.full(12, 2)), by_hand.clip(-robot.torque_limit, 45), rtol=1e-6)
    np.testing.assert_allclose(controller.torque(q - 9, np.zeros(12)), [23.7, 23.7, 45.43] * 4)


def test_the_example_walks_the_original_file_without_gaitscope(exported, tmp_path):
    nodes = list(ast.walk(ast.parse((EXAMPLES / "deploy_onnx.py").read_text())))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"mujoco", "numpy", "onnxruntime"}
    words = [EXAMPLES / "deploy_onnx.py", exported, BUILT_IN["quadruped"], "--command", "0.6", "0", "-0.5"]
    done = subprocess.run([sys.executable, *words, "--seconds=4"], capture_output=True, cwd=tmp_path, check=True)
    assert_follows(json.loads(done.stdout))


def unnamed_and_y_up(folder):
    """The built-in quadruped with no names, no free joint, a base whose y is up, and a prop before it."""
    text = BUILT_IN["quadruped"].read_text().replace("0 0 0.319 1 0 0 0", "0")
    text = text.replace("<worldbody>", '<worldbody><body pos="0 9 1"><joint/><geom size="0.1"/></body>')
    text = text.replace("<freejoint/>", '<frame quat="1 -1 0 0">')
    text = text.replace("    </body>\n  </worldbody>", "</frame></body></worldbody>")
    (folder / "odd.xml").write_text(re.sub(r'<(body|joint|geom) name="\w+"', r"<\1", text))
    return folder / "odd.xml"


@pytest.mark.parametrize(
    "file",
    [
        MENAGERIE / "unitree_go1/go1.xml",
        MENAGERIE / "unitree_go2/scene.xml",
        URDFS / "a1_description/urdf/a1.urdf",
        None,
    ],
    ids=["position_actuators", "motors_and_floor", "urdf", "unnamed_and_y_up"],
)
def test_the_example_walks_other_files(file, tmp_path):
    if not (file := file or unnamed_and_y_up(tmp_path)).is_file():
        pytest.skip(f"{file} is missing")
    folder = train(tmp_path / "run", f"robot={file}").folder
    assert main(["export", str(folder), "--output", str(tmp_path / "out" / "p.onnx")]) == 0
    shutil.rmtree(folder)
    controller = DEPLOY["Controller"](str(tmp_path / "out" / "p.onnx"))
    assert_follows(DEPLOY["walk"](controller, str(file), np.array([0.5, 0, 0.4]), 4))


@pytest.mark.parametrize(
    ("changes", "message"), [({"action": "impedance"}, "task.action"), ({"actor_obs": ["physics"]}, "only a simulator")]
)
def test_what_a_deployer_cannot_know_is_refused(run, changes, message):
    other = Run(run.folder, with_task(run.config, **changes))
    with pytest.raises(InputError, match=message):
        describe_policy(Env.for_testing(other.setup(), 1), 1)


def test_sweeps_find_where_the_policy_fails(run, monkeypatch, capsys, tmp_path):
    sweeps = ["friction=0.01,1", "payload=0,4", "latency=0,0.2", "pushes=0,6"]
    files = ["--plot", str(tmp_path / "sweep.png"), "--footfall", str(tmp_path / "feet.png")]
    capsys.readouterr()
    assert main(["eval", str(run.folder), "--json", "--robots=2", "--sweep", *sweeps, *files]) == 0
    result = json.loads(capsys.readouterr().out)
    rows = {name: sweep["rows"] for name, sweep in result["sweeps"].items()}
    passes = {name: [row["passes"] for row in pair] for name, pair in rows.items()}
    assert passes == {"friction": [False, True]} | {name: [True, False] for name in ("payload", "latency", "pushes")}
    assert rows["pushes"][1]["fall_rate"] == 1 and rows["pushes"][1]["velocity_rmse"] is None
    assert rows["payload"][0]["velocity_rmse"] == pytest.approx(rows["latency"][0]["velocity_rmse"])  # both nominal
    for name, colour in (("sweep.png", (213, 94, 0)), ("feet.png", (0, 114, 178))):
        assert (np.asarray(Image.open(tmp_path / name).convert("RGB")) == colour).all(axis=-1).sum() > 100


def test_keys_steer_the_robot(run):
    playback, rng = Playback(run.policy(), run.setup()), np.random.default_rng(0)
    for key in [265] * 30 + [264] * 5 + [263, 262, 44, 46, 65]:
        viewer.press(playback, key, rng)
    np.testing.assert_allclose(playback.command, [0.6, 0, 0], atol=1e-6)  # Up stopped at the end of training's range
    for _ in range(100):
        playback.step()
    assert 0.8 < playback.qpos[0] < 1.4 and playback.falls == 0
    for key in (32, 259):
        viewer.press(playback, key, rng)
    assert not playback.command.any() and playback.qpos[0] == 0


def test_play_stands_on_the_runs_terrain_and_restarts_after_a_fall(run):
    config = with_task(run.config, terrain=replace(run.config.task.terrain, kinds=["rough", "stairs"], levels=2))
    playback = Playback(
        lambda obs: np.zeros((1, 12), np.float32), Run(run.folder, config).setup(), level=1, kind="stairs"
    )
    assert playback.model.nhfield == 1 and playback.qpos[2] == pytest.approx(7 * 0.1 + run.robot.height, abs=1e-3)
    playback.env.push(np.arange(1), np.array([[0, 5.0]]))
    for _ in range(100):
        playback.step()
    assert playback.falls == 1 and playback.qpos[2] > 0.9


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_a_video_needs_no_display(run, suffix, tmp_path, monkeypatch):
    imageio = pytest.importorskip("imageio.v2")
    try:
        render.find_backend()
    except InputError as error:
        pytest.skip(str(error))
    file = tmp_path / f"my film.{suffix}"
    assert main(["play", str(run.folder), "--video", str(file), "--seconds=0.2", "--size=120x80"]) == 0
    frames = np.array([frame[..., :3] for frame in imageio.mimread(file)], int)
    assert frames.shape == (5, 80, 120, 3) and np.abs(frames[0] - frames[-1]).max() > 50


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "--sweep", "frction"], "did you mean 'friction'"),
        (["eval", "--sweep", "latency=20"], "from 0 to 0.2"),
        (["eval", "--plot", "a.png"], "add --sweep"),
        (["eval", "--footfall", "a.txt"], "must end in .png"),
        (["export", "--output", "config.yaml"], "must end in .onnx"),
        (["play", "--video", "a.avi"], "must end in .mp4"),
        (["play", "--video", "a.mp4", "--seconds", "nan"], "--seconds"),
        (["play", "--level", "1"], "flat floor"),
        (["play"], "use --video"),
    ],
)
def test_mistakes(run, words, message, capsys, monkeypatch):
    monkeypatch.setattr(viewer, "has_display", lambda: False)
    assert main([words[0], str(run.folder), *words[1:]]) == 2
    assert message in capsys.readouterr().err
