"""The robot and the clip that an action reads, and the notes on them."""

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core.options import option
from ...core.text import printable
from ...motion.options import ReadOptions

if TYPE_CHECKING:
    from ...motion import Clip
    from ...robots import Robot

ROBOT = "A built-in name, a Menagerie name, or the path of a model or robot YAML."


@dataclass
class ClipSettings(ReadOptions):
    """The keys of an action that reads a clip."""

    robot: str = option("quadruped", ROBOT)


def read_clip(args: argparse.Namespace, settings: ClipSettings) -> tuple["Robot", "Clip", list[str]]:
    """The robot, the clip in `args.file` fitted to it, and the notes on what was assumed or changed."""
    from ...motion import load_clip
    from ...robots import load_robot

    robot, notes = load_robot(settings.robot, args.trust), []
    return robot, load_clip(args.file, robot, settings, notes, args.trust), notes


def print_notes(notes: list[str]) -> None:
    for note in notes:
        print(f"- {printable(note)}")
