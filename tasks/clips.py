"""A run's reference clips: finding their files, reading them, and the library that AMP learns from."""

import glob
import logging
import os
from collections.abc import Sequence
from typing import Any

from .. import motion  # its readers load on first use, which a run without clips is spared
from ..core.errors import InputError
from ..core.files import PICTURES, VIDEOS
from ..motion import Clip, MotionLibrary, ReadOptions
from ..robots import Robot

log = logging.getLogger(__name__)


def clip_files(entry: str) -> list[str]:
    """A file, or those of a folder or a pattern without notes and previews, which `motion convert` puts beside them."""
    if os.path.isfile(entry := os.path.expanduser(entry)):
        return [entry]
    found = sorted(glob.glob(os.path.join(glob.escape(entry), "*") if os.path.isdir(entry) else entry))
    files = [file for file in found if os.path.isfile(file) and not file.lower().endswith((".md", *PICTURES, *VIDEOS))]
    if not files and (found or os.path.isdir(entry)):
        raise InputError(f"'amp.clips' finds no clip in {entry}; folders inside it are not searched, so name those.")
    return files or [entry]


def read_clip(file: str, robot: Robot, options: ReadOptions, trust: bool = False) -> Clip:
    """The file's clip for this robot. What reading assumed is logged. A xacro as `source` needs `trust`."""
    clip = motion.load_clip(file, robot, options, notes := [], trust=trust)
    if notes:
        log.info("%s: %s", file, " ".join(notes))
    return clip


def style_library(config: Any, robot: Robot, clips: Sequence[Clip], fillers: Sequence[Clip] = ()) -> MotionLibrary:
    """The clips at the control rate, with their mirror images under `amp.mirror`. `fillers` give no style."""
    if config.amp.mirror and robot.mirror is not None:
        clips, fillers = ([*group, *(clip.mirrored(robot) for clip in group)] for group in (clips, fillers))
    return MotionLibrary(robot, list(clips), config.task.physics.control_rate, fillers)


def library_bytes_per_second(config: Any, robot: Robot) -> float:
    """The memory of a second of clips while `style_library` lays them end to end."""
    copies = 2 if config.amp.mirror and robot.mirror is not None else 1
    # Poses, velocities and accelerations in float64 and float32, the kinematics, and the features.
    return config.task.physics.control_rate * copies * (70 * (len(robot.pose) + 6) + 60 * len(robot.legs))


def clips_memory(config: Any, robot: Robot, clips: Sequence[Clip]) -> dict[str, float]:
    """Bytes of the user's clips in a library, by the keys that decide them."""
    seconds = sum(clip.duration for clip in clips)
    return {"amp.clips' length or task.physics.control_rate": seconds * library_bytes_per_second(config, robot)}
