"""The terrain test: up and down five stairs, and up and down a slope, each within a time limit."""

from typing import Any

import mujoco
import numpy as np

from ...core.errors import InputError
from ...core.rotations import rotate_planar, yaw_of, yaw_quat
from ...tasks.environment import Env
from ...tasks.rollout import Policy, drive
from ...tasks.task import Setup
from ...tasks.terrain import HeightField

STAIRS, RISE, RUN = 5, 0.08, 0.3
SLOPE = np.radians(15)
SECONDS, SPEED, _SLOWEST = 15.0, 0.6, 0.1
_START, _LANDING, _PAST = 1.0, 1.0, 0.6  # level ground before, on top, and to be reached beyond, m
_WIDTH, _RESOLUTION = 4.0, 0.02


class Obstacle(HeightField):
    """Level, up, a landing, down, level, along +x from the origin. Robots stand on boxes, so risers are upright."""

    def __init__(self, kind: str, rise: float = RISE) -> None:
        self.kind, self.rise, self.side = kind, rise, STAIRS * RUN if kind == "slope" else (STAIRS - 1) * RUN
        self.middle = _START + self.side + _LANDING / 2
        self.finish = 2 * self.middle - _START + _PAST
        x = np.arange(-400, 401) * _RESOLUTION
        inward = self.side + _LANDING / 2 - np.abs(x - self.middle)
        if kind == "slope":
            profile = np.clip(inward, 0, self.side) * np.tan(SLOPE)
        else:
            profile = np.clip(np.ceil(inward / RUN - 1e-9), 0, STAIRS) * rise
        super().__init__(np.tile(profile, (round(_WIDTH / _RESOLUTION) + 1, 1)), _RESOLUTION)

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        world, box, half = spec.worldbody, mujoco.mjtGeom.mjGEOM_BOX, _WIDTH / 2
        solids = [world.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])]
        if self.kind == "stairs":
            for step in range(STAIRS):
                length, top = _LANDING / 2 + (STAIRS - 1 - step) * RUN, (step + 1) * self.rise
                solids.append(world.add_geom(type=box, pos=[self.middle, 0, top - 0.5], size=[length, half, 0.5]))
            return solids
        top = self.side * np.tan(SLOPE)
        solids.append(world.add_geom(type=box, pos=[self.middle, 0, top - 0.5], size=[_LANDING / 2, half, 0.5]))
        for way in (-1, 1):
            surface = np.array([self.middle + way * (_LANDING + self.side) / 2, 0, top / 2])
            normal = np.array([way * np.sin(SLOPE), 0, np.cos(SLOPE)])
            size, quat = [self.side / np.cos(SLOPE) / 2, half, 0.1], [np.cos(SLOPE / 2), 0, way * np.sin(SLOPE / 2), 0]
            solids.append(world.add_geom(type=box, pos=surface - 0.1 * normal, size=size, quat=quat))
        return solids


def time_limit(setup: Setup) -> float:
    """Seconds for a try: more for a run whose commands are slower than the test's."""
    if (top := setup.task.command_ranges(setup).high[0]) < _SLOWEST:
        raise InputError(f"the terrain test needs a run that was trained to walk forward at {_SLOWEST} m/s or more.")
    return SECONDS * max(1.0, SPEED / float(top))


def cross(
    policy: Policy, setup: Setup, kind: str, tries: int, seed: int, rise: float = RISE
) -> tuple[np.ndarray, np.ndarray]:
    """Each try's time to the far side (inf for a fall or a time-out), and the first try's (T, nq) poses.

    Tries differ in starting place, heading and clock phase. They are steered along the middle, as with a joystick,
    within the commands of training.
    """
    obstacle, rng = Obstacle(kind, rise), np.random.default_rng(seed)
    qpos = np.tile(setup.robot.standing_qpos, (tries, 1))
    qpos[:, :2], qpos[:, 3:7] = rng.uniform(-0.2, 0.2, (tries, 2)), yaw_quat(rng.uniform(-0.2, 0.2, tries))
    times, failed, poses = np.full(tries, np.inf), np.zeros(tries, bool), []
    trained = setup.task.command_ranges(setup)
    with Env.for_testing(setup, tries, obstacle) as env:
        task = env.task
        env.reset(np.arange(tries), qpos, np.zeros((tries, setup.robot.model.nv)))
        task.set_phase(rng.random(tries))
        task.command[:] = trained.clip(_steering(env.state.qpos))
        for step in drive(policy, env, round(time_limit(setup) / env.dt)):
            poses.append((qpos := env.state.qpos)[0].copy())
            failed |= task.fallen() | env.diverged | (np.abs(qpos[:, 1]) > _WIDTH / 2)
            times[np.isinf(times) & ~failed & (qpos[:, 0] > obstacle.finish)] = step * env.dt
            if (failed | np.isfinite(times)).all():
                break
            task.command[:] = trained.clip(_steering(qpos))
    return times, np.array(poses)


def _steering(qpos: np.ndarray) -> np.ndarray:
    heading, wanted = yaw_of(qpos[:, 3:7]), np.c_[np.full(len(qpos), SPEED), np.clip(-0.5 * qpos[:, 1], -0.2, 0.2)]
    return np.c_[rotate_planar(wanted, -heading), np.clip(-2 * heading, -0.8, 0.8)]


def terrain_test(policy: Policy, setup: Setup, tries: int = 50, seed: int = 0) -> dict[str, Any]:
    """For "stairs" and "slope": the share of tries that went up and down in time, and their median time."""
    result = {}
    for kind in ("stairs", "slope"):
        times, _ = cross(policy, setup, kind, tries, seed)
        done = times[np.isfinite(times)]
        median = float(np.median(done)) if len(done) else float("nan")
        result[kind] = {"success": len(done) / tries, "seconds": median, "time_limit": time_limit(setup)}
    return result


def describe_terrain(result: dict[str, Any]) -> str:
    """The result of `terrain_test`, for a terminal."""
    return "\n".join(
        f"  {kind}: {figures['success']:.0%} went up and down within {figures['time_limit']:.3g} s"
        + (f", in a median of {figures['seconds']:.1f} s" if figures["success"] else "")
        for kind, figures in result.items()
    )
