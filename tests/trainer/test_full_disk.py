"""A write that fails names its file, leaves the old one, and leaves nothing else. A limit on size fills the disk."""

import errno
import os
import shutil
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from gaitscope.cli.main import main
from gaitscope.deploy.render import write_picture, write_video
from gaitscope.trainer.run import Run

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def run(tmp_path_factory, train_tiny):
    folder = tmp_path_factory.mktemp("run")
    assert train_tiny(folder, "amp.weight=0", "diagnostics.enabled=false") == 0
    return folder


@pytest.mark.parametrize("name", ["v.mp4", "v.gif", "v.png", "v.jpg"])
def test_a_film_or_picture_keeps_the_old_one(name, tmp_path):
    if name.endswith("mp4"):
        pytest.importorskip("imageio_ffmpeg")
    frames, file = np.random.default_rng(0).integers(0, 256, (8, 63, 80, 3), np.uint8), tmp_path / name
    write = write_picture if name.endswith("g") else lambda frames, file: write_video(frames, file, 25)
    write(frames, file)
    before = contents(tmp_path)
    for room in (0, len(before[file]) // 2, len(before[file]) - 1):
        with room_for(room), pytest.raises(OSError) as caught:
            write(frames, file)
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(file))
        assert contents(tmp_path) == before


def test_a_report_keeps_the_old_one(run, tmp_path, capsys):
    command = ["report", str(run), "--output", str(tmp_path / "r.html")]
    assert main(command) == 0
    before = contents(tmp_path)
    with room_for(len(before[tmp_path / "r.html"]) // 2):
        assert main([*command, "--title", "another"]) == 1
    assert f"cannot write {tmp_path / 'r.html'}: {os.strerror(errno.EFBIG)}" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_new_run_leaves_no_inputs_and_can_start_again(train_tiny, tmp_path, monkeypatch, capsys):
    copy, words = Run.copy_into, ("amp.weight=0", "diagnostics.enabled=false", "iterations=1")

    def filling(*arguments):
        with room_for(2000):
            return copy(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "copy_into", filling)
        assert train_tiny(tmp_path, *words) == 1
    assert f"cannot write {tmp_path}{os.sep}" in capsys.readouterr().err
    assert not any(contents(tmp_path).values())
    assert train_tiny(tmp_path, *words) == 0


def test_a_robot_that_cannot_be_staged_is_no_traceback(train_tiny, tmp_path, capsys):
    with room_for(500):
        assert train_tiny(tmp_path / "run") == 1
    assert "model.mjz" in capsys.readouterr().err and not contents(tmp_path)


def test_output_that_is_sent_to_a_file_fails_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("gaitscope.cli.report.run", lambda _: print("more than ten bytes"))
    with suppress(OSError), open(tmp_path / "info.txt", "w") as file, monkeypatch.context() as patch, room_for(10):
        patch.setattr(sys, "stdout", file)
        status = main(["report", "."])
    assert status == 1 and "cannot write standard output" in capsys.readouterr().err


def test_resuming_clears_its_own_leftovers_and_not_a_film_in_the_making(run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    own = [run / ".partial-nonfinite_000007.pt", run / "checkpoints" / ".partial-iteration_000009.pt"]
    others = [run / ".partial-v.mp4", run / ".partial-policy.onnx"]
    for file in (*own, *others):
        file.write_text("half")
    assert main(["train", "--resume", str(run)]) == 0
    assert sorted(run.rglob(".partial-*")) == sorted(others)
