"""A look at a clip: a picture with poses over a chart of its footfalls, or a film."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import PICTURES, VIDEOS, buffered
from ..core.rotations import quat_multiply, yaw_of, yaw_quat
from ..motion.clip import Clip
from ..motion.feet import clip_contacts, sole_heights
from ..motion.strides import stride_timing
from ..robots import Robot
from ..robots.physics import PhysicsConfig
from ..robots.scene import build_scene
from .render import camera_distance, render_frames, write_video

_POSES = 6
_CHART_SECONDS = 15
_FILM_FPS = 25


def check_preview_name(file: Path) -> None:
    if file.suffix.lower() not in PICTURES + VIDEOS:
        raise InputError(f"{file} is not a preview's name; end it in .png, .jpg, .mp4 or .gif.")


def write_preview(clip: Clip, robot: Robot, file: Path, notes: list[str]) -> None:
    """The suffix of `file` chooses. Where MuJoCo cannot draw, a picture holds the chart alone, and `notes` says so."""
    check_preview_name(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    model = build_scene(robot, PhysicsConfig(), visuals=True)
    distance = camera_distance(robot)
    if file.suffix.lower() in VIDEOS:
        write_video(render_frames(model, clip.resampled(_FILM_FPS).qpos, distance=distance), file, _FILM_FPS)
        return
    contacts = clip_contacts(clip, robot)
    shown = min(clip.frames, int(_CHART_SECONDS * clip.fps))
    period = stride_timing(contacts, clip.fps).period * clip.fps
    span = period * (_POSES - 1) / _POSES if period < shown else shown - 1
    frames = np.round((shown - 1 - span) / 2 + np.linspace(0, span, _POSES)).astype(int)
    try:
        poses = list(render_frames(model, _facing_x(clip.qpos[frames]), (240, 260), distance, azimuth=100))
    except InputError as error:
        notes.append(f"The preview shows no poses: {error}")
        poses = []
    heights = sole_heights(robot, clip.qpos[:shown])
    _draw(clip, robot, dict(zip(frames, poses, strict=False)), heights, contacts[:shown], file)


def _facing_x(qpos: np.ndarray) -> np.ndarray:
    """Poses turned so that the camera sees each from the side."""
    turned = qpos.copy()
    turned[:, 3:7] = quat_multiply(yaw_quat(-yaw_of(qpos[:, 3:7])), qpos[:, 3:7])
    return turned


def _draw(
    clip: Clip, robot: Robot, poses: dict[int, np.ndarray], heights: np.ndarray, contacts: np.ndarray, file: Path
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.2 if poses else 3), layout="constrained")
    grid = figure.add_gridspec(3, _POSES, height_ratios=[2.6 if poses else 0.01, 1.5, 0.9])
    figure.suptitle(f"{clip.name} on {robot.name}: {clip.duration:.2f} s at {clip.fps:.4g} Hz", parse_math=False)
    for column, (frame, pixels) in enumerate(poses.items()):
        axes = figure.add_subplot(grid[0, column])
        axes.imshow(pixels)
        axes.set_title(f"{frame / clip.fps:.2f} s", fontsize=9)
        axes.set_axis_off()
    time, curves = np.arange(len(heights)) / clip.fps, figure.add_subplot(grid[1, :])
    bars = figure.add_subplot(grid[2, :], sharex=curves)
    curves.axhline(0, color="0.6", linewidth=0.8)
    for foot in range(len(robot.legs)):
        curves.plot(time, 100 * heights[:, foot], color=f"C{foot}")
        bars.fill_between(time, foot - 0.35, foot + 0.35, where=contacts[:, foot].tolist(), color=f"C{foot}")
    curves.set(ylabel="sole height, cm", xlim=(0, time[-1]))
    curves.tick_params(labelbottom=False)
    bars.set(xlabel="time, s", ylabel="down", ylim=(len(robot.legs) - 0.5, -0.5))
    bars.set_yticks(range(len(robot.legs)), robot.foot_names)
    with buffered(file) as stream:
        figure.savefig(stream, format=file.suffix[1:], dpi=90)
