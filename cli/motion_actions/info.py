"""Say what a clip file holds, and how it fits a robot."""

import argparse
import json
import math
from pathlib import Path

from ...core.text import table
from .reading import ClipSettings, print_notes

Settings = ClipSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a clip in any known layout")
    parser.add_argument("--json", action="store_true", help="print the figures and notes as JSON alone")
    parser.add_argument("--preview", metavar="FILE", help="also draw the clip: .png, .jpg, .mp4 or .gif")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from ...deploy.preview import write_preview
    from ...motion import clip_contacts, stride_timing
    from ...motion.loading import load_with_recording
    from ...motion.readers.recording import mean_speed
    from ...robots import load_robot

    robot, notes = load_robot(settings.robot, args.trust), []
    clip, recording = load_with_recording(args.file, robot, settings, notes, args.trust)
    timing = stride_timing(clip_contacts(clip, robot), clip.fps)
    if args.preview:
        write_preview(clip, robot, Path(args.preview).expanduser(), notes)
    rows = [
        ("format", recording.format, ""),
        ("frames", clip.frames, ""),
        ("fps", clip.fps, "Hz"),
        ("duration", clip.duration, "s"),
        ("mean_speed", mean_speed(recording.position, clip.fps), "m/s"),
        ("mean_root_height", float(recording.position[:, 2].mean()), "m"),
        ("stride_period", None if math.isnan(timing.period) else timing.period, "s"),
        ("duty_factor", None if math.isnan(timing.duty_factor) else timing.duty_factor, ""),
        ("robot", robot.name, ""),
        ("robot_mean_speed", mean_speed(clip.qpos, clip.fps), "m/s"),
        ("robot_mean_root_height", float(clip.qpos[:, 2].mean()), "m"),
    ]
    if args.json:
        print(json.dumps({key: value for key, value, _ in rows} | {"notes": notes}, indent=2))
        return
    print(table([(key.replace("_", " "), _written(value, unit)) for key, value, unit in rows]))
    print_notes(notes)


def _written(value: object, unit: str) -> str:
    return f"{value:.4g} {unit}" if isinstance(value, float) else "no whole stride" if value is None else str(value)
