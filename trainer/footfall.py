"""The footfall diagram of a walk test."""

from pathlib import Path

import numpy as np

from ..diagnostics.chart import COLORS, Chart, true_runs
from ..tasks.render import write_picture
from .rollout import Trajectory

_SECONDS = 3.0


def write_footfall(run: Trajectory, foot_names: list[str], file: Path) -> None:
    """The last seconds of the robot whose command is the most like walking straight ahead, among those still up."""
    command, steps = run.command[-1], round(_SECONDS / run.dt)
    shown = int(np.argmax(command[:, 0] - np.abs(command[:, 1:]).sum(axis=1) - 100 * run.fallen[-1]))
    contact = run.contact[-steps:, shown]
    title = "Feet down at {:.2f} m/s forward, {:.2f} sideways, {:.2f} rad/s".format(*command[shown])
    ticks = [(row, f"{name} {contact[:, row].mean():.0%}") for row, name in enumerate(foot_names)]
    label = "time (s); every robot fell" if run.fallen[-1, shown] else "time (s)"
    chart = Chart(title, label, (0, len(contact) * run.dt), (len(foot_names) - 0.5, -0.5), y_ticks=ticks)
    for row, down in enumerate(contact.T):
        for stance in true_runs(down):
            chart.band((stance.start * run.dt, stance.stop * run.dt), (row - 0.3,) * 2, (row + 0.3,) * 2, COLORS[0])
    write_picture([chart.pixels()], file)
