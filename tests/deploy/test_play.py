"""Watching and filming a run."""

from dataclasses import replace

import numpy as np
import pytest

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.deploy import render, viewer
from gaitscope.deploy.playback import Playback


def test_keys_steer_the_robot(walking_run):
    playback, rng = Playback(walking_run.policy(), walking_run.setup()), np.random.default_rng(0)
    for key in [265] * 30 + [264] * 5 + [263, 262, 44, 46, 65]:
        viewer.press(playback, key, rng)
    np.testing.assert_allclose(playback.command, [0.6, 0, 0], atol=1e-6)  # Up stopped at the end of training's range
    for _ in range(100):
        playback.step()
    assert 0.8 < playback.qpos[0] < 1.4 and playback.falls == 0
    for key in (32, 259):
        viewer.press(playback, key, rng)
    assert not playback.command.any() and playback.qpos[0] == 0


@pytest.mark.parametrize(("standing", "released"), [(0.2, 0), (0.0, 0.3)])
def test_the_robot_gets_only_commands_that_it_trained_on(walking_run, standing, released):
    setup = walking_run.setup()
    commands = replace(setup.settings.commands, forward=(0.3, 0.9), sideways=(0, 0), standing=standing)
    playback = Playback(walking_run.policy(), replace(setup, settings=replace(setup.settings, commands=commands)))
    for asked, given in [([0, 0, 0], [released, 0, 0]), ([0.1, 0, 0], [0.3, 0, 0]), ([2, 1, -0.5], [0.9, 0, -0.5])]:
        playback.command[:] = asked
        playback.step()
        np.testing.assert_allclose(playback.env.task.command[0], given, atol=1e-6)
    assert not playback.insist([0.5, 0, 0]) and playback.insist([2, 0, 0]) and playback.trained_command()[0] == 2


def test_a_film_has_its_first_push_to_the_left_after_a_second(walking_run):
    playback = Playback(lambda obs: np.zeros((1, 12), np.float32), walking_run.setup())
    speed = np.diff([qpos[1] for qpos in playback.record(1.1, 50, [0, 0, 0], push=1.0)]) * 50
    assert np.abs(speed[:50]).max() < 0.01 and 0.7 < speed[50] <= 1


def test_play_stands_on_the_runs_terrain_and_restarts_after_a_fall(walking_run):
    task = walking_run.config.task
    config = replace(
        walking_run.config, task=replace(task, terrain=replace(task.terrain, kinds=["rough", "stairs"], levels=2))
    )
    playback = Playback(
        lambda obs: np.zeros((1, 12), np.float32), Run(walking_run.folder, config).setup(), level=1, kind="stairs"
    )
    assert playback.model.nhfield == 1 and playback.qpos[2] == pytest.approx(
        7 * 0.1 + walking_run.robot.height, abs=1e-3
    )
    playback.env.push(np.arange(1), np.array([[0, 5.0]]))
    for _ in range(100):
        playback.step()
    assert playback.falls == 1 and playback.qpos[2] > 0.9


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_a_video_needs_no_display(walking_run, suffix, tmp_path, monkeypatch):
    imageio = pytest.importorskip("imageio.v2")
    try:
        render.find_backend()
    except InputError as error:
        pytest.skip(str(error))
    file = tmp_path / f"my film.{suffix}"
    assert main(["play", str(walking_run.folder), "--video", str(file), "--seconds=0.2", "--size=120x80"]) == 0
    frames = np.array([frame[..., :3] for frame in imageio.mimread(file)], int)
    assert frames.shape == (5, 80, 120, 3) and np.abs(frames[0] - frames[-1]).max() > 50


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["play", "--video", "a.avi"], "must end in .mp4"),
        (["play", "--video", "a.mp4", "--seconds", "nan"], "--seconds"),
        (["play", "--push", "1"], "add --video"),
        (["play", "--level", "1"], "flat floor"),
        (["play"], "use --video"),
    ],
)
def test_mistakes(walking_run, words, message, capsys, monkeypatch):
    monkeypatch.setattr(viewer, "has_display", lambda: False)
    assert main([words[0], str(walking_run.folder), *words[1:]]) == 2
    assert message in capsys.readouterr().err
