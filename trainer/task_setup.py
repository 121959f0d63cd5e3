"""From a run's config to its task, and to the `Setup` of its environments."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..motion import Clip
from ..robots import Robot
from ..tasks.height_map import height_map_of
from ..tasks.registry import task_class
from ..tasks.setup import Setup
from ..tasks.task import Task
from ..tasks.terrain import HeightField
from .config import Config
from .machine import cores_per_process
from .settings import module_name


def task_of(config: Config) -> type[Task]:
    """The config's task. A user's is known only once the config's `modules` have been run."""
    return task_class(config.task.name, [*map(module_name, config.modules)])


def make_setup(
    config: Config,
    robot: Robot,
    clips: Sequence[Clip] | None = None,
    files: Sequence[Path] = (),
    height_map: HeightField | None = None,
) -> Setup:
    """Training needs the user's `clips`, if only an empty list; with None there is no library.

    `files` are the clips' stored copies, which hold the task's `clip_extras`. Without a run's own `height_map`, the
    file that the config names is read.
    """
    task, modules = task_of(config), tuple(map(module_name, config.modules))
    gait, library = task.make_gait(config, robot), None if clips is None else task.make_library(config, robot, clips)
    threads = config.threads or cores_per_process()
    setup = Setup(robot, config.task, gait, library, modules, threads, pays_task=config.amp.weight < 1, task=task)
    setup = replace(setup, height_map=height_map or height_map_of(config.task.terrain))
    return task.finish_setup(setup, config, clips or (), files)
