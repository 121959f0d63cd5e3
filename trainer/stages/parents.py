"""Reading the run that `init_from` or `distill_from` names."""

from ...core.errors import InputError
from ...tasks.engines.still import StillEngine
from ...tasks.environment import Env
from ..config import Config
from ..run import Run
from ..settings import with_values
from ..store.parent import Parent
from .carrying import columns_of
from .inheriting import parent_of

_SAME = {"task.action": lambda c: c.task.action, "task.physics.control_rate": lambda c: c.task.physics.control_rate}


def read_parent(config: Config) -> Parent | None:
    """That of a new run, whose modules have been run. One whose actions mean something else is refused."""
    if not (found := parent_of(config)):
        return None
    run = Run.open(found[0])
    for key, read in _SAME.items():
        if read(config) != read(run.config):
            raise InputError(f"'{key}' must be that of {run.folder}, {read(run.config)}; leave it out.")
    learner, setup = run.checkpoint(found[1])["learner"], run.setup()
    env = Env(setup, 1, setup.settings.physics, engine=StillEngine)  # pyright: ignore[reportArgumentType]
    return Parent(with_values(run.config, {"run_dir": str(run.folder)}), learner, run.layout, columns_of(env))
