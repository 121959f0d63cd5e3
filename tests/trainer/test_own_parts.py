"""A run keeps the terms, networks and tasks that it trained with, wherever they were defined."""

import linecache
import os
import sys
from types import ModuleType

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.core.errors import InputError
from gaitscope.trainer.preparing import prepare

TINY = {"iterations": 1, "num_envs": 8, "threads": 1, "evaluate": False, "diagnostics": {"enabled": False}}
TINY |= {"amp": {"weight": 0}, "network": {"mirror": False}}
TERM = "import gaitscope\n\n@gaitscope.observation\ndef level(s):\n    return 0 * s.qvel[:, :1] + {}\n"
OBSERVED = {"actor_obs": ["level", "joint_pos"], "randomization": {"noise": 0}}
NETWORKS = """
from torch import nn
import gaitscope

@gaitscope.network
class Remembering(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cell, self.head, self.state = nn.GRUCell(inputs, 8), nn.Linear(8, outputs), None

    def forward(self, x):
        self.state = self.cell(x, self.state).detach()
        return self.head(self.state)

@gaitscope.network
def narrow(inputs, outputs, hidden=6):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), nn.Linear(hidden, outputs))

@gaitscope.network
def dropping(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Dropout(0.1), nn.Linear(64, outputs))

@gaitscope.network
def batched(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Linear(8, outputs))

@gaitscope.network
def misshapen(inputs, outputs):
    return nn.Linear(inputs, outputs + 1)
"""
SCRIPT = """
import numpy as np
import gaitscope

HEIGHT, unrelated = np.float32(3), object()

def twice(value):
    return 2 * value

@gaitscope.observation
def level(s):
    unrelated = np.zeros((len(s.qvel), 1), np.float32)
    return unrelated + twice(HEIGHT)

gaitscope.train({}, task={}, run_dir="run")
"""


def level_of(run):
    env = run.make_env(num_envs=1)
    return float(env.get_observations()["actor"][0, env.env.observer.columns()["level"][0, 0]])


