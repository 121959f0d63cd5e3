"""Reading the run that `init_from` or `distill_from` names."""

from ...core.errors import InputError
from ...tasks.engines.still import StillEngine
from ...tasks.environment import Env
from ..config import Config
from ..run import Run
from ..settings import with_values
from ..store.parent import Parent
from ..task_setup import task_of
from .curriculum import terrain_reached
from .inheriting import parent_of
from .units import action_units, columns_of, observation_units

_SAME = {"task.action": lambda c: c.task.action, "task.physics.control_rate": lambda c: c.task.physics.control_rate}


def read_parent(config: Config) -> Parent | None:
    """That of a new run, whose modules have been run. One whose actions mean something else is refused."""
    if not (found := parent_of(config)):
        return None
    run = Run.open(found[0])
    for key, read in _SAME.items():
        if read(config) != read(run.config):
            raise InputError(f"'{key}' must be that of {run.folder}, {read(run.config)}; leave it out.")
    checkpoint, setup = run.checkpoint(found[1]), run.setup()
    env = Env(setup, 1, setup.settings.physics, engine=StillEngine)  # pyright: ignore[reportArgumentType]
    observers = {"actor": env.observer, "critic": env.critic_observer}
    from_pose = env.task.actions_from == task_of(config).actions_from == "pose"
    units = {use: observation_units(env, observer, from_pose) for use, observer in observers.items()}
    return Parent(
        with_values(run.config, {"run_dir": str(run.folder)}),
        checkpoint["learner"],
        run.layout,
        {use: columns_of(observer) for use, observer in observers.items()},
        units | {"action": action_units(env, from_pose)},
        from_pose,
        env.task.command_meaning(),
        terrain_reached(run.config.task.terrain, checkpoint),
    )
