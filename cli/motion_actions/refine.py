"""Track a clip under contact physics, and write the feasible clip with its torques and feedback gains."""

import argparse
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ...core.errors import InputError
from ...core.options import option
from .output import Output, add_output_arguments
from .reading import ClipSettings, print_notes, read_clip

if TYPE_CHECKING:
    from ...motion.trajopt import Search

log = logging.getLogger(__name__)


@dataclass
class SearchSettings(ClipSettings):
    """The keys of an action that may plan."""

    horizon: float | None = option(
        None, "How far the optimiser looks ahead, s. Default: 0.5, or 1 for a biped.", 0.05, 5
    )
    advance: float = option(0.15, "How much of each look ahead is kept, s.", 0.001, 5)
    iterations: int = option(12, "Most iterations for each look ahead.", 1, 1000)
    threads: int = option(0, "Threads of the pool; 0 uses all cores.", 0, 1024)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon and self.advance > self.horizon:
            raise InputError(f"'advance' ({self.advance:g}) must not exceed 'horizon' ({self.horizon:g}); lower it.")

    def search(self) -> "Search":
        from ...motion.trajopt import Search

        return Search(self.horizon, self.advance, self.iterations, self.threads)


@dataclass
class Settings(SearchSettings):
    rate: float = option(100.0, "Physics steps, torques and frames per second.", 50, 1000)
    collisions: Literal["feet", "ground", "all"] = option(
        "ground", "What collides: the feet with the ground, every shape with the ground, or everything."
    )
    friction: float = option(1.0, "Plan for the robot's friction times this.", 0.01, 10)
    mass: float = option(1.0, "Plan for its masses times this.", 0.01, 10)
    torque: float = option(1.0, "Plan within its torque limits times this.", 0.01, 10)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a clip in any known layout")
    add_output_arguments(parser, "NAME_refined.npz")


def run(args: argparse.Namespace, settings: Settings) -> int:
    from ...motion.trajopt import CannotFollow, Physics, audit_clip, audit_plan, refine
    from ...motion.trajopt.departure import furthest_from
    from ...motion.trajopt.tables import print_comparison, progress_bar

    robot, clip, notes = read_clip(args, settings)
    output = Output.checked(args, f"{Path(args.file).stem}_refined.npz")
    physics = Physics(settings.rate, settings.collisions, settings.friction, settings.mass, settings.torque)
    try:
        with progress_bar("refining") as progress:
            plan = refine(robot, clip, physics, settings.search(), progress=progress)
    except CannotFollow as failure:
        advice = "Try a longer horizon, more iterations, a slower clip (fps=), or a part of it (frames=)."
        log.info("gaitscope: %s cannot follow %s: %s Nothing was written. %s", robot.name, args.file, failure, advice)
        return 1
    output.write(plan.clip, robot, notes, plan.extras())
    figures = audit_plan(robot, plan).figures
    print_comparison(audit_clip(robot, clip).figures, figures)
    distance, turn = furthest_from(plan.clip.qpos, clip.resampled(physics.rate).qpos)
    notes.append(f"The base stays within {distance:.3f} m and {turn:.0f}° of the source's.")
    if (excess := figures["motor_excess"]) > 0.01:
        notes.append(f"The plan asks a motor for {excess:.0%} of its limit more than it gives at that speed and angle.")
    if not figures["follows"]:
        notes.append(f"The plan's gains do not hold it: in a replay, {figures['departure']}.")
    print_notes(notes)
    return 0