def test_each_run_keeps_its_module_even_if_that_is_rewritten_within_a_second(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    runs, file = [], tmp_path / "mine.py"
    for value in (1, 2):
        file.write_text(TERM.format(value))
        os.utime(file, (10**9, 10**9))
        runs.append(gaitscope.train(TINY, modules=[file], task=OBSERVED, run_dir=tmp_path / str(value)))
    assert [*map(level_of, runs)] == [1, 2]

    file.write_text(TERM.format(30))  # which nothing has run
    later = gaitscope.train(TINY, task=OBSERVED, run_dir=tmp_path / "later")  # the term is still registered
    assert [file.read_text() for file in (later.folder / "modules").glob("*.py")] != [] and level_of(later) == 2


def test_a_term_from_a_script_is_stored_with_the_run(run_python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.format(TINY, OBSERVED))
    result = run_python("script.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (tmp_path / "script.py").unlink()
    assert level_of(gaitscope.load_run(tmp_path / "run", trust=True)) == 6


@pytest.fixture
def cell(monkeypatch):
    """Runs text as IPython runs a cell: in a `__main__` without a file, with the source in `linecache` alone."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))

    def run(text):
        name = f"<cell-{hash(text)}>"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
        exec(compile(text, name, "exec"), vars(main))

    return run


def test_a_new_run_takes_a_notebooks_term_as_it_is_now(cell, tmp_path):
    def level_of_new_run(name):
        run = gaitscope.train(
            TINY, task={"actor_obs": ["tide"], "randomization": {"noise": 0}}, run_dir=tmp_path / name
        )
        return float(run.make_env(num_envs=1).get_observations()["actor"][0, 0])

    term = "@gaitscope.observation\nclass tide(gaitscope.Stateful):\n"
    term += "    def __call__(self, s):\n        return 0 * s.qvel[:, :1] + {}\n"
    cell("import gaitscope\nHEIGHT = 1\n" + term.format("HEIGHT"))
    assert level_of_new_run("first") == 1
    cell("HEIGHT = 2")
    assert level_of_new_run("second") == 2
    cell(term.format("HEIGHT + 1"))
    first = gaitscope.load_run(tmp_path / "first")  # its module is this process's own
    assert level_of_new_run("third") == 3 and first.make_env(num_envs=1).get_observations()["actor"][0, 0] == 1
    next((tmp_path / "first/modules").glob("*.py")).write_text("print('code of another')")
    with pytest.raises(InputError, match="--trust"):
        gaitscope.load_run(tmp_path / "first")


def test_a_helper_from_a_file_beside_the_script_is_stored_too(cell, tmp_path, monkeypatch):
    (tmp_path / "beside.py").write_text("GAIN = 3\n\ndef scaled(x):\n    return GAIN * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    cell("import gaitscope\nfrom beside import scaled\n@gaitscope.reward\ndef tall(s):\n    return scaled(s.height)")
    settings = TINY | {"task": {"rewards": {"tall": 1}}}
    with open(prepare(settings)[0].modules[0]) as stored:
        assert "GAIN = 3" in (text := stored.read()) and "beside" not in text
    cell("GAIN = 4\n@gaitscope.reward\ndef tall(s):\n    return GAIN * scaled(s.height)")
    with pytest.raises(InputError, match="'GAIN' means something else"):
        prepare(settings)


SETTINGS = """
from dataclasses import dataclass
from typing import Literal
import gaitscope

@dataclass
class Box:
    size: float = gaitscope.option(0.2, "", 0, 1)
    colour: Literal["red", "blue"] = "red"

@gaitscope.task
class Fetch(gaitscope.Task):
    class Settings(gaitscope.Task.Settings):
        box: Box = gaitscope.option(Box(size=0.3), "")
        target: tuple[float, float, float] = (1.0, 0.0, 0.5)
        route: list[list[float]] = gaitscope.option([], "")
        limit: {} = None
        physics = {{"control_rate": 100}}
"""


def test_a_task_may_nest_its_settings_and_change_a_sections_defaults(tmp_path):
    (file := tmp_path / "mine.py").write_text(SETTINGS.format("None | float"))
    stated = {"name": "fetch", "box": {"colour": "blue"}, "target": [3, 2, 1], "limit": "2", "route": [[1, 2]]}
    gaitscope.train(TINY, modules=[file], task=stated, run_dir=tmp_path / "run")
    task = gaitscope.load_run(tmp_path / "run", trust=True).config.task
    assert (task.box.size, task.box.colour, task.target, task.limit) == (0.3, "blue", (3, 2, 1), 2)
    assert task.physics.control_rate == 100 and task.route == [[1, 2]]
    for wrong, message in (({"box": {"size": 2}}, "between 0 and 1"), ({"target": [1, 2]}, "a list of 3")):
        with pytest.raises(InputError, match=message):
            prepare(TINY | {"modules": [file], "task": stated | wrong})


@pytest.mark.parametrize("hint", ["int | float", "list", "tuple[str, float]", "set[int]"])
def test_a_setting_of_a_type_that_cannot_be_read_is_refused_by_name(tmp_path, hint):
    (file := tmp_path / "mine.py").write_text(SETTINGS.format(hint))
    with pytest.raises(InputError, match="'limit' of Fetch cannot have the type"):
        prepare({"modules": [file]})


def test_a_term_that_cannot_be_stored_is_refused_before_training(tmp_path):
    offset = np.ones(1)

    @gaitscope.reward
    def enclosed(s):
        return s.height + offset

    with pytest.raises(InputError, match=r"the reward 'enclosed' is defined outside 'modules'.*function around it"):
        gaitscope.train(TINY, task={"rewards": {"enclosed": 1}}, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert gaitscope.make_env(TINY, task={"rewards": {"enclosed": 1}}).num_envs == 8  # which stores nothing


def test_renaming_a_tasks_setting_leaves_its_earlier_run_sound(tmp_path):
    task = "import gaitscope\n\n@gaitscope.task\nclass Idle(gaitscope.Task):\n"
    task += "    recipe = {{'ppo': {{'gamma': \"${{formula:'0.5 + legs / 10'}}\"}}}}\n"
    task += "    class Settings(gaitscope.Task.Settings):\n        {}: float = gaitscope.option(1.0, '')\n"
    for key in ("reach", "span"):
        (tmp_path / "mine.py").write_text(task.format(key))
        gaitscope.train(TINY, modules=[tmp_path / "mine.py"], task={"name": "idle", key: 2}, run_dir=tmp_path / key)
    config = gaitscope.load_run(tmp_path / "reach", trust=True).config
    assert (config.task.reach, config.ppo.gamma, config.ppo.noise, config.recipe) == (2, 0.9, 0.8, "basic")


@pytest.fixture
def networks(tmp_path):
    (file := tmp_path / "networks.py").write_text(NETWORKS)
    return TINY | {"modules": [str(file)]}


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({"kind": "remembering"}, "keeps a state"),
        ({"kind": "dropping"}, "dropout"),
        ({"kind": "batched"}, "BatchNorm"),
        ({"kind": "misshapen"}, "must map"),
        ({"kind": "narrow", "hidden": 7}, "network.options.NAME"),
    ],
)
def test_a_network_that_ppo_cannot_train_gets_one_message(networks, network, message):
    with pytest.raises(InputError, match=message):
        prepare(networks | {"network": network})


def test_a_users_network_keeps_its_own_default(networks, tmp_path):
    run = gaitscope.train(networks, network={"kind": "narrow"}, run_dir=tmp_path / "run")
    widths = [layer.out_features for layer in run.actor().modules() if isinstance(layer, torch.nn.Linear)]
    assert widths == [6, 12] and run.config.policy is None
