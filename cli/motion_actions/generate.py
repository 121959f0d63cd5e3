"""Write a clip of a periodic gait at a constant command, with a preview."""

import argparse
from dataclasses import dataclass, replace

from ...core.options import option
from ...motion.options import GaitName
from .output import Output, add_output_arguments
from .reading import ROBOT, print_notes


@dataclass
class Settings:
    robot: str = option("quadruped", ROBOT)
    gait: GaitName | None = option(None, "trot, pace or walk. Default: a quadruped trots, and a biped walks.")
    forward: float = option(0.5, "Forward velocity, m/s.", -10, 10)
    sideways: float = option(0.0, "Velocity to the left, m/s.", -10, 10)
    yaw: float = option(0.0, "Yaw rate, rad/s.", -10, 10)
    seconds: float = option(4.0, "Length of the clip.", 0.1, 120)
    rate: float = option(50.0, "Frames per second.", 10, 1000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    import numpy as np

    from ...motion import generate_clips
    from ...robots import load_robot

    robot = load_robot(settings.robot, args.trust)
    gait = settings.gait or ("walk" if robot.is_biped else "trot")
    command = np.array([[settings.forward, settings.sideways, settings.yaw]])
    (clip,) = generate_clips(robot, gait, command, settings.rate, settings.seconds)
    Output.checked(args, f"{gait}_{robot.name}.npz").write(replace(clip, name=gait), robot, notes := [])
    print_notes(notes)
