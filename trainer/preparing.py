"""From what the user states to a new run's config, robot and clips."""

import logging

from ..core.errors import InputError
from ..core.keys import all_keys
from ..core.log import held_back
from ..core.nested import Settings
from ..motion import Clip
from ..robots import Robot, load_robot
from ..robots.damping import cap_damping
from ..tasks.registry import TASKS, task_class
from ..tasks.robot_facts import robot_facts
from ..tasks.task import Recipe
from ..tasks.terms.observations import OBSERVATIONS
from ..tasks.terms.rewards import REWARDS
from .config import Config
from .memory import check_memory
from .networks import NETWORKS, check_network, own_defaults
from .run import Run
from .settings import Stated, import_modules, module_name, read_settings, resolve, with_values
from .settings.capturing import capture
from .settings.recipes import formulas_of, read_recipe
from .stages.inheriting import inherited_settings, parent_of, with_parent
from .store.wandb_log import check_logger

log = logging.getLogger(__name__)


def configure(
    settings: Stated | Settings, kept: Settings | None = None, robot: Robot | None = None
) -> tuple[Config, Robot, list[Clip]]:
    """The config, the robot and the user's clips that the settings describe. This runs the `modules` that they name.

    Later layers win: the recipe, a parent run's settings, those `kept` from a study's earlier runs, and what is stated.
    `robot` is the one that the settings name, if it is loaded already.
    """
    stated = with_parent(read_settings(settings))
    import_modules(modules := stated.get("modules"))
    task = task_class(stated.get("task.name"), [*map(module_name, modules)])
    given = Stated.final(kept or {}) | stated
    stated = inherited_settings(stated) | given
    robot = robot or load_robot(stated.get("robot"), stated.trust)
    before = Run.open(parent[0]).robot if (parent := parent_of(stated)) else None
    if parent and before and (before.joint_names, [*before.roles]) != (robot.joint_names, [*robot.roles]):
        raise InputError(f"{robot.name} has other joints than the robot of {parent[0]}; leave 'robot' out.")
    robot = robot if (cap := stated.get("max_damping")) is None else cap_damping(robot, cap)

    def config_under(recipe: Recipe, check: bool = False) -> Config:
        return resolve(stated, read_recipe(recipe, stated.get("recipe")), check, task.Settings)

    with formulas_of(robot_facts(robot)):
        config = config_under(task.choose_recipe(robot, config_under), check=True)
    task.check_settings(config)
    values, clips = task.fit_to_clips(config, robot, task.read_clips(config, robot, stated.trust))
    values |= own_defaults(config, stated)
    values |= _measured_delay(config, robot, stated if before and before.delay == robot.delay else given)
    if robot.note:
        log.info(robot.note)
    for warning in robot.warnings:
        log.warning(warning)
    return with_values(config, values), robot, clips


def _measured_delay(config: Config, robot: Robot, stated: Stated) -> Settings:
    """For a robot whose delay is known, the recipe's range of delays around it, at least as wide as its uncertainty."""
    key, (low, high) = "task.randomization.delay", config.task.randomization.delay
    if robot.delay is None or key in stated or not config.task.randomization.enabled:
        return {}
    half = max((high - low) / 2, robot.uncertainty.delay)
    return {key: [round(max(robot.delay - half, 0), 4), round(min(robot.delay + half, all_keys(config)[key].high), 4)]}


def prepare(
    settings: Stated | Settings, quiet: bool = False, kept: Settings | None = None, robot: Robot | None = None
) -> tuple[Config, Robot, list[Clip]]:
    """`configure` for a run that is to be trained and stored here. Whatever would stop that is refused now."""
    with held_back(show=not quiet):
        config, robot, clips = configure(settings, kept, robot)
        task = config.task
        used = [(TASKS, task.name), (NETWORKS, config.network.kind), *((REWARDS, name) for name in task.rewards)]
        used += [(OBSERVATIONS, name) for name in (*task.actor_obs, *task.critic_obs)]
        config = with_values(config, {"modules": capture(used, config.modules)})
        check_network(config, robot, clips)
        check_memory(config, robot, clips)
        check_logger(config)
    return config, robot, clips
