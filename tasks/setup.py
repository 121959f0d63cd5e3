"""What environments are made from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..motion import Clip, Gait, MotionLibrary
from ..robots import Robot
from .terrain import HeightField

if TYPE_CHECKING:
    from ..motion.trajopt import Plan


@dataclass(frozen=True)
class Setup:
    """A robot, a task and its reference motions. Training, evaluation and `play` share one, so they cannot disagree."""

    robot: Robot
    settings: Any  # the task's `Settings`
    gait: Gait | None = None  # of the gait clock, if there is one
    library: MotionLibrary | None = None  # reference clips, for starts and for AMP
    modules: tuple[str, ...] = ()  # the user's Python modules, by `__name__`
    threads: int = 0  # for the physics; 0 takes all cores
    clip: Clip | None = None  # the one that a tracking task follows
    plan: "Plan | None" = None  # of that clip, for its warm start
    height_map: HeightField | None = field(default=None, kw_only=True)  # the user's, if the terrain has one
    pays_task: bool = field(default=True, kw_only=True)  # whether its rewards count, and not the style alone
    task: Any = field(kw_only=True)  # the subclass of `Task`
