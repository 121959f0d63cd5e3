"""What ground a policy crosses: that of its training, and the highest step, steepest slope and roughest ground."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...core.rotations import rotate_planar, yaw_of, yaw_quat
from ..course import Course, make_course, map_course
from ..rollout import Policy, drive
from ..side_by_side import Job
from ..task import Setup
from ..terrain import BOX_SIDE, BUMP_SPACING, HeightField, directions_of, full_size
from .margins import highest_passed
from .retiring import retire_fallen, retired, retiring_env
from .walk_test import size_scale

TRIES, NEEDED = 10, 9
SHARE = 2 / 3  # of the full difficulty of training
# The keys of a result that hold the largest size of each kind that is crossed.
LIMITS = {"stairs": "highest_step", "slopes": "steepest_slope", "rough": "roughest_ground", "boxes": "highest_boxes"}
_SPEED = 0.6  # m/s
_PATIENCE = 2.5  # a try may take this many times as long as its command would
_STEEPEST = 45  # degrees

Row = dict[str, Any]


def travel(setup: Setup) -> np.ndarray:
    """(2,) the velocity at which robots cross, in their own frame: forward, unless they did not train that; or 0."""
    trained, speed = setup.task.command_ranges(setup), _SPEED * math.sqrt(size_scale(setup.robot))
    for way in np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]):
        if (along := trained.clip(speed * way) @ way) > 0.05:
            return along * way[:2]
    return np.zeros(2)


def course_ends(setup: Setup, course: Course) -> tuple[float, float]:
    """The x at which a robot starts, and that at which it has crossed, with all its feet."""
    robot, scale = setup.robot, size_scale(setup.robot)
    feet = float(np.abs(robot.stance[:, :2]).max())
    return -course.reach - feet - 0.7 * scale, course.reach + feet + 0.3 * scale


def facing(setup: Setup) -> float:
    """The heading at which `travel` leads along +x."""
    return -math.atan2(*travel(setup)[::-1])


def steering(setup: Setup) -> Callable[..., np.ndarray]:
    """A function from (N, nq) poses and the y of their lines to the trained commands that follow those along +x."""
    trained, speed, ahead = setup.task.command_ranges(setup), np.linalg.norm(travel(setup)), facing(setup)

    def command(qpos: np.ndarray, lines: np.ndarray | float = 0.0) -> np.ndarray:
        heading, aside = yaw_of(qpos[:, 3:7]), np.clip(0.5 * (lines - qpos[:, 1]), -speed / 3, speed / 3)
        turn = np.clip(2 * ((ahead - heading + np.pi) % (2 * np.pi) - np.pi), -0.8, 0.8)
        return trained.clip(np.c_[rotate_planar(np.c_[np.full(len(qpos), speed), aside], -heading), turn])

    return command


def cross(
    policy: Policy, setup: Setup, course: Course, seed: int = 0, tries: int = TRIES, spare: int | None = None
) -> Row:
    """How many of the `tries` `crossed` and `fell`, the median `seconds` of a crossing, and the `time_limit`.

    Tries differ in their starting place, heading and clock phase. All end once more than `spare` have failed.
    """
    rng, scale, (start, finish) = np.random.default_rng(seed), size_scale(setup.robot), course_ends(setup, course)
    limit, steer = _PATIENCE * (finish - start) / np.linalg.norm(travel(setup)), steering(setup)
    lines = np.linspace(-0.65, 0.65, tries) * course.reach * course.varied
    qpos, ids = np.tile(setup.robot.standing_qpos, (tries, 1)), np.arange(tries)
    qpos[:, :2] = np.c_[np.full(tries, start), lines] + scale * rng.uniform(-0.2, 0.2, (tries, 2))
    qpos[:, 3:7] = yaw_quat(facing(setup) + rng.uniform(-0.2, 0.2, tries))
    times, fell = np.full(tries, np.nan), np.zeros(tries, bool)
    with retiring_env(setup, tries, course) as env:
        env.reset(ids, qpos)
        env.task.set_phase(rng.random(tries))
        env.task.command[:], over = steer(env.state.qpos, lines), retired(env)
        for step in drive(policy, env, round(limit / env.dt)):
            fell |= retire_fallen(env)
            over |= np.abs(env.state.qpos[:, 1]) > course.half_size[1]
            times[arrived := ~over & (env.state.qpos[:, 0] > finish)] = step * env.dt
            over |= arrived
            if over.all() or (spare is not None and (over & np.isnan(times)).sum() > spare):
                break
            env.task.command[:] = steer(env.state.qpos, lines)
    done = times[~np.isnan(times)]
    seconds = float(np.median(done)) if len(done) else math.nan
    return {
        "tries": tries,
        "crossed": len(done),
        "fell": int(fell.sum()),
        "seconds": seconds,
        "time_limit": float(limit),
    }


def own_course(
    setup: Setup, kind: str, size: float | None, direction: str | None, field: HeightField | None = None
) -> Course:
    """A course with the proportions of the run's terrain, if it has that kind. A map is `field`, or the run's own."""
    if kind == "map":
        field = field or setup.height_map
        assert field
        return map_course(field)
    assert size is not None
    terrain = setup.settings.terrain
    pitches = {"stairs": terrain.stair_depth, "rough": BUMP_SPACING, "boxes": BOX_SIDE} if kind in terrain.kinds else {}
    return make_course(kind, size, direction, size_scale(setup.robot), pitches.get(kind))


def trained_ground(policy: Policy, setup: Setup, seed: int = 0) -> dict[str, list[Row]]:
    """`ground`: a row of `cross`, with its `kind`, `size` and `direction`, for each ground of the run's terrain."""
    terrain, rows = setup.settings.terrain, []
    for kind in dict.fromkeys(terrain.kinds):
        size = None if kind == "map" else SHARE * full_size(terrain, kind)
        for direction in sorted(directions_of(kind), reverse=True):
            found = cross(policy, setup, own_course(setup, kind, size, direction), seed)
            rows.append({"kind": kind, "size": size, "direction": direction} | found)
    return {"ground": rows}


