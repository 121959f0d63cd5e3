"""Periodic gaits: when each foot is down, and clips that walk them at a commanded velocity."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import unknown
from ..core.rotations import rotate_planar, yaw_quat
from ..robots import Robot
from ..robots.gains import GRAVITY
from .clip import Clip
from .ik import contact_jacobian, foot_frames, solve_legs, solve_with_tilt

_CREEP = 0.05  # m/s; wheels do not step for less, and nor does the gait clock run


@dataclass(frozen=True)
class Gait:
    """A periodic pattern of footfalls. Half a stride later, every gait is its own mirror image."""

    touchdown: tuple[float, ...]  # per foot, as a share of the stride
    duty: float  # share of the stride that a foot is down
    tempo: float = 1.0  # factor on the robot's stride frequency
    lift: float = 1.0  # factor on the robot's step height

    def swing(self, phase: np.ndarray) -> np.ndarray:
        """(..., feet) progress of each foot's swing at `phase` (...) strides: 0 while it is down, then up to 1."""
        since = np.moveaxis(np.add.outer(-np.array(self.touchdown, dtype=phase.dtype), phase), 0, -1)
        return np.maximum(since - np.floor(since) - self.duty, 0) / (1 - self.duty)


def gaits_of(robot: Robot) -> dict[str, Gait]:
    """The robot's gaits by name, the usual one first. Neighbours alternate in "trot": for six legs, in two tripods."""
    if robot.is_biped:
        return {"walk": Gait((0.0, 0.5), 0.6)}
    pairs = len(robot.legs) // 2
    trot = Gait(tuple((pair + side) % 2 / 2 for pair in range(pairs) for side in (0, 1)), 0.55)
    if pairs == 2:
        return {"trot": trot, "pace": Gait((0.0, 0.5, 0.0, 0.5), 0.55), "walk": Gait((0.25, 0.75, 0.0, 0.5), 0.7, 0.85)}
    ripple = tuple(((pairs - 1 - pair) / pairs + side / 2) % 1 for pair in range(pairs) for side in (0, 1))
    return {"trot": trot, "walk": Gait(ripple, 1 - 0.9 / pairs, 0.85)}  # on each side, one foot at a time from the rear


def find_gait(robot: Robot, name: str, lift: float = 1.0) -> Gait:
    if name not in (gaits := gaits_of(robot)):
        raise unknown(f"gait for a {robot.kind}:", name, gaits)
    return replace(gaits[name], lift=lift)


