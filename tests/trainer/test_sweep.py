"""`eval --sweep` and its pictures."""

import json

import numpy as np
import pytest
from PIL import Image

from gaitscope.cli.main import main


@pytest.fixture
def run(walking_run):
    return walking_run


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


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "--sweep", "frction"], "did you mean 'friction'"),
        (["eval", "--sweep", "latency=20"], "from 0 to 0.2"),
        (["eval", "--plot", "a.png"], "add --sweep"),
        (["eval", "--footfall", "a.txt"], "must end in .png"),
    ],
)
def test_mistakes(run, words, message, capsys):
    assert main([words[0], str(run.folder), *words[1:]]) == 2
    assert message in capsys.readouterr().err
