"""The grounds that a user names on the command line, and the test on them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ...core.errors import InputError, shown, unknown
from ...tasks.course import Course
from ...tasks.height_map import read_height_map
from ...tasks.rollout import Policy
from ...tasks.side_by_side import Job, SideBySide
from ...tasks.task import Setup
from ...tasks.terrain import KINDS, HeightField, directions_of
from ...tasks.velocity import ground

_USUAL = ("stairs", "slopes", "rough")


@dataclass(frozen=True)
class NamedGround:
    kind: str
    size: float | None = None  # m, or degrees of a slope
    direction: str | None = None  # None is for both, or for ground that has none
    field: HeightField | None = None  # a height map other than the run's

    @property
    def is_one_course(self) -> bool:
        """Otherwise the test searches for the hardest size."""
        return self.size is not None or self.kind == "map"

    def course(self, setup: Setup, direction: str | None) -> Course:
        return ground.own_course(setup, self.kind, self.size, direction, self.field)

    @property
    def directions(self) -> list[str | None]:
        return [self.direction] if self.direction else sorted(directions_of(self.kind), reverse=True)


def read_grounds(
    words: list[str], setup: Setup, direction: str | None, map_length: float | None, map_height: float | None
) -> list[NamedGround]:
    """From words such as `stairs`, `stairs=0.15` and `map=hills.png`, and the options that go with them."""
    grounds = []
    for word in words or _USUAL:
        kind, given, value = word.partition("=")
        if kind not in KINDS:
            raise unknown("kind of ground", kind, KINDS)
        way = direction if direction in directions_of(kind) else None
        if kind != "map":
            grounds.append(NamedGround(kind, _read_size(kind, value) if given else None, way))
        elif given:
            field = read_height_map(value, map_length, map_height, ("--map-length", "--map-height"))
            grounds.append(NamedGround(kind, field=field))
        elif setup.height_map:
            grounds.append(NamedGround(kind))
        else:
            raise InputError("this run has no height map; name one as map=FILE.")
    if direction and not any(each.direction for each in grounds):
        raise InputError("--direction belongs to stairs and slopes; name one of them, or leave it out.")
    if (map_length is not None or map_height is not None) and not any(each.field for each in grounds):
        raise InputError("--map-length and --map-height belong to a height map; name one as map=FILE.")
    return grounds


def _read_size(kind: str, text: str) -> float:
    most, unit = (60, "degrees") if kind == "slopes" else (1, "m")
    try:
        if 0 < (size := float(text)) <= most:
            return size
    except ValueError:
        pass
    raise InputError(f"the size of '{kind}' must be a number of {unit}, above 0 and at most {most}, not {shown(text)}.")


def check_travels(setup: Setup) -> None:
    if not (setup.task.command_ranges(setup) and ground.travel(setup).any()):
        raise InputError("crossing a test's ground needs a run that was trained to walk somewhere on command.")


def terrain_test(
    policy: Policy,
    setup: Setup,
    grounds: list[NamedGround],
    tries: int,
    seed: int = 0,
    known: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """The `crossings` of each ground with a size, and the entry of `ground.LIMITS` for each other, unless `known`."""
    jobs, result = {}, {"crossings": []}
    for index, named in enumerate(grounds):
        if named.is_one_course:
            crossing = partial(_crossing, named=named, tries=tries, seed=seed)
            jobs |= {f"{index} {way}": Job(partial(crossing, direction=way), tries / 10) for way in named.directions}
        elif (found := (known or {}).get(key := ground.LIMITS[named.kind])) is not None:
            result[key] = found
        else:
            jobs[key] = Job(partial(ground.hardest, kind=named.kind, seed=seed, only=named.direction), 6)
    with SideBySide(policy, setup, jobs) as running:
        for name in jobs:
            if name in ground.LIMITS.values():
                result |= running[name]
            else:
                result["crossings"].append(running[name])
    return result


def _crossing(
    policy: Policy, setup: Setup, named: NamedGround, direction: str | None, tries: int, seed: int
) -> dict[str, Any]:
    found = ground.cross(policy, setup, named.course(setup, direction), seed, tries)
    return {"kind": named.kind, "size": named.size, "direction": direction} | found


def describe_terrain(result: dict[str, Any]) -> str:
    """The result of `terrain_test`, for a terminal."""
    lines = [*map(ground.crossing_text, result["crossings"]), *ground.describe_limits(result)]
    return "\n  ".join(["Terrain test:", *lines])