def _travel(commands: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Planar position (C, ..., 2) and heading (C, ...) after `time` (...) under each constant command (C, 3)."""
    commands = commands.reshape(len(commands), *[1] * time.ndim, 3)
    yaw = commands[..., 2] * time
    chord = commands[..., :2] * (time * np.sinc(yaw / (2 * np.pi)))[..., None]
    return rotate_planar(chord, yaw / 2), yaw


def _footprint(robot: Robot) -> np.ndarray:
    """(feet, 2) where the feet land around the base. A biped walks on a narrow track, or it must sway widely."""
    width = 0.16 * robot.height if robot.is_biped and not robot.has_wheels else np.inf
    return np.clip(robot.stance[:, :2], [-np.inf, -width], [np.inf, width])


def _sway(robot: Robot, gait: Gait, phase: np.ndarray, frequency: float) -> np.ndarray:
    """Sideways lean that keeps an inverted pendulum over the feet that are down: its first harmonic, m."""
    if len(robot.legs) > 4:  # three feet or more are always down around it
        return np.zeros_like(phase)
    grid = (np.arange(200) + 0.5) / 200
    down = gait.swing(grid) == 0
    support = down @ _footprint(robot)[:, 1] / np.maximum(down.sum(axis=1), 1)
    amplitude = 2 * np.mean(support * np.exp(-2j * np.pi * grid))
    return (amplitude * np.exp(2j * np.pi * phase)).real / (1 + (2 * np.pi * frequency) ** 2 * robot.height / GRAVITY)


def generate_clips(
    robot: Robot, gait: Gait | str, commands: np.ndarray, fps: float = 50.0, seconds: float | None = None
) -> list[Clip]:
    """One clip for each (forward, sideways, yaw) row of `commands`; by default just over a stride long.

    Feet that are down stay where they landed. A zero command stands still. A robot that `rolls` does so forward and
    through wide curves, and steps for the rest.
    """
    name, gait = (gait, find_gait(robot, gait)) if isinstance(gait, str) else ("gait", gait)
    frequency = robot.stride_frequency * gait.tempo
    time = np.arange(round(seconds * fps) + 1 if seconds else int(fps / frequency) + 4) / fps
    stepped = commands * [0, 1, 1] * robot.must_step(commands, _CREEP)[:, None] if robot.rolls else commands
    phase, moving = time * frequency, np.any(stepped != 0, axis=1)
    swing = gait.swing(phase)

    # A foot lands on its footprint as it is halfway through its time on the ground.
    landed = np.floor(phase[:, None] - gait.touchdown) + gait.touchdown
    centres, headings = _travel(stepped, (np.stack([landed, landed + 1]) + gait.duty / 2) / frequency)
    holds = centres + rotate_planar(_footprint(robot), headings)
    blend = swing - np.sin(2 * np.pi * swing) / (2 * np.pi)
    planar = holds[:, 0] + (holds[:, 1] - holds[:, 0]) * blend[..., None]
    height = robot.stance[:, 2] + moving[:, None, None] * gait.lift * robot.step_height * foot_lift(swing)
    feet = np.concatenate([planar, height[..., None]], axis=-1)

    centre, yaw = _travel(stepped, time)
    lean = moving[:, None, None] * np.stack([np.zeros_like(phase), _sway(robot, gait, phase, frequency)], axis=-1)
    qpos = np.tile(robot.standing_qpos, (len(commands), len(time), 1))
    qpos[..., :2], qpos[..., 3:7] = centre + rotate_planar(lean, yaw), yaw_quat(yaw)

    rotations = None
    if robot.legs[0].flat:
        heading = headings[:, 0] + (headings[:, 1] - headings[:, 0]) * blend
        level = foot_frames(robot, robot.standing_qpos[None])["frame_rot"][0]
        rotations = np.tile(level, (*heading.shape[:2], 1, 1, 1))
        rotations[..., :2, :] = rotate_planar(level[:, :2].mT, heading[..., None]).mT
        rotations = rotations.reshape(-1, *level.shape)
    poses, places = qpos.reshape(-1, qpos.shape[-1]), feet.reshape(-1, *feet.shape[2:])
    tilts = len(robot.leg_drivers[0]) < 3 and all(robot.free_axes) and not robot.rolls
    solved = solve_with_tilt(robot, poses, places) if tilts else solve_legs(robot, poses, places, rotations)
    solved = solved.reshape(qpos.shape)
    if robot.rolls:  # the same steps, carried along the whole command's path
        centre, yaw = _travel(commands, time)
        solved[..., :2], solved[..., 3:7] = centre + rotate_planar(lean, yaw), yaw_quat(yaw)
    clips = [
        Clip(f"{name}_{index}", fps, frames, robot.joint_names, phase, command)
        for index, (frames, command) in enumerate(zip(solved, commands, strict=True))
    ]
    return [_with_rolling(robot, clip) for clip in clips] if robot.has_wheels else clips


def _with_rolling(robot: Robot, clip: Clip) -> Clip:
    """The clip with its wheels, which stood still, turning so that their rims slip as little as they can."""
    wheels, jacobian = np.array([leg.wheel for leg in robot.legs]), contact_jacobian(robot, clip.qpos)[:, :, :2]
    slip, along = np.einsum("tfiv,tv->tfi", jacobian, clip.qvel()), jacobian[:, range(len(wheels)), :, 6 + wheels]
    speed = -np.vecdot(slip, along.swapaxes(0, 1)) / np.vecdot(along, along).T
    qpos = clip.qpos.copy()
    qpos[1:, 7 + wheels] += np.cumsum(speed[:-1] + speed[1:], axis=0) / (2 * clip.fps)
    return replace(clip, qpos=qpos)


def foot_lift(swing: np.ndarray) -> np.ndarray:
    """Height of a foot, as a share of the step height, at a given progress of its swing."""
    return np.sin(np.pi * swing) ** 2