def sizes_tried(setup: Setup, kind: str) -> np.ndarray:
    """Whole degrees, or whole centimetres in m up to the standing height, rising from 0."""
    return np.arange(_STEEPEST + 1.0) if kind == "slopes" else np.arange(math.ceil(100 * setup.robot.height) + 1) / 100


def hardest(policy: Policy, setup: Setup, kind: str, seed: int = 0, only: str | None = None) -> dict[str, Any]:
    """The entry of `LIMITS` for this kind: the largest size that 9 of 10 cross, by direction or in `only` one."""
    sizes, scale, spare = sizes_tried(setup, kind), size_scale(setup.robot), TRIES - NEEDED

    def crossed(direction: str | None, size: np.ndarray, _: np.ndarray) -> np.ndarray:
        found = cross(policy, setup, make_course(kind, size[0], direction, scale), seed, spare=spare)
        return np.array([[found["crossed"] >= NEEDED]])

    found = {
        direction: float(highest_passed(partial(crossed, direction), sizes, len(sizes) // 2, (1, 1))[0])
        for direction in ([only] if only else sorted(directions_of(kind), reverse=True))
    }
    return {LIMITS[kind]: found.get(None, found)}


def ground_jobs(setup: Setup, seed: int) -> dict[str, Job]:
    """The trials of a run that trained on terrain. The highest step is found on any, other limits on their kind."""
    kinds = setup.settings.terrain.kinds
    if not kinds or not travel(setup).any():
        return {}
    limits = {
        key: Job(partial(hardest, kind=kind, seed=seed), 6)
        for kind, key in LIMITS.items()
        if kind in ("stairs", *kinds)
    }
    return {"ground": Job(partial(trained_ground, seed=seed), cost=len(kinds) * 1.5)} | limits


def ground_text(kind: str, size: float | None, direction: str | None) -> str:
    """Such as `up steps of 11.3 cm`."""
    if size is None:
        return "over the height map"
    nouns = {"stairs": "steps", "slopes": "a slope", "rough": "bumps", "boxes": "boxes"}
    return f"{direction or 'over'} {nouns[kind]} of " + (f"{size:.3g}°" if kind == "slopes" else f"{100 * size:.3g} cm")


def crossing_text(row: Row) -> str:
    """A row of `trained_ground`, in words."""
    text = f"{row['crossed']} of {row['tries']} robots got {ground_text(row['kind'], row['size'], row['direction'])}"
    others = {
        "fell": row["fell"],
        f"did not arrive within {row['time_limit']:.0f} s": row["tries"] - row["crossed"] - row["fell"],
    }
    return "; ".join([text, *(f"{count} {fate}" for fate, count in others.items() if count)])


def describe_limits(result: dict[str, Any]) -> list[str]:
    """A line for each entry of `LIMITS` that the result has."""
    lines = []
    for kind, key in LIMITS.items():
        if (found := result.get(key)) is None:
            continue
        sizes = found.items() if isinstance(found, dict) else [("", found)]
        texts = [
            (f"{size:.0f}°" if kind == "slopes" else f"{100 * size:.0f} cm") + f" {way}".rstrip() for way, size in sizes
        ]
        lines.append(f"{key.replace('_', ' ')} that {NEEDED} of {TRIES} cross: {', '.join(texts)}")
    return lines
