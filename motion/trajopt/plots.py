"""An audit over time."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.files import buffered
from ...robots import Robot
from .. import Clip
from .auditing import Audit
from .replay import Replay


def check_plot_name(file: Path) -> None:
    if file.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{file} is not a plot's name; end it in .png, .pdf or .svg.")


def plot_audit(robot: Robot, clip: Clip, audit: Audit, file: Path) -> None:
    """Draw the feet over time and, for a plan, also rotation, height, ground force and torques."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    check_plot_name(file)
    with rc_context({"text.parse_math": False, "legend.fontsize": 8, "font.size": 9}):
        figure = Figure(figsize=(11, 7.5 if audit.replay else 3), layout="constrained")
        figure.suptitle(f"{clip.name} on {robot.name}")
        axes = figure.subplots(3 if audit.replay else 1, 2, sharex=True, squeeze=False)
        time, (heights, slip) = np.arange(len(audit.footing.height)) / clip.fps, axes[-1]
        heights.axhline(0, color="0.6", linewidth=0.8)
        heights.plot(time, 100 * audit.footing.height, label=robot.foot_names)
        # Penetration is millimetres, and a jump is a metre.
        heights.set_yscale("symlog", linthresh=1)
        heights.yaxis.set_major_formatter("{x:g}")
        heights.set(ylabel="sole height, cm", xlabel="time, s")
        heights.legend()
        slip.plot(time, audit.footing.slip)
        slip.set(ylabel="slip while touching, m/s", xlabel="time, s")
        if audit.replay:
            _draw_replay(figure, axes, audit.replay, audit.figures["joints"])
        file.parent.mkdir(parents=True, exist_ok=True)
        with buffered(file) as stream:
            figure.savefig(stream, format=file.suffix[1:], dpi=90)


def _draw_replay(figure: Any, axes: Any, played: Replay, joints: dict[str, dict[str, float]]) -> None:
    (rotation, height), (force, torque), time = axes[0], axes[1], played.time
    rotation.plot(time, played.rotation, label=["roll", "pitch", "yaw"])
    rotation.set(ylabel="net rotation, degrees")
    rotation.legend()
    height.plot(time, played.com[:, 2], label="centre of mass")
    height.set(ylabel="height, m")
    if played.flight:
        takeoff, landing = played.flight
        since = time[takeoff : landing + 1] - time[takeoff]
        thrown = played.com[takeoff, 2] + played.com_velocity[takeoff, 2] * since - played.gravity * since**2 / 2
        height.plot(time[takeoff] + since, thrown, "--", label="a stone's throw")
        for panel in (rotation, height, force):
            panel.axvspan(time[takeoff], time[landing], color="0.93", zorder=0, label="longest flight")
    height.legend()
    force.plot(time, np.linalg.norm(played.ground_force.sum(axis=1), axis=1))
    force.set(ylabel="ground force, body weights")
    force.set_title(f"depends on the contact model and the {1000 * played.step:.3g} ms step", fontsize=8)
    shares = np.abs(played.torques) / [joint["limit"] for joint in joints.values()]
    extent = (0, time[-1] + played.step, len(joints) - 0.5, -0.5)
    image = torque.imshow(shares.T, "magma_r", aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent)
    labels = [name.removesuffix("_joint") for name in joints]
    torque.set_yticks(range(len(joints)), labels, fontsize=min(8, 150 / len(joints)))
    figure.colorbar(image, label="torque, share of the limit")
