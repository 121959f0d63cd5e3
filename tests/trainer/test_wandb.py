"""Weights & Biases, offline or as a stand-in that fails. Nothing here may reach for the network."""

import json
import os
import socket
import sys
from types import SimpleNamespace

import pytest

from gaitscope.cli.main import main
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.study.keys import BOOKKEEPING

WORDS = ("logger=wandb", "amp.weight=0", "diagnostics.enabled=false")


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.delenv("WANDB_PROJECT", raising=False)
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))


def offline_records(file):
    """Those of a .wandb file: after 7 bytes, chunks with a header of 7 in blocks of 32 KiB, as in LevelDB's log."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or the last chunk of one
            yield Record.FromString(pieces)
            pieces = b""
        at += (left := -at % 32768) * (left < 7)


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_config_scalars_and_pictures_arrive_and_a_resumed_run_keeps_its_id(tmp_path, train_tiny):
    wandb, run = pytest.importorskip("wandb"), tmp_path / "run"
    try:
        assert train_tiny(run, *WORDS[:2], "diagnostics.pictures_every=1", "seed=7") == 0
        jitter = read_scalars(run)["jitter/joint"][2]  # the closing measurement, which resuming drops
        assert main(["train", "--resume", str(run), "iterations=3", "diagnostics.enabled=false"]) == 0
        (run / "checkpoints" / "iteration_000003.pt").unlink()  # as if it had been killed before this one
        assert main(["train", "--resume", str(run)]) == 0
    finally:
        wandb.teardown()
    records = [record for file in sorted(run.glob("wandb/offline-*/*.wandb")) for record in offline_records(file)]
    starts = [record.run for record in records if record.HasField("run")]
    stored = json.loads((run / "run.json").read_text())["wandb"]
    assert {(start.run_id, start.project) for start in starts} == {(stored["id"], "gaitscope")}
    configs = [values(start.config.update) for start in starts]
    assert (configs[0]["seed"], configs[0]["iterations"], configs[-1]["iterations"]) == (7, 2, 3)
    rows = {row["_step"]: row for row in (values(r.history.item) for r in records if r.HasField("history"))}
    assert sum(record.HasField("history") for record in records) == len(rows)  # no step twice
    sent = b"".join(record.SerializeToString() for record in records)
    assert not [
        text for text in (socket.gethostname(), str(tmp_path), sys.prefix, os.getcwd()) if text.encode() in sent
    ]
    assert {file.suffix for file in run.glob("wandb/offline-*/files/**/*.*")} == {".png"}
    curves = read_scalars(run)
    assert "rank/global" in rows.pop(0)  # measured before any update
    assert {step: row["train/reward"] for step, row in rows.items()} == pytest.approx(curves["train/reward"])
    assert rows[2]["jitter/joint"] == pytest.approx(jitter)
    assert "image-file" in str(rows[2]) and list(run.glob("wandb/offline-*/files/media/**/*.png"))


@pytest.fixture
def service(monkeypatch):
    """A stand-in for the package, which notes its calls and fails in those that are named in `failing`."""
    service = SimpleNamespace(calls=[], failing=(), step=0)

    def method(name):
        def call(*_, **options):
            service.calls.append((name, options))
            if name in service.failing:
                raise TimeoutError("no answer\nat all")
            return service

        return call

    service.init, service.log, service.finish = map(method, ("init", "log", "finish"))
    monkeypatch.setitem(sys.modules, "wandb", service)
    return service


@pytest.mark.parametrize("failing", [["init"], ["log", "finish"], ["finish"]], ids=" ".join)
def test_training_outlasts_the_service(failing, service, tmp_path, train_tiny, capsys):
    service.failing = failing
    assert train_tiny(tmp_path, *WORDS) == 0
    assert capsys.readouterr().err.count("Weights & Biases failed (no answer)") == 1
    assert list(read_scalars(tmp_path)["train/reward"]) == [1, 2]


def test_a_resumed_run_sends_only_what_the_service_lacks(service, tmp_path, train_tiny, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "dogs")
    assert train_tiny(tmp_path, *WORDS) == 0
    monkeypatch.delenv("WANDB_PROJECT")
    service.step = 4  # as if it had been killed after iteration 3, with a checkpoint of 2
    assert main(["train", "--resume", str(tmp_path), "iterations=4"]) == 0
    first, second = (options for name, options in service.calls if name == "init")
    assert (second["id"], second["project"], second["resume"]) == (first["id"], "dogs", "allow")
    assert [options["step"] for name, options in service.calls if name == "log"] == [1, 2, 4]


def test_a_missing_package_is_refused_before_there_is_a_folder(tmp_path, train_tiny, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert train_tiny(tmp_path / "run", *WORDS) == 2
    assert "pip install wandb" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_the_logger_does_not_make_another_arm():
    assert "logger" in BOOKKEEPING
