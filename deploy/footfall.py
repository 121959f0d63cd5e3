"""The footfall diagram of a walk test."""

from pathlib import Path

import numpy as np

from ..diagnostics.plots import footfall_chart
from ..tasks.rollout import Trajectory
from .render import write_picture


def write_footfall(run: Trajectory, foot_names: list[str], file: Path) -> None:
    """The last seconds of the robot whose command is the most like walking straight ahead, among those still up."""
    command = run.command[-1]
    shown = int(np.argmax(command[:, 0] - np.abs(command[:, 1:]).sum(axis=1) - 100 * run.fallen[-1]))
    what = "All fell. Feet down" if run.fallen[-1, shown] else "Feet down"
    title = "{} at {:.2f} m/s forward, {:.2f} sideways, {:.2f} rad/s".format(what, *command[shown])
    write_picture([footfall_chart(run.contact[:, shown], foot_names, run.dt, title).pixels()], file)
