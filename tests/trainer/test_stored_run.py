"""Every later version must open the runs in stored_runs/. Once released, they are never made again.

For a new run format, add one: `python tests/trainer/test_stored_run.py`.
"""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
import torch

from gaitscope.cli.main import main
from gaitscope.trainer.store.events import read_scalars
from gaitscope.trainer.store.folder import FORMAT_VERSION
from gaitscope.trainer.store.run import Run

STORED = Path(__file__).parent / "stored_runs"
SETTINGS = [
    *("iterations=2", "num_envs=2", "threads=1", "evaluate=false", "network.hidden=[8]", "ppo.steps=8"),
    *("ppo.precision=float32", "amp.hidden=[8]", "amp.replay=16", "amp.batch=8", "amp.generated=2"),
    *("amp.warm_start=1", "diagnostics.pictures_every=0"),
]


def actions(run):
    """The policy's answer to its robot standing under a command. It depends on the observations' layout too."""
    fleet = run.fleet()
    fleet.command[:] = [0.5, 0.1, -0.2]
    with torch.no_grad():
        return run.actor().mean(torch.from_numpy(fleet.observe()))[0].tolist()


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(STORED / f"version_{request.param}", tmp_path / "run")


def test_it_acts_as_it_did_and_evaluates(folder, capsys):
    assert actions(Run.open(folder)) == pytest.approx(json.loads((folder / "actions.json").read_text()), abs=1e-4)
    assert main(["eval", str(folder), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["iteration"] == 2


def test_it_resumes(folder):
    before = read_scalars(folder)["train/reward"]
    assert main(["train", "--resume", str(folder), "iterations=3"]) == 0
    after = read_scalars(folder)["train/reward"]
    assert list(after) == [1, 2, 3] and before.items() <= after.items()


def test_it_exports(folder):
    assert main(["export", str(folder)]) == 0
    assert list(folder.rglob("*.onnx"))


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    with contextlib.chdir(STORED):  # so that the run holds no path of this machine
        assert main(["train", *SETTINGS, f"run_dir=version_{FORMAT_VERSION}"]) == 0
    made = Run.open(STORED / f"version_{FORMAT_VERSION}")
    made.checkpoints()[0].unlink()
    (made.folder / ".lock").unlink(missing_ok=True)
    (made.folder / "actions.json").write_text(json.dumps(actions(made)))
    facts = json.loads((made.folder / "run.json").read_text())
    facts["machine"]["platform"] = facts["machine"]["platform"].split("-")[0]
    (made.folder / "run.json").write_text(json.dumps(facts, indent=2))
