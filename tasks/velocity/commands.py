"""The commands that a run was trained on, and those that the road test takes from them."""

import numpy as np

from ..setup import Setup
from ..state import STANDING_COMMAND
from .config import CommandConfig

AXES = ("forward", "sideways", "yaw")
_SHARES = (1.0, 0.5, 0.2)
_CRUISE = 0.5  # m/s


def command_bounds(config: CommandConfig) -> np.ndarray:
    """(2, 3) the lowest and the highest command."""
    return np.array([config.forward, config.sideways, config.yaw]).T


def draw_commands(config: CommandConfig, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) forward, sideways and yaw commands."""
    low, high = command_bounds(config)
    draws = rng.random((count, 3)).copy("F")  # so that NumPy's inner loops run along the robots
    share = np.minimum(np.maximum((draws - config.ends / 2) / (1 - config.ends), 0), 1)
    commands = low + (high - low) * share
    if config.no_sideways:
        commands[:, 1] = np.where(rng.random(count) < config.no_sideways, np.clip(0, *config.sideways), commands[:, 1])
    if config.one_axis and len(axes := np.flatnonzero((low != 0) | (high != 0))):
        lone = np.floor(rng.random(count) * (len(axes) / config.one_axis))[:, None]  # an index into `axes`, or past it
        moves = (lone >= len(axes)) | (lone == np.searchsorted(axes, np.arange(3)))
        commands = np.where(moves, commands, np.zeros(3).clip(low, high))
    return (commands.T * (rng.random(count) >= config.standing)).T


class SpeedLimits:
    """The curriculum of commands: a limit on each robot's planar speeds, which rises as the robot meets them."""

    def __init__(self, config: CommandConfig) -> None:
        bounds = command_bounds(config)[:, :2]
        self.full, slowest = float(np.abs(bounds).max()), float(np.abs(np.zeros(2).clip(*bounds)).max())
        self._first = min(max(config.first_speed or self.full, slowest), self.full)
        self.grow = self._first < self.full and not config.from_clips

    def first(self, count: int) -> np.ndarray:
        """(count,) m/s. Every eighth robot has no limit, so that a run always sees all of the ranges that it states."""
        return np.where(np.arange(count) % 8, self._first, self.full).astype(np.float32)

    def earned(self, command: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """(N,) a seventh more than the command's speed, for the robots that are within a quarter of it; else 0."""
        wanted, error = command[:, :2], velocity[:, :2] - command[:, :2]
        met = np.vecdot(error, error) < np.vecdot(wanted, wanted) / 16
        return met * np.minimum(8 / 7 * np.abs(wanted).max(axis=1), self.full)

    @staticmethod
    def cut(speeds: np.ndarray, limit: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(speeds, -limit[:, None]), limit[:, None])


def trained_bounds(setup: Setup) -> np.ndarray:
    """(2, 3) the run's own ranges, which may be its clips'. They are 0 on an axis that the robot cannot move along."""
    bounds = command_bounds(setup.settings.commands)
    if setup.settings.commands.from_clips and setup.library:
        bounds = np.array([setup.library.command.min(axis=0), setup.library.command.max(axis=0)], float).round(3)
        bounds[:, np.abs(bounds).max(axis=0) <= STANDING_COMMAND] = 0  # the sway of a clip that goes straight
    return np.where(setup.robot.free_axes, bounds, 0.0)


def trained_to_stand(setup: Setup) -> bool:
    """Whether training ever commanded standing still."""
    if setup.settings.commands.from_clips and setup.library:
        return bool((np.linalg.norm(setup.library.command, axis=1) <= STANDING_COMMAND).any())
    nearest = np.zeros(3).clip(*trained_bounds(setup))
    return setup.settings.commands.standing > 0 or bool(np.linalg.norm(nearest) <= STANDING_COMMAND)


def range_ends(bounds: np.ndarray) -> np.ndarray:
    """(axes, 2, 3) the highest and the lowest command along each axis that has any, with the others nearest to 0."""
    ends = bounds[::-1] * np.eye(3)[:, None]
    return ends[bounds.any(axis=0)].clip(*bounds)


def steady_commands(bounds: np.ndarray) -> np.ndarray:
    """(K, 3) all, a half and a fifth of each end of each range, then half of each pair of forward and yaw ends."""
    low, high = bounds
    single = [
        share * end * axis
        for axis in np.eye(3)[bounds.any(axis=0)]
        for end, shares in ((high, _SHARES), (low, _SHARES[::-1]))
        for share in shares
    ]
    turning = [[forward / 2, 0, yaw / 2] for forward in (high[0], low[0]) for yaw in (high[2], low[2])]
    commands = np.array([*single, *turning]).clip(low, high).round(6) + 0.0
    return np.array(list(dict.fromkeys(map(tuple, commands))))


def cruise_command(bounds: np.ndarray) -> np.ndarray:
    """(3,) straight on at half the top speed or 0.5 m/s, whichever is less; backwards if it only goes that way."""
    low, high = bounds[:, 0]
    return np.array([np.clip((high if high > 0 else low) / 2, -_CRUISE, _CRUISE), 0, 0]).clip(*bounds)


def command_text(command: np.ndarray | list[float]) -> str:
    """Such as `forward +0.55, yaw -1.10`."""
    return ", ".join(f"{axis} {value:+.2f}" for axis, value in zip(AXES, command, strict=True) if value) or "standing"
