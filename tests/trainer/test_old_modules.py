"""A run's copy of a user's module still runs, although it imports by the first release's paths."""

import sys

import gaitscope
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.trainer.networks import NETWORKS
from gaitscope.trainer.settings import import_modules, module_name, stored_modules

SOURCE = """
import gaitscope.policies
from gaitscope.policies import MLP, network
from gaitscope.tasks import rewards, robots as models
from gaitscope.tasks.config import PhysicsConfig, TaskConfig
from gaitscope.tasks.env import VelocityEnv
from gaitscope.tasks.observations import observation

@network
def by_name(inputs, outputs):
    return MLP(inputs, outputs)

@gaitscope.policies.network
def by_path(inputs, outputs):
    return MLP(inputs, outputs)
"""


def test_moved_modules_and_names_are_found_and_the_copy_stays_as_it_is(tmp_path):
    (file := tmp_path / "modules" / "old.py").parent.mkdir()
    file.write_text(SOURCE)
    import_modules(entries := stored_modules(tmp_path, ["old.py"]))
    old = sys.modules[name := module_name(entries[0])]
    assert (old.rewards.reward, old.observation) == (gaitscope.reward, gaitscope.observation)
    assert (old.models.load_robot, old.PhysicsConfig) == (gaitscope.load_robot, PhysicsConfig)
    assert [NETWORKS.own(kind, [name]) for kind in ("by_name", "by_path")] == [old.by_name, old.by_path]
    assert file.read_text() == SOURCE
