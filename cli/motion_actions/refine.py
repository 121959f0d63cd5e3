"""Track a clip under contact physics, and write the feasible clip with its torques and feedback gains."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...core.errors import InputError
from ...core.schema import option
from ...core.text import printable
from .words import ClipSettings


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
    parser.add_argument("target", nargs="?", metavar="OUTPUT", help="the .npz to write; default: NAME_refined.npz")
    parser.add_argument("--output", metavar="OUTPUT", help="the same, as a flag")
    parser.add_argument("--preview", metavar="FILE", help="a picture or film of the result; default: OUTPUT.png")
    parser.add_argument("--no-preview", action="store_true", help="draw nothing")


def run(args: argparse.Namespace, settings: Settings) -> int:
    from ...deploy.preview import check_preview_name, write_preview
    from ...motion import load_clip, save_clip
    from ...motion.trajopt import CannotFollow, Physics, Search, audit_clip, audit_plan, refine
    from ...motion.trajopt.departure import furthest_from
    from ...motion.trajopt.tables import print_comparison, progress_bar
    from ...robots import load_robot

    robot, notes = load_robot(settings.robot), []
    clip, file = load_clip(args.file, robot, settings, notes), _output(args)
    preview = Path(args.preview).expanduser() if args.preview else file.with_suffix(".png")
    check_preview_name(preview)
    physics = Physics(settings.rate, settings.collisions, settings.friction, settings.mass, settings.torque)
    search = Search(settings.horizon, settings.advance, settings.iterations, settings.threads)
    try:
        with progress_bar("refining") as progress:
            plan = refine(robot, clip, physics, search, progress=progress)
    except CannotFollow as failure:
        print(
            f"gaitscope: {robot.name} cannot follow {args.file}: {failure} Nothing was written. Try a longer horizon, "
            "more iterations, a slower clip (fps=), or a part of it (frames=).",
            file=sys.stderr,
        )
        return 1
    save_clip(plan.clip, file, plan.extras(), robot)
    print(f"Wrote {file}: {plan.clip.frames} frames at {plan.clip.fps:.4g} Hz for {robot.name}, with their plan.")
    figures = audit_plan(robot, plan).figures
    print_comparison(audit_clip(robot, clip).figures, figures)
    distance, turn = furthest_from(plan.clip.qpos, clip.resampled(physics.rate).qpos)
    notes.append(f"The base stays within {distance:.3f} m and {turn:.0f}° of the source's.")
    if not figures["follows"]:
        notes.append(f"The plan's gains do not hold it: in a replay, {figures['departure']}.")
    if not args.no_preview:
        write_preview(plan.clip, robot, preview, notes)
        print(f"Wrote {preview}.")
    for note in notes:
        print(f"- {printable(note)}")
    return 0


def _output(args: argparse.Namespace) -> Path:
    """The file to write, checked before the work rather than after."""
    if args.target and args.output:
        raise InputError(f"{args.target} and {args.output} are both named as the output; keep one.")
    source, named = Path(args.file).expanduser(), args.target or args.output
    file = Path(named or f"{source.stem}_refined.npz").expanduser()
    if file.suffix.lower() != ".npz" or file.is_dir():
        raise InputError(f"{file} cannot hold a clip; name a file that ends in .npz.")
    if file.exists() and (not named or file.samefile(source)):
        raise InputError(f"refining would replace {file}; name another file with --output.")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
