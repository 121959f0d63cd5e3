"""One robot under a run's policy and careful physics, to be watched live or filmed."""

from collections.abc import Iterator

import numpy as np
import torch

from ..core.errors import InputError, unknown
from ..robots import Robot
from ..robots.scene import build_scene, careful_physics
from ..tasks.terrain import Terrain
from ..trainer.config import Config
from ..trainer.evaluation.rollout import Policy
from ..trainer.evaluation.walk import careful_fleet

# Shares of the command ranges: forward, a turn, sideways, backward.
_TOUR = np.array([[0.7, 0, 0], [0.5, 0, 0.7], [0, 0.7, 0], [-0.5, 0, 0]])


class Playback:
    """Write into `command`, and call `step`. On terrain the robot starts in the middle of a tile of `kind`."""

    def __init__(
        self, policy: Policy, config: Config, robot: Robot, level: int | None = None, kind: str | None = None
    ) -> None:
        self.policy, self.robot = policy, robot
        terrain, self._start = _ground(config, level, kind)
        self.fleet = careful_fleet(config, robot, 1, terrain)
        self.model = build_scene(robot, careful_physics(config.task.physics.control_rate), terrain, visuals=True)
        ranges = config.task.commands
        self.low, self.high = np.array([ranges.forward, ranges.sideways, ranges.yaw]).T
        self.command, self.falls = self.fleet.command[0], 0
        self.restart()

    @property
    def qpos(self) -> np.ndarray:
        return self.fleet.state.qpos[0]

    def restart(self) -> None:
        self.fleet.stand(np.arange(1), xy=self._start)

    def step(self) -> None:
        """One control step. A robot that has fallen, or has walked off the terrain, starts again."""
        fleet = self.fleet
        with torch.no_grad():
            fleet.step(self.policy(torch.from_numpy(fleet.observe())).numpy())
        fell = bool(fleet.fallen()[0] or fleet.pool.diverged[0])
        self.falls += fell
        if fell or (fleet.ground and (np.abs(self.qpos[:2]) > fleet.ground.half_size).any()):
            self.restart()

    def record(self, seconds: float, fps: float, command: list[float] | None) -> Iterator[np.ndarray]:
        """A qpos for each frame of a film, under one command or else a tour of four."""
        frames, steps = max(1, round(seconds * fps)), 0
        tour = _TOUR * np.where(_TOUR > 0, self.high, -self.low)
        for frame in range(frames):
            self.command[:] = command or tour[len(tour) * frame // frames]
            while steps < round(frame / fps / self.fleet.dt):
                self.step()
                steps += 1
            yield self.qpos.copy()


def _ground(config: Config, level: int | None, kind: str | None) -> tuple[Terrain | None, np.ndarray]:
    """The terrain of training, and the (1, 2) point to start at."""
    settings = config.task.terrain
    if not settings.kinds:
        if level is not None or kind:
            raise InputError("this run trained on a flat floor; leave --level and --ground out.")
        return None, np.zeros((1, 2))
    if level is not None and not 0 <= level < settings.levels:
        raise InputError(f"--level must be between 0 and {settings.levels - 1} for this run, not {level}.")
    if kind and kind not in settings.kinds:
        raise unknown("ground of this run:", kind, settings.kinds)
    terrain = Terrain(settings)
    row = settings.levels // 2 if level is None else level
    return terrain, terrain.origins[row, terrain.kinds.index(kind) if kind else 0][None]
