"""The former names of what `task_setup` and the tasks now hold."""

from ..motion import Clip
from ..robots import Robot
from ..tasks.tracking.config import TrackingConfig
from .config import Config
from .settings import with_values
from .task_setup import make_setup as make_setup
from .task_setup import task_of


def follows_clip(config: Config) -> TrackingConfig | None:
    return config.task if isinstance(config.task, TrackingConfig) else None


def fit_clock(config: Config, robot: Robot, clips: list[Clip]) -> tuple[Config, list[Clip], str]:
    values, clips = task_of(config).fit_to_clips(config, robot, clips)
    return with_values(config, values) if values else config, clips, ""


def read_clips(config: Config, robot: Robot, quiet: bool) -> list[Clip]:
    return task_of(config).read_clips(config, robot)
