"""Write a clip in gaitscope's format for a robot, with a preview."""

import argparse
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.options import option
from ...motion.options import MAX_FPS, MAX_FRAMES
from .output import Output, add_output_arguments
from .reading import ClipSettings, print_notes, read_clip


@dataclass
class Settings(ClipSettings):
    rate: float | None = option(None, "Resample to this many frames per second.", 1, MAX_FPS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a clip in any known layout")
    add_output_arguments(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from ...motion import load_extras

    robot, clip, notes = read_clip(args, settings)
    if settings.rate is not None:
        if not 1 <= clip.duration * settings.rate < MAX_FRAMES:
            raise InputError(
                f"'rate' must leave 2 to {MAX_FRAMES:,} frames of a clip that lasts {clip.duration:.3g} s."
            )
        notes.append(f"Resampled from {clip.fps:.4g} to {settings.rate:g} Hz.")
        clip = clip.resampled(settings.rate)
    if extras := load_extras(args.file):
        notes.append(f"These extra arrays belong to the original and are not copied: {', '.join(extras)}.")
    Output.checked(args, f"{clip.name}_{robot.name}.npz").write(clip, robot, notes)
    print_notes(notes)
